"""The one place where the database driver is called."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, Self

from meritnet.coordinator.ledger.schema import APPLICATION_ID, STEPS
from meritnet.protocol.errors import MeritnetError, UsageError


class StorageError(MeritnetError):
    """The ledger cannot be read or written just now, as when the disk is full."""


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    @classmethod
    def open(cls, path: Path, *, writable: bool) -> Self:
        """A writable ledger is made or upgraded as needed. Any other file is refused before it is touched."""
        try:
            uri = f"{path.resolve().as_uri()}?mode={'rwc' if writable else 'rw'}"
            database = cls(sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False))
        except sqlite3.Error as error:
            raise UsageError(f"cannot open the ledger {path}: {error}") from None
        with ExitStack() as on_failure:
            on_failure.callback(database.connection.close)
            try:
                database._prepare(path, writable)
            except (StorageError, OSError) as error:
                raise UsageError(f"cannot use the ledger {path}: {error}") from None
            on_failure.pop_all()
        return database

    def rows(self, query: str, *values: object) -> Iterator[Any]:
        """Read one at a time, as they are asked for."""
        with _translated_errors():
            yield from iter(self.connection.execute(query, values).fetchone, None)

    def row(self, query: str, *values: object) -> Any:
        """The first row, or None."""
        with _translated_errors():
            return self.connection.execute(query, values).fetchone()

    def value(self, query: str, *values: object) -> Any:
        row = self.row(query, *values)
        return None if row is None else row[0]

    def write(self, statement: str, *values: object) -> int:
        return self.write_many(statement, [values])

    def write_many(self, statement: str, rows: Iterable[Sequence[object]]) -> int:
        """Returns how many rows were changed."""
        with _translated_errors():
            return self.connection.executemany(statement, rows).rowcount

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.row("BEGIN")
        try:
            yield
            self.row("COMMIT")
        except BaseException:
            if self.connection.in_transaction:
                self.row("ROLLBACK")
            raise

    def copy_to(self, path: Path) -> None:
        """A consistent copy, also while another process writes."""
        with _translated_errors(), closing(sqlite3.connect(path)) as copy:
            path.chmod(0o600)
            self.connection.backup(copy)

    def _prepare(self, path: Path, writable: bool) -> None:
        is_ours = self.value("PRAGMA application_id") == APPLICATION_ID
        version = self.value("PRAGMA user_version")
        if is_ours and version > len(STEPS):
            problem = f"has format {version}, from a newer meritnet than this one (format {len(STEPS)})"
            raise UsageError(f"the ledger {path} {problem}; upgrade meritnet. The file was not touched")
        if not is_ours and self.value("SELECT count(*) FROM sqlite_master"):
            raise UsageError(f"{path} is not a meritnet ledger; choose another `state` folder")
        if not writable:
            if version < len(STEPS):
                problem = "is empty or from an earlier meritnet; start its coordinator once"
                raise UsageError(f"the ledger {path} {problem}")
            self.row("PRAGMA query_only = ON")
            return
        path.chmod(0o600)  # it holds labels
        for setting in ("journal_mode = WAL", "synchronous = FULL", "journal_size_limit = 67108864"):
            self.row(f"PRAGMA {setting}")
        for number, step in enumerate(STEPS[version:], start=version + 1):
            marks = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {number}"
            with _translated_errors():
                self.connection.executescript(f"BEGIN; {step}; {marks}; COMMIT")


class Store:
    """The queries on one part of the ledger."""

    def __init__(self, database: Database) -> None:
        self._db = database


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise StorageError(str(error)) from error
