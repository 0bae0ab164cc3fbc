"""The figures in a task's charts: which rounds and which nodes they show, and their values."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Sequence

from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.scoring.kinds import KINDS
from meritnet.coordinator.scoring.scorer import LOSS
from meritnet.coordinator.web.paging import Paging, View
from meritnet.protocol.records.result import Result

CHART_ROUNDS, CHART_NODES = 100, 6
# Earlier leaders are sought in a few of the rounds, since that reads every line of each.
SEARCHED_ROUNDS, LEAST_LEADS, MOST_LEADERS = 10, 2, 4
FIELDS = ("name", "task_score", "weight", "metrics")


class TaskChart:
    def __init__(self, ledger: Ledger, get_result: Callable[[int], Result]) -> None:
        self._results, self._result = ledger.results, get_result
        self._best_paid = functools.lru_cache(maxsize=1024)(ledger.results.best_paid)

    def view(self, task: str, paging: Paging) -> View:
        before = paging.at + 1 if paging.at and not paging.whole else None
        latest = list(itertools.islice(self._results.judged(task, before), CHART_ROUNDS + 1))
        is_sampled = paging.whole and len(latest) > CHART_ROUNDS
        if is_sampled:
            judged = self._sample(task, max(number for _, number in latest))
        else:
            judged = sorted(sequence for sequence, _ in latest[:CHART_ROUNDS])
        heads = list(map(self._results.head, judged))
        last = self._result(judged[-1]) if judged else None
        paid = list(last.rules.pay_by) if last else []
        nodes = _choose_nodes(last, self._leaders(judged) if paging.whole else []) if last else []
        series = self._results.series(nodes, FIELDS, judged)
        return {
            "rounds": [head.round for head in heads],
            "sampled": is_sampled,
            "outputs": bool(last and any(line.outputs for line in last.nodes)),
            "pay_threshold": [head.pay_threshold for head in heads],
            "joint_score": [head.ensemble and head.ensemble.score for head in heads],
            "best_node_score": [head.ensemble and head.ensemble.best_node_score for head in heads],
            "metrics": [
                {
                    "name": name,
                    "is_loss": _is_loss(heads[-1].kind, name),
                    "joint": [head.ensemble and head.ensemble.metrics.get(name) for head in heads],
                }
                for name in paid
            ],
            "nodes": [_of_node(node, series[node], paid) for node in nodes],
        }

    def _sample(self, task: str, last_round: int) -> list[int]:
        """The sequences of rounds from all over the task's history."""
        numbers = (1 + (last_round - 1) * step // (CHART_ROUNDS - 1) for step in range(CHART_ROUNDS))
        return sorted(set(filter(None, (self._results.judged_from(task, number) for number in numbers))))

    def _leaders(self, judged: Sequence[int]) -> list[str]:
        """The nodes that led for a good part of these rounds."""
        searched = {judged[len(judged) * step // SEARCHED_ROUNDS] for step in range(SEARCHED_ROUNDS)}
        leads = Counter(filter(None, map(self._best_paid, sorted(searched))))
        return [node for node, times in leads.most_common(MOST_LEADERS) if times >= LEAST_LEADS]


def _choose_nodes(last: Result, leaders: list[str]) -> list[str]:
    """The leaders, and the best of the last round in the places that are left."""
    ranked = [line.id for line in sorted(last.nodes, key=lambda line: -line.task_score)]
    chosen = list(dict.fromkeys(leaders + ranked))[:CHART_NODES]
    return [node for node in dict.fromkeys(ranked + leaders) if node in chosen]


def _of_node(node: str, series: View, paid: Sequence[str]) -> View:
    return series | {
        "id": node,
        "name": next(filter(None, reversed(series["name"])), ""),
        "metrics": {name: [own.get(name) if own else None for own in series["metrics"]] for name in paid},
    }


def _is_loss(kind: str, metric: str) -> bool:
    known = KINDS[kind]().metrics.table.get(metric)
    return known.is_loss if known else metric == LOSS
