"""Where a ledger is: opening it, and copying it elsewhere."""

import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from meritnet.coordinator.ledger.database import Database
from meritnet.coordinator.ledger.ledger import Ledger
from meritnet.protocol.errors import UsageError
from meritnet.protocol.files import exclusive

FILE_NAME = "ledger.sqlite"


def is_ledger_file(path: Path) -> bool:
    return path.name.startswith(FILE_NAME)


@dataclass(frozen=True)
class LedgerLocation:
    address: str  # the coordinator's `state` folder

    @property
    def _path(self) -> Path:
        return Path(self.address, FILE_NAME)

    def exists(self) -> bool:
        return self._path.exists()

    def has_content(self) -> bool:
        return self._path.is_file() and self._path.stat().st_size > 0

    def read(self) -> AbstractContextManager[Ledger]:
        """Open it for reading only. Its coordinator may be running."""
        if not self.exists():
            raise UsageError(f"there is no ledger at {self._path}: this coordinator has not run yet")
        return closing(Ledger(Database.open_to_read(self._path)))

    @contextmanager
    def claim(self) -> Iterator[Ledger]:
        """Open it for writing, by this process alone. It is made if there is none."""
        busy = f"another coordinator is running on {self.address}; stop it, or choose another `state` folder"
        with exclusive(self._path, busy), closing(Ledger(Database.open_to_write(self._path))) as ledger:
            yield ledger

    def rescue(self, ledger: Ledger) -> Path:
        """Save an open ledger whose file is gone. Whatever has taken that file's place is left alone."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="rescued-", dir=self.address))
        LedgerLocation(str(folder)).copy_from(ledger)
        return folder / FILE_NAME

    def copy_from(self, ledger: Ledger) -> None:
        # The copy has another name until it is whole, so that one that was cut short cannot pass for a ledger.
        draft = self._path.with_name("unfinished")
        ledger.database.copy_to(draft)
        draft.rename(self._path)
