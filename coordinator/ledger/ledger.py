"""The ledger as one object: who owns it, its tasks, and its rounds and results."""

import sqlite3
from contextlib import AbstractContextManager, closing
from pathlib import Path

from meritnet.coordinator.datasets.dataset import Imprint
from meritnet.coordinator.ledger.database import connect, transaction
from meritnet.coordinator.ledger.results import ResultStore
from meritnet.coordinator.ledger.rounds import RoundStore
from meritnet.coordinator.ledger.spends import SpendStore
from meritnet.coordinator.ledger.work import WorkStore
from meritnet.protocol.errors import UsageError


class Ledger:
    """Not for two threads at once. Every write belongs inside `transaction`."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.rounds = RoundStore(database)
        self.spends = SpendStore(database)
        self.work = WorkStore(database)
        self.results = ResultStore(database)

    @classmethod
    def open(cls, path: Path, *, writable: bool = False) -> "Ledger":
        if not writable and not path.exists():
            raise UsageError(f"there is no ledger at {path}: this coordinator has not run yet")
        return cls(connect(path, writable=writable))

    def close(self) -> None:
        self._database.close()

    def transaction(self) -> AbstractContextManager[None]:
        return transaction(self._database)

    def check_writable(self) -> None:
        """Raises if a write of some size does not reach the disk."""
        with self.transaction():
            self._database.execute("INSERT OR REPLACE INTO parts VALUES ('', 0, 'probe', randomblob(262144))")
        with self.transaction():
            self._database.execute("DELETE FROM parts WHERE name = 'probe'")

    def copy_to(self, path: Path) -> None:
        """A consistent copy, also while another process writes."""
        with closing(sqlite3.connect(path)) as copy:
            path.chmod(0o600)
            self._database.backup(copy)

    def owner(self) -> tuple[str, str] | None:
        """Its coordinator's id and network."""
        owner: tuple[str, str] | None = self._database.execute(
            "SELECT coordinator, network FROM owner"
        ).fetchone()
        return owner

    def set_owner(self, coordinator: str, network: str) -> None:
        self._database.execute("INSERT INTO owner VALUES (?, ?)", (coordinator, network))

    def imprints(self) -> dict[str, Imprint]:
        rows = self._database.execute("SELECT name, imprint FROM tasks")
        return {name: Imprint.model_validate_json(imprint) for name, imprint in rows}

    def set_imprint(self, task: str, imprint: Imprint) -> None:
        self._database.execute(
            "INSERT OR REPLACE INTO tasks VALUES (?, ?)", (task, imprint.model_dump_json())
        )
