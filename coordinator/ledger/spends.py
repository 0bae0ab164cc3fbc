"""Nodes' privacy spends, and the readings that they paid for."""

import json
import sqlite3

from meritnet.coordinator.scoring.pay.losses import Spend


class SpendStore:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._run = database.execute

    def table_account(self, source: str, header: list[str]) -> str:
        """A table is known by its path or its columns, so that renaming one of them refills nothing."""
        for number, known_source, known_header in self._run(
            "SELECT rowid, source, header FROM training_tables"
        ).fetchall():
            ours, theirs = set(header), set(json.loads(known_header))
            if known_source == source or ours <= theirs or theirs <= ours:
                if (known_source, theirs) != (source, ours):
                    self._run(
                        "UPDATE training_tables SET source = ?, header = ? WHERE rowid = ?",
                        (source, json.dumps(header), number),
                    )
                return f"table {number}"
        added = self._run(
            "INSERT INTO training_tables (source, header) VALUES (?, ?)", (source, json.dumps(header))
        )
        return f"table {added.lastrowid}"

    def spend(self, account: str, node: str) -> Spend:
        row = self._run(
            "SELECT epsilon, delta FROM spends WHERE account = ? AND node = ?", (account, node)
        ).fetchone()
        return Spend(*row or ())

    def set_spend(self, account: str, node: str, spend: Spend) -> None:
        self._run(
            "INSERT OR REPLACE INTO spends VALUES (?, ?, ?, ?)", (account, node, spend.epsilon, spend.delta)
        )

    def reading(self, account: str, node: str, query: str) -> list[float] | None:
        row = self._run(
            "SELECT content FROM readings WHERE (account, node, query) = (?, ?, ?)", (account, node, query)
        ).fetchone()
        return None if row is None else list(json.loads(row[0]))

    def add_reading(self, account: str, node: str, query: str, values: list[float]) -> None:
        self._run("INSERT INTO readings VALUES (?, ?, ?, ?)", (account, node, query, json.dumps(values)))
