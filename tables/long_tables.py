"""A long table has a row for each value of an answer, such as `id,quantile,value`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from meritnet.protocol import limits
from meritnet.protocol.wire.answer_form import AnswerForm
from meritnet.tables.ids import read_key
from meritnet.tables.table import Table

MAX_CELLS = 100_000_000  # of the wide table, which a sparse long one could make of any size


def find_part_column(table: Table, key: Sequence[str], names: Sequence[str], form: AnswerForm) -> str | None:
    """The column that says which quantile, class or output a row is about, if the table is long."""
    if not (key and form.shape and len(names) > 1) or None not in form.find_columns(names):
        return None
    ids = pl.DataFrame([table.series(name) for name in key])
    if ids.is_unique().all():
        return None
    fits = []
    for name in names:
        cells = table.columns[name]
        if isinstance(cells, pl.Series) and cells.n_unique() <= limits.MAX_CLASSES:
            lacking = form.find_columns(cells.drop_nulls().unique().cast(pl.String)).count(None)
            if lacking < form.width:
                fits.append((lacking, -ids.with_columns(cells).n_unique(), cells.n_unique(), name))
    return min(fits)[-1] if fits else None


def widen(table: Table, key: Sequence[str], part: str, value: str, kept: Sequence[str]) -> Table:
    """With a column for each part. The columns in `key` and `kept` have the values of each answer's first row."""
    if (named := table.series(part)).has_nulls():  # such as a point forecast among the quantiles
        rest = named.is_not_null().arg_true().to_numpy()
        origin = replace(table.origin, numbers=table.origin.numbers[rest])
        table = Table(
            {name: table.series(name)[rest] for name in (*key, part, value, *kept)}, origin, notes=table.notes
        )
    read_key(table, [*key, part])
    answers = pl.DataFrame([table.series(name) for name in key]).to_struct().rank("dense").to_numpy() - 1
    firsts = np.unique(answers, return_index=True)[1]
    parts, cells = table.series(part).cast(pl.String), table.series(value)
    if len(firsts) * parts.n_unique() > MAX_CELLS:
        raise table.error(f"with a column for each {part}, it would have over {MAX_CELLS:,} cells")
    columns = {name: table.columns[name][firsts] for name in (*key, *kept)}
    for name in parts.unique(maintain_order=True):
        rows = (parts == name).arg_true()
        columns[name] = (
            cells.clear(len(firsts)).scatter(answers[rows.to_numpy()], cells.gather(rows)).alias(name)
        )
    return Table(columns, replace(table.origin, numbers=table.origin.numbers[firsts]), notes=table.notes)
