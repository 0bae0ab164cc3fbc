"""A node that is also a customer could ask about the open round's rows, and hand in the network's answer as its own."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from meritnet.protocol.wire.columns import Array, decode_column, unpack_rows

FREE_SHARE = 0.01  # of a round's rows, which would change its scores little
STANDARD_ERRORS = 4


def row_hashes(columns: Mapping[str, Array]) -> list[int]:
    """Equal for equal values, whatever types the columns have. The columns are in the task's order."""
    cells = []
    for values in columns.values():
        if values.dtype.kind in "iuf":  # with one form of NaN and of zero
            numbers = np.nan_to_num(values.astype(np.float64) + 0.0, nan=-np.inf).reshape(len(values), -1)
            cells.append(numbers[:, 0].tolist() if numbers.shape[1] == 1 else list(map(bytes, numbers)))
        else:
            cells.append(values.tolist() if values.ndim == 1 else list(map(str, values.tolist())))
    return list(map(hash, zip(*cells, strict=True)))


class RelayGuard:
    """For one round. It counts over all customers together, since one owner may have many keys."""

    def __init__(self, number: int, packed_rows: bytes) -> None:
        self.round = number
        hashes = Counter(
            row_hashes({one.name: decode_column(one) for one in unpack_rows(packed_rows).columns})
        )
        self._rows, self._free = hashes.keys(), int(FREE_SHARE * hashes.total())
        # Where a task has few different rows, honest ones match too: as often as the round's match each other.
        self._chance = sum(times for times in hashes.values() if times > 1) / hashes.total()
        self._matched, self._asked = set[int](), 0

    def allows(self, hashes: list[int]) -> bool:
        """If so, they count as asked."""
        asked, new = self._asked + len(hashes), (self._rows & set(hashes)) - self._matched
        expected = asked * self._chance
        if new and len(self._matched) + len(new) > self._free + expected + STANDARD_ERRORS * math.sqrt(
            expected
        ):
            return False
        self._matched |= new
        self._asked = asked
        return True
