"""What versions 1 and 2 of the rules did differently, so that their results still pass an audit."""

from collections.abc import Mapping, Sequence

import numpy as np

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.domain.samples import AnswerSample
from meritnet.coordinator.scoring.duplicates import Links
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.pay.copies import Group
from meritnet.coordinator.scoring.samples import SAMPLE_ROWS, gather, latest

ORDERS_COPIES = 3
MOST_DIFFERING = 0.15


def find_groups(merits: Mapping[str, float], samples: Sequence[AnswerSample], rules: Rules) -> list[Group]:
    """Links chained, and a group split its pay by merit."""
    if len(nodes := list(merits)) < 2:
        return []
    sample = gather(kind_of(rules), latest(samples, rounds=1), nodes, SAMPLE_ROWS)
    links, groups = Links(sample, rules, MOST_DIFFERING), []
    is_free = links.has_any.copy()
    for first in np.flatnonzero(is_free).tolist():
        places = [first] if is_free[first] else []
        is_free[first] = False
        for place in places:  # which grows meanwhile
            places += np.flatnonzero(links.of(place) & is_free).tolist()
            is_free[places] = False
        if members := [nodes[place] for place in sorted(places)]:
            groups.append(Group([members], {node: merits[node] for node in members}))
    return groups
