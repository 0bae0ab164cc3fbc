"""The ids of a table's rows, in one column or in several."""

import itertools
from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, listed, quoted
from meritnet.tables.dates import date_readings
from meritnet.tables.table import ReadOptions, Table, family, first_true

Key = list[pl.Series]  # the columns that together identify a row
FEWEST_MATCHES = 0.1  # of the shorter table's ids
_DECIMAL_ZEROS = r"^(-?[0-9]+)\.0+$"
_MIDNIGHT = r"^([0-9]{4}-[0-9]{2}-[0-9]{2})[ T]00:00(?::00(?:\.0+)?)?Z?$"
_WHOLE_MINUTE = r"([0-9])[ T]([0-9]{2}:[0-9]{2})(?::00(?:\.0+)?)?(?:Z|\+00:00)?$"
_OFFSET = r":[0-9.]+ ?[-+][0-9:]*[1-9][0-9:]*$"  # from UTC
_ZONE = r":[0-9.]+ ?(?:Z|UTC|[-+][0-9:]+)$"


def read_ids(table: Table, column: str) -> pl.Series:
    return read_key(table, [column])[0]


def read_key(table: Table, columns: Sequence[str]) -> Key:
    key = [table.series(name) for name in columns]
    for name, cells in zip(columns, key, strict=True):
        if cells.has_nulls():
            raise table.origin.error(first_true(cells.is_null()), name, "the id is empty")
    if key and (ids := key[0] if len(key) == 1 else pl.DataFrame(key).to_struct()).n_unique() < len(ids):
        row = first_true(~ids.is_first_distinct())
        first = table.origin.of(first_true(ids == ids[row : row + 1])).removeprefix(f"{table.path}, ")
        problem = f"the id {quoted(spell_key(key)[row])} is also on {first}; each row needs its own"
        raise table.origin.error(row, columns[0] if len(key) == 1 else None, problem)
    return key


def spell_key(key: Key) -> pl.Series:
    """For people."""
    return pl.select(pl.concat_str(map(pl.lit, key), separator="|")).to_series()


def match_keys(wanted: Key, among: Key, table: Table) -> NDArray[np.intp]:
    """Each wanted row's place in the table, or -1. Raises if the two seem to mean other things by their ids."""
    places = _find_rows(wanted, among)
    lacking, spare = np.flatnonzero(places < 0), np.setdiff1d(np.arange(len(table)), places)
    if not (len(lacking) and len(spare)):
        return places
    ours, theirs = [one.gather(lacking) for one in wanted], [one.gather(spare) for one in among]
    rough, others = (spell_key(list(map(roughly, key))) for key in (ours, theirs))
    if (is_near := rough.is_in(others.implode())).any():
        row = first_true(is_near)
        spelt = spell_key(theirs)[first_true(others == rough[row])]
        problem = f"it has the id {quoted(spelt)} where {quoted(spell_key(ours)[row])} is wanted"
        raise table.error(f"{problem}; write the ids in the same way in both")
    if (found := len(places) - len(lacking)) < FEWEST_MATCHES * min(len(places), len(table)):
        examples = f"It has {listed(spell_key(theirs)[:3])}, and ids such as {listed(spell_key(ours)[:3])} are wanted"
        problem = f"only {found:,} of its {counted(len(table), 'id')} match. {examples}"
        raise table.error(f"{problem}; write the ids in the same way in both")
    for one, other in zip(wanted, among, strict=True):
        if {_counts_from(one), _counts_from(other)} == {0, 1} and one.n_unique() == other.n_unique():
            problem = f"its ids count from {_counts_from(other)}, and those that are wanted from {_counts_from(one)}"
            raise table.error(f"{problem}; number both in the same way")
    return places


def roughly(cells: pl.Series) -> pl.Series:
    """As text, without what programs change unasked: letter case, zeros around a number, and a time's spelling."""
    texts = cells.cast(pl.String).str.replace(_MIDNIGHT, "${1}").str.replace(_WHOLE_MINUTE, "${1} ${2}")
    texts = texts.str.strip_chars().str.to_lowercase()
    return texts.str.replace_all(r"(^|[^0-9.,])0+([0-9])", "${1}${2}").str.replace(
        r"^(-?[0-9]+)(?:\.0+|(\.[0-9]*[1-9])0+)$", "${1}${2}"
    )


def _find_rows(wanted: Key, among: Key) -> NDArray[np.intp]:
    ours, theirs = [], []
    for one, other in zip(wanted, among, strict=True):
        one, other = (cells.str.replace(_MIDNIGHT, "${1}") for cells in _spelt_alike(one, other))
        asked, known = one.unique(), other.unique()
        ours.append(pl.Series(find_ids(asked, known)[find_ids(one, asked)]))
        theirs.append(pl.Series(find_ids(other, known)))
    if not (rows := spell_key(theirs)).is_unique().all():
        raise UsageError("it has one date as two ids, as with and without the time 00:00; keep one of them")
    return find_ids(spell_key(ours), rows)


def _spelt_alike(one: pl.Series, other: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Dates go by their values, if each column can be read in only one way."""
    pairs = as_dates(one, other)
    if len(pairs) == 1 and pairs[0][0].n_unique() == one.n_unique():
        return pairs[0]
    return one, other


def as_dates(one: pl.Series, other: pl.Series) -> list[tuple[pl.Series, pl.Series]]:
    """Each way to read two columns as dates, in one spelling. There is none if only one says its time zone."""
    one, other = one.cast(pl.String), other.cast(pl.String)
    for shifted, local in ((one, other), (other, one)):
        if shifted.str.contains(_OFFSET).any() and not local.str.contains(_ZONE).all():
            return []
    return list(itertools.product(date_readings(one), date_readings(other)))


def _counts_from(ids: pl.Series) -> int | None:
    numbers = np.unique(ids.cast(pl.Float64, strict=False).to_numpy())
    return int(numbers[0]) if np.isfinite(numbers).all() and (np.diff(numbers) == 1).all() else None


def without_decimal_zeros(ids: pl.Series) -> pl.Series:
    """pandas writes the id 1461 as 1461.0 once its column has had a gap. Unchanged if two ids would become one."""
    plain = ids.str.replace(_DECIMAL_ZEROS, "${1}")
    return plain if plain.n_unique() == ids.n_unique() else ids


def find_ids(wanted: pl.Series, among: pl.Series) -> NDArray[np.intp]:
    """Each wanted id's place, or -1. 1461.0 is 1461, unless one side has both."""

    def places(keys: pl.Series, known: pl.Series) -> pl.Series:
        numbers = pl.int_range(len(known), eager=True)
        return keys.replace_strict(known, numbers, default=None, return_dtype=pl.Int64)

    exact = places(wanted, among)
    if exact.has_nulls():
        loose = places(without_decimal_zeros(wanted), without_decimal_zeros(among))
        exact = exact.fill_null(loose.set(loose.is_in(exact.drop_nulls().implode()).fill_null(False), None))
    return exact.fill_null(-1).to_numpy().astype(np.intp)


def keyed_by_plain_ids(table: Table, options: ReadOptions) -> Table | None:
    """A `Table.for_keys` in which 1461.0 is 1461, so that saving a file with pandas makes no used row fresh."""
    texts = [name for name in filter(options.is_text, table.columns) if family(table.columns[name]) == "text"]
    spelt = [name for name in texts if table.series(name).str.contains(_DECIMAL_ZEROS).any()]
    plain = {name: table.series(name).str.replace(_DECIMAL_ZEROS, "${1}") for name in spelt}
    return Table(table.columns | plain, table.origin) if plain else None
