"""Rows without a label: how often each was asked, and the answers that wait to be written to a file."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from meritnet.coordinator.domain.keys import Keys
from meritnet.coordinator.ledger.database import Store


class WorkRow(NamedTuple):
    asks: int
    held: str | None  # its latest answer as a line of CSV, until the row is finished


class WorkStore(Store):
    def keys(self, task: str, *, finished: bool) -> Keys:
        """Those that are finished, or those that are to be asked again."""
        rows = self._db.rows(
            "SELECT key FROM work WHERE task = ? AND held IS " + ("NULL" if finished else "NOT NULL"), task
        )
        return np.fromiter((key for (key,) in rows), np.int64).view(np.uint64)

    def find(self, task: str, keys: Keys) -> list[WorkRow | None]:
        query = "SELECT asks, held FROM work WHERE task = ? AND key = ?"
        return [(row := self._db.row(query, task, key)) and WorkRow(*row) for key in _as_signed(keys)]

    def put(self, task: str, keys: Keys, rows: Iterable[WorkRow]) -> None:
        values = ((task, key, *row) for key, row in zip(_as_signed(keys), rows, strict=True))
        self._db.put("work", "task, key", "asks, held", values)

    def take_numbers(self, task: str, numbers: Iterable[int], keys: Keys) -> list[int]:
        """For each row, its turn among the rows that have had its number, from 1."""
        turns = []
        for number, key in zip(numbers, _as_signed(keys), strict=True):
            query = "SELECT key, turn FROM row_numbers WHERE task = ? AND number = ?"
            holders = dict(self._db.rows(query, task, number))
            turns.append(holders.get(key, len(holders) + 1))
            statement = "INSERT INTO row_numbers VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
            self._db.write(statement, task, number, key, turns[-1])
        return turns

    def first_holders(self, task: str) -> dict[int, int]:
        """For each number that was asked, the key of the first row that had it."""
        rows = self._db.rows("SELECT number, key FROM row_numbers WHERE task = ? AND turn = 1", task)
        return {number: key % 2**64 for number, key in rows}

    def add_delivery(self, task: str, content: bytes) -> None:
        number = (self._db.value("SELECT max(number) FROM deliveries") or 0) + 1
        self._db.write("INSERT INTO deliveries VALUES (?, ?, NULL, ?)", number, task, content)

    def next_delivery(self, task: str) -> tuple[int, int | None, bytes] | None:
        """Its number, where in the file a write of it has begun, and its content."""
        query = "SELECT number, start, content FROM deliveries WHERE task = ? ORDER BY number LIMIT 1"
        return self._db.row(query, task) or None

    def begin_delivery(self, number: int, offset: int) -> None:
        self._db.write("UPDATE deliveries SET start = ? WHERE number = ?", offset, number)

    def end_delivery(self, number: int) -> None:
        self._db.write("DELETE FROM deliveries WHERE number = ?", number)


def _as_signed(keys: Keys) -> list[int]:
    """SQL has no unsigned integers."""
    return list(keys.astype(np.uint64).view(np.int64).tolist())
