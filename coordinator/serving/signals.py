"""What shows that a node answers jobs worse than it answers rounds, and how strongly.

A signal sorts rows into cells, such as "right" and "wrong". It knows how rounds fill the cells, and how a broken
node would. A CUSUM test then adds up the log-likelihood ratio of a node that is halfway between the two.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import permutations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.joint.panel import blind_losses
from meritnet.coordinator.scoring.kinds.parts.voting import NodeAnswers
from meritnet.coordinator.serving.error_scale import ErrorScale
from meritnet.coordinator.serving.given import Given
from meritnet.protocol.text import short
from meritnet.protocol.wire.classes import UNKNOWN
from meritnet.protocol.wire.columns import Array

MISSES, MEANING = "misses", "meaning"  # two topics. Each bound on a node's confidence is one more
FEWEST_ROWS = 30  # of rounds, to know what is usual
CONFIDENCE_ROWS = 1_000  # only the latest, since a new model has another scale
RECENT_ROWS = 200  # of rounds, in which a pattern must still show, since a new model has others
CUTS = (0.2, 0.5, 0.8)
NO_CELL = -1

Cells = NDArray[np.intp]


class Observed(NamedTuple):
    given: Given
    labels: Array | None = None
    to_stage: int = 0  # the last that every one of these rows was sent to

    def of(self, node: str) -> NodeAnswers:
        """By row."""
        return NodeAnswers(*(one[self.given.nodes.index(node)] for one in self.given.answers))


RowTest = Callable[[Observed], NDArray[np.bool_]]


@dataclass(frozen=True)
class Signal:
    nodes: tuple[str, ...]  # whose answers it reads
    topic: str
    what: str  # happens in the cells that speak against the node
    cells: Callable[[Observed], Cells]
    usual: Array  # how often rounds filled each cell
    worst: Array  # the shares of a broken node
    needs_labels: bool = False
    rows: str = "all"  # or only those that are "doubtful", or "sure"
    proves: bool = True  # whether it counts on checks. Otherwise another node could bring it about
    to_stage: int = 0  # if above 0, it is only for checks that were all sent that far
    suspects: int = 2  # how many of `nodes` it speaks against
    follows: str = ""  # what a confidence goes with in rounds, if that is what it tests
    freedom: int = 1  # the degrees of freedom in which `usual` differs from `worst`

    @cached_property
    def key(self) -> Hashable:
        """The same in the next route, if it means the same there."""
        return self.nodes, self.topic, self.rows, self.follows, len(self.usual)

    @cached_property
    def scores(self) -> Array | None:
        """Of each cell. None if rounds cannot be told from a broken node."""
        usual = (self.usual + 1) / (self.usual + 1).sum()
        # Two standard errors towards the worst, since rounds may have been lucky. More cells bring more luck.
        chi_square = self.usual.sum() * (np.square(self.worst - usual) / usual).sum() + 1e-12
        margin = 2 / np.sqrt(chi_square) + (self.freedom - 1) / chi_square
        if margin > 2 / 3:
            return None
        usual = usual + margin * (self.worst - usual)
        # A confidence that means nothing is hard to see, so that test aims nearly all the way.
        return np.asarray(np.log1p((0.9 if self.topic == MEANING else 0.5) * (self.worst / usual - 1)))

    def read(self, observed: Observed) -> Cells:
        """The cells of the rows that count."""
        if (
            self.to_stage > observed.to_stage
            or (self.needs_labels and observed.labels is None)
            or not all(node in observed.given.nodes for node in self.nodes)
        ):
            return np.empty(0, np.intp)
        cells = self.cells(observed)
        return np.asarray(cells[cells != NO_CELL])

    def used_to(self, counts: Array) -> "Signal":
        """The same, if these counts are what is usual."""
        before, now = (self.worst - one / one.sum() for one in (self.usual, counts))
        return replace(self, usual=counts, worst=self.worst if before @ now > 0 else counts / counts.sum())


@dataclass
class Cusum:
    level: float = 0.0
    counts: Array = field(default_factory=lambda: np.zeros(0))  # of the cells, since the level was last 0

    def add(self, scores: Array, cells: Cells) -> float:
        """Returns the sum of these rows' scores."""
        sums = self.level + np.cumsum(scores[cells])
        lowest = int(sums.argmin())
        if sums[lowest] <= 0 or not len(self.counts):
            self.counts = np.zeros(len(scores))
        self.counts += np.bincount(cells[lowest + 1 :] if sums[lowest] <= 0 else cells, minlength=len(scores))
        total, self.level = float(sums[-1]) - self.level, float(sums[-1] - min(0, sums[lowest]))
        return total

    def describe(self, signal: Signal, rows: str) -> str:
        assert signal.scores is not None
        against = signal.scores > 0
        seen, usual = self.counts[against].sum(), signal.usual[against].sum() / signal.usual.sum()
        return f"{signal.what} on {seen:,.0f} of {self.counts.sum():,.0f} {rows}, where {usual:.0%} is usual"


