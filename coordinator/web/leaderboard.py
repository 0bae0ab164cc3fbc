"""Every node's standing across the tasks, and its rank."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.web.names import natural_order
from meritnet.coordinator.web.paging import Paging
from meritnet.protocol.records.result import Result, Weights


@dataclass(frozen=True)
class Leader:
    """A row of the leaderboard."""

    id: str
    name: str
    # In its latest round. "former" if no running task lists it any more, and "unranked" if it is only online.
    status: str
    performance: float | None = None
    group: str | None = None  # in the first task of `copy_in`
    weight: float = 0.0
    paid: int = 0
    statuses: dict[str, str] = field(default_factory=dict)  # in each task's latest round
    copy_in: tuple[str, ...] = ()  # the tasks in which it shares one model's pay


class Leaderboard:
    def __init__(self, ledger: Ledger, get_result: Callable[[int], Result]) -> None:
        self._results, self._result = ledger.results, get_result
        self._cached = functools.lru_cache(maxsize=1)(self._load)
        self._former_names: dict[str, str] = {}

    def leaders(self, tasks: Sequence[str]) -> Mapping[str, Leader]:
        """Every node that has ever been paid is among them, so that their pay adds up to the total."""
        return self._cached(self._results.latest(), tuple(tasks))

    def _load(self, latest: int, tasks: Sequence[str]) -> dict[str, Leader]:
        weights = Weights.load(self._results.weights(latest)).weights if latest else {}
        paid = self._results.totals()
        judged = list(filter(None, (self._results.last_judged(task, latest + 1) for task in tasks)))
        results = {sequence: self._result(sequence) for sequence in judged}
        by_task = {result.task: {line.id: line for line in result.nodes} for result in results.values()}
        newest = {line.id: line for sequence in sorted(results) for line in results[sequence].nodes}
        leaders = {}
        for node, line in newest.items():
            own = {task: lines[node] for task, lines in by_task.items() if node in lines}
            groups = {task: one.group for task, one in own.items() if one.group}
            leaders[node] = Leader(
                id=node,
                name=line.name,
                status=line.status,
                performance=line.performance,
                group=next(iter(groups.values()), None),
                weight=weights.get(node, 0.0),
                paid=paid.get(node, 0),
                statuses={task: one.status for task, one in own.items()},
                copy_in=tuple(groups),
            )
        known, former = self._former_names, sorted(paid.keys() - leaders.keys())
        self._former_names = {node: known[node] if node in known else self._name_of(node) for node in former}
        return leaders | {
            node: Leader(node, name, "former", paid=paid[node]) for node, name in self._former_names.items()
        }

    def _name_of(self, node: str) -> str:
        line = self._results.latest_line(node)
        return line.name if line else ""


def ranked(
    leaders: Mapping[str, Leader], online: Mapping[str, str], paging: Paging
) -> list[tuple[int | None, Leader]]:
    """Those that the search finds, each with its rank among all. Sorted by name, they keep their rank by weight."""
    by = "weight" if paging.sort == "name" else paging.sort
    order = sorted(leaders.values(), key=partial(_worth, by), reverse=True)
    rows: list[tuple[int | None, Leader]] = list(enumerate(order, 1))
    if paging.q:
        rows += [
            (None, Leader(node, online[node], "unranked")) for node in sorted(online.keys() - leaders.keys())
        ]
        rows = [(rank, node) for rank, node in rows if paging.matches(node.id, node.name)]
    if paging.sort == "name":
        rows.sort(key=lambda row: (natural_order(row[1].name), row[1].id))
    return rows[::-1] if paging.reverse else rows


def _worth(sort: str, node: Leader) -> tuple[float, float]:
    performance = -math.inf if node.performance is None else node.performance
    return performance if sort == "performance" else getattr(node, sort), performance
