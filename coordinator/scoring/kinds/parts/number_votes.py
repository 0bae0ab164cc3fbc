"""Combining several nodes' numbers, quantiles or probabilities."""

from abc import ABC
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from meritnet.coordinator.scoring.kinds.parts.outliers import median_of, near_median
from meritnet.coordinator.scoring.kinds.parts.probability_metrics import one_hot
from meritnet.coordinator.scoring.kinds.parts.skill_weights import SkillWeights
from meritnet.coordinator.scoring.kinds.parts.softmax_fit import fit_softmax, softmax
from meritnet.coordinator.scoring.kinds.parts.uncertainty import FEWEST_ROWS
from meritnet.coordinator.scoring.kinds.parts.voting import (
    Combine,
    Examples,
    NodeAnswers,
    Vote,
    Voting,
    as_columns,
)
from meritnet.protocol.wire.answer_form import AnswerForm
from meritnet.protocol.wire.columns import Array

FEWEST_STACKED_ROWS = 300  # on fewer, learnt weights often do worse than those by skill
RIDGE = 1e-7  # so that equal answers share a weight
UNTESTED_TOLERANCE = 0.1  # of the answers' spread, for agreement where no labels show how large an error is
ROUNDING = 1e-6
LEAST_PROBABILITY = (
    0.005  # of a class's share; added before a logarithm, since many models say 0 for "unlikely"
)
PENALTY = 10.0


class WeightedMean:
    """Of answers that are vectors. `error_scale` turns a loss into a distance, for answers without bounds."""

    def __init__(self, examples: Examples, error_scale: float | None) -> None:
        self.skill, self._error_scale = SkillWeights(examples), error_scale

    def bounded(self, answers: NodeAnswers) -> Array:
        """By node, row and value."""
        values = np.atleast_3d(answers.values)
        if self._error_scale is None:
            return values
        return near_median(values, answers.answered, self._error_scale * float(self.skill.errors.max()))

    def shares(self, answers: NodeAnswers, near: Array) -> tuple[Array, Array]:
        """Of the nodes that are `near` the joint answer: by their number, and by their weight."""
        agree = near & answers.answered
        return agree.mean(axis=0), (agree * self.skill.of(answers)).sum(axis=0)

    def __call__(self, answers: NodeAnswers) -> Array:
        weights, values = self.skill.of(answers), self.bounded(answers)
        first = values[weights.argmax(axis=0), np.arange(values.shape[1])]  # so that equal answers stay exact
        return np.asarray(first + np.einsum("nr,nrv->rv", weights, values - first))


class StackedSum(WeightedMean):
    """Linear regression of the labels on the answers, with no weight below 0.

    They need not add up to 1: if two models each know one of two effects, their mean would halve both.
    """

    def __init__(self, examples: Examples, error_scale: float | None, targets: Array) -> None:
        from scipy import linalg, optimize

        super().__init__(examples, error_scale)
        self._centre, answers = targets.mean(axis=0), examples.answers
        values = np.where(answers.answered[..., None], self.bounded(answers), super().__call__(answers))
        self._means = values.mean(axis=1, keepdims=True)
        flat = (values - self._means).reshape(len(values), -1)
        products = flat @ flat.T
        scale = products.diagonal().mean() or 1.0
        factor = linalg.cholesky(products / scale + RIDGE * np.eye(len(flat)))
        aim = linalg.solve_triangular(factor, flat @ (targets - self._centre).ravel() / scale, trans="T")
        self._weights = optimize.nnls(factor, aim, maxiter=100 * len(flat))[0]

    def __call__(self, answers: NodeAnswers) -> Array:
        weights = self._weights[:, None] * answers.answered
        # The weight of a node with a gap goes to the others, but only as far as their sum is below 1.
        weights += (min(1.0, self._weights.sum()) - weights.sum(axis=0)).clip(0) * self.skill.of(answers)
        return np.asarray(
            self._centre + np.einsum("nr,nrv->rv", weights, self.bounded(answers) - self._means)
        )


@dataclass(kw_only=True)
class StackedVoting(Voting, ABC):
    stacks: bool = False

    def suited_to(self, examples: Examples) -> Voting:
        # A perfect node cannot be bettered. And where there is a trend, the mean label is no centre.
        may_help = examples.losses.any(axis=1).all() and examples.are_true and not examples.have_trend
        return replace(self, stacks=bool(may_help) and len(examples) >= FEWEST_STACKED_ROWS)


