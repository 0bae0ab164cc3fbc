"""What each page and API route shows, as plain data. Its only sources are signed results and the snapshot."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from statistics import fmean

from meritnet.coordinator.domain.status import StatusSnapshot
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.web.explanation import explain
from meritnet.coordinator.web.paging import Paging, View
from meritnet.coordinator.web.task_chart import TaskChart
from meritnet.protocol.records.result import NodeResult, Weights

TREND_RESULTS = 24
SEARCHED_RESULTS = 2_000  # for one page of a node's history
SHORTEST_ID = 4
IN_HISTORY = {"sequence", "task", "round", "kind", "settled_at", "void"}
NOT_IN_OVERVIEW = {"tasks", "refusals", "online"}


class NotFound(Exception):
    pass


@dataclass(frozen=True)
class Leader:
    """A row of the leaderboard."""

    id: str
    name: str
    status: str  # in its latest round, or "former" if no task that is running lists it any more
    performance: float | None
    group: str | None
    weight: float
    paid: int


class Views:
    def __init__(self, ledger: Ledger, snapshot: StatusSnapshot) -> None:
        self.snapshot = snapshot
        self.knows_who_is_online = True
        self._results = ledger.results
        # A result never changes, so these need no expiry.
        self._result = functools.lru_cache(maxsize=8)(ledger.results.get)
        self._chart = TaskChart(ledger.results, self._result)
        self._leaders = functools.lru_cache(maxsize=1)(self._load_leaders)
        self._former_names: dict[str, str] = {}

    def overview(self, paging: Paging) -> View:
        latest, tasks = self._results.latest(), self._tasks()
        leaders = self._leaders(latest, tuple(tasks)).values()
        nodes = [node for node in leaders if paging.matches(node.id, node.name)]
        if paging.sort == "name":
            nodes.sort(key=lambda node: node.name.casefold(), reverse=paging.reverse)
        else:
            nodes.sort(key=partial(_rank, paging.sort), reverse=not paging.reverse)
        page = paging.cut(nodes, lambda node: asdict(node) | {"live": self._is_live(node.id)})
        recent = self._results.latest_rounds(TREND_RESULTS)
        series = self._results.series([row["id"] for row in page["items"]], ["performance"], recent)
        for row in page["items"]:
            row["trend"] = series[row["id"]]["performance"]
        return self.snapshot.model_dump(exclude=NOT_IN_OVERVIEW) | {
            "sequence": latest,
            "paid": sum(node.paid for node in leaders),
            "tasks": list(tasks.values()),
            "former_tasks": [name for name in self._results.tasks() if name not in tasks],
            "nodes": page,
        }

    def task(self, name: str, paging: Paging) -> View:
        state, results = self._tasks().get(name), self._results
        if state is None and results.latest_of(name) is None:
            raise NotFound(f"There is no task {name}.")
        sequences = results.of_task(name, paging.at, paging.size + 1)
        past = [results.head(sequence).to_record() for sequence in sequences]
        later = results.of_task_after(name, paging.at, paging.size + 1) if paging.at else []
        rounds = paging.looking_back(past, later, results.of_task_after(name, 0, paging.size))
        chart = self._chart.view(name, paging)
        return {"name": name, "state": state, "chart": chart, "rounds": rounds}

    def round(self, sequence: int, paging: Paging) -> View:
        if not 0 < sequence <= self._results.latest():
            raise NotFound(f"There is no result {sequence} yet.")
        lines = [line for line in self._result(sequence).nodes if paging.matches(line.id, line.name)]
        shown = paging.cut(lines, lambda line: line.to_record() | {"live": self._is_live(line.id)})
        return self._results.head(sequence).to_record() | {"nodes": shown}

    def node(self, given: str, paging: Paging) -> View:
        results, node = self._results, self._whole_id(given)
        total = results.total_of(node)
        assert total is not None
        start = max(total.first, min(paging.at or total.last, total.last))
        floor = max(total.first - 1, start - SEARCHED_RESULTS)
        lines = self._lines(node, range(start, floor, -1), paging.size + 1)
        history = [results.head(at).model_dump(include=IN_HISTORY) | line.to_record() for at, line in lines]
        later = self._lines(node, range(start + 1, total.last + 1), paging.size + 1)
        oldest_page = min(total.last, total.first + paging.size - 1)
        page = paging.looking_back(history, [at for at, _ in later], [oldest_page])
        # After a long gap, a page may be empty.
        choices = [*filter(None, [paging.explain]), *(at for at, _ in lines[:1]), total.last]
        [(sequence, line)] = self._lines(node, choices, 1)
        result = self._result(sequence)
        leader = self._leaders(results.latest(), tuple(self._tasks())).get(node)
        earlier = results.last_judged(result.task, sequence)
        steps = explain(result, line, results.line(earlier, node) if earlier else None)
        return {
            "id": node,
            "name": line.name,
            "live": self._is_live(node),
            "paid": total.paid,
            "performance": leader.performance if leader else None,
            "weight": leader.weight if leader else 0.0,
            "explained": result.model_dump(include=IN_HISTORY) | line.to_record(),
            "steps": [step._asdict() for step in steps],
            "calibration": _mean_calibration([one for one in history if one["task"] == result.task]),
            "history": page | {"next": page["next"] or (floor if floor >= total.first else None)},
        }

    def _whole_id(self, given: str) -> str:
        found = self._results.nodes_starting(given.lower(), 2) if len(given) >= SHORTEST_ID else []
        if len(found) != 1:
            raise NotFound(
                "Several ids begin like that; give more of it." if found else "No result lists this node."
            )
        return found[0]

    def _lines(self, node: str, sequences: Sequence[int], most: int) -> list[tuple[int, NodeResult]]:
        found = ((at, line) for at in sequences[:SEARCHED_RESULTS] if (line := self._results.line(at, node)))
        return list(itertools.islice(found, most))

    def _is_live(self, node: str) -> bool | None:
        return node in self.snapshot.online if self.knows_who_is_online else None

    def _tasks(self) -> dict[str, View]:
        return {task.name: task.model_dump(exclude={"counts"}) for task in self.snapshot.tasks}

    def _load_leaders(self, latest: int, tasks: Sequence[str]) -> dict[str, Leader]:
        """Every node that has ever been paid is among them, so that their pay adds up to the total."""
        weights = Weights.load(self._results.weights(latest)).weights if latest else {}
        paid = self._results.totals()
        judged = (self._results.last_judged(task, latest + 1) for task in tasks)
        leaders = {
            n.id: Leader(
                n.id, n.name, n.status, n.performance, n.group, weights.get(n.id, 0.0), paid.get(n.id, 0)
            )
            for sequence in sorted(filter(None, judged))
            for n in self._result(sequence).nodes
        }
        known, former = self._former_names, sorted(paid.keys() - leaders.keys())
        self._former_names = {node: known[node] if node in known else self._name_of(node) for node in former}
        return leaders | {
            node: Leader(node, name, "former", None, None, 0.0, paid[node])
            for node, name in self._former_names.items()
        }

    def _name_of(self, node: str) -> str:
        line = self._results.latest_line(node)
        return line.name if line else ""


def _rank(sort: str, node: Leader) -> tuple[float, float]:
    performance = -math.inf if node.performance is None else node.performance
    return performance if sort == "performance" else getattr(node, sort), performance


def _mean_calibration(history: list[View]) -> View | None:
    """Over the rounds that have as many groups as the latest one."""
    rounds = [one["calibration"] for one in history if one.get("calibration")]
    alike = [groups for groups in rounds if len(groups) == len(rounds[0])]
    points = [list(map(fmean, zip(*group, strict=True))) for group in zip(*alike, strict=True)]
    return {"rounds": len(alike), "points": points} if alike else None
