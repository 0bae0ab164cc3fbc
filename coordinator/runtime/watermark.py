"""A note beside the ledger of how far it had come, so that a lost or older ledger does not go unnoticed."""

from contextlib import suppress
from pathlib import Path

from meritnet.coordinator.config.schema import Config
from meritnet.coordinator.ledger import Ledger, LedgerLost, Progress
from meritnet.protocol.errors import UsageError
from meritnet.protocol.files import read_document, update_document
from meritnet.protocol.text import counted, listed

_KIND = "watermark"
_NOUNS = {
    "opened_rounds": ("opened round", None),
    "answers": ("receipted answer", None),
    "closed_rounds": ("closed round", None),
    "metered_queries": ("metered query", "metered queries"),
}
_WAY_OUT = (
    "to move a ledger, use `meritnet restore`; otherwise see 'After losing the ledger' in docs/operations.md"
)


class Watermark:
    def __init__(self, config: Config, ledger: Ledger) -> None:
        self._path, self._ledger = _path_of(config), ledger
        self._written = Progress()

    def raise_to_ledger(self) -> None:
        """Call it after storing and before sending, so that it covers everything that anyone has been told."""
        if (progress := self._ledger.progress()) == self._written:
            return
        if any(now < before for now, before in zip(progress, self._written, strict=True)):
            raise LedgerLost("the ledger was overwritten with an older one while it was in use")
        self._write(progress)

    def follow_ledger(self) -> None:
        """For a standby. It never lowers the mark, since the database may have fallen back to a replica that lagged."""
        mark, progress = read_document(self._path, _KIND) or {}, self._ledger.progress()
        marked = Progress(*(mark.get(name, 0) for name in ("sequence", *Progress._fields[1:])))
        if (highest := Progress(*map(max, marked, progress))) != marked:
            self._ledger.wait_for_replica()  # a commit that it lacks was never reported, and may be lost
            self._write(highest)

    def _write(self, progress: Progress) -> None:
        counts = progress._asdict()
        # A mark that lags does no harm, so the many answers do not each wait for the disk.
        is_durable = progress._replace(answers=0) != self._written._replace(answers=0)
        with suppress(UsageError):  # it is a second line of defence, and the disk may be full
            update_document(self._path, _KIND, {"sequence": counts.pop("results"), **counts}, is_durable)
            self._written = progress


def ledger_lag(config: Config, ledger: Ledger | None) -> str | None:
    """How the ledger lags, if it does. The mark is read first, since a running coordinator raises it last."""
    mark = read_document(_path_of(config), _KIND) or {}
    held, where = ledger.progress() if ledger else Progress(), f"the ledger in {config.ledger_location}"
    if (signed := mark.get("sequence", 0)) > held.results:
        return f"this coordinator has signed {counted(signed, 'result')}, but {where} holds {held.results}"
    lost = {name: mark.get(name, 0) - count for name, count in held._asdict().items()}
    lacking = [counted(lost[name], *nouns) for name, nouns in _NOUNS.items() if lost[name] > 0]
    return f"{where} is an old copy, which lacks {listed(lacking)}" if lacking else None


def check_watermark(config: Config, ledger: Ledger | None) -> None:
    if lag := ledger_lag(config, ledger):
        raise UsageError(f"{lag}. Going on would fork the chain and reuse spent rows; {_WAY_OUT}")


def _path_of(config: Config) -> Path:
    return config.state / "watermark.json"
