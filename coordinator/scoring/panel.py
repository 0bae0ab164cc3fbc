"""Whose answers make the network's joint answer, and how they are combined."""

import heapq
import math
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.duplicates import find_groups
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.scoring.kinds.parts.outliers import near_median
from meritnet.coordinator.scoring.kinds.parts.voting import BestLoss, Vote
from meritnet.coordinator.scoring.pay.standings import Standings
from meritnet.coordinator.scoring.samples import (
    BASELINE_ROWS,
    RECENT_ROUNDS,
    SAMPLE_ROWS,
    AnswerSample,
    clip_outliers,
    distinct_rows,
    gather,
    latest,
    without_wild_rounds,
)
from meritnet.coordinator.scoring.stacking import LABELS, Stacking, error_products, fit_weights
from meritnet.protocol.wire.columns import Array

VOTER_ERRORS = 2  # a voter may be this many paired standard errors behind the best node
MOST_CANDIDATES = 50
MAX_VOTES = 20_000_000  # values that are held at once
# How arithmetic fails. No pay may wait for a joint answer, so its callers catch these.
NUMERIC_ERRORS = (ArithmeticError, ValueError, RuntimeError)
FEWEST_STACKED_ROWS = 300  # on fewer, learnt weights often do worse than equal ones


class Voters(NamedTuple):
    nodes: list[str]  # best first
    best_loss: float | None  # the best one's mean loss, if any labels show it
    losses: Mapping[str, float] = {}  # those of all the nodes that were tested


@dataclass(frozen=True)
class Panel:
    nodes: list[str]  # the voters, best first; then other nodes that have a weight
    vote: Callable[[Array], Vote]  # takes a row of answers for each of them


def best_earners(standings: Standings, among: Container[str]) -> list[str]:
    """The nodes from which a panel is chosen when only earlier rounds may be used."""
    nodes = (node for node in standings.earning if node in among and node in standings.nodes)
    return heapq.nsmallest(MOST_CANDIDATES, nodes, lambda node: (-standings.nodes[node].task_score, node))


def can_stack(kind: Kind, rules: Rules) -> bool:
    return kind.voting.is_stacked and not (rules.private or rules.peer_scored)


class SettledPanels:
    """Panels by what some settled rounds have shown. The latest is kept, since it is often wanted again."""

    def __init__(self, history: Sequence[AnswerSample] = (), stacking: Stacking | None = None) -> None:
        self._history, self._stacking = history, stacking
        self._latest: tuple[Rules, list[str], Panel] | None = None

    def of(self, rules: Rules, nodes: list[str]) -> Panel:
        """There must be at least one node."""
        latest = self._latest  # read once, since another thread may replace it
        if latest is None or latest[:2] != (rules, nodes):
            voters = choose_voters(rules, nodes, self._history)
            self._latest = latest = (
                rules,
                nodes,
                make_panel(rules, voters, nodes, self._history, self._stacking),
            )
        return latest[2]


def make_panel(
    rules: Rules, voters: Voters, nodes: list[str], samples: Sequence[AnswerSample], stacking: Stacking | None
) -> Panel:
    """`nodes` are all that have answered, and `samples` come newest first."""
    kind, samples = kind_of(rules), _usable(rules, samples)
    best_loss: BestLoss = voters.best_loss
    if voters.best_loss and samples[0].units is not None:
        best_loss = voters.best_loss * samples[0].units
    # A perfect voter cannot be bettered. And where a baseline is needed, the mean label moves too much to centre on.
    if stacking and voters.best_loss and not any(len(sample.baseline_losses) for sample in samples[:1]):
        is_usable = stacking.layout == kind.layout and stacking.rows >= FEWEST_STACKED_ROWS
        if (
            is_usable
            and can_stack(kind, rules)
            and (panel := _stacked(kind, voters.nodes, best_loss, nodes, stacking))
        ):
            return panel
    labelled = [one for one in latest(samples) if one.labels is not None and one.layout == kind.layout]
    if labelled:
        labels = np.concatenate([one.labels for one in labelled])[distinct_rows(labelled, SAMPLE_ROWS)]
        if learnt := kind.voting.learn(gather(kind, labelled, voters.nodes, SAMPLE_ROWS), labels):
            return Panel(voters.nodes, learnt)
    return Panel(voters.nodes, partial(kind.voting.vote, best_loss=best_loss))


def _stacked(
    kind: Kind, voters: list[str], best_loss: BestLoss, nodes: list[str], stacking: Stacking
) -> Panel | None:
    known = [node for node in nodes if node in stacking.places]
    places = np.array([stacking.places[node] for node in known], np.intp)
    fitted = fit_weights(stacking.gram, places)
    if not fitted.any():
        return None
    weights = {node: weight for node, weight in zip(known, fitted.tolist(), strict=True) if weight}
    members = list(dict.fromkeys([*voters, *weights]))
    worst = error_products(stacking.gram, places).diagonal().max() / stacking.gram[LABELS, LABELS]
    typical_error = math.sqrt(max(0.0, worst)) * np.where(stacking.spread > 0, stacking.spread, 1)

    def vote(answers: Array) -> Vote:
        vectors = near_median(answers.reshape(*answers.shape[:2], -1), typical_error)
        joint = np.tile(stacking.mean, (answers.shape[1], 1))
        for node, own in zip(members, vectors, strict=True):
            if node in weights:
                joint += weights[node] * (own - stacking.mean)
        return kind.voting.around(joint, answers[: len(voters)], best_loss)

    return Panel(members, vote)


def choose_voters(
    rules: Rules, nodes: list[str], history: Sequence[AnswerSample], now: AnswerSample | None = None
) -> Voters:
    """Those that are not clearly worse than the best node, without copies. `now` is of the round to be voted on."""
    kind, samples = kind_of(rules), _usable(rules, [now, *history] if now else history)
    if not samples:
        return Voters(nodes, None)
    losses, passes = _test_voters(kind, latest(samples, BASELINE_ROWS), nodes)
    if samples[0] is now:
        _, passes_now = _test_voters(kind, [now], nodes)
        passes = passes & passes_now if (passes & passes_now).any() else passes_now
    if not passes.any():  # none of them has been judged yet
        return Voters(nodes, None)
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
    return Voters(voters, float(losses[passes].min()), dict(zip(nodes, losses.tolist(), strict=True)))


def _usable(rules: Rules, samples: Sequence[AnswerSample]) -> list[AnswerSample]:
    return [sample for sample in without_wild_rounds(kind_of(rules), samples) if len(sample.keys)]


def _test_voters(
    kind: Kind, samples: Sequence[AnswerSample], nodes: list[str]
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Each node's mean loss, and whether these rows fail to show that it is worse than the best node."""
    sample = clip_outliers(kind, gather(kind, samples, nodes, RECENT_ROUNDS * SAMPLE_ROWS))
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
            spread = min(behind.std(ddof=1), 10 * max(means[best], kind.metrics.least_typical_loss))
            passes[place] = behind.mean() <= VOTER_ERRORS * spread / math.sqrt(len(behind))
        else:
            passes[place] = len(behind) == 1
    return means, passes
