"""The joint answer to rows that are asked one moment after another. It never learns from a later label."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.labels import Moments, Truth, has_label
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.evaluation import Submission, Submissions, valid_answers
from meritnet.coordinator.scoring.joint.consensus import Consensus, find_consensus
from meritnet.coordinator.scoring.joint.labelled import LabelledRound, latest_rounds
from meritnet.coordinator.scoring.joint.panel import JointAnswers
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.kinds.parts.uncertainty import Columns
from meritnet.protocol.wire.columns import Array, from_fields, to_fields
from meritnet.protocol.wire.encoding import pack, unpack

MOST_FITS = 50  # with more moments, several in a row share what was known before the first of them


@dataclass(frozen=True)
class Forecast:
    """The joint answer to all rows of a round, as it was made before their labels were known."""

    answers: Array
    answered: NDArray[np.bool_]
    uncertainty: Columns  # NaN where too few labels were known
    voters: int

    @classmethod
    def of(cls, joint: JointAnswers, voters: int) -> Self:
        return cls(joint.vote.answers, joint.answered, joint.uncertainty, voters)

    def dump(self) -> bytes:
        arrays = {"answers": to_fields(self.answers), "answered": to_fields(self.answered)}
        said = {name: to_fields(values) for name, values in self.uncertainty.items()}
        return pack({**arrays, "uncertainty": said, "voters": self.voters})

    @classmethod
    def load(cls, content: bytes) -> Self:
        fields = unpack(content, len(content))
        said = {name: from_fields(values) for name, values in fields["uncertainty"].items()}
        return cls(from_fields(fields["answers"]), from_fields(fields["answered"]), said, fields["voters"])


def replay_consensus(
    rules: Rules, truth: Truth, wanted: NDArray[np.intp], submissions: Submissions, moments: Moments
) -> Consensus:
    """On the `wanted` rows. Each learns only from rows that were both asked and known before its own moment."""
    kind, steps = kind_of(rules), np.unique(moments.asked)
    valid = [submissions[node] for node, _ in valid_answers(kind, len(truth.labels), submissions.values())]
    starts = steps[:: -(-len(steps) // MOST_FITS)]
    asked_in = np.searchsorted(starts, moments.asked[wanted], "right") - 1
    known_in = np.searchsorted(starts, np.maximum(moments.asked, moments.known), "right")
    known_in[~has_label(truth.labels)] = -1
    earlier: list[LabelledRound] = []
    parts: list[tuple[Array, Consensus]] = []
    for step in range(len(starts)):
        new = np.flatnonzero(known_in == step)
        if len(new) and (learnt := LabelledRound.unjudged(rules, truth.take(new), _of_rows(valid, new))):
            earlier = latest_rounds([learnt, *earlier])
        if len(places := np.flatnonzero(asked_in == step)):
            hidden, given = Truth(kind.labels.blank(len(places))), _of_rows(valid, wanted[places])
            if (found := find_consensus(rules, hidden, np.arange(len(places)), given, earlier)).voters:
                parts.append((places, found))
    return _in_order(parts, len(wanted)) if parts else Consensus.blank(kind, len(wanted))


def _of_rows(valid: list[Submission], rows: NDArray[np.intp]) -> Submissions:
    def part(values: Array | None) -> Array | None:
        return None if values is None else values[rows]

    return {
        one.node: replace(one, predictions=part(one.predictions), confidence=part(one.confidence))
        for one in valid
    }


def _in_order(parts: list[tuple[Array, Consensus]], rows: int) -> Consensus:
    """Each part has its places among the rows. A row that is in none is not answered."""
    names = dict.fromkeys(name for _, one in parts for name in one.joint.uncertainty)
    filled = [
        one.joint._replace(uncertainty={**dict.fromkeys(names, places * np.nan), **one.joint.uncertainty})
        for places, one in parts
    ]
    places, source = np.concatenate([places for places, _ in parts]), np.full(rows, -1)
    source[places] = np.arange(len(places))
    joint = JointAnswers.joined(filled).of_rows(source)
    joint.answered[source < 0], joint.vote.agreement[source < 0] = False, 0
    return Consensus(joint, max(one.voters for _, one in parts), False)
