"""The ledger as one object: its owner, its tasks, and a store for each of its other parts."""

import os
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import NamedTuple

from meritnet.coordinator.domain.fingerprint import TaskFingerprint
from meritnet.coordinator.ledger.database import Database
from meritnet.coordinator.ledger.fees import FeeStore
from meritnet.coordinator.ledger.requests import RequestStore
from meritnet.coordinator.ledger.results import ResultStore
from meritnet.coordinator.ledger.rounds import RoundStore
from meritnet.coordinator.ledger.routes import RouteStore
from meritnet.coordinator.ledger.schema import TABLES
from meritnet.coordinator.ledger.spends import SpendStore
from meritnet.coordinator.ledger.work import WorkStore
from meritnet.tables.formats import TableFormat


class Owner(NamedTuple):
    coordinator: str
    network: str


class Progress(NamedTuple):
    """Counts that only rise. The names are stored."""

    results: int = 0
    opened_rounds: int = 0
    closed_rounds: int = 0
    answers: int = 0
    metered_queries: int = 0


class Ledger:
    """Not for two threads at once. Every write belongs inside `transaction`. Any call may raise StorageError."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.transaction = database.transaction
        self.close = database.close
        self.try_to_lead = database.try_to_lead
        self.check_lead = database.check_lead
        self.resign = database.resign
        self.is_replicated = database.is_replicated
        self.wait_for_replica = database.wait_for_replica
        self.rounds = RoundStore(database)
        self.spends = SpendStore(database)
        self.work = WorkStore(database)
        self.results = ResultStore(database)
        self.requests = RequestStore(database)
        self.fees = FeeStore(database)
        self.routes = RouteStore(database)

    def replace_with(self, other: "Ledger", tables: Iterable[str] = TABLES) -> None:
        """All or nothing. Both have the same format, and `tables` are that format's."""
        with self.transaction():
            for table in tables:
                self.database.write(f"DELETE FROM {table}")
                if (first := next(rows := other.database.table(table), None)) is not None:
                    self.database.write_many(
                        f"INSERT INTO {table} VALUES ({', '.join('?' * len(first))})", chain([first], rows)
                    )

    def leaders_summary(self) -> str | None:
        summary: str | None = self.database.value("SELECT summary FROM leadership")
        return summary

    def set_leaders_summary(self, summary: str) -> None:
        self.database.write("UPDATE leadership SET summary = ?", summary)

    def owner(self) -> Owner | None:
        row = self.database.row("SELECT coordinator, network FROM owner")
        return None if row is None else Owner(*row)

    def set_owner(self, coordinator: str, network: str) -> None:
        self.database.write("INSERT INTO owner VALUES (?, ?)", coordinator, network)

    def accounts(self) -> dict[str, str | None]:
        """Of every key that has been a member."""
        return dict(self.database.rows("SELECT node, account FROM accounts"))

    def set_accounts(self, accounts: Mapping[str, str | None]) -> None:
        self.database.put("accounts", "node", "account", accounts.items())

    def fingerprints(self) -> dict[str, TaskFingerprint]:
        rows = self.database.rows("SELECT name, imprint FROM tasks")
        return {name: TaskFingerprint.load(content) for name, content in rows}

    def set_fingerprint(self, task: str, fingerprint: TaskFingerprint) -> None:
        self.database.put("tasks", "name", "imprint", [(task, fingerprint.dump().decode())])

    def formats(self, task: str) -> dict[str, TableFormat]:
        rows = self.database.rows("SELECT file, content FROM formats WHERE task = ?", task)
        return {os.fsdecode(file): TableFormat.load(content) for file, content in rows}

    def change_formats(
        self, task: str, before: Mapping[str, TableFormat], after: Mapping[str, TableFormat]
    ) -> None:
        """File names are stored as bytes, since they need not be valid text."""
        for file in before.keys() - after.keys():
            self.database.write("DELETE FROM formats WHERE task = ? AND file = ?", task, os.fsencode(file))
        for file, new in after.items():
            if new is not before.get(file) and new != before.get(file):
                self.database.put(
                    "formats", "task, file", "content", [(task, os.fsencode(file), new.dump().decode())]
                )

    def progress(self) -> Progress:
        query = "SELECT event, count FROM progress UNION ALL SELECT 'results', coalesce(max(sequence), 0) FROM results"
        return Progress(**dict(self.database.rows(query)))
