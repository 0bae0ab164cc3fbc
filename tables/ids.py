"""A column of ids."""

import polars as pl

from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import quoted
from meritnet.tables.table import Table


def read_ids(table: Table, column: str) -> pl.Series:
    ids = table.series(column)
    if ids.has_nulls():
        raise UsageError(f"{table.origin.of(int(ids.is_null().arg_max() or 0), column)}: the id is empty")
    if ids.n_unique() < len(ids):
        row = int((~ids.is_first_distinct()).arg_max() or 0)
        first = table.origin.of(int((ids == ids[row]).arg_max() or 0)).removeprefix(f"{table.path}, ")
        raise UsageError(
            f"{table.origin.of(row, column)}: "
            f"the id {quoted(ids[row])} is also on {first}; each row needs its own"
        )
    return ids
