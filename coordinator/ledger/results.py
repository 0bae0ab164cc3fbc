"""Signed results in the ledger. They are only ever added."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple, Self

from meritnet.coordinator.ledger.database import Store
from meritnet.coordinator.ledger.line_blocks import (
    StoredLine,
    compress,
    decompress,
    find_lines,
    pack_blocks,
    read_block,
)
from meritnet.protocol.records.result import NodeResult, Result, ResultHead
from meritnet.protocol.records.signing import Record, dump_record

LAST = 2**62  # a sequence after every real one
TOTALS_AT_ONCE = 8  # rows in one statement
RESULTS_AT_ONCE = 50


class Total(NamedTuple):
    paid: int
    first: int  # the first and the last result that list the node
    last: int


class PackedResult(NamedTuple):
    """Ready to be stored. Packing a large result takes a while, and needs no database."""

    result: Result
    content: bytes  # as it is published
    head: str
    blocks: list[tuple[str, bytes]]
    weights: bytes

    @classmethod
    def of(cls, result: Result, record: Record, weights: bytes) -> Self:
        """`record` is the result as it was signed."""
        lines = list(map(dump_record, record["nodes"]))
        head = dump_record({key: value for key, value in record.items() if key != "nodes"}).decode()
        blocks = pack_blocks(
            StoredLine(node.id, n, node.payout, lines[n]) for n, node in enumerate(result.nodes)
        )
        return cls(result, _assemble(head, lines), head, list(blocks), compress(weights))


class ResultStore(Store):
    def add(self, packed: PackedResult) -> None:
        result, sequence = packed.result, packed.result.sequence
        # Fees are filed as void, since they judge nothing, and under a number that no round has.
        number, is_void = (-(sequence or 0), True) if result.fees else (result.round, result.void is not None)
        row = (sequence, result.task, number, is_void, result.hash, packed.head)
        self._db.write(
            "INSERT INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *row, packed.weights, result.settled_at
        )
        self._db.write_many(
            "INSERT INTO line_blocks VALUES (?, ?, ?)", ((sequence, *one) for one in packed.blocks)
        )
        for start in range(0, len(result.nodes), TOTALS_AT_ONCE):
            nodes = result.nodes[start : start + TOTALS_AT_ONCE]
            self._db.write(
                f"INSERT INTO totals VALUES {', '.join(['(?, ?, ?, ?)'] * len(nodes))} ON CONFLICT (node) "
                "DO UPDATE SET paid = exact_add(totals.paid, excluded.paid), sequence = excluded.sequence",
                *(value for node in nodes for value in (node.id, str(node.payout), sequence, sequence)),
            )

    def latest(self) -> int:
        """The latest sequence number, or 0."""
        return self._db.value("SELECT max(sequence) FROM results") or 0

    def latest_of(self, task: str) -> int | None:
        return self._db.value("SELECT max(sequence) FROM results WHERE task = ?", task) or None

    def latest_fees_at(self, task: str) -> str | None:
        query = "SELECT settled_at FROM results WHERE task = ? AND round < 0 ORDER BY round LIMIT 1"
        return self._db.value(query, task) or None

    def latest_rounds(self, most: int) -> list[int]:
        """The sequences of the latest results that are not of fees, oldest first."""
        query = "SELECT sequence FROM results WHERE round > 0 ORDER BY sequence DESC LIMIT ?"
        return sorted(sequence for (sequence,) in self._db.rows(query, most))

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
            "SELECT sequence FROM results WHERE task = ? AND round >= ? AND void = 0 ORDER BY round LIMIT 1"
        )
        return self._db.value(query, task, number) or None

    def judged(self, task: str, before: int | None = None) -> Iterator[tuple[int, int]]:
        """The sequence and round of a task's results that are not void, newest first."""
        query = (
            "SELECT sequence, round FROM results WHERE task = ? AND sequence < ? AND void = 0 "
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
        blocks = self._db.rows("SELECT content FROM line_blocks WHERE sequence = ?", sequence)
        lines = sorted((line for (block,) in blocks for line in read_block(block)), key=attrgetter("place"))
        return _assemble(self._head(sequence), [line.content for line in lines])

    def weights(self, sequence: int) -> bytes:
        """The record of weights that was published with a result."""
        return decompress(self._db.value("SELECT weights FROM results WHERE sequence = ?", sequence))

    def line(self, sequence: int, node: str) -> NodeResult | None:
        content = self._lines(sequence, [node]).get(node)
        return None if content is None else NodeResult.load(content)

    def best_paid(self, sequence: int) -> str | None:
        """The node that a result paid most, found without parsing its lines."""
        blocks = list(self._db.rows("SELECT content FROM line_blocks WHERE sequence = ?", sequence))
        paid = (line for (block,) in blocks for line in read_block(block) if line.payout)
        best = max(paid, key=lambda line: (line.payout, -line.place), default=None)
        return best.node if best else None

    def series(
        self, nodes: Sequence[str], keys: Sequence[str], sequences: Iterable[int]
    ) -> dict[str, dict[str, list[Any]]]:
        """For each node, some fields of its line in each of these results."""
        results = [self._lines(sequence, nodes) for sequence in sequences]
        lines = {node: [json.loads(found.get(node, b"{}")) for found in results] for node in nodes}
        return {node: {key: [line.get(key) for line in lines[node]] for key in keys} for node in nodes}

    def _lines(self, sequence: int, nodes: Iterable[str]) -> dict[str, bytes]:
        # Sorted, so that a block is unpacked once for all its nodes.
        blocks = groupby(sorted(nodes), partial(self._block_for, sequence))
        return dict(line for block, within in blocks if block for line in find_lines(block, within))

    def _block_for(self, sequence: int, node: str) -> bytes | None:
        query = (
            "SELECT content FROM line_blocks WHERE sequence = ? AND first_node <= ? "
            "ORDER BY first_node DESC LIMIT 1"
        )
        return self._db.value(query, sequence, node) or None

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
        return [at for (at,) in self._db.rows("SELECT settled_at FROM results ORDER BY sequence")]

    def payouts(self, sequences: range) -> Iterator[tuple[int, str, str, int]]:
        """The sequence, task, node and amount of each."""
        query = (
            "SELECT sequence, (SELECT task FROM results WHERE results.sequence = line_blocks.sequence), content "
            "FROM line_blocks WHERE sequence >= ? AND sequence < ? ORDER BY sequence"
        )
        for start in sequences[::RESULTS_AT_ONCE]:
            for sequence, task, block in self._db.rows(
                query, start, min(start + RESULTS_AT_ONCE, sequences.stop)
            ):
                yield from (
                    (sequence, task, line.node, line.payout) for line in read_block(block) if line.payout
                )

    def pruned_to(self) -> int:
        return int(self._db.value("SELECT sequence FROM pruned"))

    def set_pruned_to(self, sequence: int) -> None:
        self._db.write("UPDATE pruned SET sequence = ?", sequence)

    def _head(self, sequence: int) -> str:
        if (head := self._db.value("SELECT head FROM results WHERE sequence = ?", sequence)) is None:
            raise LookupError(f"the ledger has no result {sequence}")
        return str(head)


def _assemble(head: str, lines: list[bytes]) -> bytes:
    return b'%b,"nodes":[%b]}' % (head[:-1].encode(), b",".join(lines))
