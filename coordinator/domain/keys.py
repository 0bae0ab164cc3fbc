"""Row keys: the 64-bit numbers by which the ledger knows rows."""

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]


def dump_keys(keys: Keys) -> bytes:
    return keys.astype("<u8").tobytes()


def load_keys(content: bytes) -> Keys:
    return np.frombuffer(content, "<u8")


def has_repeats(keys: Keys) -> bool:
    ordered = np.sort(keys)  # many times quicker than np.unique
    return bool((ordered[1:] == ordered[:-1]).any())


class KeyIndex:
    def __init__(self, keys: Keys) -> None:
        self._order = np.argsort(keys)
        self._ordered = keys[self._order]

    def find(self, keys: Keys) -> NDArray[np.intp]:
        """Each key's row, or -1."""
        if not len(self._ordered):
            return np.full(len(keys), -1)
        places = np.searchsorted(self._ordered, keys) % len(self._ordered)
        return np.where(self._ordered[places] == keys, self._order[places], -1)


def are_among(keys: Keys, others: Keys) -> NDArray[np.bool_]:
    return KeyIndex(others).find(keys) >= 0
