"""Which of several nodes' spans or boxes mean the same thing. All rows are worked on at once, in flat arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.parts.mark_matching import Floats
from meritnet.coordinator.scoring.kinds.parts.marks import MarkTable
from meritnet.protocol import limits
from meritnet.protocol.wire.columns import Array

REPEAT = 0.85  # the overlap from which a node's second mark only repeats its first


@dataclass(frozen=True)
class Groups:
    """A group has one row, one class, and at most one mark of each node."""

    marks: MarkTable
    node: NDArray[np.intp]  # these two by mark
    group: NDArray[np.intp]
    first: NDArray[np.intp]  # each group's first mark

    def __len__(self) -> int:
        return len(self.first)

    @property
    def row(self) -> NDArray[np.intp]:
        return self.marks.row[self.first]

    def by_node(self, values: Array | float, nodes: int) -> Array:
        """From a value for each mark, a table by group and node. It has 0 where a node has no mark."""
        table = np.zeros((len(self), nodes), np.float32)
        table[self.group, self.node] = values
        return table

    def fused(self, weights: Array) -> MarkTable:
        """Each group's mean, by these weights of the marks. Equal marks come out unchanged."""
        firsts = self.marks.take(self.first)
        shares = weights / np.bincount(self.group, weights)[self.group]
        moves = (self.marks.place - firsts.place[self.group]).T * shares
        mean = np.transpose([np.bincount(self.group, one, len(self)) for one in moves])
        return firsts._replace(place=firsts.place + mean)


class Nearness(NamedTuple):
    """When two marks mean the same."""

    overlaps: Callable[[Floats, Floats], Array]  # of places: from 0, to 1 for equal ones that can be right
    same: float  # the least overlap
    rivals: float  # the overlap above which two marks, of any classes, are rivals for one place

    def groups(self, marks: MarkTable, node: NDArray[np.intp], most: int = limits.MAX_MARKS) -> Groups:
        """The best node's surest mark starts a group, and each other node adds its closest one. Then the next.

        A row's class gets `most` such turns, which bounds the work that floods cause. The rest stay alone.
        """
        keys = [*(marks.place.T if self.same == 1 else ()), marks.row * limits.MAX_CLASSES + marks.code]
        order = np.lexsort((-marks.score, node, *keys))
        marks, node = marks.take(order), node[order]
        cell = np.cumsum(np.any([_starts(key[order]) for key in keys], axis=0))
        leader, left = np.arange(len(cell)), np.arange(len(cell))
        for _ in range(most):
            first = np.flatnonzero(_starts(cell[left]))
            sizes = np.diff(first, append=len(left))
            is_shared = node[left[first]] != node[left[first + sizes - 1]]  # else the rest stay alone
            left, leaders = left[np.repeat(is_shared, sizes)], np.repeat(left[first], sizes * is_shared)
            if not len(left):
                break
            places = (marks.place.take(one, axis=0) for one in (left, leaders))  # quicker than an index
            overlap = np.where(left == leaders, 2, self.overlaps(*places))
            near = np.flatnonzero(overlap >= self.same)
            is_closest = _starts(leaders[near]) | _starts(node[left[near]])
            is_used = is_closest.copy()
            if not is_closest.all():  # some node has several marks there
                runs = np.cumsum(is_closest) - 1
                near = near[np.argsort(3 * runs - overlap[near], kind="stable")]
                others, closest = left[near[~is_closest]], left[near[is_closest]][runs[~is_closest]]
                is_used[~is_closest] = self.overlaps(marks.place[others], marks.place[closest]) >= REPEAT
            leader[left[near[is_used]]] = np.where(is_closest, leaders[near], -1)[is_used]
            left = np.delete(left, near[is_used])
        kept = np.flatnonzero(leader >= 0)
        first = np.flatnonzero(leader[kept] == kept)
        return Groups(marks.take(kept), node[kept], np.searchsorted(kept[first], leader[kept]), first)

    def partners(self, found: MarkTable, true: MarkTable) -> NDArray[np.intp]:
        """For each found mark, the true one that it stands for, or -1. Each true mark is used once."""
        # The true marks lead, and the scores carry each mark's number through the grouping.
        sides = [one._replace(score=np.arange(len(one.row), dtype=float)) for one in (true, found)]
        both = MarkTable._make(map(np.concatenate, zip(*sides, strict=True)))
        groups = self.groups(both, np.repeat([0, 1], [len(true.row), len(found.row)]))
        number, leader = groups.marks.score.astype(np.intp), groups.first[groups.group]
        partners, is_pair = np.full(len(found.row), -1), groups.node > groups.node[leader]
        partners[number[is_pair]] = number[leader[is_pair]]
        return partners

    def without_rivals(self, places: Floats, codes: Array, gave: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Which of a row's groups stay, the likeliest being first. `gave` is by group and node.

        Things may be nested or crowded. So a later rival stays if most of its nodes gave both, unless it is a repeat.
        """
        stays = np.ones(len(places), bool)
        if len(places) > 1:
            overlap = self.overlaps(places[:, None], places)
            first, later = np.nonzero(overlap > self.rivals)
            first, later = first[first < later], later[first < later]
            is_own = 2 * (gave[first] & gave[later]).sum(axis=1) > gave[later].sum(axis=1)
            is_own &= (overlap[first, later] < max(REPEAT, self.same)) | (codes[first] != codes[later])
            for one, other in zip(first[~is_own].tolist(), later[~is_own].tolist(), strict=True):
                stays[other] &= not stays[one]
        return stays


def span_overlaps(first: Floats, second: Floats) -> Array:
    """Intersection over union, or 0 if either starts before the text. The last axis has the start and the end."""
    low, high = np.minimum(first, second), np.maximum(first, second)
    shared = (low[..., 1] - high[..., 0]).clip(0) * (low[..., 0] >= 0)
    return np.asarray(shared / (high[..., 1] - low[..., 0]).clip(1))


def _starts(values: Array) -> NDArray[np.bool_]:
    """Where a run of equal values begins."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts
