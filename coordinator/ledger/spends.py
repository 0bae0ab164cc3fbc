"""Nodes' privacy spends, and the readings that they paid for."""

import json
from dataclasses import astuple

from meritnet.coordinator.domain.privacy import Spend
from meritnet.coordinator.ledger.database import Store


class SpendStore(Store):
    def training_tables(self) -> list[tuple[int, str, list[str]]]:
        """The number, path and column names of each."""
        rows = self._db.rows("SELECT number, source, header FROM training_tables ORDER BY number")
        return [(number, source, json.loads(header)) for number, source, header in rows]

    def set_training_table(self, number: int, source: str, header: list[str]) -> None:
        self._db.put("training_tables", "number", "source, header", [(number, source, json.dumps(header))])

    def spend(self, account: str, node: str) -> Spend:
        row = self._db.row("SELECT epsilon, delta FROM spends WHERE account = ? AND node = ?", account, node)
        return Spend(*row or ())

    def set_spend(self, account: str, node: str, spend: Spend) -> None:
        self._db.put("spends", "account, node", "epsilon, delta", [(account, node, *astuple(spend))])

    def reading(self, account: str, node: str, query: str) -> list[float] | None:
        statement = "SELECT content FROM readings WHERE (account, node, query) = (?, ?, ?)"
        content = self._db.value(statement, account, node, query)
        return None if content is None else list(json.loads(content))

    def add_reading(self, account: str, node: str, query: str, values: list[float]) -> None:
        self._db.write("INSERT INTO readings VALUES (?, ?, ?, ?)", account, node, query, json.dumps(values))
        self._db.count("metered_queries")
