"""Which nodes run copies of one model.

Cutting an honest node's pay is worse than missing a copy. So every link between two nodes needs evidence,
from rows that both have answered.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.kinds.parts.similarity import (
    MIN_SHARED_ERRORS,
    MOST_DIFFERING,
    NEAR_ROWS,
    AnswerMatrix,
    Pairs,
)
from meritnet.coordinator.scoring.samples import (
    SAMPLE_ROWS,
    AnswerSample,
    clip_outliers,
    gather,
    latest,
    without_wild_rounds,
)

MAX_COMPARED = 1_000  # distinct nodes, best first; exact copies are found among all
RECENT_ROWS = (30, 100, 300, NEAR_ROWS)  # on which a node may have changed to another's model
CHANGE_Z = 4


class Links:
    """Which nodes answer alike on one stretch of rows. A node is known by its place in `sample`."""

    def __init__(self, sample: AnswerMatrix, rules: Rules, most_differing: float = MOST_DIFFERING) -> None:
        self._roots = roots = _first_equals(sample)
        is_distinct = roots == np.arange(len(roots))
        for place in () if rules.private else np.flatnonzero(~is_distinct).tolist():
            if np.count_nonzero(sample.of_nodes(slice(place, place + 1)).losses) < MIN_SHARED_ERRORS:
                roots[place] = place
        distinct = np.flatnonzero(is_distinct)[:MAX_COMPARED]
        compared = sample.of_nodes(slice(len(distinct)) if distinct[-1] < len(distinct) else distinct)
        linked = kind_of(rules).sampler.link(Pairs(compared, most_differing), rules.private is not None)
        np.fill_diagonal(linked, False)
        self._linked = np.pad(linked | linked.T, (0, 1))  # the last place is for all that were not compared
        places = np.full(len(roots), -1)
        places[distinct] = np.arange(len(distinct))
        self._places = places[roots]
        self.has_any = np.asarray(self._linked.any(axis=0))[self._places] | (np.bincount(roots)[roots] > 1)

    def of(self, node: int) -> NDArray[np.bool_]:
        """A node is linked to itself too."""
        return np.asarray((self._roots == self._roots[node]) | self._linked[self._places[node], self._places])


class Comparison:
    """The latest answers of some nodes, side by side. The nodes come best first, and the samples newest first."""

    def __init__(self, nodes: Sequence[str], samples: Sequence[AnswerSample], rules: Rules) -> None:
        kind = kind_of(rules)
        samples = latest(samples if rules.private else without_wild_rounds(kind, samples), rounds=1)
        self._nodes, self._places, self._rules = nodes, {node: at for at, node in enumerate(nodes)}, rules
        sample = gather(kind, samples, nodes, SAMPLE_ROWS)
        self._sample = sample if rules.private else clip_outliers(kind, sample)
        self._samples, self._ends = samples, np.cumsum([len(one.keys) for one in samples])
        self._whole = Links(self._sample, rules)

    @cached_property
    def _recent(self) -> dict[int, Links]:
        """By the number of rows, in whole rounds."""
        ends = self._ends[np.searchsorted(self._ends, RECENT_ROWS).clip(max=len(self._ends) - 1)]
        shorter = sorted({rows for rows in ends.tolist() if rows < self._sample.present.shape[1]})
        return {rows: Links(self._sample.of_rows(slice(rows)), self._rules) for rows in shorter}

    def groups(self, order: Sequence[str], models: Mapping[str, int]) -> list[list[str]]:
        """Each node in `order` that is still free takes its copies, so links never chain.

        Nodes with the same number in `models` were copies lately, so the latest rounds are evidence enough for them.
        """
        places = np.array([self._places[node] for node in order], np.intp)
        known = np.array([models.get(node, -1 - place) for place, node in enumerate(self._nodes)])
        is_free = np.any([links.has_any for links in (self._whole, *self._recent.values())], axis=0)
        groups = []
        for first in places.tolist():
            if not is_free[first]:
                continue
            members = self._whole.of(first) & is_free
            for rows, links in self._recent.items():
                for other in np.flatnonzero(links.of(first) & is_free & ~members).tolist():
                    members[other] = known[other] == known[first] or self._began_to_agree(first, other, rows)
            is_free &= ~members
            if members.sum() > 1:
                groups.append([self._nodes[place] for place in places[members[places]].tolist()])
        return groups

    def have_always_agreed(self, earlier: str, later: str, rounds: int) -> bool:
        """Since the first round of `later`, which has had this many. `earlier` must have answered that round."""
        first, other = self._places[earlier], self._places[later]
        return (
            rounds <= len(self._samples)
            and earlier in self._samples[rounds - 1].nodes
            and bool(self._whole.of(first)[other])
            and not any(self._began_to_agree(first, other, rows) for rows in self._recent)
        )

    def differ_now(self, one: str, other: str) -> bool:
        first, second = self._sample.answers[[self._places[one], self._places[other]], : self._ends[0]]
        return not np.array_equal(first, second)

    def _began_to_agree(self, first: int, other: int, rows: int) -> bool:
        """Whether the two are far closer on the latest rows than before. Similar models may agree by chance."""
        pair = self._sample.of_nodes(np.array([first, other]))
        answers, shared = pair.answers.reshape(*pair.present.shape, -1), pair.present[0] & pair.present[1]
        distances = np.abs(answers[0].astype(np.float64) - answers[1]).sum(axis=1)[shared]
        if not 0 < (recent := int(shared[:rows].sum())) < len(distances):
            return False
        is_far = distances > np.quantile(distances[:recent], 1 - MOST_DIFFERING, method="lower")
        error = np.sqrt(is_far.var() * (1 / recent + 1 / (len(distances) - recent)))
        return bool(is_far[recent:].mean() - is_far[:recent].mean() > CHANGE_Z * error)


def find_groups(nodes: Sequence[str], samples: Sequence[AnswerSample], rules: Rules) -> list[list[str]]:
    """The groups of two or more among `nodes`. The nodes come best first, and so do each group's members."""
    return Comparison(nodes, samples, rules).groups(nodes, {}) if len(nodes) > 1 and samples else []


def _first_equals(sample: AnswerMatrix) -> NDArray[np.intp]:
    """For each node, the first node that gave the very same answers to the same rows."""
    rows, firsts = zip(sample.answers, np.packbits(sample.present, axis=1), strict=True), dict[bytes, int]()
    keys = (answers.tobytes() + presence.tobytes() for answers, presence in rows)
    return np.array([firsts.setdefault(key, place) for place, key in enumerate(keys)], np.intp)
