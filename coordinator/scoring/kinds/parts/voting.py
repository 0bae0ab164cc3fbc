"""How a kind combines several nodes' answers into one. Arrays are by node and then by row, the best node first."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meritnet.protocol.wire.answer_form import AnswerForm
from meritnet.protocol.wire.columns import Array

Selection = NDArray[np.intp] | NDArray[np.bool_] | slice


class NodeAnswers(NamedTuple):
    """Several nodes' answers to the same rows."""

    values: Array  # a gap holds some valid answer
    answered: NDArray[np.bool_]
    confidence: Array  # each node's own, or NaN

    @property
    def by_any(self) -> NDArray[np.bool_]:
        """The rows that some node answered."""
        return np.asarray(self.answered.any(axis=0))

    def of_rows(self, rows: Selection) -> "NodeAnswers":
        return NodeAnswers(*(one[:, rows] for one in self))

    def of_nodes(self, nodes: Selection) -> "NodeAnswers":
        return NodeAnswers(*(one[nodes] for one in self))


@dataclass(frozen=True)
class Examples:
    """Answers to labelled rows, from which a vote is learnt. There may be none."""

    answers: NodeAnswers
    labels: Array
    asked: NDArray[np.bool_]  # false where a node was absent, which unlike a gap says nothing about the row
    losses: Array  # 0 where there is no answer
    are_true: bool = True  # false if the labels are only what the nodes said
    have_trend: bool = False  # whether the mean label moves, as in a task with a baseline

    def __len__(self) -> int:
        return len(self.labels)

    def of_rows(self, rows: Selection) -> "Examples":
        answers, labels = self.answers.of_rows(rows), self.labels[rows]
        return replace(
            self, answers=answers, labels=labels, asked=self.asked[:, rows], losses=self.losses[:, rows]
        )

    def of_nodes(self, nodes: Selection) -> "Examples":
        answers = self.answers.of_nodes(nodes)
        return replace(self, answers=answers, asked=self.asked[nodes], losses=self.losses[nodes])


class Vote(NamedTuple):
    """Several nodes' answers combined, with one entry a row. It means nothing on a row that none of them answered."""

    answers: Array
    agreement: Array  # the share of all these nodes that agree with the answer
    # What uncertainty is learnt from: a rough chance that the answer is right, or for numbers a rough error.
    signal: Array
    extras: Mapping[str, Array] = {}  # by the names in `Voting.columns`
    backing: Array | None = (
        None  # for numbers, which have no confidence: the agreeing nodes' share of the weight
    )
    sureness: Array | None = None  # a panel adds it

    def of_rows(self, rows: Selection) -> "Vote":
        extras = {name: values[rows] for name, values in self.extras.items()}
        backing = None if self.backing is None else self.backing[rows]
        return Vote(self.answers[rows], self.agreement[rows], self.signal[rows], extras, backing)


Combine = Callable[[NodeAnswers], Vote]


class Voting(ABC):
    most_nodes = 50

    @abstractmethod
    def fit(self, examples: Examples) -> Combine:
        """For answers of these very nodes. Without examples they count alike, and a tie goes to the first."""

    @abstractmethod
    def disagreement(self, answers: Array) -> Array:
        """For each row, how far the nodes are apart."""

    @property
    def columns(self) -> Sequence[str]:
        """That it adds to a consensus file."""
        return ()

    def doubt(self, vote: Vote) -> Array:
        """For each row, 0 or more. It is larger where the vote is likely to be further off."""
        return np.asarray((1 - vote.signal).clip(0))

    def suited_to(self, examples: Examples) -> "Voting":
        """The method for so many rows. Cross-validation then fits that same method on parts of them."""
        return self

    def can_use(self, examples: Examples) -> NDArray[np.bool_]:
        """Which nodes this vote can learn from, even if they are no better than a constant."""
        return np.zeros(len(examples.asked), bool)


def as_columns(form: AnswerForm, answers: Array) -> dict[str, Array]:
    """For answers of several values, each of which has a column in a consensus file."""
    return dict(zip(form.column_names, answers.reshape(len(answers), form.width).T, strict=True))


def joined(votes: Sequence[Vote]) -> Vote:
    """On all their rows."""
    answers, agreement, signal = (np.concatenate([vote[place] for vote in votes]) for place in range(3))
    extras = {name: np.concatenate([vote.extras[name] for vote in votes]) for name in votes[0].extras}
    backings = [vote.backing for vote in votes if vote.backing is not None]
    return Vote(answers, agreement, signal, extras, np.concatenate(backings) if backings else None)
