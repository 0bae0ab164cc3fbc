"""What each page and API route shows, as plain data. Its only sources are signed results and the snapshot."""

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any
from urllib.parse import urlencode

from meritnet.coordinator.domain.status import StatusSnapshot
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.web.explanation import explain
from meritnet.protocol.records.result import NodeResult, Weights

PAGE_SIZE, MAX_PAGE_SIZE = 25, 200
TREND_RESULTS = 24
CHART_ROUNDS, CHART_NODES = 100, 6
SEARCHED_RESULTS = 2_000  # for one page of a node's history
SORTS = ("weight", "performance", "paid", "name")
CHARTED = ("task_score", "weight")
IN_HISTORY = {"sequence", "task", "round", "kind", "settled_at", "void"}
YES, NO = ("", "1", "true"), ("0", "false")
View = dict[str, Any]


class NotFound(Exception):
    pass


@dataclass(frozen=True)
class Paging:
    page: int = 1
    size: int = PAGE_SIZE
    sort: str = "weight"
    reverse: bool = False
    at: int | None = None  # a sequence to look back from, so that a page holds still while results arrive

    @classmethod
    def parse(cls, query: Mapping[str, str]) -> "Paging":
        """Raises ValueError."""
        reverse = query.get("reverse", "0").lower()
        numbers = {name: int(query[name]) for name in ("page", "size", "at") if name in query}
        paging = cls(sort=query.get("sort", "weight"), reverse=reverse in YES, **numbers)
        in_range = paging.size <= MAX_PAGE_SIZE and all(0 < number < 2**53 for number in numbers.values())
        if paging.sort not in SORTS or reverse not in YES + NO or not in_range:
            raise ValueError
        return paging

    def link(self, **changes: Any) -> str:
        """The query that keeps all of this but `changes`."""
        changed, usual = asdict(replace(self, **changes)), asdict(Paging())
        query = {name: value for name, value in changed.items() if value != usual[name]}
        return "?" + urlencode(query).lower()

    def cut(self, items: Sequence[Any], show: Callable[[Any], View]) -> View:
        start = (self.page - 1) * self.size
        pages = max(1, math.ceil(len(items) / self.size))
        shown = list(map(show, items[start : start + self.size]))
        return {"total": len(items), "page": self.page, "pages": pages, "start": start, "items": shown}


@dataclass(frozen=True)
class Leader:
    """A row of the leaderboard."""

    id: str
    name: str
    status: str
    performance: float
    group: str | None
    weight: float
    paid: int


class Views:
    def __init__(self, ledger: Ledger, snapshot: StatusSnapshot) -> None:
        self.snapshot = snapshot
        self._results = ledger.results
        # A result never changes, so these need no expiry.
        self._result = functools.lru_cache(maxsize=8)(ledger.results.get)
        self._leaders = functools.lru_cache(maxsize=1)(self._load_leaders)

    def overview(self, paging: Paging) -> View:
        latest = self._results.latest()
        nodes = list(self._leaders(latest).values())
        if paging.sort == "name":
            nodes.sort(key=lambda node: node.name.casefold(), reverse=paging.reverse)
        else:
            nodes.sort(key=attrgetter(paging.sort, "performance"), reverse=not paging.reverse)
        recent = range(1, latest + 1)[-TREND_RESULTS:]
        trend = partial(self._results.series, key="performance", sequences=recent)
        return self.snapshot.model_dump(exclude={"tasks", "refusals"}) | {
            "sequence": latest,
            "paid": sum(self._results.totals().values()),
            "tasks": list(self._tasks().values()),
            "nodes": paging.cut(nodes, lambda node: asdict(node) | {"trend": trend(node.id)}),
        }

    def task(self, name: str, paging: Paging) -> View:
        state, results = self._tasks().get(name), self._results
        if state is None and results.latest_of(name) is None:
            raise NotFound(f"There is no task {name}.")
        judged = sorted(sequence for sequence, _ in itertools.islice(results.judged(name), CHART_ROUNDS))
        heads, lines = list(map(results.head, judged)), self._result(judged[-1]).nodes if judged else []
        chart = {
            "rounds": [head.round for head in heads],
            "pay_threshold": [head.pay_threshold for head in heads],
            "nodes": [
                {"id": line.id, "name": line.name}
                | {key: results.series(line.id, key, judged) for key in CHARTED}
                for line in sorted(lines, key=lambda line: -line.task_score)[:CHART_NODES]
            ],
        }
        sequences = results.of_task(name, paging.at, paging.size + 1)
        past = [results.head(sequence).to_record() for sequence in sequences]
        return {"name": name, "state": state, "chart": chart, "rounds": _looking_back(past, paging)}

    def round(self, sequence: int, paging: Paging) -> View:
        if not 0 < sequence <= self._results.latest():
            raise NotFound(f"There is no result {sequence} yet.")
        lines = paging.cut(self._result(sequence).nodes, NodeResult.to_record)
        return self._results.head(sequence).to_record() | {"nodes": lines}

    def node(self, node: str, paging: Paging) -> View:
        results = self._results
        paid, last = results.total_of(node)
        if not last:
            raise NotFound("No result lists this node.")
        start = min(paging.at or last, last)
        floor = max(0, start - SEARCHED_RESULTS)
        found = ((at, line) for at in range(start, floor, -1) if (line := results.line(at, node)))
        if not (lines := list(itertools.islice(found, paging.size + 1))):
            raise NotFound("This node has no earlier result.")
        history = [results.head(at).model_dump(include=IN_HISTORY) | line.to_record() for at, line in lines]
        (sequence, line), leader = lines[0], self._leaders(results.latest()).get(node)
        result, page = self._result(sequence), _looking_back(history, paging)
        earlier = results.last_judged(result.task, sequence)
        return {
            "id": node,
            "name": line.name,
            "paid": paid,
            "performance": leader.performance if leader else None,
            "weight": leader.weight if leader else 0.0,
            "explained": history[0],
            "steps": [
                step._asdict()
                for step in explain(result, line, results.line(earlier, node) if earlier else None)
            ],
            "history": page | {"next": page["next"] or floor or None},
        }

    def _tasks(self) -> dict[str, View]:
        return {task.name: task.model_dump(exclude={"counts"}) for task in self.snapshot.tasks}

    def _load_leaders(self, latest: int) -> dict[str, Leader]:
        weights = Weights.load(self._results.weights(latest)).weights if latest else {}
        paid = self._results.totals()
        judged = (self._results.last_judged(task.name, latest + 1) for task in self.snapshot.tasks)
        return {
            n.id: Leader(
                n.id, n.name, n.status, n.performance, n.group, weights.get(n.id, 0.0), paid.get(n.id, 0)
            )
            for sequence in sorted(filter(None, judged))
            for n in self._result(sequence).nodes
        }


def _looking_back(items: list[View], paging: Paging) -> View:
    """`next` is the `at` of the following page."""
    following = items[paging.size]["sequence"] if len(items) > paging.size else None
    return {"items": items[: paging.size], "next": following}
