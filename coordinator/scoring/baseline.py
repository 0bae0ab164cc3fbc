"""From metrics to a round score. A perfect answer scores 1, and the baseline scores 0.

The baseline is the best constant answer, unless the task has a `baseline` column, or `score` is given a model as one.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.labels import Truth, all_equal
from meritnet.coordinator.scoring.evaluation import Submission, Submissions, check_submission
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.scoring.kinds.parts.metrics import Statistics
from meritnet.coordinator.scoring.kinds.parts.outliers import ROUND_FACTOR, outlier_limit, round_limit
from meritnet.coordinator.scoring.samples import BASELINE_ROWS, AnswerSample
from meritnet.coordinator.scoring.scorer import Scorer
from meritnet.protocol.records.result import BaselineError
from meritnet.protocol.wire.columns import Array

NO_CONTRAST = "its labels cannot tell one answer from another by the paid metrics"
SMALL_ROUND = 30  # with fewer rows, a round's own baseline error is too unsteady to measure against


Errors = Mapping[str, Sequence[float]]  # by paid metric, with one for each output


@dataclass(frozen=True)
class Baseline:
    """What a round's answers are measured against, or why there is no such thing."""

    errors: Errors = field(default_factory=dict)
    void: str | None = None
    noise: float = 0.0  # the standard deviation that privacy noise gives a round score
    usual_errors: Sequence[float] | None = None  # in a small round, over this round and the latest ones
    luck: float = 1.0  # the variance of a guesser's round score, in units of 1 / rows

    @property
    def needs_good_round(self) -> bool:
        """On a handful of rows even the best model often loses a round, so there a loss does not stop its pay."""
        return self.usual_errors is None

    def score(self, statistics: Statistics, scorer: Scorer) -> tuple[dict[str, float], float]:
        """What each paid metric brings to the round score, and their weighted mean."""
        rules = scorer.rules
        if self.usual_errors is not None:
            [(name, naive)] = self.errors.items()
            outputs = zip(scorer.metrics[name].errors(statistics), naive, self.usual_errors, strict=True)
            skill = _mean_skill([(error - own) / usual for own, error, usual in outputs if usual > 0])
            return {name: skill}, skill
        # Among peers each node has other labels, and so a baseline of its own.
        errors = constant_errors(statistics, scorer) if rules.peer_scored else self.errors
        skills = {}
        for name in rules.pay_by:
            if rules.skill and (owns := scorer.metrics[name].errors(statistics)):
                pairs = zip(owns, errors[name], strict=True)
                skills[name] = _mean_skill([1 - own / constant for own, constant in pairs if constant > 0])
            else:
                skills[name] = scorer.metrics[name].score(statistics)
        total = math.fsum(rules.pay_by.values())
        return skills, math.fsum(weight / total * skills[name] for name, weight in rules.pay_by.items())

    def unbounded_score(self, statistics: Statistics, scorer: Scorer) -> float:
        """The round score less a constant, and without its floor, so that even poor answers can be compared."""
        rules, score = scorer.rules, 0.0
        for name, weight in rules.pay_by.items():
            if rules.skill and name in self.errors:
                scales = self.usual_errors or self.errors[name]
                pairs = zip(scorer.metrics[name].errors(statistics), scales, strict=True)
                shares = [own / scale for own, scale in pairs if scale > 0]
                score -= weight * sum(shares) / len(shares)
            else:
                score += weight * scorer.metrics[name].score(statistics)
        return score / math.fsum(rules.pay_by.values())

    def published(self, scorer: Scorer) -> dict[str, BaselineError] | None:
        rules = scorer.rules
        if self.void or not rules.skill or rules.peer_scored:
            return None

        def publish(errors: Sequence[float]) -> BaselineError:
            pairs = zip(errors, self.usual_errors or errors, strict=True)
            each = [BaselineError(error=error, scale=scale) for error, scale in pairs]
            if len(each) == 1:
                return each[0]
            outputs = dict(zip(scorer.kind.form.outputs or (), each, strict=True))
            return BaselineError(
                error=fmean(errors), scale=fmean(self.usual_errors or errors), outputs=outputs
            )

        return {name: publish(errors) for name, errors in self.errors.items()}


