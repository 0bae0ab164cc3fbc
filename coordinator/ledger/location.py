"""Where a ledger is: opening it, and copying it elsewhere."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.ledger.database import Database
from meritnet.coordinator.ledger.sqlite import Sqlite
from meritnet.protocol.errors import UsageError, missing_extra
from meritnet.protocol.files import exclusive

FILE_NAME = "ledger.sqlite"
URL_SCHEMES = ("postgresql://", "postgres://")


def is_ledger_file(path: Path) -> bool:
    return path.name.startswith(FILE_NAME)


def locate(address: str) -> "LedgerLocation":
    """From a database's URL, or a folder."""
    return ServerLocation(address) if address.startswith(URL_SCHEMES) else FolderLocation(address)


@dataclass(frozen=True)
class LedgerLocation(ABC):
    """As text, it holds no password."""

    address: str = field(repr=False)
    is_shared: ClassVar[bool]  # whether a second coordinator may stand by

    @abstractmethod
    def exists(self) -> bool: ...

    def has_content(self) -> bool:
        return self.exists()

    @abstractmethod
    def _open_to_read(self) -> Database: ...

    def read(self) -> AbstractContextManager[Ledger]:
        """Open it for reading only. Its coordinator may be running."""
        if not self.exists():
            way_out = "; to move one there, use `meritnet restore`" * self.is_shared
            raise UsageError(f"there is no ledger in {self}: this coordinator has not run on it yet{way_out}")
        return closing(Ledger(self._open_to_read()))

    def follow(self) -> AbstractContextManager[Ledger]:
        """The same, for a reader that stays, and outlasts a server's outages."""
        return closing(Ledger(self._open_to_read()))

    @abstractmethod
    def claim(self) -> AbstractContextManager[Ledger]:
        """Open it for writing, which takes `Ledger.try_to_lead` too. It is made if there is none."""


class FolderLocation(LedgerLocation):
    is_shared = False

    def __str__(self) -> str:
        return self.address

    @property
    def _path(self) -> Path:
        return Path(self.address, FILE_NAME)

    def exists(self) -> bool:
        return self._path.exists()

    def has_content(self) -> bool:
        return self._path.is_file() and self._path.stat().st_size > 0

    def _open_to_read(self) -> Database:
        return Sqlite.open_to_read(self._path)

    @contextmanager
    def claim(self) -> Iterator[Ledger]:
        busy = f"another coordinator is running on {self.address}; stop it, or choose another `state` folder"
        with exclusive(self._path, busy), closing(Ledger(Sqlite.open_to_write(self._path))) as ledger:
            yield ledger

    def rescue(self, ledger: Ledger) -> Path:
        """Save an open ledger whose file is gone. Whatever has taken that file's place is left alone."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="rescued-", dir=self.address))
        FolderLocation(str(folder)).copy_from(ledger)
        return folder / FILE_NAME

    def copy_from(self, ledger: Ledger) -> None:
        """Into a folder that has no ledger. The caller holds a transaction on `ledger`, if others write to it."""
        # The copy has another name until it is whole, so that one that was cut short cannot pass for a ledger.
        draft = self._path.with_name("unfinished")
        if isinstance(ledger.database, Sqlite):
            ledger.database.copy_to(draft)
        else:
            # A ledger that its coordinator has not yet upgraded is copied in the format that it has.
            with closing(Sqlite.open_to_write(draft, ledger.database.steps_taken())) as copy:
                tables = copy.rows(
                    "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'leadership'"
                )
                Ledger(copy).replace_with(ledger, [name for (name,) in tables])
                copy.row("PRAGMA journal_mode = DELETE")
        draft.rename(self._path)


class ServerLocation(LedgerLocation):
    is_shared = True

    def __str__(self) -> str:
        return str(_driver().describe_url(self.address))

    def exists(self) -> bool:
        with closing(self._open_to_read()) as database:
            return bool(database.steps_taken())

    def _open_to_read(self) -> Any:
        return _driver().Postgres(self.address, read_only=True)

    def claim(self) -> AbstractContextManager[Ledger]:
        return closing(Ledger(_driver().Postgres(self.address)))


def _driver() -> Any:
    try:
        from meritnet.coordinator.ledger import postgres
    except ImportError:
        raise missing_extra("postgres", "a ledger on PostgreSQL") from None
    return postgres
