"""A note beside the ledger of how far it had come, so that a lost or older ledger does not go unnoticed."""

from meritnet.coordinator.config.schema import Config
from meritnet.coordinator.ledger import Ledger
from meritnet.protocol.errors import UsageError
from meritnet.protocol.files import read_document, write_document

_KIND = "watermark"


def raise_watermark(config: Config, sequence: int) -> None:
    write_document(config.state / "watermark.json", _KIND, {"sequence": sequence})


def ledger_lag(config: Config, ledger: Ledger | None) -> str | None:
    """How the ledger lags, if it does. The mark is read first, since a running coordinator raises it last."""
    reached = (read_document(config.state / "watermark.json", _KIND) or {}).get("sequence", 0)
    held = ledger.results.latest() if ledger else 0
    if reached <= held:
        return None
    return f"this coordinator has signed {reached} results, but the ledger in {config.state} holds {held}"


def check_watermark(config: Config, ledger: Ledger | None) -> None:
    if lag := ledger_lag(config, ledger):
        way_out = "see 'After losing the ledger' in docs/operations.md"
        raise UsageError(f"{lag}. Going on would fork the chain and reuse spent rows; {way_out}")
