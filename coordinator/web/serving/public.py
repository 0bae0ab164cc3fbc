"""The status as anyone may see it. Every node can read the dashboard, so it must not help one to cheat.

- A count that moves when a check is drawn would tell a node that its present job holds one. So would the rows of its
  jobs, less those of customers. All counts of a task with checks are therefore shown late.
- A sum of losses that moves with each row would give that row's label away. These move only in large steps.
- A node that knew of a burst of checks would answer well until it is over. Such a suspicion is not shown.
"""

from typing import NamedTuple

from meritnet.coordinator.domain.routes import Quality
from meritnet.coordinator.domain.serving_counts import Alert, ServingCounts
from meritnet.coordinator.domain.status import StatusSnapshot, TaskSnapshot

HELD_SECONDS = 30.0  # at least, and at most twice that
STEP_ROWS = 50


class PublicStatus:
    def __init__(self) -> None:
        self._tasks: dict[str, _PublicTask] = {}

    def follow(self, snapshot: StatusSnapshot, now: float) -> StatusSnapshot:
        tasks = []
        for task in snapshot.tasks:
            if task.serving and task.name not in self._tasks:
                self._tasks[task.name] = _PublicTask(_Held(now, task, task.serving))
            tasks.append(self._tasks[task.name].follow(task, task.serving, now) if task.serving else task)
        return snapshot.model_copy(update={"tasks": tasks})


class _Held(NamedTuple):
    at: float
    task: TaskSnapshot
    counts: ServingCounts


class _PublicTask:
    def __init__(self, first: _Held) -> None:
        self._shown = self._next = first
        self._quality: dict[str, dict[str, Quality]] = {}
        self._alerts: dict[str, Alert] = {}

    def follow(self, task: TaskSnapshot, counts: ServingCounts, now: float) -> TaskSnapshot:
        if now >= self._next.at + HELD_SECONDS:
            self._shown, self._next = self._next, _Held(now, task, counts)
        self._quality = {
            source: sums if source == "rounds" else _in_steps(self._quality.get(source, {}), sums)
            for source, sums in counts.quality.items()
        }
        # Evidence is a sum of misses too, so it stays as it was first shown.
        self._alerts = {
            node: shown if (shown := self._alerts.get(node)) and shown.since == alert.since else alert
            for node, alert in counts.alerts.items()
            if not alert.is_being_checked
        }
        held = self._shown if counts.checks_left is not None else _Held(now, task, counts)
        present = {"route": counts.route, "budget": counts.budget, "suspended": counts.suspended}
        counts = held.counts.model_copy(update=present | {"quality": self._quality, "alerts": self._alerts})
        return task.model_copy(
            update={
                "serving": counts,
                "fresh_rows": held.task.fresh_rows,
                "rounds_left": held.task.rounds_left,
            }
        )


def _in_steps(shown: dict[str, Quality], sums: dict[str, Quality]) -> dict[str, Quality]:
    return {
        node: before if (before := shown.get(node)) and abs(one.rows - before.rows) < STEP_ROWS else one
        for node, one in sums.items()
        if one.rows >= STEP_ROWS
    }
