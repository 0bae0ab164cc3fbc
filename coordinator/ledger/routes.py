"""Each task's route, and what watching it has found."""

from collections.abc import Mapping

from meritnet.coordinator.domain.keys import Keys, dump_keys, load_keys
from meritnet.coordinator.domain.routes import Quality, Source, StoredRoute, Suspension
from meritnet.coordinator.ledger.database import Store
from meritnet.coordinator.ledger.schema import FORMAT_WITH_SERVING


class RouteStore(Store):
    def get(self, task: str) -> StoredRoute | None:
        if self._db.steps_taken() < FORMAT_WITH_SERVING:
            return None
        content = self._db.value("SELECT content FROM routes WHERE task = ?", task)
        return StoredRoute.load(content) if content else None

    def put(self, task: str, route: StoredRoute) -> None:
        self._db.put("routes", "task", "content", [(task, route.dump().decode())])

    def suspensions(self, task: str) -> dict[str, Suspension]:
        """The latest of each node, also if it has returned."""
        rows = self._db.rows("SELECT node, content FROM suspensions WHERE task = ? ORDER BY node", task)
        return {node: Suspension.load(content) for node, content in rows}

    def suspended(self, task: str) -> dict[str, Suspension]:
        return {node: one for node, one in self.suspensions(task).items() if one.until is not None}

    def put_suspension(self, task: str, node: str, suspension: Suspension) -> None:
        self._db.put("suspensions", "task, node", "content", [(task, node, suspension.dump().decode())])

    def add_checks(self, task: str, day: str, keys: Keys, is_routine: bool, counted: int) -> None:
        """These rows now count as used."""
        number = self._db.value("SELECT max(number) FROM checks WHERE task = ?", task) or 0
        row = task, number + 1, day, int(is_routine), counted, dump_keys(keys)
        self._db.write("INSERT INTO checks VALUES (?, ?, ?, ?, ?, ?)", *row)

    def checked_keys(self, task: str) -> Keys:
        if self._db.steps_taken() < FORMAT_WITH_SERVING:
            return load_keys(b"")
        query = "SELECT row_keys FROM checks WHERE task = ? ORDER BY number"
        return load_keys(b"".join(keys for (keys,) in self._db.rows(query, task)))

    def checks_since(self, task: str, day: str) -> tuple[int, int]:
        """As they count towards the limit: all of them, and the routine ones."""
        query = "SELECT sum(counted), sum(counted * is_routine) FROM checks WHERE task = ? AND day >= ?"
        every, routine = self._db.row(query, task, day)
        return int(every or 0), int(routine or 0)

    def add_quality(self, task: str, source: Source, day: str, by_node: Mapping[str, Quality]) -> None:
        self._db.write_many(
            "INSERT INTO quality VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (task, source, day, node) DO UPDATE SET "
            "row_count = quality.row_count + excluded.row_count, loss = quality.loss + excluded.loss",
            [(task, source, day, node, *sums) for node, sums in by_node.items()],
        )

    def quality(self, task: str, source: Source, since: str) -> dict[str, Quality]:
        """By node, from that day on."""
        query = (
            "SELECT node, sum(row_count), sum(loss) FROM quality WHERE task = ? AND source = ? AND day >= ? "
            "GROUP BY node"
        )
        return {
            node: Quality(int(rows), loss) for node, rows, loss in self._db.rows(query, task, source, since)
        }
