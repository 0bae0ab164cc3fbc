"""The fees that nodes have earned, until a result publishes them."""

from collections.abc import Mapping

from meritnet.coordinator.domain.requests import FeeKey
from meritnet.coordinator.ledger.database import Store


class FeeStore(Store):
    def add(self, rows: Mapping[FeeKey, int]) -> None:
        self._db.write_many(
            "INSERT INTO fees VALUES (?, ?, ?, ?, ?) ON CONFLICT (task, node, price, is_check) "
            "DO UPDATE SET row_count = fees.row_count + excluded.row_count",
            [(key.task, key.node, key.price, int(key.is_check), count) for key, count in rows.items()],
        )
