"""What each page and API route shows, as plain data. Its only sources are signed results and the vitals."""

import functools
import itertools
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any
from urllib.parse import urlencode

from meritnet.coordinator.domain.status import Vitals
from meritnet.coordinator.ledger.results import ResultStore
from meritnet.coordinator.web.explanation import explain
from meritnet.protocol.records.signing import Record

PAGE_SIZE, MAX_PAGE_SIZE = 25, 200
TREND_RESULTS = 24
CHART_ROUNDS, CHART_NODES = 100, 6
SEARCHED_RESULTS = 2_000  # for one page of a node's history
SORTS = ("weight", "performance", "paid", "name")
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
        if (
            paging.sort not in SORTS
            or reverse not in YES + NO
            or paging.size > MAX_PAGE_SIZE
            or not all(0 < number < 2**53 for number in numbers.values())
        ):
            raise ValueError
        return paging

    def link(self, **changes: Any) -> str:
        """The query that keeps all of this but `changes`."""
        changed, usual = asdict(replace(self, **changes)), asdict(Paging())
        query = {name: value for name, value in changed.items() if value != usual[name]}
        return "?" + urlencode(query).lower()

    def cut(self, items: Sequence[Any]) -> View:
        start = (self.page - 1) * self.size
        return {
            "total": len(items),
            "page": self.page,
            "pages": max(1, math.ceil(len(items) / self.size)),
            "start": start,
            "items": list(items[start : start + self.size]),
        }


class Views:
    def __init__(self, results: ResultStore, vitals: Vitals) -> None:
        self.vitals = vitals
        self._results = results
        # A result never changes, so these need no expiry.
        self._result = functools.lru_cache(maxsize=8)(results.get)
        self._standings = functools.lru_cache(maxsize=1)(self._load_standings)

    def overview(self, paging: Paging) -> View:
        vitals, tip = self.vitals, self._results.tip()[0]
        nodes = self._standings(tip)
        if paging.sort == "name":
            nodes = sorted(nodes, key=lambda node: node["name"].casefold(), reverse=paging.reverse)
        else:
            nodes = sorted(
                nodes, key=lambda node: (node[paging.sort], node["performance"]), reverse=not paging.reverse
            )
        board, recent = paging.cut(nodes), range(max(1, tip - TREND_RESULTS + 1), tip + 1)
        board["items"] = [
            node | {"trend": self._results.series(node["id"], "performance", recent)}
            for node in board["items"]
        ]
        tasks = [task.model_dump(exclude={"counts"}) for task in vitals.tasks]
        paid = sum(self._results.totals().values())
        return vitals.model_dump(exclude={"tasks", "refusals"}) | {
            "sequence": tip,
            "paid": paid,
            "tasks": tasks,
            "nodes": board,
        }

    def task(self, name: str, paging: Paging) -> View:
        state = next(
            (task.model_dump(exclude={"counts"}) for task in self.vitals.tasks if task.name == name), None
        )
        if state is None and self._results.latest_of(name) is None:
            raise NotFound(f"There is no task {name}.")
        judged = [sequence for sequence, _ in itertools.islice(self._results.judged(name), CHART_ROUNDS)][
            ::-1
        ]
        leaders = (
            sorted(self._whole(judged[-1])["nodes"], key=lambda line: -line["task_score"])[:CHART_NODES]
            if judged
            else []
        )
        heads = [self._head(sequence) for sequence in judged]
        chart = {
            "rounds": [head["round"] for head in heads],
            "pay_threshold": [head["pay_threshold"] for head in heads],
            "nodes": [
                {"id": line["id"], "name": line["name"]}
                | {
                    field: self._results.series(line["id"], field, judged)
                    for field in ("task_score", "weight")
                }
                for line in leaders
            ],
        }
        sequences = self._results.of_task(name, paging.at, paging.size + 1)
        rounds = _looking_back([self._head(sequence) for sequence in sequences], paging)
        return {"name": name, "state": state, "chart": chart, "rounds": rounds}

    def round(self, sequence: int, paging: Paging) -> View:
        result = self._whole(sequence)
        return result | {"nodes": paging.cut(result["nodes"])}

    def node(self, node: str, paging: Paging) -> View:
        paid, last = self._results.total_of(node)
        if not last:
            raise NotFound("No result lists this node.")
        history, start = [], min(paging.at or last, last)
        floor = max(0, start - SEARCHED_RESULTS)
        for sequence in range(start, floor, -1):
            if line := self._results.line(sequence, node):
                head = self._head(sequence)
                history.append(
                    {key: head[key] for key in ("sequence", "task", "round", "kind", "settled_at", "void")}
                    | line
                )
                if len(history) > paging.size:
                    break
        if not history:
            raise NotFound("This node has no earlier result.")
        standing = next(
            (entry for entry in self._standings(self._results.tip()[0]) if entry["id"] == node), {}
        )
        result = self._whole(history[0]["sequence"])
        earlier = next(self._results.judged(result["task"], result["sequence"]), None)
        before = earlier and self._results.line(earlier[0], node)
        page = _looking_back(history, paging)
        return {
            "id": node,
            "name": history[0]["name"],
            "paid": paid,
            "performance": standing.get("performance"),
            "weight": standing.get("weight", 0.0),
            "explained": history[0],
            "steps": explain(result, history[0], before or None),
            "history": page | {"next": page["next"] or floor or None},
        }

    def _load_standings(self, tip: int) -> list[View]:
        weights = json.loads(self._results.weights(tip) or b'{"weights": {}}')["weights"]
        totals, nodes = self._results.totals(), {}
        judged = (next(self._results.judged(task.name, tip + 1), None) for task in self.vitals.tasks)
        for sequence, _ in sorted(filter(None, judged)):
            for line in self._whole(sequence)["nodes"]:
                entry = {key: line[key] for key in ("id", "name", "status", "performance", "group")}
                nodes[line["id"]] = entry | {
                    "weight": weights.get(line["id"], 0.0),
                    "paid": totals.get(line["id"], 0),
                }
        return list(nodes.values())

    def _whole(self, sequence: int) -> Record:
        result = self._result(sequence) if sequence <= self._results.tip()[0] else None
        if result is None:
            raise NotFound(f"There is no result {sequence} yet.")
        return result

    def _head(self, sequence: int) -> Record:
        return self._results.head(sequence) or {}


def _looking_back(items: list[View], paging: Paging) -> View:
    """`next` is the `at` of the following page."""
    return {
        "items": items[: paging.size],
        "next": items[paging.size]["sequence"] if len(items) > paging.size else None,
    }
