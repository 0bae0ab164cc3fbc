"""What the stores need from a database. They write one SQL, with `?` for a value, which both drivers take."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

from meritnet.coordinator.ledger.schema import STEPS
from meritnet.protocol.errors import MeritnetError, UsageError


class StorageError(MeritnetError):
    """The ledger cannot be read or written just now, as when the disk is full.

    After a commit has raised it, nobody knows whether that commit holds. Look it up, and never repeat it.
    """


class LedgerLost(StorageError):
    """The ledger's file was deleted or replaced while it was open. Waiting does not help."""


class Deposed(StorageError):
    """Another coordinator has become the leader."""


class Database(ABC):
    def __init__(self) -> None:
        self._epoch: int | None = None  # under which this process leads
        self._counts = Counter[str]()
        self._is_checked = False

    @abstractmethod
    def rows(self, query: str, *values: object) -> Iterator[Any]:
        """The database may hold all of them in memory at once."""

    @abstractmethod
    def _execute(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        """It may wait until the next read or the commit."""

    @abstractmethod
    def _transaction(self) -> AbstractContextManager[None]: ...

    @abstractmethod
    def _take_lock(self) -> bool:
        """Whether this process alone may write. If so, the ledger has the latest format."""

    @abstractmethod
    def close(self) -> None: ...

    def try_to_lead(self) -> bool:
        """Once it has returned True, no earlier leader can commit."""
        self._epoch = None
        if not self._take_lock():
            return False
        with self.transaction():
            self.write("UPDATE leadership SET epoch = epoch + 1, summary = NULL")
            epoch = self.value("SELECT epoch FROM leadership")
        self._epoch = epoch
        return True

    def steps_taken(self) -> int:
        """The format that queries must fit. SQLite's readers have stand-ins, and so always see the latest."""
        return len(STEPS)

    def check_lead(self) -> None:
        """Raises StorageError if it is known, without asking the database, that the lead may be lost."""
        return

    def resign(self) -> None:
        """Let go of the lead, and make any call that hangs on another thread fail."""
        return

    def is_replicated(self) -> bool | None:
        """Whether a commit waits for a replica. None if the database has no such thing."""
        return None

    def wait_for_replica(self) -> None:
        """Once it has returned, a synchronous replica has everything that was read before. Anyone may call it."""
        return

    def row(self, query: str, *values: object) -> Any:
        """The first row, or None."""
        return next(self.rows(query, *values), None)

    def value(self, query: str, *values: object) -> Any:
        row = self.row(query, *values)
        return None if row is None else row[0]

    def table(self, name: str) -> Iterator[Any]:
        """All its rows, a few at a time."""
        return self.rows(f"SELECT * FROM {name}")

    def write(self, statement: str, *values: object) -> None:
        self.write_many(statement, [values])

    def write_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        if self._epoch is not None and not self._is_checked and self._checked_epoch() != self._epoch:
            raise Deposed("another coordinator has taken the lead")
        self._is_checked = True
        self._execute(statement, rows)

    def put(self, table: str, keys: str, others: str, rows: Iterable[Sequence[object]]) -> None:
        """Insert rows, or replace those with the same keys. Both are lists of columns, with commas."""
        self.write_many(_upsert(table, keys, others), rows)

    def count(self, event: str) -> None:
        """`event` is a field of `Progress`. It is added when the transaction commits."""
        self._counts[event] += 1

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._is_checked = False
        self._counts.clear()
        try:
            with self._transaction():
                yield
                if self._counts:
                    added = "ON CONFLICT (event) DO UPDATE SET count = progress.count + excluded.count"
                    self.write_many(f"INSERT INTO progress VALUES (?, ?) {added}", self._counts.items())
        finally:
            self._is_checked = False

    def _checked_epoch(self) -> int:
        """It must not change before this transaction ends."""
        return int(self.value("SELECT epoch FROM leadership"))


@cache
def _upsert(table: str, keys: str, others: str) -> str:
    marks = ", ".join("?" * len(f"{keys},{others}".split(",")))
    changes = ", ".join(f"{name} = excluded.{name}" for name in others.split(", "))
    return f"INSERT INTO {table} ({keys}, {others}) VALUES ({marks}) ON CONFLICT ({keys}) DO UPDATE SET {changes}"


class Store:
    """The queries on one part of the ledger."""

    def __init__(self, database: Database) -> None:
        self._db = database


def refuse_newer(where: object, version: int) -> None:
    if version > len(STEPS):
        problem = f"has format {version}, from a newer meritnet than this one (format {len(STEPS)})"
        raise UsageError(f"the ledger {where} {problem}; upgrade meritnet. It was not touched")
