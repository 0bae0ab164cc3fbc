"""What each page and API route shows, as plain data. Its only sources are signed results and the snapshot."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean

from meritnet.coordinator.domain.status import StatusSnapshot, TaskSnapshot
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.web.explanation import explain
from meritnet.coordinator.web.leaderboard import Leaderboard, ranked
from meritnet.coordinator.web.paging import Paging, View
from meritnet.coordinator.web.task_chart import TaskChart
from meritnet.protocol.records.result import NodeResult

TREND_RESULTS = 24
SEARCHED_RESULTS = 2_000  # for one page of a node's history
SHORTEST_ID = 4
MOST_MISSING = 5  # nodes that a halted task names
IN_HISTORY = {"sequence", "task", "round", "kind", "settled_at", "void"}
NOT_IN_OVERVIEW = {"tasks", "refusals", "online"}


class NotFound(Exception):
    pass


class Views:
    def __init__(self, ledger: Ledger, snapshot: StatusSnapshot) -> None:
        self.snapshot = snapshot
        self.knows_who_is_online = True
        self._results = ledger.results
        # A result never changes, so these need no expiry.
        self._result = functools.lru_cache(maxsize=8)(ledger.results.get)
        self._chart = TaskChart(ledger, self._result)
        self._leaderboard = Leaderboard(ledger, self._result)

    def overview(self, paging: Paging) -> View:
        latest, names = self._results.latest(), self._task_names()
        leaders = self._leaderboard.leaders(names)
        page = paging.cut(
            ranked(leaders, self.snapshot.online, paging),
            lambda row: asdict(row[1]) | {"rank": row[0], "live": self._is_live(row[1].id)},
        )
        recent = self._results.latest_rounds(TREND_RESULTS)
        series = self._results.series([row["id"] for row in page["items"]], ["performance"], recent)
        for row in page["items"]:
            row["trend"] = series[row["id"]]["performance"]
        return self.snapshot.model_dump(exclude=NOT_IN_OVERVIEW) | {
            "sequence": latest,
            "paid": sum(node.paid for node in leaders.values()),
            "tasks": list(map(self._state, self.snapshot.tasks)),
            "former_tasks": [name for name in self._results.tasks() if name not in names],
            "nodes": page,
        }

    def task(self, name: str, paging: Paging) -> View:
        state = next((self._state(task) for task in self.snapshot.tasks if task.name == name), None)
        results = self._results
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
        head = self._results.head(sequence)
        earlier = self._results.of_task(head.task, sequence, 2)[1:]
        later = self._results.of_task_after(head.task, sequence, 1)
        neighbours = {"earlier": min(earlier, default=None), "later": min(later, default=None)}
        return head.to_record() | neighbours | {"nodes": shown}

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
        leader = self._leaderboard.leaders(self._task_names()).get(node)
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
        if not found and given in self.snapshot.online:
            raise NotFound("This node is online, but no round has scored it yet.")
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

    def _task_names(self) -> list[str]:
        return [task.name for task in self.snapshot.tasks]

    def _state(self, task: TaskSnapshot) -> View:
        missing = self._missing_nodes(task.name) if task.lacks_nodes else []
        return task.model_dump(exclude={"counts"}) | {"missing_nodes": missing}

    def _missing_nodes(self, task: str) -> list[View]:
        """Those of its latest round that have gone offline, the latest to go first."""
        sequence = self._results.last_judged(task)
        lines = self._result(sequence).nodes if sequence else []
        gone = sorted(
            (one for one in lines if one.id not in self.snapshot.online), key=lambda one: one.absences
        )
        return [{"id": line.id, "name": line.name} for line in gone[:MOST_MISSING]]


def _mean_calibration(history: list[View]) -> View | None:
    """Over the rounds that have as many groups as the latest one."""
    rounds = [one["calibration"] for one in history if one.get("calibration")]
    alike = [groups for groups in rounds if len(groups) == len(rounds[0])]
    points = [list(map(fmean, zip(*group, strict=True))) for group in zip(*alike, strict=True)]
    return {"rounds": len(alike), "points": points} if alike else None
