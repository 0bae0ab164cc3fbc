"""The network's answer to the rows that have no label."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.keys import Keys
from meritnet.coordinator.domain.labels import Truth, has_label
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.evaluation import Submissions, answers_of, valid_answers
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.scoring.kinds.parts.voting import Vote
from meritnet.coordinator.scoring.panel import (
    MAX_VOTES,
    MOST_CANDIDATES,
    Voters,
    can_stack,
    choose_voters,
    make_panel,
)
from meritnet.coordinator.scoring.samples import (
    SAMPLE_ROWS,
    AnswerSample,
    answer_sampler,
    clip_outliers,
    gather,
    make_sample,
    sampled_rows,
)
from meritnet.coordinator.scoring.scorer import Scorer
from meritnet.coordinator.scoring.stacking import Stacking, learn_round
from meritnet.protocol.records.result import ConsensusSummary
from meritnet.protocol.wire.columns import Array

AGREED_SHARE = 2 / 3
SUSPICIOUS_Z = 3
FEWEST_COMPARED = 100


@dataclass(frozen=True)
class Consensus:
    vote: Vote  # with one entry for each row of the work
    voters: int
    recognised: bool  # whether nodes seem to know which rows have labels

    @classmethod
    def blank(cls, kind: Kind, rows: int) -> "Consensus":
        return cls(Vote(kind.labels.blank(rows), np.zeros(rows)), 0, False)

    @property
    def agreed(self) -> NDArray[np.bool_]:
        return self.vote.agreement >= AGREED_SHARE - 1e-12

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
    history: Sequence[AnswerSample] = (),
    disputed: Keys | None = None,
    stacking: Stacking | None = None,
) -> Consensus:
    """Goes through all the answers to choose the voters, and then reads theirs again.

    `disputed` are the rows that are being asked again. Nodes differ on those anyway, so they are no sign
    that nodes can tell the work from the labelled rows.
    """
    kind, rows = kind_of(rules), len(truth.labels)
    scorer = Scorer(kind, rules)
    compared = max(
        FEWEST_COMPARED, SAMPLE_ROWS // kind.form.width
    )  # rows on which all nodes' answers are held
    sample, sampled, first_rows = answer_sampler(scorer, truth.scored_labels), {}, []
    for node, answer in valid_answers(kind, rows, submissions.values()):
        sampled[node] = sample(answer[truth.scored])
        first_rows.append(answer[:compared].astype(kind.answers.dtype))
    if not sampled:
        return Consensus.blank(kind, len(work))
    now = make_sample(scorer, truth, sampled)
    voters = choose_voters(rules, now.nodes, history, now)
    room = max(1, MAX_VOTES // (len(work) * kind.form.width))
    voters = voters._replace(nodes=voters.nodes[:room])
    if room < min(MOST_CANDIDATES, len(now.nodes)):
        stacking = None
    elif can_stack(kind, rules) and len(now.keys) > 1 and voters.best_loss:
        stacking = _with_this_round(stacking or Stacking(), scorer, truth, submissions, now, voters)
    panel = make_panel(rules, voters, now.nodes, [now, *history], stacking)
    votes = np.empty((len(panel.nodes), len(work), *kind.answers.shape), kind.answers.dtype)
    for place, answer in enumerate(answers_of(kind, rows, submissions, panel.nodes)):
        votes[place] = answer[work]
    new = ~np.isin(truth.row_keys[:compared], [] if disputed is None else disputed)
    labelled = has_label(truth.labels[:compared])
    recognised = _is_recognised(kind, np.array(first_rows)[:, new], labelled[new])
    return Consensus(panel.vote(votes), len(voters.nodes), recognised)


def _with_this_round(
    before: Stacking,
    scorer: Scorer,
    truth: Truth,
    submissions: Submissions,
    now: AnswerSample,
    voters: Voters,
) -> Stacking:
    """Merit is not known yet. So a node counts if it votes, had merit lately, or clearly beats a constant."""
    kind = scorer.kind
    labels = truth.scored_labels[sampled_rows(scorer, truth.scored_labels)]
    constant = kind.metrics.row_losses(
        kind.answers.constant(next(iter(kind.metrics.constants(labels))), labels), labels
    ).mean()
    losses = clip_outliers(kind, gather(kind, [now], now.nodes, SAMPLE_ROWS)).losses.mean(axis=1)
    clear = losses < constant * (1 - SUSPICIOUS_Z / math.sqrt(len(labels)))
    nodes = {*voters.nodes, *compress(now.nodes, clear), *(before.places.keys() & now.nodes)}
    best = heapq.nsmallest(MOST_CANDIDATES, nodes, lambda node: (voters.losses[node], node))
    return learn_round(before, scorer, truth, submissions, best, MOST_CANDIDATES)


def _is_recognised(kind: Kind, answers: Array, labelled: NDArray[np.bool_]) -> bool:
    if min(labelled.sum(), (~labelled).sum()) < 10:
        return False
    disagreement = kind.voting.disagreement(answers)
    difference = disagreement[labelled].mean() - disagreement[~labelled].mean()
    standard_error = disagreement.std() * math.sqrt(1 / labelled.sum() + 1 / (~labelled).sum())
    return bool(abs(difference) > SUSPICIOUS_Z * standard_error + 1e-12)