def find_signals(errors: ErrorScale, rounds: Observed, stages: Sequence[Sequence[str]]) -> list[Signal]:
    """For the nodes of these stages. In `rounds` each of them was asked about every row, and the latest come first."""
    signals: list[Signal] = []
    for stage, nodes in enumerate(stages):
        for node in nodes:
            for signal in _of_node(errors, rounds, node, 0):
                signals.append(replace(signal, to_stage=stage))
            # Which rows reach a later stage is up to the nodes before it.
            for signal in _of_node(errors, rounds, node, stage) if stage else ():
                signals.append(replace(signal, rows="doubtful", proves=signal.topic == MISSES))
    first, *others = [(node, stage) for stage, nodes in enumerate(stages) for node in nodes]
    for node, other in permutations(stages[0][:2], 2):
        signals += _beside(errors, rounds, node, other)
    for node, stage in others:
        signals += _of_pair(errors, rounds, first[0], node, stage)
    return [one for one in signals if one.usual.sum() >= FEWEST_ROWS and one.scores is not None]


def _of_node(errors: ErrorScale, rounds: Observed, node: str, stage: int) -> Iterator[Signal]:
    """On the rows that reach that stage."""

    def counts(observed: Observed) -> NDArray[np.bool_]:
        return observed.of(node).answered & (observed.given.needed >= stage)

    def losses(observed: Observed) -> Array:
        assert observed.labels is not None
        return errors.losses(observed.of(node).values, observed.labels)

    assert rounds.labels is not None
    if (rows := counts(rounds)).sum() < FEWEST_ROWS:
        return
    blind = blind_losses(errors.kind, rounds.labels)[rows]
    bound, worst = _best_bound(losses(rounds)[rows], blind)
    what = "its answer was wrong" if not bound else f"its error was over {bound:.3g}"
    missed = _signal(rounds, (node,), MISSES, what, counts, lambda seen: losses(seen) > bound, True)
    # A node that is paid by another metric may miss more often than a constant does.
    usual = missed.usual[1] / missed.usual.sum()
    missed = _towards(missed, worst if worst > usual else (1 + usual) / 2)
    yield missed

    latest = rounds._replace(given=rounds.given.of_rows(slice(CONFIDENCE_ROWS)), labels=None)
    told = latest.of(node).confidence[counts(latest)]
    if len(told := told[~np.isnan(told)]) < FEWEST_ROWS:
        return
    cuts = _cuts(told)
    for cut, share in zip(np.quantile(told, CUTS, method="lower").tolist(), CUTS, strict=True):
        for side, is_out in (("above", np.greater), ("not above", lambda own, cut: ~(own > cut))):
            happens = partial(lambda is_out, cut, seen: is_out(seen.of(node).confidence, cut), is_out, cut)
            what = f"its confidence was {side} {cut:.6g}"
            yield _towards(_signal(latest, (node,), f"{side} {share}", what, counts, happens), 1)

    def by_confidence(seen: Observed) -> Cells:
        return 2 * np.searchsorted(cuts, seen.of(node).confidence) + (losses(seen) > bound)

    what = "it was sure but wrong, or unsure but right,"
    meant = _signal(rounds, (node,), MEANING, what, counts, by_confidence, True, 2 * len(cuts) + 2)
    yield _unrelated(meant, 2)
    if errors.kind.answers.gap == UNKNOWN:  # its answers are classes
        yield from _of_classes(rounds, node, counts, lambda seen: losses(seen) > bound)


def _of_classes(rounds: Observed, node: str, counts: RowTest, is_miss: RowTest) -> Iterator[Signal]:
    """A good node has few misses to test its confidence on. But most are surer of some classes than of others."""
    classes, sizes = np.unique(rounds.of(node).values[counts(rounds)], return_counts=True)
    if not len(common := classes[sizes >= FEWEST_ROWS]):
        return

    def by_class(seen: Observed) -> Cells:
        values = seen.of(node).values
        places = np.searchsorted(common, values)
        return np.where(common.take(places, mode="clip") == values, places, len(common))

    def by_class_if_right(seen: Observed) -> Cells:
        return np.where(is_miss(seen), len(common) + 1, by_class(seen))

    yield from _following(rounds, (node,), "its answer", counts, by_class, len(common) + 1)
    yield from _following(
        rounds, (node,), "its answer and the label", counts, by_class_if_right, len(common) + 2, True
    )


def _beside(errors: ErrorScale, rounds: Observed, node: str, other: str) -> Iterator[Signal]:
    """Two nodes that answer every row are mostly unsure of the same ones, and of those on which they disagree."""

    def counts(seen: Observed) -> NDArray[np.bool_]:
        return np.asarray(seen.of(node).answered & seen.of(other).answered)

    def distances(seen: Observed) -> Array:
        return errors.distances(seen.of(node).values, seen.of(other).values)

    if (both := counts(rounds)).sum() < FEWEST_ROWS:
        return
    cuts, bound = _cuts(rounds.of(other).confidence[both]), np.median(distances(rounds)[both])

    def by_other(seen: Observed) -> Cells:
        return np.asarray(2 * np.searchsorted(cuts, seen.of(other).confidence) + (distances(seen) > bound))

    follows = f"the answer of node {short(other)}"
    for signal in _following(rounds, (node, other), follows, counts, by_other, 2 * len(cuts) + 2):
        yield replace(signal, proves=False, suspects=1)


