"""Row keys: how a row is recognised after its file was reordered, corrected or extended.

Keys are stored in the ledger, so these formulas may never change. They need not be secret, only stable.
Polars' own hashes are not used, because they may change from one release to the next.
"""

import functools
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meritnet.coordinator.domain.fingerprint import KeyColumns
from meritnet.coordinator.domain.keys import Keys, are_among
from meritnet.protocol.text import quoted
from meritnet.tables.column_batches import SHORT_ROWS, column_batches
from meritnet.tables.table import Table, Values, family

SLICE_ROWS = 2**17  # hashed at a time, which keeps the working copies small
_MISSING = np.uint64(0x9E3779B97F4A7C15)
_SHIFTS = [np.array(bits, np.uint64) for bits in (30, 27, 31)]
_FACTORS = [np.array(factor, np.uint64) for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)]


def key_columns_of(table: Table, columns: Iterable[str]) -> KeyColumns:
    return {name: family(table.columns[name]) for name in columns}


def row_keys(table: Table, key_columns: KeyColumns) -> Keys:
    """They differ even for equal rows."""
    return combine(*hashes_and_repeats(table, key_columns))


def combine(hashes: Keys, others: Keys) -> Keys:
    return _mix(hashes + others)


def hashes_and_repeats(table: Table, key_columns: KeyColumns) -> tuple[Keys, Keys]:
    """Each row's hash, and the number of equal rows before it."""
    table = table.keyed
    for name, known_as in key_columns.items():
        column = table.match(name)
        now = None if column is None else family(table.columns[column])
        if column is None or (now != known_as and "empty" not in (now, known_as)):
            change = "is gone" if column is None else f"held {known_as} and now holds {now}"
            raise table.error(
                f"column {quoted(name)} {change}, and the task knows its used rows by it; "
                "restore it or undo a change of `text` (`drop` hides a column from nodes), "
                "or rename the task and give it only rows that were never asked"
            )
    hashes = row_hashes(table, key_columns)
    return hashes, count_earlier(hashes)


def row_hashes(table: Table, columns: Iterable[str]) -> Keys:
    """Equal for rows that are equal in these columns."""
    hashes = np.zeros(len(table), np.uint64)
    chosen = [table.columns[table.find(name, "row keys")] for name in columns]
    for start in range(0, len(table), SLICE_ROWS):
        rows = slice(start, start + SLICE_ROWS)
        sliced = chosen if len(table) <= SLICE_ROWS else [values[rows] for values in chosen]
        hashes[rows] = functools.reduce(combine, _hashes_by_column(sliced), hashes[rows])
    return hashes


def _hashes_by_column(columns: Sequence[Values]) -> Iterable[Keys]:
    """Short columns of one type are hashed together."""
    if not columns or len(columns[0]) > SHORT_ROWS:
        return map(_cell_hashes, columns)
    found, by_type = dict[int, Keys](), defaultdict[object, dict[int, pl.Series]](dict)
    for place, values in enumerate(columns):
        if isinstance(values, pl.Series):
            by_type[values.dtype][place] = values
        else:
            found[place] = _cell_hashes(values)
    for group in by_type.values():
        parts = (
            _cell_hashes(batch.cells).reshape(batch.width, -1)
            for batch in column_batches(list(group.values()))
        )
        found.update(zip(group, np.concatenate(list(parts)), strict=True))
    return map(found.__getitem__, range(len(columns)))


def _mix(values: Keys) -> Keys:
    """The finaliser of SplitMix64."""
    mixed = values ^ (values >> _SHIFTS[0])
    mixed *= _FACTORS[0]
    mixed ^= mixed >> _SHIFTS[1]
    mixed *= _FACTORS[1]
    mixed ^= mixed >> _SHIFTS[2]
    return mixed


def _cell_hashes(values: Values) -> Keys:
    if not isinstance(values, pl.Series):
        return _hash_all(np.ascontiguousarray(row, dtype="<f8").tobytes() for row in values)
    hashes: NDArray[Any]
    if family(values) == "files":
        hashes = _hash_all(data or b"" for data in values.struct.field("bytes"))
    elif values.dtype == pl.String:
        texts = values.fill_null("")
        distinct = texts.unique()
        digests = pl.Series(_hash_all(text.encode() for text in distinct))
        hashes = texts.replace_strict(distinct, digests).to_numpy()
    else:
        plain = values.cast(pl.Datetime("us")).cast(pl.Int64) if values.dtype.is_temporal() else values
        # As floats, so that a column of whole numbers keeps its keys when a fraction joins it.
        hashes = _mix((plain.cast(pl.Float64).to_numpy() + 0.0).view(np.uint64) + np.uint64(1))
    return np.where(values.is_null().to_numpy(), _MISSING, hashes) if values.has_nulls() else hashes


def _hash_all(contents: Iterable[bytes]) -> Keys:
    digests = b"".join([hashlib.blake2b(content, digest_size=8).digest() for content in contents])
    return np.frombuffer(digests, "<u8")


def count_earlier(keys: Keys) -> Keys:
    """0 for the first row with each key, 1 for the second, and so on."""
    numbers = np.zeros(len(keys), np.uint64)
    ordered = np.sort(keys)  # a hash table of the keys would take several times their memory
    repeated = np.flatnonzero(are_among(keys, ordered[1:][ordered[1:] == ordered[:-1]]))
    order = repeated[np.argsort(keys[repeated], kind="stable")]
    numbers[order] = np.arange(len(order)) - np.searchsorted(keys[order], keys[order])
    return numbers
