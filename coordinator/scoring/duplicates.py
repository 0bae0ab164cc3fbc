"""Which nodes run copies of one model.

Cutting an honest node's pay is worse than missing a copy. So every link between two nodes needs evidence,
from rows that both have answered.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.domain.samples import AnswerSample
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.kinds.similarity import MIN_SHARED_ERRORS, AnswerMatrix, Pairs
from meritnet.coordinator.scoring.samples import SAMPLE_ROWS, gather, latest
from meritnet.protocol.wire.columns import Array

MAX_COMPARED = 1_000  # distinct nodes, best first; exact copies are found among all


def find_groups(nodes: Sequence[str], samples: Sequence[AnswerSample], rules: Rules) -> list[list[str]]:
    """The groups of two or more among `nodes`. The nodes come best first, and so do each group's members."""
    if len(nodes) < 2 or not samples:
        return []
    kind = kind_of(rules)
    sample = gather(kind, latest(samples, rounds=1), nodes, SAMPLE_ROWS)
    roots = _first_equals(sample)
    is_distinct = roots == np.arange(len(nodes))
    for place in () if rules.private else np.flatnonzero(~is_distinct).tolist():
        if np.count_nonzero(sample.of_nodes(slice(place, place + 1)).losses) < MIN_SHARED_ERRORS:
            roots[place] = place
    distinct = np.flatnonzero(is_distinct)[:MAX_COMPARED]
    pairs = Pairs(sample.of_nodes(slice(len(distinct)) if distinct[-1] < len(distinct) else distinct))
    merged = np.arange(len(nodes))
    merged[distinct] = distinct[_components(kind.link_copies(pairs, exact_only=rules.private is not None))]
    groups: dict[int, list[str]] = {}
    for node, root in zip(nodes, merged[roots].tolist(), strict=True):
        groups.setdefault(root, []).append(node)
    return [members for members in groups.values() if len(members) > 1]


def _first_equals(sample: AnswerMatrix) -> NDArray[np.intp]:
    """For each node, the first node that gave the very same answers to the same rows."""
    rows, firsts = zip(sample.answers, np.packbits(sample.present, axis=1), strict=True), dict[bytes, int]()
    keys = (answers.tobytes() + presence.tobytes() for answers, presence in rows)
    return np.array([firsts.setdefault(key, place) for place, key in enumerate(keys)], np.intp)


def _components(linked: Array) -> NDArray[np.intp]:
    """For each node, the first node that it is connected to."""
    if not linked.any():
        return np.arange(len(linked))
    linked = linked | linked.T
    roots = np.where(linked.any(axis=0), -1, np.arange(len(linked)))
    for start in np.flatnonzero(roots < 0):
        frontier = np.array([start] if roots[start] < 0 else [], dtype=np.intp)
        while len(frontier):
            roots[frontier] = start
            frontier = np.flatnonzero(linked[frontier].any(axis=0) & (roots < 0))
    return roots