def constant_errors(statistics: Statistics, scorer: Scorer) -> Errors:
    """Those of the best constant answer. The statistics of any answer will do."""
    paid = {name: scorer.metrics[name].constant_errors(statistics) for name in scorer.rules.pay_by}
    return {name: errors for name, errors in paid.items() if errors}


def checked_baseline(errors: Errors, void: str = NO_CONTRAST) -> Baseline:
    """An output on which the baseline is perfect is left out. The round is void only if all of them are."""
    return Baseline(errors) if all(max(outputs) > 0 for outputs in errors.values()) else Baseline(void=void)


def exact_baseline(scorer: Scorer, truth: Truth, history: Sequence[AnswerSample]) -> Baseline:
    kind, rules, labels = scorer.kind, scorer.rules, truth.scored_labels
    if not len(labels):
        too_few = "too few nodes answered to check each other"
        return Baseline(void=too_few if rules.peer_scored else "none of its rows has a label")
    if truth.baseline is None:
        if all_equal(labels):
            return Baseline(void="all its labels are equal, so a constant answer would be perfect")
        statistics = scorer.perfect(labels)
        baseline = checked_baseline(constant_errors(statistics, scorer))
        return baseline if baseline.void else replace(baseline, luck=scorer.luck(statistics, len(labels)))
    naive = kind.answers.perfect(truth.baseline[truth.scored])
    if len(labels) >= SMALL_ROUND:
        statistics = scorer.summariser(labels)(naive)
        errors = {name: own for name in rules.pay_by if (own := scorer.metrics[name].errors(statistics))}
        return checked_baseline(errors, "the baseline is perfect")
    losses = scorer.row_errors(naive, labels)
    earlier = (past.baseline_losses for past in history if past.baseline_losses.shape[1:] == losses.shape[1:])
    recent = np.concatenate([losses, *earlier])[:BASELINE_ROWS]
    if scorer.limits_outliers:
        usual = [_without_earlier_outliers(own, len(losses)) for own in recent.reshape(len(recent), -1).T]
    else:
        usual = recent.mean(axis=0).ravel().tolist()
    if not max(usual) > 0:
        return Baseline(void="the baseline has not yet been wrong")
    now = {scorer.row_metric: losses.mean(axis=0).ravel().tolist()}
    return Baseline(now, usual_errors=usual) if rules.skill else Baseline()


def model_baseline(scorer: Scorer, truth: Truth, statistics: Statistics) -> Baseline:
    """From a model's answer. Where a kind takes no baseline column, a constant that does better takes its place."""
    errors = {name: own for name in scorer.rules.pay_by if (own := scorer.metrics[name].errors(statistics))}
    if not scorer.kind.takes_baseline:
        constant = exact_baseline(scorer, truth, ())
        if constant.void:
            return constant
        errors = {name: list(map(min, own, constant.errors[name])) for name, own in errors.items()}
    baseline = checked_baseline(errors, "the baseline is perfect")
    return baseline if baseline.void or scorer.kind.takes_baseline else replace(baseline, luck=constant.luck)


@dataclass(frozen=True, slots=True)
class _Filled(Submission):
    fallback: Array | None = None

    def read(self, kind: Kind, rows: int) -> tuple[Array | None, NDArray[np.bool_] | None]:
        answer, answered = Submission.read(self, kind, rows)
        if answer is not None and answered is not None and self.fallback is not None:
            answer[~answered] = self.fallback[~answered]
        return answer, answered


def with_gaps_filled(kind: Kind, rows: int, submissions: Submissions, baseline: str) -> dict[str, Submission]:
    """Their gaps count as the answers of the node `baseline`, unless the kind counts a gap as wrong."""
    fallback = check_submission(kind, rows, submissions[baseline])[1] if kind.answers.gap is None else None
    return {
        node: _Filled(**{own.name: getattr(one, own.name) for own in fields(Submission)}, fallback=fallback)
        for node, one in submissions.items()
    }


def _without_earlier_outliers(losses: Array, now: int) -> float:
    """Their mean. The first `now` are this round's."""
    limit = min(outlier_limit(losses), ROUND_FACTOR * round_limit(losses))  # one row varies more than a round
    return float(losses[(losses <= limit) | (np.arange(len(losses)) < now)].mean())


def _mean_skill(skills: list[float]) -> float:
    return math.fsum(max(-1.0, min(1.0, skill)) for skill in skills) / max(1, len(skills))
