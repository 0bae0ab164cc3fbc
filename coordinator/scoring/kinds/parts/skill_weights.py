"""How much each node's answer counts, by its losses on labelled rows. Arrays are by node and then by row."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.parts.voting import Examples, NodeAnswers, Voting
from meritnet.protocol.wire.columns import Array

TYPICAL_ROWS = 200  # that are added to each node's own, so that a few lucky rows do not decide
NEGLIGIBLE = 1e-4  # of the largest weight on a row
FEWEST_TOLD = 100  # rows with a confidence, for it to count
BINS, BIN_ROWS = 5, 25  # of a node's confidence; the rows with which a bin is drawn towards the node's mean


class Weighting(NamedTuple):
    power: float = 8  # at which a node with 9% more loss counts half
    is_cautious: bool = False  # whether a node counts only as far as it may be the best
    head_start: float = 0  # added to the best node's share


USUAL = Weighting()
CAUTIOUS = Weighting(16, is_cautious=True, head_start=1e-6)  # the best node wins a tie
# It always wins. The others still fill its gaps, and show how sure the answer is.
FOLLOWING = CAUTIOUS._replace(head_start=2)
BOLDER = tuple(map(Weighting, (16, 8, 4, 2, 1, 0.5)))


class Behind(NamedTuple):
    """How far each node's mean loss is above the best node's, on the rows that both answered."""

    best: int
    mean: Array
    error: Array  # the standard error of that

    @classmethod
    def of(cls, losses: Array, answered: NDArray[np.bool_]) -> "Behind":
        rows = answered.sum(axis=1)
        # The best node must have answered enough rows, or a newcomer's one lucky round would set the standard.
        means = np.where(2 * rows >= rows.max(), losses.sum(axis=1) / np.maximum(1, rows), np.inf)
        best = int(means.argmin())
        shared = answered & answered[best]
        rows, above = np.maximum(1, shared.sum(axis=1)), (losses - losses[best]) * shared
        mean = above.sum(axis=1) / rows
        variance = np.square((above - mean[:, None]) * shared).sum(axis=1) / np.maximum(1, rows - 1)
        return cls(best, mean, np.sqrt(variance / rows))

    @property
    def is_near(self) -> NDArray[np.bool_]:
        """Whether these rows fail to show that a node is worse than the best."""
        return np.asarray(self.mean <= 2 * self.error)

    @property
    def likelihood(self) -> Array:
        """That of these rows if a node is as good as the best, from 1 down to almost 0."""
        z = self.mean / np.maximum(self.error, 0.1 * np.abs(self.mean) + 1e-300)
        return np.asarray(np.exp(-np.square(z.clip(0)) / 2))


class ConfidenceBins:
    """Cuts each node's confidence into bins. One more bin, the last, is for rows without any.

    The bins are of equal size if the errors count as much as the rows, since a good node has few of them.
    """

    def __init__(self, examples: Examples) -> None:
        confidence = np.where(examples.answers.answered, examples.answers.confidence, np.nan)
        self._edges = np.full((len(confidence), BINS - 1, 1), np.nan)
        for edges, own, losses in zip(self._edges, confidence, examples.losses, strict=True):
            if (given := ~np.isnan(own)).sum() >= FEWEST_TOLD:
                sizes = 1 + losses[given] / (losses[given].mean() or 1)
                edges[:, 0] = np.quantile(
                    own[given], np.arange(1, BINS) / BINS, weights=sizes, method="inverted_cdf"
                )
        self._has_none = np.isnan(self._edges[:, 0])

    def __call__(self, answers: NodeAnswers) -> NDArray[np.intp]:
        bins = (answers.confidence[:, None] > self._edges).sum(axis=1)
        return np.where(np.isnan(answers.confidence) | self._has_none | ~answers.answered, BINS, bins)


def _typical_losses(losses: Array, counted: NDArray[np.bool_]) -> tuple[Array, float]:
    """The nodes' mean loss on each row, and the mean of those, which is never 0."""
    typical = losses.sum(axis=0) / np.maximum(1, counted.sum(axis=0))
    return typical, float(typical.sum() / max(1, len(typical))) or 1.0


def _loss_ratios(losses: Array, counted: NDArray[np.bool_]) -> Array:
    """Each node's loss over that of the average node on the same rows, drawn towards 1."""
    behind, (typical, usual) = Behind.of(losses, counted), _typical_losses(losses, counted)
    overall = (losses.sum(axis=1) / usual + TYPICAL_ROWS) / (counted @ typical / usual + TYPICAL_ROWS)
    # What even few rows prove is not shrunk away.
    least = losses[behind.best].sum() / max(1, counted[behind.best].sum())
    proven = 1 + (behind.mean - 3 * behind.error) / max(least, 1e-9 * usual)
    return np.asarray(np.maximum(overall, overall[behind.best] * np.where(proven > 1, proven, 0)))[:, None]


