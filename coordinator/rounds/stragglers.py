"""Nodes that let deadlines pass. Rounds wait for them only now and then.

They are never dropped for good. A slow node gives up its work when a round closes, so it can show that it is in time
only in a round that waits for it.
"""

from collections.abc import Set
from dataclasses import dataclass, field
from typing import NamedTuple

from meritnet.coordinator.rounds.schedule import OpenRound

MISSES = 2
MAX_GAP_ROUNDS = 16


class Missed(NamedTuple):
    deadlines: int  # in a row
    last_round: int
    was_live: bool


@dataclass
class Stragglers:
    _missed: dict[str, Missed] = field(default_factory=dict)

    def worth_waiting_for(self, node: str, number: int, is_live: bool) -> bool:
        missed = self._missed.get(node)
        if missed is None or missed.deadlines < MISSES or (is_live and not missed.was_live):
            return True
        return number >= missed.last_round + min(1 << min(missed.deadlines - 1, 10), MAX_GAP_ROUNDS)

    def record(self, closed: OpenRound, members: Set[str]) -> list[str]:
        """Returns the nodes that have just become stragglers."""
        live = closed.settings.live_nodes
        kept = (self._missed.keys() & (live.keys() | members | closed.awaited)) - closed.answers.keys()
        self._missed = {node: self._missed[node] for node in kept}
        for node in closed.awaited:
            before = self._missed[node].deadlines if node in kept else 0
            self._missed[node] = Missed(before + 1, closed.number, node in live)
        return [node for node in sorted(closed.awaited) if self._missed[node].deadlines == MISSES]
