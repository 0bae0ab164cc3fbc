"""Which of the keys that run one model had it first.

1. A key that has agreed with another since its own first round comes after it.
2. If both were there before they began to agree, the one whose round scores did not change comes first.
3. Where neither can be told, they tie.

The order is remembered for as long as the keys agree, because the answers that showed it are soon forgotten.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, groupby
from typing import NamedTuple, Self

from meritnet.coordinator.scoring.duplicates import Comparison
from meritnet.coordinator.scoring.samples import RECENT_ROUNDS, SAMPLE_ROWS
from meritnet.protocol import limits
from meritnet.protocol.wire.encoding import pack, unpack

CLEAR_ODDS = 20  # that one key's scores have changed, and not the other's
CHANGED_DENSITY = 0.01  # of a new model's score; if both keys have changed, neither wins
LEAST_VARIANCE = 0.01


class Level(NamedTuple):
    """A mean of round scores. In a round, `rows` are as many as would be as noisy on a balanced task."""

    score: float = 0.0
    rows: float = 0.0

    def after(self, now: "Level") -> "Level":
        rows = min(self.rows + now.rows, max(SAMPLE_ROWS, RECENT_ROUNDS * now.rows))
        return Level(self.score + (now.score - self.score) * now.rows / rows, rows)

    def density_of(self, later: "Level") -> float:
        """How likely that level is for the model that had this one."""
        variance = row_variance(later.score) * (1 / max(1, self.rows) + 1 / max(1, later.rows))
        exponent = (later.score - self.score) ** 2 / (2 * variance)
        return math.exp(-exponent) / math.sqrt(2 * math.pi * variance) + CHANGED_DENSITY


NO_LEVEL = Level()


def row_variance(score: float) -> float:
    """What one row adds to the variance of a round score. This is exact for accuracy on two equal classes."""
    return max(LEAST_VARIANCE, 1 - score**2)


@dataclass(slots=True)
class KeyRecord:
    model: int  # the same for keys that are known to be copies
    place: int  # in their order, which the lowest leads
    rounds: int = 0  # judged ones, since it first answered or left its copies
    level: Level = NO_LEVEL
    earlier: Level | None = None  # before it began to agree with a key that it still ties with


class Seniority:
    def __init__(self, records: dict[str, KeyRecord]) -> None:
        self._records = records
        self._last_place = 1 + max((one.place for one in records.values()), default=0)
        self._new_models = count(1 + max((one.model for one in records.values()), default=0))

    @classmethod
    def tied(cls, nodes: Iterable[str]) -> Self:
        """For keys that were there before any order was kept."""
        return cls({node: KeyRecord(model, 0, 1) for model, node in enumerate(sorted(nodes))})

    @classmethod
    def load(cls, content: bytes) -> Self:
        rows = unpack(content, 2 * limits.MAX_NODES)["keys"]
        return cls(
            {
                node: KeyRecord(model, place, rounds, Level(*level), earlier and Level(*earlier))
                for node, model, place, rounds, level, earlier in rows
            }
        )

    def dump(self) -> bytes:
        records = sorted(self._records.items())
        return pack({"keys": [(node, r.model, r.place, r.rounds, r.level, r.earlier) for node, r in records]})

    def start_round(self, listed: Iterable[str], answered: Iterable[str]) -> None:
        """`listed` are all the nodes of the round's result."""
        self._records = {node: self._records[node] for node in listed if node in self._records}
        for node in sorted(set(answered) - self._records.keys()):
            self._records[node] = KeyRecord(next(self._new_models), self._last_place)
        for record in self._records.values():
            record.rounds += 1

    def add_scores(self, scores: Mapping[str, Level]) -> None:
        for node, now in scores.items():
            self._records[node].level = self._records[node].level.after(now)

    def find_groups(
        self, ranked: Sequence[str], comparison: Comparison, scores: Mapping[str, Level]
    ) -> list[list[list[str]]]:
        """Each group's keys in their order, with those that tie in one list. `ranked` come best first.

        It takes the place of `add_scores`, since it needs the levels both before and after this round.
        """
        groups = self._groups(ranked, comparison)
        self._separate(ranked, groups, comparison)
        for group in groups:
            self._merge(group, comparison)
        self.add_scores(scores)
        for group in groups:
            self._break_tie(group)
        # Another key may be first now, and each member must be a copy of that one.
        groups = self._groups(ranked, comparison) if groups else []
        return [[list(tied) for _, tied in groupby(group, self._place_of)] for group in groups]

    def _place_of(self, node: str) -> int:
        return self._records[node].place

    def _groups(self, ranked: Sequence[str], comparison: Comparison) -> list[list[str]]:
        models = {node: self._records[node].model for node in ranked}
        return comparison.groups(sorted(ranked, key=self._place_of), models)

    def _separate(self, ranked: Sequence[str], groups: list[list[str]], comparison: Comparison) -> None:
        """A key that has left its copies starts anew, or their order would count for its next model too."""
        first_of = {node: group[0] for group in groups for node in group}
        leaders, models = dict[int, str](), defaultdict[tuple[int, str], int](lambda: next(self._new_models))
        for node in sorted(ranked, key=self._place_of):
            record, first = self._records[node], first_of.get(node, node)
            leader = leaders.setdefault(record.model, node)
            if first != first_of.get(leader, leader) and comparison.differ_now(leader, node):
                self._records[node] = KeyRecord(models[record.model, first], record.place, 1)

    def _merge(self, group: list[str], comparison: Comparison) -> None:
        """Make one model of the group's. Those that were there before they began to agree tie for now."""
        firsts = list({self._records[node].model: node for node in reversed(group)}.values())[::-1]
        if len(firsts) == 1:
            return
        firsts.sort(key=self._place_of)
        rivals = firsts[:1]
        for node in firsts[1:]:
            rounds = self._records[node].rounds
            if not any(comparison.have_always_agreed(rival, node, rounds) for rival in rivals):
                rivals.append(node)
        model, place = self._records[firsts[0]].model, self._place_of(firsts[0])
        merged = {self._records[node].model for node in firsts}
        rival_places = {self._records[node].model: self._place_of(node) for node in rivals}
        for record in (one for one in self._records.values() if one.model in merged):  # absent keys too
            if len(rivals) > 1 and record.place == rival_places.get(record.model):
                record.earlier, record.level = record.level, NO_LEVEL
            record.model, record.place = model, record.place + place - rival_places.get(record.model, place)

    def _break_tie(self, group: list[str]) -> None:
        rivals = [(one, one.earlier) for one in map(self._records.__getitem__, group) if one.earlier]
        densities = [earlier.density_of(one.level) for one, earlier in rivals]
        has_changed = [CLEAR_ODDS * density < max(densities) for density in densities]
        for (record, _), changed in zip(rivals, has_changed, strict=True):
            if changed:
                record.place = self._last_place
            # A later upgrade of the shared model must not pass for evidence.
            if changed or has_changed.count(False) == 1 or record.level.rows >= SAMPLE_ROWS:
                record.earlier = None
