"""Joining a model's predictions to the rows of the truth, by their ids or by position."""

import logging
from collections.abc import Iterator, Sized
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.datasets.dataset import Dataset, read_options
from meritnet.coordinator.offline.options import log_notes
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import quoted
from meritnet.protocol.wire.answer_form import TAGS
from meritnet.protocol.wire.columns import Array
from meritnet.tables.ids import find_ids
from meritnet.tables.predictions import DEFAULT_COLUMN, PredictionFile, read_predictions
from meritnet.tables.source import Frame, Source
from meritnet.tables.table import Table, family

log = logging.getLogger("meritnet.score")


def join_array(name: str, values: Any, task: TaskConfig, dataset: Dataset, rows: Array) -> Array:
    """By position. Numbers are taken as they are, and anything else is read as a table's column would be."""
    if not isinstance(values, Sized):
        raise UsageError(f"the predictions are a {type(values).__name__}, not a table or an array")
    if len(values) != len(dataset):
        raise UsageError(f"{len(values):,} predictions for {len(dataset):,} rows")
    with suppress(ValueError):  # lists of different lengths
        array = np.asarray(values)
        is_lists_of_tags = dataset.kind.form.type == TAGS and not np.isin(array, (0, 1)).all()
        if array.dtype.kind in "biuf" and not is_lists_of_tags:
            return array[rows]
    column = Frame(name, {DEFAULT_COLUMN: values})
    file = read_predictions(column, read_options(task), dataset.kind.form, label=None, id_column=None)
    return file.values(rows)


def join_table(path: Source, task: TaskConfig, dataset: Dataset, rows: Array) -> Array:
    label, id_column = task.label[0] if len(task.label) == 1 else None, task.id or "id"
    file = read_predictions(path, read_options(task), dataset.kind.form, label=label, id_column=id_column)
    log_notes(path, file.table.notes)
    ids = dataset.ids
    if file.ids is None or ids is None:
        file, ids = _with_row_names(file, dataset)
    if file.ids is not None and ids is not None:
        needed = np.isin(np.arange(len(dataset)), rows)
        return file.values(file.rows_for(ids.to_list(), needed=needed)[rows])
    one_too_many = len(file.table) == len(dataset) + 1 and list(file.table.columns) == ["1"]
    if one_too_many and file.table.series("1")[0] in (0, "0"):
        log.warning("%s: its first line, 0, is taken for the header that pandas writes", path)
        return file.values(rows + 1)
    if len(file.table) != len(dataset):
        raise UsageError(f"{len(file.table):,} predictions for {len(dataset):,} rows")
    _refuse_if_shuffled(file, dataset, task.drop)
    if file.ids is not None or dataset.ids is not None:
        log.warning("%s is joined by position, since only one of the two files has the id column", path)
    return file.values(rows)


def _with_row_names(file: PredictionFile, dataset: Dataset) -> tuple[PredictionFile, pl.Series | None]:
    """R and pandas write row names in an unnamed first column. They are the ids, if both files have the same."""

    def row_names(table: Table) -> pl.Series | None:
        return table.series(table.index_column).cast(pl.String) if table.index_column else None

    theirs, path = row_names(file.table) if file.ids is None else file.ids, file.table.path
    if theirs is None:
        return file, None
    # A new frame of predictions is numbered from the start, whatever rows it is about.
    numbers = theirs.cast(pl.Int64, strict=False).fill_null(-1).to_numpy()
    is_count = numbers[:1].tolist() in ([0], [1]) and bool((np.diff(numbers) == 1).all())
    for ours in (dataset.ids, row_names(dataset.table)):
        if ours is not None and (places := find_ids(theirs, ours)).min(initial=0) >= 0:
            if not is_count or (np.diff(places) == 1).all():
                return replace(file, ids=theirs), ours
            way_out = "to join it by those numbers, name that column id in both files"
            log.warning("%s is joined by position, since its rows are only numbered; %s", path, way_out)
            return file, None
    if not is_count and file.ids is None:
        log.warning("%s is joined by position, since the truth does not have its row names", path)
    return file, None


def _refuse_if_shuffled(file: PredictionFile, dataset: Dataset, dropped: list[str]) -> None:
    """Going by position would give a wrong score if the two files share distinct values in another order."""

    def distinct_columns(table: Table, besides: list[str]) -> Iterator[tuple[str, pl.Series]]:
        for name, values in table.columns.items():
            is_candidate = name not in (*besides, table.index_column) and family(values) != "files"
            if is_candidate and isinstance(values, pl.Series) and values.is_unique().all():
                yield name, values.cast(pl.String).str.strip_chars_start("0")

    unused = [*dataset.fingerprint.labels, *filter(None, map(dataset.table.match, dropped))]
    for name, ours in distinct_columns(file.table, file.columns):
        for other, theirs in distinct_columns(dataset.table, unused):
            if not ours.equals(theirs) and ours.sort().equals(theirs.sort()):
                problem = f"its column {quoted(name)} has the truth's {quoted(other)} in another order"
                if name == other:
                    raise UsageError(f"{problem}; join by it with --id {quoted(name)}")
                raise UsageError(f"{problem}; give both one name, and join by it with --id")
