"""Joining by position, which is right only if nothing shows the two files to be in different orders."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import starmap
from pathlib import Path

import numpy as np
import polars as pl

from meritnet.coordinator.datasets.dataset import Dataset
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import listed, quoted
from meritnet.protocol.wire.columns import Array
from meritnet.tables.decoding import TextFile
from meritnet.tables.ids import as_dates, roughly
from meritnet.tables.predictions import PredictionFile
from meritnet.tables.table import Table, family

log = logging.getLogger("meritnet.score")


def rows_by_position(table: Table, rows: int) -> Array:
    """For each row of the truth, its row in the table, or -1 for an empty line."""
    if len(table) == rows:
        return np.arange(rows)
    if len(table) == rows + 1 and list(table.columns) == ["1"] and table.series("1")[0] in (0, "0"):
        log.warning("%s: its first line, 0, is taken for the header that pandas writes", table.path)
        return np.arange(rows) + 1
    if len(table) < rows and isinstance(table.path, Path) and table.origin.unit == "line":
        lines = list(TextFile(table.path).lines())[table.has_header :]
        is_filled = np.array([bool(line.strip(' \t",;')) for line in lines])
        # An empty last line may be an editor's, and hide that a row is lacking.
        if len(lines) == rows and is_filled.sum() == len(table) and lines[-1].strip():
            return np.where(is_filled, is_filled.cumsum() - 1, -1)
    way_out = "to leave rows out, give both files a column of ids, and name it with --id"
    raise UsageError(f"{len(table):,} predictions for {rows:,} rows; {way_out}")


def refuse_if_shuffled(file: PredictionFile, places: Array, dataset: Dataset, dropped: Sequence[str]) -> None:
    rows, truth, labels = np.flatnonzero(places >= 0), dataset.table, dataset.fingerprint.labels
    theirs = dict(_plain_columns(file.table, places[rows], [*file.choice.columns, file.confidence]))
    ours = dict(_plain_columns(truth, rows, list(map(truth.match, dropped))))
    shared = {
        name: other for name in theirs if (other := truth.match(name)) in ours and file.table.has_header
    }
    if moved := [name for name, other in shared.items() if _is_reordered(theirs[name], ours[other])]:
        problem = f"it has the truth's {listed(map(quoted, moved), 3)} in another order"
        key = [name for name, other in shared.items() if other not in labels]
        such_as = f", as in {' '.join(f'--id {quoted(name)}' for name in key)}" * (0 < len(key) < 5)
        raise UsageError(f"{problem}; name the columns that identify a row, each with --id{such_as}")
    # Under another name, only distinct values prove that two columns are the same.
    distinct = {
        name: roughly(cells) for name, cells in ours.items() if name not in labels and cells.is_unique().all()
    }
    for name, cells in theirs.items():
        for other, known in distinct.items() if cells.is_unique().all() else ():
            if not (own := roughly(cells)).equals(known) and own.sort().equals(known.sort()):
                problem = f"its column {quoted(name)} has the truth's {quoted(other)} in another order"
                raise UsageError(f"{problem}; give both one name, and join by it with --id")


def _plain_columns(
    table: Table, rows: Array, besides: Sequence[str | None]
) -> Iterator[tuple[str, pl.Series]]:
    for name, cells in table.columns.items():
        if (
            name not in (*besides, table.index_column)
            and isinstance(cells, pl.Series)
            and family(cells) not in ("files", "empty")
        ):
            yield name, cells.gather(rows)


def _is_reordered(one: pl.Series, other: pl.Series) -> bool:
    """Whether sorting brings the two much closer. So a few changed cells, or rounding, hide nothing."""
    both = one.is_not_null() & other.is_not_null()
    one, other = one.filter(both), other.filter(both)
    pairs = as_dates(one, other) or [(roughly(one), roughly(other))]
    return not any(ours.equals(theirs) for ours, theirs in pairs) and any(starmap(_sorting_helps, pairs))


def _sorting_helps(one: pl.Series, other: pl.Series) -> bool:
    first, second = (
        cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).to_numpy()
        for cells in (one, other)
    )
    if np.isfinite(first).all() and np.isfinite(second).all():
        return bool(2 * np.abs(np.sort(first) - np.sort(second)).sum() < np.abs(first - second).sum())
    return 2 * (Counter(one) - Counter(other)).total() < int((one != other).sum())
