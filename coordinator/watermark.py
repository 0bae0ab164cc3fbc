"""A note beside the ledger of how far it had come, so that a lost or older ledger does not go unnoticed."""

from meritnet.coordinator.config import Config
from meritnet.protocol.errors import UsageError
from meritnet.protocol.files import read_document, write_document

_KIND = "watermark"


def raise_watermark(config: Config, sequence: int) -> None:
    write_document(config.state / "watermark.json", _KIND, {"sequence": sequence})


def check_watermark(config: Config, sequence: int) -> None:
    reached = (read_document(config.state / "watermark.json", _KIND) or {}).get("sequence", 0)
    if reached > sequence:
        raise UsageError(
            f"this coordinator has signed {reached} results, but the ledger in {config.state} "
            f"holds {sequence}. Going on would fork the chain and reuse spent rows; "
            "see 'After losing the ledger' in docs/operations.md"
        )
