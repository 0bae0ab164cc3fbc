"""Which rows are still fresh, and drawing a round from them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.keys import KeyIndex, Keys

SMALLEST_SHARE = 0.2  # of a full round; fewer rows than this wait for more


@dataclass(frozen=True)
class Draw:
    rows: NDArray[np.intp]
    shuffles: int  # how often the rows have been reshuffled
    reused: bool


class Pool:
    def __init__(
        self,
        keys: Keys,
        usable: NDArray[np.bool_],
        history: Iterable[tuple[int, Keys]],
        *,
        size: int,
        reuse: bool,
        fewest: int = 1,
    ) -> None:
        """`history` gives the number of reshuffles and the row keys of each earlier round, oldest first."""
        self.usable = usable
        self._size = size
        self._reuse = reuse
        self._fewest = fewest
        self._shuffles = 0
        self.seen = np.zeros(len(keys), bool)
        self._used = np.zeros(len(keys), bool)  # since the last reshuffle
        self._started = False
        index = None
        for shuffles, drawn in history:
            index = index or KeyIndex(keys)
            rows = index.find(drawn)
            self.mark(Draw(rows[rows >= 0], shuffles, reused=False))

    @property
    def fresh(self) -> int:
        return int(np.count_nonzero(self.usable & ~self.seen))

    @property
    def rounds_left(self) -> int:
        """Before the rows run out or must be reshuffled."""
        full, rest = divmod(int(np.count_nonzero(self._candidates())), self._size)
        is_worth_a_round = rest >= SMALLEST_SHARE * self._size or not (full or self._started)
        return full + (rest >= self._fewest and is_worth_a_round)

    @property
    def exhausted(self) -> bool:
        return int(np.count_nonzero(self.usable)) < self._fewest if self._reuse else not self.rounds_left

    def draw(self, random: np.random.Generator, size: int | None = None) -> Draw:
        """Changes nothing: `mark` the draw once it is stored. The pool must not be exhausted."""
        enough = self.rounds_left if size is None else np.count_nonzero(self._candidates()) >= size
        shuffles = self._shuffles if enough else self._shuffles + 1
        candidates = self._candidates() if enough else self.usable
        available = np.flatnonzero(candidates)
        rows = random.choice(available, min(size or self._size, len(available)), replace=False)
        return Draw(rows, shuffles, bool(self.seen[rows].any()))

    def mark(self, draw: Draw) -> None:
        if draw.shuffles != self._shuffles:
            self._shuffles = draw.shuffles
            self._used[:] = False
        self._used[draw.rows] = self.seen[draw.rows] = self._started = True

    def _candidates(self) -> NDArray[np.bool_]:
        return self.usable & ~(self._used if self._reuse else self.seen)
