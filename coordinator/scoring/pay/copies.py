"""How keys that run one model share its pay."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Group(NamedTuple):
    order: Sequence[Sequence[str]]  # the key that had the model first leads; keys that tie are in one list
    parts: Mapping[str, float]  # of its pay, for each member in that order

    @property
    def first(self) -> str:
        return self.order[0][0]


def share_merit(
    order: Sequence[Sequence[str]], merits: Mapping[str, float], accounts: Mapping[str, str]
) -> Group:
    """A key gets the merit that it has above all before it. Those that tie split that by account, then equally."""
    parts, taken = dict[str, float](), 0.0
    for tied in order:
        above = max(0.0, max(merits[node] for node in tied) - taken)
        keys = Counter(accounts.get(node, node) for node in tied)
        parts |= {node: above / len(keys) / keys[accounts.get(node, node)] for node in tied}
        taken = max(taken, *(merits[node] for node in tied))
    return Group(order, parts)