class NumberVoting(StackedVoting):
    columns = ("spread",)  # the nodes' median distance from the answer

    def fit(self, examples: Examples) -> Combine:
        stacked = (
            StackedSum(examples, 1, examples.labels[:, None]) if self.stacks else WeightedMean(examples, 1)
        )

        def mean(answers: NodeAnswers) -> Array:
            return stacked(answers)[:, 0]

        def median(answers: NodeAnswers) -> Array:
            values = stacked.bounded(answers)[..., 0]
            order, rows = np.argsort(values, axis=0), np.arange(values.shape[1])
            below = np.cumsum(stacked.skill.of(answers)[order, rows], axis=0)
            return np.asarray(values[order[(below >= 0.5).argmax(axis=0), rows], rows])

        # Where nodes are mostly exact and at times far off, any mean spoils the exact answers.
        centre = median if _is_nearer(median, mean, examples) else mean

        def vote(answers: NodeAnswers) -> Vote:
            joint = centre(answers)
            distances = np.abs(answers.values - joint)
            spread = median_of(distances, answers.answered)
            near = distances <= _tolerance(stacked.skill.best_loss, joint) + ROUNDING * np.abs(joint)
            agreement, backing = stacked.shares(answers, near)
            # A row is harder where the good nodes are apart, and where only weak ones answered it.
            doubts = np.abs(stacked.bounded(answers)[..., 0] - joint) + stacked.skill.expected_errors(answers)
            signal = (stacked.skill.of(answers) * doubts).sum(axis=0)
            return Vote(joint, agreement, signal, {"spread": spread}, backing)

        return vote

    def doubt(self, vote: Vote) -> Array:
        return vote.signal

    def disagreement(self, answers: Array) -> Array:
        return np.asarray(np.quantile(np.abs(answers - np.median(answers, axis=0)), 0.75, axis=0))


@dataclass
class QuantileVoting(Voting):
    form: AnswerForm

    @property
    def columns(self) -> list[str]:
        return self.form.column_names

    def fit(self, examples: Examples) -> Combine:
        mean = WeightedMean(examples, 2)  # the pinball loss of a median is half of its error

        def vote(answers: NodeAnswers) -> Vote:
            """A node agrees if its quantiles are on average as near as the best node's are to the labels."""
            joint, best = mean(answers), mean.skill.best_loss
            distances = np.abs(answers.values - joint).mean(axis=2)
            near = distances <= _tolerance(best and 2 * best, joint) + ROUNDING * np.abs(joint).mean(axis=1)
            spread = median_of(distances, answers.answered)
            agreement, backing = mean.shares(answers, near)
            return Vote(joint, agreement, spread, as_columns(self.form, joint), backing)

        return vote

    def doubt(self, vote: Vote) -> Array:
        """The width of the quantiles, and how far the nodes are apart."""
        return np.asarray(vote.answers.std(axis=1) + vote.signal)

    def disagreement(self, answers: Array) -> Array:
        return NumberVoting().disagreement(answers.mean(axis=2))


@dataclass
class ProbabilityVoting(StackedVoting):
    """The stacked sum is corrected by a weighted product, which can be surer than any one node."""

    form: AnswerForm

    @property
    def columns(self) -> list[str]:
        return self.form.column_names

    def fit(self, examples: Examples) -> Combine:
        targets, weights = one_hot(examples.labels, self.form.width), None
        least = LEAST_PROBABILITY * (targets.sum(axis=0) + 1) / (len(targets) + self.form.width)
        stacked = StackedSum(examples, None, targets) if self.stacks else WeightedMean(examples, None)

        def summed(answers: NodeAnswers) -> Array:
            # Never below every node's, since the log loss of a certain mistake has no bound.
            counts = (answers.answered | ~answers.by_any)[..., None]
            joint = np.maximum(stacked(answers), np.where(counts, answers.values, 1).min(axis=0))
            return np.asarray(joint / joint.sum(axis=1, keepdims=True))

        def features(answers: NodeAnswers) -> Array:
            joint = summed(answers)
            each = np.concatenate([joint[None], np.where(answers.answered[..., None], answers.values, joint)])
            return np.ascontiguousarray(np.log(each + least).transpose(1, 2, 0), np.float32)

        if self.stacks:
            start = np.eye(1 + len(examples.asked))[0]
            weights = fit_softmax(features(examples.answers), examples.labels, start, PENALTY)

        def vote(answers: NodeAnswers) -> Vote:
            joint = summed(answers) if weights is None else softmax(features(answers) @ weights)
            agree = (answers.values.argmax(axis=2) == joint.argmax(axis=1)) & answers.answered
            return Vote(joint, agree.mean(axis=0), joint.max(axis=1), as_columns(self.form, joint))

        return vote

    def disagreement(self, answers: Array) -> Array:
        return np.asarray(answers.var(axis=0).sum(axis=1))


def _is_nearer(
    one: Callable[[NodeAnswers], Array], other: Callable[[NodeAnswers], Array], examples: Examples
) -> bool:
    """To the labels, by two standard errors."""
    if not examples.are_true or len(examples) < FEWEST_ROWS:
        return False
    gains = np.abs(other(examples.answers) - examples.labels) - np.abs(
        one(examples.answers) - examples.labels
    )
    return bool(gains.mean() > 2 * gains.std() / np.sqrt(len(gains)))


def _tolerance(best_loss: float | None, joint: Array) -> float:
    return UNTESTED_TOLERANCE * float(joint.std()) if best_loss is None else best_loss
