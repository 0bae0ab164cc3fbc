"""Signed results in the ledger. They are only ever added."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from meritnet.coordinator.ledger.database import Store
from meritnet.protocol.records.result import NodeResult, Result, ResultHead
from meritnet.protocol.records.signing import dump_record

LAST = 2**62  # a sequence after every real one


class Total(NamedTuple):
    paid: int
    first: int  # the first and the last result that list the node
    last: int


class ResultStore(Store):
    def add(self, result: Result, weights: bytes) -> bytes:
        """Returns the result as it is published."""
        record, sequence = result.to_record(), result.sequence
        lines = [dump_record(line).decode() for line in record.pop("nodes")]
        head = dump_record(record).decode()
        values = (sequence, result.task, result.round, result.void is not None, result.hash, head, weights)
        self._db.write("INSERT INTO results VALUES (?, ?, ?, ?, ?, ?, ?)", *values)
        rows = ((sequence, node.id, n, node.payout, lines[n]) for n, node in enumerate(result.nodes))
        self._db.write_many("INSERT INTO lines VALUES (?, ?, ?, ?, ?)", rows)
        self._db.write(
            "INSERT INTO totals SELECT node, payout, sequence, sequence FROM lines WHERE sequence = ? "
            "ON CONFLICT (node) DO UPDATE SET paid = exact_add(paid, excluded.paid), sequence = excluded.sequence",
            sequence,
        )
        return _assemble(head, lines)

    def latest(self) -> int:
        """The latest sequence number, or 0."""
        return self._db.value("SELECT max(sequence) FROM results") or 0

    def latest_of(self, task: str) -> int | None:
        return self._db.value("SELECT max(sequence) FROM results WHERE task = ?", task) or None

    def tasks(self) -> list[str]:
        """All that have a result."""
        names: list[str] = []
        while name := self._db.value(
            "SELECT min(task) FROM results WHERE task > ?", names[-1] if names else ""
        ):
            names.append(name)
        return names

    def hash_of(self, sequence: int) -> str | None:
        return self._db.value("SELECT hash FROM results WHERE sequence = ?", sequence) or None

    def sequence_of(self, task: str, number: int) -> int | None:
        query = "SELECT sequence FROM results WHERE task = ? AND round = ?"
        return self._db.value(query, task, number) or None

    def of_task(self, task: str, at: int | None, most: int) -> list[int]:
        """Sequences from `at` backwards."""
        query = "SELECT sequence FROM results WHERE task = ? AND sequence <= ? ORDER BY sequence DESC LIMIT ?"
        return [sequence for (sequence,) in self._db.rows(query, task, at or LAST, most)]

    def of_task_after(self, task: str, sequence: int, most: int) -> list[int]:
        """Sequences from after that one onwards."""
        query = "SELECT sequence FROM results WHERE task = ? AND sequence > ? ORDER BY sequence LIMIT ?"
        return [later for (later,) in self._db.rows(query, task, sequence, most)]

    def judged_from(self, task: str, number: int) -> int | None:
        """The sequence of the first round from that one on that is not void."""
        query = (
            "SELECT sequence FROM results WHERE task = ? AND round >= ? AND NOT void ORDER BY round LIMIT 1"
        )
        return self._db.value(query, task, number) or None

    def judged(self, task: str, before: int | None = None) -> Iterator[tuple[int, int]]:
        """The sequence and round of a task's results that are not void, newest first."""
        query = (
            "SELECT sequence, round FROM results WHERE task = ? AND sequence < ? AND NOT void "
            "ORDER BY sequence DESC LIMIT 64"
        )
        while page := list(self._db.rows(query, task, before or LAST)):
            yield from page
            before = page[-1][0]

    def last_judged(self, task: str, before: int | None = None) -> int | None:
        return next((sequence for sequence, _ in self.judged(task, before)), None)

    def head(self, sequence: int) -> ResultHead:
        return ResultHead.load(self._head(sequence))

    def get(self, sequence: int) -> Result:
        return Result.load(self.content(sequence))

    def content(self, sequence: int) -> bytes:
        """As it was published."""
        lines = self._db.rows("SELECT content FROM lines WHERE sequence = ? ORDER BY place", sequence)
        return _assemble(self._head(sequence), [content for (content,) in lines])

    def weights(self, sequence: int) -> bytes:
        """The record of weights that was published with a result."""
        return bytes(self._db.value("SELECT weights FROM results WHERE sequence = ?", sequence))

    def line(self, sequence: int, node: str) -> NodeResult | None:
        content = self._db.value("SELECT content FROM lines WHERE sequence = ? AND node = ?", sequence, node)
        return None if content is None else NodeResult.load(content)

    def series(self, node: str, key: str, sequences: Iterable[int]) -> list[float | None]:
        """One field of a node's line in each of these results."""
        query = "SELECT json_extract(content, ?) FROM lines WHERE sequence = ? AND node = ?"
        return [self._db.value(query, f"$.{key}", sequence, node) for sequence in sequences]

    def totals(self) -> dict[str, int]:
        """All pay so far, of each node that has had any."""
        return {
            node: int(paid) for node, paid in self._db.rows("SELECT node, paid FROM totals WHERE paid != '0'")
        }

    def total_of(self, node: str) -> Total | None:
        row = self._db.row("SELECT paid, first, sequence FROM totals WHERE node = ?", node)
        return row and Total(int(row[0]), *row[1:])

    def nodes_starting(self, prefix: str, most: int) -> list[str]:
        query = "SELECT node FROM totals WHERE node >= ? AND node < ? ORDER BY node LIMIT ?"
        return [node for (node,) in self._db.rows(query, prefix, prefix + "~", most)]

    def latest_line(self, node: str) -> NodeResult | None:
        total = self.total_of(node)
        return self.line(total.last, node) if total else None

    def settled_times(self) -> list[str]:
        """Of every result, in order."""
        return [
            at
            for (at,) in self._db.rows(
                "SELECT json_extract(head, '$.settled_at') FROM results ORDER BY sequence"
            )
        ]

    def payouts(self, sequences: range) -> Iterator[tuple[int, str, str, int]]:
        """The sequence, task, node and amount of each."""
        query = (
            "SELECT sequence, task, node, payout FROM lines JOIN results USING (sequence) "
            "WHERE sequence BETWEEN ? AND ? AND payout > 0 ORDER BY 1"
        )
        return self._db.rows(query, sequences.start, sequences.stop - 1)

    def pruned_to(self) -> int:
        return int(self._db.value("SELECT sequence FROM pruned"))

    def set_pruned_to(self, sequence: int) -> None:
        self._db.write("UPDATE pruned SET sequence = ?", sequence)

    def _head(self, sequence: int) -> str:
        if (head := self._db.value("SELECT head FROM results WHERE sequence = ?", sequence)) is None:
            raise LookupError(f"the ledger has no result {sequence}")
        return str(head)


def _assemble(head: str, lines: list[str]) -> bytes:
    return f'{head[:-1]},"nodes":[{",".join(lines)}]}}'.encode()
