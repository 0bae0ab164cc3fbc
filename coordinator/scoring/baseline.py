"""From metrics to a round score. A perfect answer scores 1, and the baseline scores 0.

The baseline is the best constant answer, unless the task has a `baseline` column.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.domain.samples import AnswerSample
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.kinds.base import Kind, Statistics
from meritnet.coordinator.scoring.samples import BASELINE_ROWS
from meritnet.protocol.records.result import BaselineError

NO_CONTRAST = "its labels cannot tell one answer from another by the paid metrics"
SMALL_ROUND = 30  # with fewer rows, a round's own baseline error is too unsteady to measure against


@dataclass(frozen=True)
class Baseline:
    """What a round's answers are measured against, or why there is no such thing."""

    errors: Mapping[str, float] = field(default_factory=dict)  # by paid metric
    void: str | None = None
    noise: float = 0.0  # the standard deviation that privacy noise gives a round score
    usual_error: float | None = None  # in a small round, over this round and the latest ones

    def score(self, statistics: Statistics, kind: Kind, rules: Rules) -> tuple[dict[str, float], float]:
        """What each paid metric brings to the round score, and their weighted mean."""
        if self.usual_error is not None:
            [(name, error)] = self.errors.items()
            skill = _clip((error - _error(kind, name, statistics)) / self.usual_error)
            return {name: skill}, skill
        # Among peers each node has other labels, and so a baseline of its own.
        errors = constant_errors(statistics, kind, rules) if rules.peer_scored else self.errors
        skills = {}
        for name in rules.pay_by:
            if rules.skill and kind.metrics[name].error:
                own, constant = _error(kind, name, statistics), errors[name]
                skills[name] = _clip(1 - own / constant) if constant > 0 else 0.0
            else:
                skills[name] = kind.metrics[name].score(statistics)
        total = math.fsum(rules.pay_by.values())
        return skills, math.fsum(weight / total * skills[name] for name, weight in rules.pay_by.items())

    def published(self, rules: Rules) -> dict[str, BaselineError] | None:
        if self.void or not rules.skill or rules.peer_scored:
            return None
        scale = self.usual_error
        return {name: BaselineError(error=error, scale=scale or error) for name, error in self.errors.items()}


def constant_errors(statistics: Statistics, kind: Kind, rules: Rules) -> dict[str, float]:
    """By paid metric, the error of the best constant answer. The statistics of any answer will do."""
    return {name: error(statistics) for name in rules.pay_by if (error := kind.metrics[name].constant_error)}


def checked_baseline(errors: Mapping[str, float], void: str = NO_CONTRAST) -> Baseline:
    return Baseline(errors) if all(error > 0 for error in errors.values()) else Baseline(void=void)


def exact_baseline(rules: Rules, truth: Truth, history: Sequence[AnswerSample]) -> Baseline:
    kind, labels = kind_of(rules), truth.scored_labels
    if not len(labels):
        too_few = "too few nodes answered to check each other"
        return Baseline(void=too_few if rules.peer_scored else "none of its rows has a label")
    if truth.baseline is None:
        if kind.all_equal(labels):
            return Baseline(void="all its labels are equal, so a constant answer would be perfect")
        return checked_baseline(constant_errors(kind.summariser(labels)(labels), kind, rules))
    naive = truth.baseline[truth.scored]
    if len(labels) >= SMALL_ROUND:
        statistics = kind.summariser(labels)(naive)
        errors = {name: error(statistics) for name in rules.pay_by if (error := kind.metrics[name].error)}
        return checked_baseline(errors, "the baseline is perfect")
    losses = kind.row_losses(naive, labels)
    recent = np.concatenate([losses, *(past.baseline_losses for past in history)])
    usual = float(recent[:BASELINE_ROWS].mean())
    if not usual > 0:
        return Baseline(void="the baseline has not yet been wrong")
    return Baseline({kind.row_metric: float(losses.mean())}, usual_error=usual) if rules.skill else Baseline()


def _error(kind: Kind, metric: str, statistics: Statistics) -> float:
    error = kind.metrics[metric].error
    assert error is not None
    return error(statistics)


def _clip(skill: float) -> float:
    return max(-1.0, min(1.0, skill))