def _following(
    rounds: Observed,
    nodes: tuple[str, ...],
    follows: str,
    counts: RowTest,
    group: Callable[[Observed], Cells],
    groups: int,
    needs_labels: bool = False,
) -> Iterator[Signal]:
    """That the first node's confidence differs between groups of rows, if rounds show that it does."""
    if not len(cuts := _cuts(rounds.of(nodes[0]).confidence[counts(rounds)])):
        return

    def cell(seen: Observed) -> Cells:
        return np.asarray(groups * np.searchsorted(cuts, seen.of(nodes[0]).confidence) + group(seen))

    what, size = f"its confidence did not fit {follows}", groups * (len(cuts) + 1)
    signal = _unrelated(_signal(rounds, nodes, MEANING, what, counts, cell, needs_labels, size), groups)
    signal = replace(signal, follows=follows, freedom=len(cuts) * (groups - 1))
    if signal.scores is not None and signal.scores[signal.read(rounds)[:RECENT_ROWS]].sum() < 0:
        yield signal


def _cuts(confidence: Array) -> Array:
    told = confidence[~np.isnan(confidence)]
    return np.unique(np.quantile(told, CUTS, method="lower")) if len(told) >= FEWEST_ROWS else np.empty(0)


def _unrelated(signal: Signal, groups: int) -> Signal:
    """A broken node's confidence is the same in all groups of rows. The cells go by confidence, and then by group."""
    shares = signal.usual.reshape(-1, groups) / signal.usual.sum()
    return replace(signal, worst=np.outer(shares.sum(axis=1), shares.sum(axis=0)).ravel())


def _of_pair(errors: ErrorScale, rounds: Observed, first: str, second: str, stage: int) -> Iterator[Signal]:
    """`second` is of that stage. The rows that do not reach it have its answer only as a second opinion."""

    def distances(seen: Observed) -> Array:
        return errors.distances(seen.of(first).values, seen.of(second).values)

    def counts(are_doubtful: bool, seen: Observed) -> NDArray[np.bool_]:
        both = seen.of(first).answered & seen.of(second).answered
        return np.asarray(both & ((seen.given.needed >= stage) == are_doubtful))

    if (both := rounds.of(first).answered & rounds.of(second).answered).sum() < FEWEST_ROWS:
        return
    shifted = errors.distances(
        np.roll(rounds.of(first).values[both], 1, axis=0), rounds.of(second).values[both]
    )
    bound, worst = _best_bound(apart := distances(rounds)[both], shifted)
    for are_doubtful in (True, False):
        rows, what = partial(counts, are_doubtful), f"the nodes {short(first)} and {short(second)} disagreed"
        signal = _signal(rounds, (first, second), MISSES, what, rows, lambda seen: distances(seen) > bound)
        if signal.usual[1] < worst * signal.usual.sum():
            yield replace(_towards(signal, worst), rows="doubtful" if are_doubtful else "sure", proves=False)
    if stage == 1:  # rows that are called doubtful at random are no harder than the others
        what, rows = f"it was unsure, but agreed with node {short(second)},", partial(counts, True)
        signal = _signal(rounds, (first, second), MEANING, what, rows, lambda seen: distances(seen) <= bound)
        if signal.usual[1] < (usual := float(np.mean(apart <= bound))) * signal.usual.sum():
            yield replace(_towards(signal, usual), proves=False, suspects=1)


def _signal(
    rounds: Observed,
    nodes: tuple[str, ...],
    topic: str,
    what: str,
    counts: RowTest,
    cell: Callable[[Observed], Array],
    needs_labels: bool = False,
    size: int = 2,
) -> Signal:
    def cells(observed: Observed) -> Cells:
        rows = counts(observed)
        return np.where(rows, cell(observed), NO_CELL) if rows.any() else np.empty(0, np.intp)

    usual = np.bincount(cells(rounds) - NO_CELL, minlength=size + 1)[1:].astype(np.float64)
    return Signal(nodes, topic, what, cells, usual, usual, needs_labels)


def _towards(signal: Signal, share: float) -> Signal:
    return replace(signal, worst=np.array([1 - share, share]))


def _best_bound(usual: Array, broken: Array) -> tuple[float, float]:
    """The value that best tells the two apart, and the share of `broken` that is above it."""
    bounds = [float(usual.min()), *np.quantile(usual, (0.5, 0.75, 0.9), method="lower").tolist()]
    bound = max(bounds, key=lambda one: np.mean(broken > one) - np.mean(usual > one))
    return bound, float(np.mean(broken > bound))
