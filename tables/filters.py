"""Keeping the rows that have certain values, however a program has spelt them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meritnet.protocol.text import listed, quoted
from meritnet.tables.dates import date_readings
from meritnet.tables.ids import roughly
from meritnet.tables.table import Table

Where = Mapping[str, Sequence[str]]  # by column


def plain_spelling(cells: pl.Series) -> pl.Series:
    """As text in which `01` is `1`, and a date has one spelling unless its day and month could be swapped."""
    texts = cells.cast(pl.String)
    spelt = texts.drop_nulls().unique()
    dates = date_readings(spelt)
    return texts.replace(spelt, roughly(dates[0] if len(dates) == 1 else spelt))


def has_value(cells: pl.Series, values: Sequence[str]) -> pl.Series:
    texts = cells.cast(pl.String)
    return texts.is_in(_fitting(frozenset(texts.drop_nulls().unique()), tuple(values))).fill_null(False)


@lru_cache(16)  # a hub's many files have the same few values
def _fitting(spelt: frozenset[str], values: tuple[str, ...]) -> list[str]:
    """A value is looked for in other spellings only if it is not there as written."""
    texts, others = (pl.Series(list(one), dtype=pl.String) for one in (spelt, set(values) - spelt))
    return [
        *spelt & set(values),
        *texts.filter(plain_spelling(texts).is_in(plain_spelling(others).implode())),
    ]


def rows_where(table: Table, where: Where) -> NDArray[np.intp]:
    """A column that the table lacks keeps every row. Raises if none is left."""
    kept = np.ones(len(table), bool)
    for name, values in where.items():
        if column := table.match(name):
            cells, before = table.series(column), kept
            kept = before & has_value(cells, values).to_numpy()
            if len(table) and not kept.any():
                left = cells.filter(pl.Series(before)).drop_nulls().unique(maintain_order=True)
                wanted = " or ".join(map(quoted, values))
                raise table.error(f"no row has {wanted} as its {quoted(column)}; there are {listed(left)}")
    return np.flatnonzero(kept)


def at_places(table: Table, rows: NDArray[np.intp]) -> Table:
    """Errors still name the lines of the file."""
    origin = replace(table.origin, numbers=table.origin.numbers[rows], kept=table.origin.places(rows))
    columns = {name: values[rows] for name, values in table.columns.items()}
    return replace(table, columns=columns, origin=origin, for_keys=None)


def keep_where(table: Table, where: Where) -> Table:
    rows = rows_where(table, where)
    return table if len(rows) == len(table) else at_places(table, rows)