class SkillWeights:
    """A node has the weight r to the power -8, where r is its loss over that of the average node on the same rows."""

    def __init__(self, examples: Examples) -> None:
        answered, losses = examples.answers.answered, examples.losses
        self._bins, self._nodes = ConfidenceBins(examples), np.arange(len(losses))[:, None]
        in_bins = (self._bins(examples.answers)[..., None] == np.arange(BINS + 1)) & answered[..., None]

        def by_bin(values: Array) -> Array:
            return np.asarray(np.einsum("nr,nrb->nb", np.broadcast_to(values, losses.shape), in_bins))

        typical, usual = _typical_losses(losses, answered)
        own, others, rows = by_bin(losses) / usual, by_bin(typical) / usual, by_bin(np.ones(1))
        self.errors = losses.sum(axis=1) / np.maximum(1, answered.sum(axis=1))  # each node's mean loss
        self._errors = (own * usual + BIN_ROWS * self.errors[:, None]) / (rows + BIN_ROWS)
        self.best_loss = float(self.errors[Behind.of(losses, answered).best]) if len(examples) else None

        # In a bin, its losses may be a larger part of all its losses than the other nodes' are of theirs.
        total = own.sum(axis=1, keepdims=True)
        in_bin = np.divide(own * others.sum(axis=1, keepdims=True), total, out=others.copy(), where=total > 0)
        factors = (in_bin + 2 * BIN_ROWS) / (others + 2 * BIN_ROWS)
        self._ratios = _loss_ratios(losses, answered) * factors

        # For caution a gap counts as an error, or a weak node could look best by its luck on fewer rows.
        asked = examples.asked
        with_gaps = np.where(answered, losses, losses.max(initial=0) or 1) * asked
        self._cautious_ratios = _loss_ratios(with_gaps, asked) * factors
        self._may_be_best = Behind.of(with_gaps, asked).likelihood[:, None]
        order = np.argsort((asked & ~answered).sum(axis=1), kind="stable")  # a tie goes to the fewest gaps
        self._best = order[Behind.of(with_gaps[order], asked[order]).best]
        right = by_bin(losses == 0)
        share = ((right.sum(axis=1) + 1) / (rows.sum(axis=1) + 2))[:, None]
        self._right = (right + BIN_ROWS * share) / (rows + BIN_ROWS)

    def of(self, answers: NodeAnswers, weighting: Weighting = USUAL) -> Array:
        """They add up to 1 on each row. Where no node has an answer, they are those of all nodes."""
        by_bin = self._cautious_ratios if weighting.is_cautious else self._ratios
        ratios = by_bin[self._nodes, self._bins(answers)]
        counts = answers.answered | ~answers.by_any
        least = np.where(counts, ratios, np.inf).min(axis=0)
        weights = (least / ratios).clip(max=1) ** weighting.power * counts
        if weighting.is_cautious:
            weights *= self._may_be_best
        weights[weights < NEGLIGIBLE * weights.max(axis=0)] = 0
        weights[self._best] += weighting.head_start * weights.sum(axis=0) * counts[self._best]
        return np.asarray(weights / weights.sum(axis=0))

    def expected_errors(self, answers: NodeAnswers) -> Array:
        """Each node's mean loss when it is that sure."""
        return np.asarray(self._errors[self._nodes, self._bins(answers)])

    def support(self, answers: NodeAnswers, weights: Array, agree: NDArray[np.bool_]) -> Array:
        """The weight of the nodes that agree, each times how often it is right when it is that sure."""
        return np.asarray((weights * agree * self._right[self._nodes, self._bins(answers)]).sum(axis=0))


@dataclass(kw_only=True)
class SkillVoting(Voting, ABC):
    """For answers that are right or wrong. There many weak nodes outvote a better one rightly, if they err apart."""

    weighting: Weighting = USUAL

    @abstractmethod
    def losses_by_weights(self, examples: Examples) -> Callable[[Array], Array]:
        """A function that gives the loss of the vote on each row."""

    def suited_to(self, examples: Examples) -> Voting:
        """It leans on the best node, unless these rows prove that weaker ones help. Then it takes the highest
        power that they cannot tell from the best one. If even the cautious vote does worse on them than the best
        node alone, it follows that node.
        """
        skill, losses_with = SkillWeights(examples), self.losses_by_weights(examples)
        losses = np.array(
            [losses_with(skill.of(examples.answers, one)) for one in (CAUTIOUS, *BOLDER)], float
        )
        behind = Behind.of(losses, np.ones(losses.shape, bool))
        if not behind.is_near[0]:
            return replace(self, weighting=BOLDER[int(np.argmax((behind.mean <= behind.error)[1:]))])
        alone = losses_with(skill.of(examples.answers, FOLLOWING))
        return replace(self, weighting=FOLLOWING if alone.sum() < losses[0].sum() else CAUTIOUS)
