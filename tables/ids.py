"""A column of ids."""

import polars as pl

from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import quoted
from meritnet.tables.table import Table, first_true


def read_ids(table: Table, column: str) -> pl.Series:
    ids = table.series(column)
    if ids.has_nulls():
        raise UsageError(f"{table.origin.of(first_true(ids.is_null()), column)}: the id is empty")
    if ids.n_unique() < len(ids):
        row = first_true(~ids.is_first_distinct())
        first = table.origin.of(first_true(ids == ids[row])).removeprefix(f"{table.path}, ")
        problem = f"the id {quoted(ids[row])} is also on {first}"
        raise table.origin.error(row, column, f"{problem}; each row needs its own")
    return ids
