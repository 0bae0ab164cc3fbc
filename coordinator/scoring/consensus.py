"""The network's answer to the rows that have no label."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.classes import UNKNOWN
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.evaluation import Submission, Truth, has_label, valid_answers
from meritnet.coordinator.scoring.pay.chance import Keys
from meritnet.coordinator.scoring.pay.duplicates import find_groups
from meritnet.coordinator.scoring.samples import (
    BASELINE_ROWS,
    RECENT_ROUNDS,
    SAMPLE_ROWS,
    Sampler,
    Trace,
    gather,
    latest,
)

AGREED_SHARE = 2 / 3
GATE_ERRORS = 2  # paired standard errors behind the best node
SUSPICIOUS_Z = 3
MAX_VOTES = 20_000_000  # held at once; beyond it only the best voters count
UNTESTED_TOLERANCE = 0.1  # of the answers' spread, where no labels show how large an error is


@dataclass(frozen=True)
class Consensus:
    """One entry for each row that was work. A row that no voter gave a real class has UNKNOWN."""

    answers: NDArray[Any]
    agreement: NDArray[np.float64]
    spread: NDArray[np.float64] | None  # for numbers: the voters' median distance from the answer
    voters: int
    recognised: bool  # whether nodes treat labelled rows differently

    @property
    def agreed(self) -> NDArray[np.bool_]:
        return self.agreement >= AGREED_SHARE - 1e-12

    def summary(self, reused: bool) -> dict[str, Any]:
        rows = len(self.answers) if self.voters else 0
        agreed = float(self.agreed.mean()) if rows else None
        return {"rows": rows, "agreed": agreed, "voters": self.voters, "warning": self.recognised or reused}


def find_consensus(
    rules: Rules,
    truth: Truth,
    work: NDArray[np.intp],
    submissions: Callable[[], Iterable[Submission]],
    history: Sequence[Trace] = (),
    disputed: Keys | None = None,
) -> Consensus:
    """Goes through the answers twice: once to choose the voters, and once for their votes.

    `disputed` are rows that are asked again. Nodes differ on those whether or not they can tell work.
    """
    sampler, rows = Sampler(truth.scored_labels, rules), len(truth.labels)
    sampled, heads = {}, []
    for node, predictions in valid_answers(rules, rows, submissions()):
        sampled[node] = sampler(predictions[truth.scored])
        heads.append(predictions[:SAMPLE_ROWS].astype(np.int16 if rules.classes else np.float64))
    if not sampled:
        return Consensus(np.full(len(work), UNKNOWN), np.zeros(len(work)), None, 0, False)
    now = Trace(truth.sample_keys, list(sampled), np.array(list(sampled.values())), np.empty(0))
    voters, best_loss = _choose_voters(now, history, rules)
    places = {node: place for place, node in enumerate(voters[: max(1, MAX_VOTES // len(work))])}
    votes = np.empty((len(places), len(work)), np.int16 if rules.classes else np.float64)
    for node, predictions in valid_answers(
        rules, rows, (entry for entry in submissions() if entry.node in places)
    ):
        votes[places[node]] = predictions[work]
    new = ~np.isin(truth.row_keys[:SAMPLE_ROWS], [] if disputed is None else disputed)
    recognised = _is_recognised(np.array(heads)[:, new], has_label(truth.labels[:SAMPLE_ROWS])[new])
    if rules.classes:
        answers, count = _plurality(votes)
        return Consensus(answers, count / len(votes), None, len(votes), recognised)
    answers = np.median(votes, axis=0)
    distances = np.abs(votes - answers)
    tolerance = UNTESTED_TOLERANCE * float(answers.std()) if best_loss is None else best_loss
    near = distances <= tolerance + 1e-6 * np.abs(answers)
    return Consensus(answers, near.mean(axis=0), np.median(distances, axis=0), len(votes), recognised)


def _choose_voters(now: Trace, history: Sequence[Trace], rules: Rules) -> tuple[list[str], float | None]:
    """Best first, and the best one's mean loss."""
    nodes, traces = now.nodes, [trace for trace in (now, *history) if len(trace.keys)]
    if not traces:
        return nodes, None
    losses, passes = _gate(latest(traces, BASELINE_ROWS), nodes)
    if len(now.keys):
        _, passes_now = _gate([now], nodes)
        passes = passes & passes_now if (passes & passes_now).any() else passes_now
    if not passes.any():  # none of them has been judged yet
        return nodes, None
    order = np.argsort(losses, kind="stable")
    voters = [nodes[place] for place in order if passes[place]]
    if rules.discount_duplicates:
        # Guessers would hide the pattern by which near copies are known.
        plausible = [
            nodes[place] for place in order if passes[place] or losses[place] <= 2 * losses[passes].max()
        ]
        groups = [
            [node for node in group if node in voters] for group in find_groups(plausible, traces, rules)
        ]
        copies = {node for group in groups for node in group[1:]}
        voters = [node for node in voters if node not in copies]
    return voters, float(losses[passes].min())


def _gate(traces: Sequence[Trace], nodes: list[str]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Each node's mean loss, and whether that is as good as the best's for all that these rows show."""
    sample = gather(traces, nodes, RECENT_ROUNDS * SAMPLE_ROWS)
    losses, answered = sample.losses, sample.present.sum(axis=1)
    means = np.where(answered > 0, losses.sum(axis=1, dtype=np.float64) / np.maximum(1, answered), np.inf)
    # A newcomer's one lucky round is no yardstick for those who were there all along.
    best = int(np.where(2 * answered >= answered.max(), means, np.inf).argmin())
    passes = np.zeros(len(nodes), bool)
    for place in range(len(nodes)):
        shared = sample.present[place] & sample.present[best]
        behind = losses[place, shared].astype(np.float64) - losses[best, shared]
        if len(behind) > 1:
            # One huge miss widens the error as much as the mean, and must not buy a vote.
            spread = min(behind.std(ddof=1), 10 * max(means[best], 0.1 * (sample.answers.dtype.kind != "f")))
            passes[place] = behind.mean() <= GATE_ERRORS * spread / math.sqrt(len(behind))
        else:
            passes[place] = len(behind) == 1
    return means, passes


def _plurality(votes: NDArray[np.int16]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The winning class of each row and its votes. A tie goes to the side with the earliest voter."""
    answers, best = np.full(votes.shape[1], UNKNOWN), np.zeros(votes.shape[1], np.intp)
    for code in np.unique(votes[votes != UNKNOWN]).tolist():
        chosen = votes == code
        standing = chosen.sum(axis=0) * (len(votes) + 1) + np.where(
            chosen.any(axis=0), len(votes) - chosen.argmax(axis=0), 0
        )
        answers[standing > best] = code
        best = np.maximum(best, standing)
    return answers, best // (len(votes) + 1)


def _is_recognised(answers: NDArray[Any], labelled: NDArray[np.bool_]) -> bool:
    if min(labelled.sum(), (~labelled).sum()) < 10:
        return False
    if answers.dtype.kind == "f":
        disagreement = np.quantile(np.abs(answers - np.median(answers, axis=0)), 0.75, axis=0)
    else:
        disagreement = 1 - _plurality(answers)[1] / len(answers)
    difference = disagreement[labelled].mean() - disagreement[~labelled].mean()
    return bool(
        abs(difference)
        > SUSPICIOUS_Z * disagreement.std() * math.sqrt(1 / labelled.sum() + 1 / (~labelled).sum()) + 1e-12
    )
