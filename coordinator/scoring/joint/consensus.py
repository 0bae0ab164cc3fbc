"""The network's answer to the rows of a round that have no label."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.keys import Keys
from meritnet.coordinator.domain.labels import Truth, has_label
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.evaluation import Submissions, valid_answers
from meritnet.coordinator.scoring.joint.labelled import LabelledRound, read_answers
from meritnet.coordinator.scoring.joint.panel import JointAnswers, fit_panel, most_voters
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.scoring.kinds.parts.uncertainty import CONFIDENCE
from meritnet.coordinator.scoring.kinds.parts.voting import Vote
from meritnet.coordinator.scoring.samples import SAMPLE_ROWS
from meritnet.protocol.records.result import ConsensusSummary

AGREED_SHARE = 2 / 3
SUSPICIOUS_Z = 3
FEWEST_COMPARED = 100


@dataclass(frozen=True)
class Consensus:
    joint: JointAnswers  # with one entry for each row of the work
    voters: int
    recognised: bool  # whether nodes seem to know which rows have labels

    @classmethod
    def blank(cls, kind: Kind, rows: int) -> "Consensus":
        vote = Vote(kind.labels.blank(rows), np.zeros(rows), np.zeros(rows))
        return cls(JointAnswers(vote, np.zeros(rows, bool), {}), 0, False)

    @property
    def agreed(self) -> NDArray[np.bool_]:
        """By the confidence, where there is one."""
        vote = self.joint.vote
        share = vote.agreement if vote.backing is None else vote.backing
        confidence = self.joint.uncertainty.get(CONFIDENCE, share)
        sureness = np.where(np.isnan(confidence), share, confidence)
        return np.asarray(self.joint.answered & (sureness >= AGREED_SHARE - 1e-12))

    def summary(self, reused: bool) -> ConsensusSummary:
        rows = len(self.agreed) if self.voters else 0
        agreed = float(self.agreed.mean()) if rows else None
        warning = self.recognised or reused
        return ConsensusSummary(rows=rows, agreed=agreed, voters=self.voters, warning=warning)


def find_consensus(
    rules: Rules,
    truth: Truth,
    work: NDArray[np.intp],
    submissions: Submissions,
    earlier: Sequence[LabelledRound] = (),
    disputed: Keys | None = None,
    earners: Sequence[str] = (),
) -> Consensus:
    """`disputed` are the rows that are being asked again. Nodes differ on those anyway, so they are no sign
    that nodes can tell the work from the labelled rows. `earners` vote if no labelled row is known.
    """
    kind = kind_of(rules)
    most = most_voters(kind, len(work))
    known = [*(node for one in earlier for node in one.sample.nodes), *earners]
    if (now := LabelledRound.unjudged(rules, truth, submissions, most, known)) is None:
        return Consensus.blank(kind, len(work))
    panel = fit_panel(rules, now.sample.nodes, [now, *earlier])
    joint = panel.answer(read_answers(kind, len(truth.labels), submissions, panel.nodes, work))
    return Consensus(joint, len(panel.nodes), is_recognised(kind, truth, submissions, disputed))


def is_recognised(kind: Kind, truth: Truth, submissions: Submissions, disputed: Keys | None) -> bool:
    compared = max(
        FEWEST_COMPARED, SAMPLE_ROWS // kind.form.width
    )  # rows on which all nodes' answers are held
    new = ~np.isin(truth.row_keys[:compared], [] if disputed is None else disputed)
    labelled = has_label(truth.labels[:compared])[new]
    if min(labelled.sum(), (~labelled).sum()) < 10:
        return False
    answers = valid_answers(kind, len(truth.labels), submissions.values())
    disagreement = kind.voting.disagreement(
        np.array([one[:compared][new].astype(kind.answers.dtype) for _, one in answers])
    )
    difference = disagreement[labelled].mean() - disagreement[~labelled].mean()
    standard_error = disagreement.std() * math.sqrt(1 / labelled.sum() + 1 / (~labelled).sum())
    return bool(abs(difference) > SUSPICIOUS_Z * standard_error + 1e-12)
