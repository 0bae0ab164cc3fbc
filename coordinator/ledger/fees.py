"""The fees that nodes have earned, until a result publishes them."""

from collections.abc import Iterator, Mapping

from meritnet.coordinator.domain.requests import FeeKey
from meritnet.coordinator.ledger.database import Store
from meritnet.coordinator.ledger.line_blocks import read_block
from meritnet.coordinator.ledger.schema import FORMAT_WITH_SERVING
from meritnet.protocol.records.result import NodeResult


class FeeStore(Store):
    def add(self, rows: Mapping[FeeKey, int]) -> None:
        self._db.write_many(
            "INSERT INTO fees VALUES (?, ?, ?, ?, ?) ON CONFLICT (task, node, price, is_check) "
            "DO UPDATE SET row_count = fees.row_count + excluded.row_count",
            [(key.task, key.node, key.price, int(key.is_check), count) for key, count in rows.items()],
        )

    def remove(self, rows: Mapping[FeeKey, int]) -> None:
        """In the transaction that stores their result."""
        self.add({key: -count for key, count in rows.items()})
        self._db.write("DELETE FROM fees WHERE row_count = 0")

    def tasks(self) -> list[str]:
        query = "SELECT DISTINCT task FROM fees WHERE row_count > 0 AND price > 0 ORDER BY task"
        return [task for (task,) in self._db.rows(query)]

    def pending(self, task: str) -> dict[FeeKey, int]:
        query = (
            "SELECT node, price, is_check, row_count FROM fees WHERE task = ? AND price > 0 "
            "ORDER BY node, price, is_check"
        )
        found = self._db.rows(query, task)
        return {FeeKey(task, node, price, bool(is_check)): rows for node, price, is_check, rows in found}

    def published(self, task: str, after: int, since: str) -> Iterator[tuple[str, NodeResult]]:
        """The day and each line of the results of fees that come after that sequence, from that day on."""
        query = (
            "SELECT settled_at, content FROM results JOIN line_blocks USING (sequence) "
            "WHERE task = ? AND round < ? AND settled_at >= ?"
        )
        for settled_at, block in self._db.rows(query, task, -after, since):  # their round is -sequence
            yield from ((settled_at[:10], NodeResult.load(line.content)) for line in read_block(block))

    def pending_units(self) -> int:
        if self._db.steps_taken() < FORMAT_WITH_SERVING:
            return 0
        return sum(price * rows for price, rows in self._db.rows("SELECT price, row_count FROM fees"))
