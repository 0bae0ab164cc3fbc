"""The order in which a panel's rows deserve another opinion."""

import numpy as np

from meritnet.coordinator.scoring.kinds.parts.uncertainty import CONFIDENCE, Columns
from meritnet.coordinator.scoring.kinds.parts.voting import NodeAnswers, Vote, Voting
from meritnet.protocol.wire.columns import Array

RANKS = np.linspace(0, 1, 33)
OWN_SAY, LOT = 1e-6, 1e-10  # of the doubt: so little that they only break ties


class Sureness:
    """Larger means surer, and a row without an answer has minus infinity.

    Rows that the vote finds equally sure are ordered by the nodes' own confidence, and then by lot. So no two tie,
    and a threshold can send on any share of the rows, also after a node that says nothing about its doubts.
    """

    def __init__(self, voting: Voting, usual: NodeAnswers) -> None:
        self._doubt, self._random = voting.doubt, np.random.default_rng(0)
        told = (
            own[given & ~np.isnan(own)] for own, given in zip(usual.confidence, usual.answered, strict=True)
        )
        self._usual = {
            node: np.quantile(own, RANKS, method="lower") for node, own in enumerate(told) if len(own)
        }

    def __call__(self, answers: NodeAnswers, vote: Vote, said: Columns) -> Array:
        doubt = 1 - said[CONFIDENCE] if CONFIDENCE in said else self._doubt(vote)
        lead = LOT * self._random.random(len(doubt))
        for node, usual in self._usual.items():
            rank = np.interp(answers.confidence[node], usual, RANKS)
            lead += OWN_SAY * np.where(np.isnan(rank), 0.5, rank)
        return np.where(answers.by_any, (doubt + 1e-100) * (lead - 1), -np.inf)
