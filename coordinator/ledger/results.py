"""Signed results in the ledger. They are only ever added."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any

from meritnet.protocol.records.signing import Record, dump_record


class ResultStore:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._run = database.execute

    def add(self, result: Record, weights: bytes) -> bytes:
        """Returns the result as it is published."""
        head = dump_record({key: value for key, value in result.items() if key != "nodes"}).decode()
        sequence, lines = result["sequence"], result["nodes"]
        contents = [dump_record(line).decode() for line in lines]
        self._run(
            "INSERT INTO results VALUES (?, ?, ?, ?, ?, ?, ?)",
            (
                sequence,
                result["task"],
                result["round"],
                result["void"] is not None,
                result["hash"],
                head,
                weights,
            ),
        )
        self._database.executemany(
            "INSERT INTO lines VALUES (?, ?, ?, ?, ?)",
            (
                (sequence, line["id"], place, line["payout"], contents[place])
                for place, line in enumerate(lines)
            ),
        )
        self._run(
            "INSERT INTO totals SELECT node, payout, sequence FROM lines WHERE sequence = ? "
            "ON CONFLICT (node) DO UPDATE SET paid = paid + excluded.paid, sequence = excluded.sequence",
            (sequence,),
        )
        return _assemble(head, contents)

    def tip(self) -> tuple[int, str | None]:
        """The latest sequence number and hash."""
        row = self._run("SELECT sequence, hash FROM results ORDER BY sequence DESC LIMIT 1").fetchone()
        return row or (0, None)

    def hash_of(self, sequence: int) -> str | None:
        found: str | None = self._value("SELECT hash FROM results WHERE sequence = ?", sequence)
        return found

    def sequence_of(self, task: str, number: int) -> int | None:
        found: int | None = self._value(
            "SELECT sequence FROM results WHERE task = ? AND round = ?", task, number
        )
        return found

    def latest_of(self, task: str) -> int | None:
        found: int | None = self._value("SELECT max(sequence) FROM results WHERE task = ?", task)
        return found

    def judged(self, task: str, before: int = 2**62) -> Iterator[tuple[int, int]]:
        """The sequence and round of a task's results that are not void, newest first."""
        query = (
            "SELECT sequence, round FROM results WHERE task = ? AND sequence < ? AND NOT void "
            "ORDER BY sequence DESC LIMIT 64"
        )
        while page := self._run(query, (task, before)).fetchall():
            yield from page
            before = page[-1][0]

    def last_judged(self, task: str, before: int = 2**62) -> Record | None:
        found = next(self.judged(task, before), None)
        return None if found is None else self.get(found[0])

    def head(self, sequence: int) -> Record | None:
        """A result without its nodes."""
        head = self._value("SELECT head FROM results WHERE sequence = ?", sequence)
        return None if head is None else dict(json.loads(head))

    def content(self, sequence: int) -> bytes | None:
        head = self._value("SELECT head FROM results WHERE sequence = ?", sequence)
        lines = self._run("SELECT content FROM lines WHERE sequence = ? ORDER BY place", (sequence,))
        return None if head is None else _assemble(head, [content for (content,) in lines])

    def get(self, sequence: int) -> Record | None:
        content = self.content(sequence)
        return None if content is None else dict(json.loads(content))

    def weights(self, sequence: int) -> bytes | None:
        found: bytes | None = self._value("SELECT weights FROM results WHERE sequence = ?", sequence)
        return found

    def line(self, sequence: int, node: str) -> dict[str, Any] | None:
        content = self._value("SELECT content FROM lines WHERE sequence = ? AND node = ?", sequence, node)
        return None if content is None else dict(json.loads(content))

    def of_task(self, task: str, at: int | None, most: int) -> list[int]:
        """Sequences from `at` backwards."""
        query = "SELECT sequence FROM results WHERE task = ? AND sequence <= ? ORDER BY sequence DESC LIMIT ?"
        return [sequence for (sequence,) in self._run(query, (task, at or 2**62, most))]

    def series(self, node: str, field: str, sequences: Iterable[int]) -> list[float | None]:
        """One field of a node's line in each of these results."""
        query = "SELECT json_extract(content, ?) FROM lines WHERE sequence = ? AND node = ?"
        return [self._value(query, f"$.{field}", sequence, node) for sequence in sequences]

    def totals(self) -> dict[str, int]:
        """All pay so far, of each node that has had any."""
        return dict(self._run("SELECT node, paid FROM totals WHERE paid > 0"))

    def total_of(self, node: str) -> tuple[int, int]:
        """Its pay so far, and the last result that lists it."""
        return self._run("SELECT paid, sequence FROM totals WHERE node = ?", (node,)).fetchone() or (0, 0)

    def payouts(self, sequences: range) -> Iterator[tuple[int, str, int]]:
        query = "SELECT sequence, node, payout FROM lines WHERE sequence BETWEEN ? AND ? AND payout > 0 ORDER BY 1"
        return self._run(query, (sequences.start, sequences.stop - 1))

    def pruned_to(self) -> int:
        return int(self._value("SELECT sequence FROM pruned"))

    def set_pruned_to(self, sequence: int) -> None:
        self._run("UPDATE pruned SET sequence = ?", (sequence,))

    def _value(self, query: str, *values: object) -> Any:
        row = self._run(query, values).fetchone()
        return None if row is None else row[0]


def _assemble(head: str, lines: list[str]) -> bytes:
    return f'{head[:-1]},"nodes":[{",".join(lines)}]}}'.encode()
