"""What versions 1 and 2 of the rules did differently, so that their results still pass an audit."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.duplicates import Links
from meritnet.coordinator.scoring.evaluation import LazySubmissions, Submission, Submissions
from meritnet.coordinator.scoring.joint.panel import NUMERIC_ERRORS
from meritnet.coordinator.scoring.judging import JudgedRound
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.scoring.kinds.parts.metrics import Metric, Statistics
from meritnet.coordinator.scoring.pay.contribution import find_contributions
from meritnet.coordinator.scoring.pay.copies import Group
from meritnet.coordinator.scoring.paying import Copies, Steps, learn_for_pay
from meritnet.coordinator.scoring.samples import SAMPLE_ROWS, AnswerSample, gather, latest
from meritnet.coordinator.scoring.scorer import LossScorer, OperatorLoss, Scorer
from meritnet.coordinator.scoring.stacking import LABELS, Stacking
from meritnet.protocol.wire.classes import UNKNOWN
from meritnet.protocol.wire.columns import Array

VERSIONS = (1, 2)
MOST_DIFFERING = 0.15


class _Scorer(Scorer):
    limits_outliers = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # An answer that was no class did not count as a false one.
        self.metrics = {
            name: replace(metric, error=partial(_rest_to_one, metric))
            if name in ("f1", "macro_f1")
            else metric
            for name, metric in self.metrics.items()
        }

    def rows_without_class(self, answer: Array) -> Array:
        return np.zeros(len(answer), bool)

    def as_vectors(self, answer: Array) -> Array:
        vectors = super().as_vectors(answer)
        return vectors * (answer != UNKNOWN)[:, None] if self.kind.answers.gap == UNKNOWN else vectors

    def luck(self, statistics: Statistics, rows: int) -> float:
        return 1.0 if self.rules.version == 1 else self._exact_luck(statistics, rows)

    def counted_score(self, round_score: float) -> float:
        return round_score


class _LossScorer(_Scorer, LossScorer):
    pass


def _rest_to_one(metric: Metric, statistics: Statistics) -> float:
    return 1 - (metric.measure(statistics) or 0.0)


def _without_gaps(kind: Kind, submissions: Submissions) -> Submissions:
    def refuse_gaps(one: Submission) -> Submission:
        if one.predictions is None or not kind.answers.find_gaps(one.predictions).any():
            return one
        return replace(one, predictions=None, status="invalid", reason="some predictions are missing")

    return LazySubmissions(
        submissions,
        lambda node: refuse_gaps(submissions[node]),
        lambda: map(refuse_gaps, submissions.values()),
    )


def _scorer_of(rules: Rules, loss: OperatorLoss | None) -> Scorer:
    rules = rules.model_copy(update={"normalize": "squad"})  # texts were always compared in that way
    if rules.loss is None:
        return _Scorer(kind_of(rules), rules)
    assert loss is not None
    return _LossScorer(kind_of(rules), rules, loss)


def _learn_for_pay(judged: JudgedRound, present: Sequence[str]) -> Stacking:
    with suppress(*NUMERIC_ERRORS), np.errstate(all="ignore"):
        return _uncounted(learn_for_pay(judged, present))
    # An outlier overflows. No release could settle such a round, so it may be settled as today.
    return _uncounted(
        learn_for_pay(replace(judged, scorer=Scorer(judged.scorer.kind, judged.rules)), present)
    )


def _uncounted(stacking: Stacking) -> Stacking:
    """As it was stored, so that an audit goes on to later rules from where the coordinator did."""
    return replace(stacking, answered=np.zeros(len(stacking.nodes)))


def _unshared_values(stacking: Stacking, attendance: Array) -> Array:
    """Nearly equal models did not share."""
    gram, present = stacking.gram, slice(len(attendance))
    return np.asarray(
        attendance * stacking.weights[present] * gram[present, LABELS].clip(0) / gram[LABELS, LABELS]
    )


def find_groups(merits: Mapping[str, float], samples: Sequence[AnswerSample], rules: Rules) -> list[Group]:
    """Links chained, and a group split its pay by merit."""
    if len(nodes := list(merits)) < 2:
        return []
    sample = gather(kind_of(rules), latest(samples, rounds=1), nodes, SAMPLE_ROWS)
    links, groups = Links(sample, rules, MOST_DIFFERING), []
    is_free = links.has_any.copy()
    for first in np.flatnonzero(is_free).tolist():
        places = [first] if is_free[first] else []
        is_free[first] = False
        for place in places:  # which grows meanwhile
            places += np.flatnonzero(links.of(place) & is_free).tolist()
            is_free[places] = False
        if members := [nodes[place] for place in sorted(places)]:
            groups.append(Group([members], {node: merits[node] for node in members}))
    return groups


STEPS = Steps(
    _scorer_of,
    _without_gaps,
    lambda judged, samples: Copies(find_groups(judged.merits, samples, judged.rules)),
    _learn_for_pay,
    partial(find_contributions, values_of=_unshared_values),
)
