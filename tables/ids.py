"""A column of ids."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meritnet.protocol.text import quoted
from meritnet.tables.table import ReadOptions, Table, family, first_true

_DECIMAL_ZEROS = r"^(-?[0-9]+)\.0+$"


def read_ids(table: Table, column: str) -> pl.Series:
    ids = table.series(column)
    if ids.has_nulls():
        raise table.origin.error(first_true(ids.is_null()), column, "the id is empty")
    if ids.n_unique() < len(ids):
        row = first_true(~ids.is_first_distinct())
        first = table.origin.of(first_true(ids == ids[row])).removeprefix(f"{table.path}, ")
        problem = f"the id {quoted(ids[row])} is also on {first}"
        raise table.origin.error(row, column, f"{problem}; each row needs its own")
    return ids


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
