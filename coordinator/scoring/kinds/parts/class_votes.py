"""Combining several nodes' classes: each answer is evidence for some classes, and the evidence is added up."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.parts.skill_weights import (
    BIN_ROWS,
    BINS,
    Behind,
    ConfidenceBins,
    SkillVoting,
    SkillWeights,
    Weighting,
)
from meritnet.coordinator.scoring.kinds.parts.softmax_fit import fit_softmax, softmax
from meritnet.coordinator.scoring.kinds.parts.voting import Combine, Examples, NodeAnswers, Vote, Voting
from meritnet.protocol.wire.classes import UNKNOWN
from meritnet.protocol.wire.columns import Array

MOST_CLASSES = 100  # a confusion matrix grows with their square
FEWEST_ROWS = 100  # to fit weights; on fewer, the nodes near the best count alike
FEWEST_OF_A_CLASS = 10  # for those few rows to show how a node treats that class
PENALTY = 10.0
CELL_ROWS = 10  # with which the bins of one answer to one class are drawn towards the node's usual bins
HEAD_START = 15.0  # in log odds, over the root of the rows, as the error of the fitted odds is
LEAST_WEIGHT = 0.01  # so that any node can fill the others' gaps
MOST_FEATURES = 10_000_000  # values that are held for the fit


@dataclass
class ClassVoting(SkillVoting):
    classes: int

    def suited_to(self, examples: Examples) -> Voting:
        if self._has_evidence(examples) and (
            (is_enough := len(examples) >= FEWEST_ROWS)
            or np.bincount(examples.labels, minlength=self.classes).min() >= FEWEST_OF_A_CLASS
        ):
            return EvidenceVoting(self.classes, is_enough)
        return super().suited_to(examples)

    def losses_by_weights(self, examples: Examples) -> Callable[[Array], Array]:
        return lambda weights: _plurality(examples.answers, weights) != examples.labels

    def fit(self, examples: Examples) -> Combine:
        """A plurality, weighted by skill."""
        return partial(_weighted_vote, SkillWeights(examples), self.weighting)

    def can_use(self, examples: Examples) -> NDArray[np.bool_]:
        """Those whose answers make the right class likelier. A node that always swaps two classes does that."""
        if not self._has_evidence(examples) or len(examples) < FEWEST_ROWS:
            return super().can_use(examples)
        counts, rows = _Counts(examples, self.classes), np.arange(len(examples))
        with_node, without = softmax(counts.own_prior + counts.on_own_rows()[0]), softmax(counts.own_prior)
        gains = np.log(with_node[:, rows, examples.labels] / without[rows, examples.labels])
        return np.asarray(gains.mean(axis=1) > 2 * gains.std(axis=1) / np.sqrt(len(rows)))

    def disagreement(self, answers: Array) -> Array:
        given = NodeAnswers(answers, np.ones(answers.shape, bool), np.full(answers.shape, np.nan))
        return np.asarray((answers != _plurality(given, np.ones((len(answers), 1)))).mean(axis=0))

    def _has_evidence(self, examples: Examples) -> bool:
        return examples.are_true and 2 <= self.classes <= MOST_CLASSES


@dataclass
class EvidenceVoting(ClassVoting):
    fits_weights: bool

    def fit(self, examples: Examples) -> Combine:
        return EvidenceVote(examples, self.classes, self.fits_weights)


def _plurality(answers: NodeAnswers, weights: Array) -> Array:
    codes = answers.values
    weights = weights * (codes != UNKNOWN)
    totals = np.array([((codes == own) * weights).sum(axis=0) for own in codes])
    return np.asarray(codes[totals.round(12).argmax(axis=0), np.arange(codes.shape[1])])


def _weighted_vote(skill: SkillWeights, weighting: Weighting, answers: NodeAnswers) -> Vote:
    winners = _plurality(answers, weights := skill.of(answers, weighting))
    agree = (answers.values == winners) & (winners != UNKNOWN)
    return Vote(winners, agree.mean(axis=0), skill.support(answers, weights, agree))


class EvidenceVote:
    """The classes' probabilities are softmax(log prior + the nodes' weighted evidence).

    Each node has two weights: one for its confusion matrix, and one for a plain vote, which needs far fewer rows.
    """

    def __init__(self, examples: Examples, classes: int, fits_weights: bool) -> None:
        counts, nodes = _Counts(examples, classes), len(examples.asked)
        errors = (examples.answers.values != examples.labels) * examples.asked
        behind = Behind.of(errors.astype(np.float64), examples.asked)
        votes = _first_votes(examples, np.flatnonzero(behind.is_near))
        # The confusion matrices take over as the rows come to fill them.
        filled = len(examples) / (len(examples) + 2 * classes**2 * fits_weights)
        weights = np.concatenate([filled * votes, (1 - filled) * votes])
        if fits_weights:
            rows = slice(MOST_FEATURES // (2 * nodes * classes))
            features = np.ascontiguousarray(np.concatenate(counts.on_own_rows(rows)).transpose(1, 2, 0))
            weights = fit_softmax(features, examples.labels[rows], weights, PENALTY, counts.own_prior[rows])
        weights[nodes:] = np.maximum(weights[nodes:], LEAST_WEIGHT)
        answer, bins = np.divmod(np.arange((classes + 1) * (BINS + 1))[None], BINS + 1)
        each = (
            np.concatenate(counts.evidence(answer, bins, np.zeros((1, 1, 1), np.float32)))
            * weights[:, None, None]
        )
        self._evidence = (each[:nodes] + each[nodes:]).reshape(nodes, classes + 1, BINS + 1, classes)
        # Weak evidence against the best node is mostly the fit's own noise, above all if that node has no rival.
        head_start = HEAD_START / np.sqrt(len(examples)) / behind.likelihood.sum()
        self._evidence[behind.best] += head_start * np.eye(classes + 1, classes)[:, None]
        self._prior, self._bins, self._nodes = counts.prior, counts.bins, np.arange(nodes)[:, None]

    def __call__(self, answers: NodeAnswers) -> Vote:
        chances = softmax(
            self._prior + self._evidence[self._nodes, answers.values, self._bins(answers)].sum(axis=0)
        )
        winners = np.where((answers.values == UNKNOWN).all(axis=0), UNKNOWN, chances.argmax(axis=1))
        agree = (answers.values == winners) & (winners != UNKNOWN)
        return Vote(winners, agree.mean(axis=0), chances.max(axis=1))


def _first_votes(examples: Examples, near: Array) -> Array:
    """From which the fit starts, and towards which it is drawn: the nodes `near` the best have one vote each.

    Nodes that err together share a vote.
    """
    codes, labels, asked = examples.answers.values, examples.labels, examples.asked
    products = np.zeros((len(near), len(near)))
    for label in np.unique(labels).tolist():
        given, counts = codes[near][:, labels == label], asked[near][:, labels == label, None]
        hot = ((given[..., None] == np.unique(given)) & counts).astype(np.float32)
        usual = hot.sum(axis=1, keepdims=True) / np.maximum(
            1, counts.sum(axis=1, keepdims=True, dtype=np.float32)
        )
        residuals = ((hot - usual) * counts).reshape(len(near), -1)
        products += residuals @ residuals.T
    norms, votes = np.sqrt(products.diagonal()) + 1e-12, np.zeros(len(codes))
    votes[near] = 1 / np.maximum(1, np.square((products / norms / norms[:, None]).clip(0)).sum(axis=1))
    return votes


class _Counts:
    """How often each node gave each answer, in each bin of its confidence, to each true class.

    The last answer stands for a gap. Arrays of evidence are by node, row and class.
    """

    def __init__(self, examples: Examples, classes: int) -> None:
        labels, nodes = examples.labels, np.arange(len(examples.asked))[:, None]
        self.bins, self._classes, self._asked = ConfidenceBins(examples), classes, examples.asked
        self._given = examples.answers.values.astype(np.intp) % (classes + 1), self.bins(examples.answers)
        self._nodes, self._hot = nodes, np.eye(classes + 1, classes, dtype=np.float32)
        self._truth = self._hot[labels]
        shape = (len(nodes), classes + 1, BINS + 1, classes)
        places = np.ravel_multi_index((nodes, *self._given, labels), shape)[examples.asked]
        self._cells = np.bincount(places, minlength=np.prod(shape)).reshape(shape).astype(np.float32)
        sizes = self._truth.sum(axis=0) + 2
        self.prior, self.own_prior = np.log(sizes), np.log(sizes - self._truth)

    def on_own_rows(self, rows: slice = slice(None)) -> tuple[Array, Array]:
        """Each row is left out of its own counts, or a node with many rare cells would look better than it is."""
        asked = self._asked[:, rows, None]
        answer, bins = (one[:, rows] for one in self._given)
        matrix, plain = self.evidence(answer, bins, self._truth[rows] * asked)
        return matrix * asked, plain * asked

    def evidence(self, answer: Array, bins: Array, own: Array) -> tuple[Array, Array]:
        """Log P(the answer and its bin | each class), by the confusion matrix and by the node's accuracy alone.

        `own` is 1 at the true class of a row that is to be left out.
        """
        cells, nodes, classes = self._cells, self._nodes, self._classes
        matrix, hot, is_gap = cells.sum(axis=2), self._hot[answer], (answer == classes)[..., None]
        own_right = (own * hot).sum(axis=2, keepdims=True)
        own_wrong = own.sum(axis=2, keepdims=True) * ~is_gap - own_right
        right_bins = np.einsum("nkbk->nb", cells[:, :-1])
        wrong_bins = cells[:, :-1].sum(axis=(1, 3)) - right_bins
        right, wrong = (
            one.sum(axis=1)[:, None, None] - mine
            for one, mine in ((right_bins, own_right), (wrong_bins, own_wrong))
        )

        # A rare class is treated as the node treats the others: it is as often right, and has its usual mistakes.
        accuracy = (right + 4 / classes) / (right + wrong + 4)
        mistakes = (matrix * (1 - self._hot)).sum(axis=2)[nodes, answer][..., None] - own_wrong
        mistake = (mistakes + 2) / (wrong + 2 * classes) * classes / (classes - 1) if classes > 2 else 1
        gaps = ((matrix[:, -1].sum(axis=1) + 0.5) / (matrix.sum(axis=(1, 2)) + 1))[:, None, None]
        usual = np.where(is_gap, gaps, (1 - gaps) * np.where(hot, accuracy, (1 - accuracy) * mistake))
        chance = (matrix[nodes, answer] - own + 2 * classes * usual) / (
            matrix.sum(axis=1)[:, None] - own + 2 * classes
        )
        odds = accuracy * (classes - 1) / (1 - accuracy)

        in_bin = (right_bins + wrong_bins)[nodes, bins][..., None]
        if (is_told := (bins < BINS)[..., None] & (in_bin >= CELL_ROWS)).any():
            share = in_bin / np.maximum(1, (right_bins + wrong_bins)[:, :BINS].sum(axis=1))[:, None, None]
            if_right, if_wrong = (
                np.where(
                    is_told,
                    (one[nodes, bins][..., None] - mine + BIN_ROWS * share)
                    / (one[:, :BINS].sum(axis=1)[:, None, None] - mine + BIN_ROWS),
                    1,
                )
                for one, mine in ((right_bins, own_right), (wrong_bins, own_wrong))
            )
            told = cells[:, :, :BINS].sum(axis=2)[nodes, answer] - own + CELL_ROWS
            of_bin = (cells[nodes, answer, bins] - own + CELL_ROWS * np.where(hot, if_right, if_wrong)) / told
            chance, odds = chance * np.where(is_told, of_bin, 1), odds * if_right / if_wrong
        # A gap of a node that seldom leaves one, as when it is late with a job, would speak for the rare classes.
        says_nothing = is_gap & (matrix[:, -1].sum(axis=1) < CELL_ROWS)[:, None, None]
        return np.log(np.where(says_nothing, 1, chance)), hot * np.log(odds)
