"""Fuzzy hashes of rows, which mostly stay the same when a file is saved in another way and its row keys change.

Different rows can share them, so only many matches together show anything. They are stored in the ledger, and other
formulas would find no match with those.
"""

from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meritnet.coordinator.datasets.row_keys import combine, row_hashes
from meritnet.coordinator.domain.keys import Keys
from meritnet.tables.table import Table, Values, family

MOST_COLUMNS = 16  # each further one is another chance that rounding changes the hash
RUN_ROWS = 32  # a power of two
NO_RUN = 0
_FRACTION_BITS, _WHOLE_BITS = 8, 44  # that are kept of a float's 52; a spreadsheet keeps 15 digits of an id


def fuzzy_hashes(table: Table, columns: Iterable[str]) -> Keys:
    table, names = table.keyed, list(columns)
    hashes = np.zeros(len(table), np.uint64)
    for name in filter(None, map(table.match, names[:: 1 + len(names) // MOST_COLUMNS])):
        loose = Table({name: _loosened(table.columns[name])}, table.origin)
        hashes = combine(hashes, row_hashes(loose, [name]))
    return hashes


def label_runs(table: Table, columns: Iterable[str]) -> Keys:
    """Of each row's label and the next rows' labels, in order. No edit of the features or ids changes that."""
    runs = fuzzy_hashes(table, columns)
    changes, step = (runs != np.roll(runs, -1)).astype(np.uint8), 1
    while step < RUN_ROWS:
        runs = combine(combine(runs, runs), np.roll(runs, -step))
        changes, step = changes + np.roll(changes, -step), 2 * step
    # Labels that seldom change, as in a sorted file, have the same runs in any file.
    return np.where(changes >= RUN_ROWS // 4, runs, np.uint64(NO_RUN))


def share_too_many(first: Keys, second: Keys) -> bool:
    """Whether more hashes are in both than chance explains. Equal hashes within each show what chance does."""
    if not (len(first) and len(second)):
        return False
    ours, our_counts = np.unique(first, return_counts=True)
    theirs, their_counts = np.unique(second, return_counts=True)
    equal_pairs = sum(float((counts * (counts - 1.0)).sum()) for counts in (our_counts, their_counts)) / 2
    pairs = sum(len(one) * (len(one) - 1) for one in (first, second)) / 2
    expected = (equal_pairs + 1) / (pairs + 1) * len(first) * len(second)
    return len(np.intersect1d(ours, theirs, assume_unique=True)) > 2 * expected + 4


def _loosened(values: Values) -> Values:
    if not isinstance(values, pl.Series):
        flat = values.reshape(len(values), -1)
        return _rounded(flat[:, :: 1 + flat.shape[1] // MOST_COLUMNS].astype(np.float64))
    match family(values):
        case "numbers":
            return pl.Series(_rounded(values.cast(pl.Float64).to_numpy()))
        case "dates":
            return values.cast(pl.Datetime("us")).dt.truncate("1m")
        case "text":  # other characters depend on the encoding
            return values.str.to_lowercase().str.replace_all("[^a-z0-9]+", "").str.strip_chars_start("0")
    return values


def _rounded(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    lost = np.where(numbers == np.rint(numbers), np.uint64(52 - _WHOLE_BITS), np.uint64(52 - _FRACTION_BITS))
    bits = np.nan_to_num(numbers).view(np.uint64) + (np.uint64(1) << (lost - np.uint64(1)))
    return np.asarray(bits >> lost << lost).view(np.float64)
