"""The network's answer to the rows that have no label."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.keys import Keys
from meritnet.coordinator.domain.labels import Truth, has_label
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.domain.samples import AnswerSample
from meritnet.coordinator.scoring.duplicates import find_groups
from meritnet.coordinator.scoring.evaluation import Submission, valid_answers
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.kinds.base import Kind, Vote
from meritnet.coordinator.scoring.samples import (
    BASELINE_ROWS,
    RECENT_ROUNDS,
    SAMPLE_ROWS,
    answer_sampler,
    gather,
    latest,
    make_sample,
)
from meritnet.coordinator.scoring.scorer import Scorer
from meritnet.protocol.records.result import ConsensusSummary
from meritnet.protocol.wire.columns import Array

AGREED_SHARE = 2 / 3
VOTER_ERRORS = 2  # a voter may be this many paired standard errors behind the best node
SUSPICIOUS_Z = 3
FEWEST_COMPARED = 100
MAX_VOTES = 20_000_000  # held at once; beyond it only the best voters count


@dataclass(frozen=True)
class Consensus:
    vote: Vote  # with one entry for each row of the work
    voters: int
    recognised: bool  # whether nodes seem to know which rows have labels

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
    submissions: Callable[[], Iterable[Submission]],
    history: Sequence[AnswerSample] = (),
    disputed: Keys | None = None,
) -> Consensus:
    """Goes through the answers twice: once to choose the voters, and once for their votes.

    `disputed` are the rows that are being asked again. Nodes differ on those anyway, so they are no sign
    that nodes can tell the work from the labelled rows.
    """
    kind, rows = kind_of(rules), len(truth.labels)
    compared = max(
        FEWEST_COMPARED, SAMPLE_ROWS // kind.form.width
    )  # rows on which all nodes' answers are held
    sample, sampled, first_rows = answer_sampler(kind, truth.scored_labels, rules), {}, []
    for node, answer in valid_answers(kind, rows, submissions()):
        sampled[node] = sample(answer[truth.scored])
        first_rows.append(answer[:compared].astype(kind.vote_dtype))
    if not sampled:
        return Consensus(Vote(kind.no_labels(len(work)), np.zeros(len(work))), 0, False)
    voters, best_loss = _choose_voters(kind, make_sample(Scorer(kind, rules), truth, sampled), history, rules)
    places = {
        node: place for place, node in enumerate(voters[: max(1, MAX_VOTES // (len(work) * kind.form.width))])
    }
    votes = np.empty((len(places), len(work), *kind.form.shape), kind.vote_dtype)
    for node, answer in valid_answers(kind, rows, (entry for entry in submissions() if entry.node in places)):
        votes[places[node]] = answer[work]
    new = ~np.isin(truth.row_keys[:compared], [] if disputed is None else disputed)
    labelled = has_label(truth.labels[:compared])
    recognised = _is_recognised(kind, np.array(first_rows)[:, new], labelled[new])
    return Consensus(kind.vote(votes, best_loss), len(votes), recognised)


def _choose_voters(
    kind: Kind, now: AnswerSample, history: Sequence[AnswerSample], rules: Rules
) -> tuple[list[str], float | None]:
    """Best first, and the best one's mean loss."""
    nodes, samples = now.nodes, [past for past in (now, *history) if len(past.keys)]
    if not samples:
        return nodes, None
    losses, passes = _test_voters(kind, latest(samples, BASELINE_ROWS), nodes)
    if len(now.keys):
        _, passes_now = _test_voters(kind, [now], nodes)
        passes = passes & passes_now if (passes & passes_now).any() else passes_now
    if not passes.any():  # none of them has been judged yet
        return nodes, None
    order = np.argsort(losses, kind="stable")
    voters = [nodes[place] for place in order if passes[place]]
    if rules.discount_duplicates:
        # Guessers would hide the pattern by which near copies are known.
        worst = 2 * losses[passes].max()
        plausible = [nodes[place] for place in order if passes[place] or losses[place] <= worst]
        found = find_groups(plausible, samples, rules)
        groups = [[node for node in group if node in voters] for group in found]
        copies = {node for group in groups for node in group[1:]}
        voters = [node for node in voters if node not in copies]
    return voters, float(losses[passes].min())


def _test_voters(
    kind: Kind, samples: Sequence[AnswerSample], nodes: list[str]
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Each node's mean loss, and whether these rows fail to show that it is worse than the best node."""
    sample = gather(kind, samples, nodes, RECENT_ROUNDS * SAMPLE_ROWS)
    losses, answered = sample.losses, sample.present.sum(axis=1)
    means = np.where(answered > 0, losses.sum(axis=1, dtype=np.float64) / np.maximum(1, answered), np.inf)
    # The best node must have answered enough rows, or a newcomer's one lucky round would set the standard.
    best = int(np.where(2 * answered >= answered.max(), means, np.inf).argmin())
    passes = np.zeros(len(nodes), bool)
    for place in range(len(nodes)):
        shared = sample.present[place] & sample.present[best]
        behind = losses[place, shared].astype(np.float64) - losses[best, shared]
        if len(behind) > 1:
            # The spread is capped, or one huge error would raise it enough to let a bad node pass.
            spread = min(behind.std(ddof=1), 10 * max(means[best], kind.least_typical_loss))
            passes[place] = behind.mean() <= VOTER_ERRORS * spread / math.sqrt(len(behind))
        else:
            passes[place] = len(behind) == 1
    return means, passes


def _is_recognised(kind: Kind, answers: Array, labelled: NDArray[np.bool_]) -> bool:
    if min(labelled.sum(), (~labelled).sum()) < 10:
        return False
    disagreement = kind.disagreement(answers)
    difference = disagreement[labelled].mean() - disagreement[~labelled].mean()
    standard_error = disagreement.std() * math.sqrt(1 / labelled.sum() + 1 / (~labelled).sum())
    return bool(abs(difference) > SUSPICIOUS_Z * standard_error + 1e-12)
