"""Combining several nodes' answers into one. Here `answers` has a row for each node, the best first."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from meritnet.coordinator.scoring.kinds.parts.outliers import near_median
from meritnet.coordinator.scoring.kinds.parts.similarity import AnswerMatrix
from meritnet.protocol.wire.answer_form import AnswerForm
from meritnet.protocol.wire.columns import Array

# The best voter's mean loss, by output if there are several. None without labels.
BestLoss = float | Array | None
UNTESTED_TOLERANCE = 0.1  # of the answers' spread, for agreement where no labels show how large an error is
MOST_COMPARED = 20  # different answers to one row, in a vote


class Vote(NamedTuple):
    """Several nodes' answers combined, with one entry a row."""

    answers: Array
    agreement: Array  # the share of the voters that agree with the answer
    extras: Mapping[str, Array] = {}  # by the names in `Voting.columns`


class Voting(ABC):
    is_stacked = False  # whether a weighted sum of the answers is an answer too, which `around` then takes

    @abstractmethod
    def vote(self, answers: Array, best_loss: BestLoss) -> Vote:
        """With equal weights."""

    @abstractmethod
    def disagreement(self, answers: Array) -> Array:
        """For each row, how far the nodes are apart."""

    @property
    def columns(self) -> Sequence[str]:
        """That it adds to a consensus file."""
        return ()

    def around(self, joint: Array, answers: Array, best_loss: BestLoss) -> Vote:
        """The vote whose answers are the vectors `joint`."""
        raise NotImplementedError

    def labels_to_keep(self, labels: Array) -> Array | None:
        """With a sample of the answers, for `learn`."""
        return None

    def learn(self, voters: AnswerMatrix, labels: Array) -> Callable[[Array], Vote] | None:
        """A vote that knows how these voters err, if the kind has one and the rows are enough."""
        return None


@dataclass
class ColumnVoting(Voting):
    """For answers of several values, each of which has a column in a consensus file."""

    form: AnswerForm

    @property
    def columns(self) -> Sequence[str]:
        return self.form.column_names

    def with_columns(self, answers: Array, agreement: Array) -> Vote:
        values = answers.reshape(len(answers), self.form.width).T
        return Vote(answers, agreement, dict(zip(self.columns, values, strict=True)))


class MedianVoting(Voting):
    is_stacked = True
    columns = ("spread",)  # the voters' median distance from the answer

    def vote(self, answers: Array, best_loss: BestLoss) -> Vote:
        return self.around(np.median(near_median(answers, best_loss), axis=0), answers, best_loss)

    def around(self, joint: Array, answers: Array, best_loss: BestLoss) -> Vote:
        joint = joint.ravel()
        distances = np.abs(answers - joint)
        tolerance = UNTESTED_TOLERANCE * float(joint.std()) if best_loss is None else best_loss
        near = distances <= tolerance + 1e-6 * np.abs(joint)
        return Vote(joint, near.mean(axis=0), {"spread": np.median(distances, axis=0)})

    def disagreement(self, answers: Array) -> Array:
        return np.asarray(np.quantile(np.abs(answers - np.median(answers, axis=0)), 0.75, axis=0))


@dataclass
class ClosestVoting(Voting):
    """For any kind: the answer with the least distance from the others. A tie goes to the best voter."""

    key: Callable[[Any], Any]  # equal for answers that count as the same
    distance: Callable[[Any, Any], float]  # between two keys

    def vote(self, answers: Array, best_loss: BestLoss) -> Vote:
        voters, votes = zip(*map(self._closest, answers.T.tolist()), strict=True)
        return Vote(answers[voters, np.arange(len(voters))], np.array(votes) / len(answers))

    def disagreement(self, answers: Array) -> Array:
        return np.array([len(set(map(self.key, row))) / len(row) for row in answers.T.tolist()])

    def _closest(self, row: list[Any]) -> tuple[int, int]:
        """The first voter who gave it, and how many did."""
        keys = list(map(self.key, row))
        votes = dict(Counter(keys).most_common(MOST_COMPARED))
        best = min(votes, key=lambda own: math.fsum(n * self.distance(own, key) for key, n in votes.items()))
        return keys.index(best), votes[best]
