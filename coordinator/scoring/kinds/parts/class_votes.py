"""Combining several nodes' classes into one. Here `answers` has a row of codes for each voter, the best first."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from meritnet.coordinator.scoring.kinds.parts.samplers import RIGHT
from meritnet.coordinator.scoring.kinds.parts.similarity import AnswerMatrix
from meritnet.coordinator.scoring.kinds.parts.voting import BestLoss, Vote, Voting
from meritnet.protocol.wire.classes import UNKNOWN
from meritnet.protocol.wire.columns import Array

MOST_CLASSES = 100  # a confusion matrix grows with their square
FEWEST_OF_A_CLASS = 10  # labelled rows
MOST_VOTERS = 200  # the others count only towards the agreement
ROWS_AT_ONCE = 256


@dataclass
class ClassVoting(Voting):
    classes: int

    def vote(self, answers: Array, best_loss: BestLoss) -> Vote:
        """The plurality. A tie goes to the side with the earliest voter."""
        voters = len(answers)
        winners, best = np.full(answers.shape[1], UNKNOWN), np.zeros(answers.shape[1], np.intp)
        for code in np.unique(answers[answers != UNKNOWN]).tolist():
            chosen = answers == code
            earliness = np.where(chosen.any(axis=0), voters - chosen.argmax(axis=0), 0)
            standing = chosen.sum(axis=0) * (voters + 1) + earliness
            winners[standing > best] = code
            best = np.maximum(best, standing)
        return Vote(winners, best // (voters + 1) / voters)

    def disagreement(self, answers: Array) -> Array:
        return 1 - self.vote(answers, None).agreement

    def labels_to_keep(self, labels: Array) -> Array | None:
        return labels.astype(np.int8) if self.classes <= MOST_CLASSES else None

    def learn(self, voters: AnswerMatrix, labels: Array) -> Callable[[Array], Vote] | None:
        if np.bincount(labels, minlength=self.classes).min() < FEWEST_OF_A_CLASS:
            return None
        codes = np.where(voters.present, np.where(voters.answers == RIGHT, labels, voters.answers), UNKNOWN)
        return ConfusionVote(codes, labels, self.classes)


class ConfusionVote:
    """Naive Bayes on each voter's confusion matrix. Voters that err together share one vote."""

    def __init__(self, answers: Array, labels: Array, classes: int) -> None:
        """From answers to labelled rows, with UNKNOWN where a voter gave none."""
        answers = answers[:MOST_VOTERS]
        voters = len(answers)
        # By voter, answer and true class. The last answer is UNKNOWN, which says nothing.
        self._evidence = np.zeros((voters, classes + 1, classes))
        products = np.zeros((voters, voters))
        for truth in range(classes):
            given = answers[:, labels == truth]
            codes = np.arange(voters)[:, None] * (classes + 1) + given.astype(np.intp) % (classes + 1)
            counts = np.bincount(codes.ravel(), minlength=voters * (classes + 1)).reshape(voters, -1)[:, :-1]
            rows = counts.sum(axis=1, keepdims=True)
            self._evidence[:, :-1, truth] = np.log((counts + 2 / classes) / (rows + 2))
            products += _residual_products(given, counts / np.maximum(1, rows))
        norms = np.sqrt(products.diagonal()) + 1e-12
        cosines = products / norms / norms[:, None]
        self._evidence /= np.maximum(1, np.square(cosines.clip(0)).sum(axis=1))[:, None, None]
        self._prior = np.log(np.bincount(labels, minlength=classes) + 1)

    def __call__(self, answers: Array) -> Vote:
        scores = np.tile(self._prior, (answers.shape[1], 1))
        for evidence, own in zip(self._evidence, answers, strict=False):
            scores += evidence[own]
        winners = np.where((answers == UNKNOWN).all(axis=0), UNKNOWN, scores.argmax(axis=1))
        return Vote(winners, ((answers == winners) & (winners != UNKNOWN)).mean(axis=0))


def _residual_products(answers: Array, shares: Array) -> Array:
    """Between the voters' one-hot answers, each less its own `shares`."""
    used = np.flatnonzero(shares.any(axis=0))
    products = np.zeros((len(answers), len(answers)))
    for start in range(0, answers.shape[1], ROWS_AT_ONCE):
        block = answers[:, start : start + ROWS_AT_ONCE, None]
        residuals = ((block == used) - shares[:, None, used]) * (block != UNKNOWN)
        flat = residuals.reshape(len(answers), -1)
        products += flat @ flat.T
    return products
