"""Rows without a label: how often each was asked, and the answers that await delivery."""

import sqlite3
from collections.abc import Iterable

import numpy as np

from meritnet.coordinator.scoring.pay.chance import Keys

MAX_ASKS = 3


def _signed(keys: Keys) -> list[int]:
    return list(keys.astype(np.uint64).view(np.int64).tolist())


class WorkStore:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._run = database.execute

    def keys(self, task: str, *, finished: bool) -> Keys:
        """Those that are finished, or those that are to be asked again."""
        rows = self._run("SELECT key FROM work WHERE task = ? AND (held IS NULL) = ?", (task, finished))
        return np.fromiter((key for (key,) in rows), np.int64).view(np.uint64)

    def record(
        self, task: str, keys: Keys, lines: Iterable[str], final: Iterable[bool], deliver: bool
    ) -> list[bool]:
        """Returns which rows are now finished. The line of any other is held, in case it is never asked again."""
        ready, finished = [], []
        for key, line, is_final in zip(_signed(keys), lines, final, strict=True):
            before = self._run(
                "SELECT asks, held FROM work WHERE task = ? AND key = ?", (task, key)
            ).fetchone()
            asks = before[0] + 1 if before else 1
            delivered = before is not None and before[1] is None
            finished.append(delivered or is_final or asks >= MAX_ASKS)
            self._run(
                "INSERT OR REPLACE INTO work VALUES (?, ?, ?, ?)",
                (task, key, asks, None if finished[-1] else line),
            )
            if finished[-1] and not delivered:
                ready.append(line)
        self._queue(task, ready if deliver else [])
        return finished

    def release_held(self, task: str, deliver: bool) -> None:
        held = [
            line
            for (line,) in self._run("SELECT held FROM work WHERE task = ? AND held IS NOT NULL", (task,))
        ]
        self._run("UPDATE work SET held = NULL WHERE task = ? AND held IS NOT NULL", (task,))
        self._queue(task, held if deliver else [])

    def next_delivery(self, task: str) -> tuple[int, int | None, bytes] | None:
        query = "SELECT number, start, content FROM deliveries WHERE task = ? ORDER BY number LIMIT 1"
        found: tuple[int, int | None, bytes] | None = self._run(query, (task,)).fetchone()
        return found

    def begin_delivery(self, number: int, offset: int) -> None:
        self._run("UPDATE deliveries SET start = ? WHERE number = ?", (offset, number))

    def end_delivery(self, number: int) -> None:
        self._run("DELETE FROM deliveries WHERE number = ?", (number,))

    def _queue(self, task: str, lines: list[str]) -> None:
        if lines:
            self._run("INSERT INTO deliveries (task, content) VALUES (?, ?)", (task, "".join(lines).encode()))
