"""A vote for answers that cannot be averaged, such as texts: the one that is closest to the others wins."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from meritnet.coordinator.scoring.kinds.parts.skill_weights import SkillVoting, SkillWeights
from meritnet.coordinator.scoring.kinds.parts.voting import Combine, Examples, NodeAnswers, Vote
from meritnet.protocol.wire.columns import Array

REMEMBERED_KEYS = 20_000


@dataclass
class ClosestVoting(SkillVoting):
    most_nodes = 20  # every pair of answers to a row is compared

    key: Callable[[Any], Any]  # equal for answers that count as the same
    distances: Callable[[Sequence[Any]], Array]  # between all pairs of some different keys

    def __post_init__(self) -> None:
        self._key = lru_cache(REMEMBERED_KEYS)(self.key)

    def losses_by_weights(self, examples: Examples) -> Callable[[Array], Array]:
        apart = self._apart(examples.answers)
        return lambda weights: examples.losses[_closest(apart, weights), np.arange(len(examples))]

    def fit(self, examples: Examples) -> Combine:
        skill = SkillWeights(examples)

        def vote(answers: NodeAnswers) -> Vote:
            apart, weights = self._apart(answers), skill.of(answers, self.weighting)
            winners, rows = _closest(apart, weights), np.arange(len(apart))
            agree = (apart[rows, winners].T == 0) & answers.answered
            return Vote(
                answers.values[winners, rows], agree.mean(axis=0), skill.support(answers, weights, agree)
            )

        return vote

    def disagreement(self, answers: Array) -> Array:
        return np.array([len(set(map(self._key, row))) / len(row) for row in answers.T.tolist()])

    def _apart(self, answers: NodeAnswers) -> Array:
        """By row, and then by two nodes."""
        nodes, rows = answers.values.shape
        apart = np.zeros((rows, nodes, nodes), np.float32)
        for row, given in enumerate(answers.values.T.tolist()):
            numbers: dict[Any, int] = {}
            places = np.array([numbers.setdefault(self._key(one), len(numbers)) for one in given])
            if len(numbers) > 1:
                between = np.maximum(self.distances(list(numbers)), 1e-6 * (1 - np.eye(len(numbers))))
                apart[row] = between[places[:, None], places]
        return apart


def _closest(apart: Array, weights: Array) -> Array:
    """The node whose answer has the least weighted distance from the others. A tie goes to the first."""
    distances = np.einsum("rab,br->ar", apart, weights).round(12)
    return np.asarray(np.where(weights > 0, distances, np.inf).argmin(axis=0))
