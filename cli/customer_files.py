"""A file of a customer's rows, read as a task's columns; or of its labels."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from meritnet.cli.options import ReadingOptions
from meritnet.coordinator.datasets.attachments import Attachments
from meritnet.coordinator.offline.options import log_notes, task_from_options
from meritnet.coordinator.scoring.kinds import KINDS
from meritnet.protocol.clients.feedback import ANSWER_ID, LABEL, Labelled, label_columns, labelled_rows
from meritnet.protocol.clients.typed_rows import complete_rows, typed_columns
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import quoted
from meritnet.protocol.wire.column_types import WrongValue
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.messages import ColumnType, TaskOffer
from meritnet.tables.decoding import TextFile
from meritnet.tables.numbers import looks_like_number
from meritnet.tables.reader import read_table
from meritnet.tables.table import Origin, ReadOptions, Table, Values, family

_EMPTY_CELL = re.compile(r' *" *" *')


class FileRows(NamedTuple):
    ids: list[Any]  # of all rows
    columns: dict[str, Array]  # the task's
    left_out: set[int]  # the places of the rows that are not in `columns`, since they lack a value


def read_rows(
    path: Path, wanted: Sequence[ColumnType], task: str, reading: ReadingOptions, *, needs_all: bool = False
) -> FileRows:
    """With `needs_all`, a row that lacks a value is an error."""
    files = [one.name for one in wanted if one.type == "file"]
    text = [*filter(None, [reading.only_id]), *files, *(one.name for one in wanted if one.type == "text")]
    config = task_from_options(path, name="rows", **reading.keys())
    stated = config.model_dump(include={"missing", "decimal", "date_order"})
    options = ReadOptions(text=text, files=files, expect=[one.name for one in wanted], **stated)
    table = read_table(path, replace(options, has_offsets=any(one.exact for one in wanted)))
    if not len(table):
        raise UsageError(f"{path} has a header but no rows")
    log_notes(path, table.notes)
    table = _with_empty_cells(path, table)
    rows, given = np.arange(len(table)), {}
    for one in wanted:
        name = table.find(one.name, f"task {task}")
        has_paths = one.type == "file" and family(table.columns[name]) != "files"
        given[one.name] = Attachments(table, name).read(rows) if has_paths else table.take(name, rows)

    def describe(error: WrongValue) -> str:
        if error.row is None:
            return f"{path}, column {quoted(error.column)}: {error.problem}"
        return f"{table.origin.of(error.row, error.column)}: {error.problem}"

    try:
        if needs_all:
            columns, left_out = typed_columns(given, wanted, task), set[int]()
        else:
            columns, left_out = complete_rows(given, wanted, task, describe)
    except WrongValue as error:
        raise UsageError(describe(error)) from None
    ids = table.series(table.find(config.id, "id")).to_list() if config.id else (rows + 1).tolist()
    return FileRows(ids, columns, left_out)


def _with_empty_cells(path: Path, table: Table) -> Table:
    """Programs write an empty cell of a file's only column as a line with two quotes.

    The reader passes over it, which would move each later answer to the row above.
    """
    (name, cells), *others = table.columns.items()
    if others or table.origin.unit != "line" or not path.is_file() or not isinstance(cells, pl.Series):
        return table
    starts = {line: row for row, line in enumerate(table.origin.numbers.tolist())}
    rows: dict[int, int | None] = {}  # by line
    is_between_rows = True  # and not inside a cell of several lines
    for line, text in reversed(list(enumerate(TextFile(path).lines(), 1))):
        if line in starts or (is_between_rows and _EMPTY_CELL.fullmatch(text)):
            rows[line], is_between_rows = starts.get(line), True
        elif text.strip():
            is_between_rows = False
    lines = sorted(rows)
    columns: dict[str, Values] = {
        name: cells.gather(pl.Series([rows[line] for line in lines], dtype=pl.Int64))
    }
    return replace(table, columns=columns, origin=Origin(path, np.array(lines)))


def read_labels(path: Path, offer: TaskOffer) -> tuple[list[Labelled], Origin]:
    """The coordinator judges each label, so a wrong cell is passed on as it is written."""
    names = [LABEL, *map(str, offer.outputs or offer.classes or ())]
    options = ReadOptions(text=[ANSWER_ID, *names], labels=names, labels_only=True)
    table = read_table(path, options)
    try:
        ids, *found = label_columns(list(table.columns), offer)
    except UsageError as error:
        raise table.error(str(error)) from None
    if not len(table):
        raise UsageError(f"{path} has a header but no rows")
    columns = {name: table.series(name) for name in (ids, *found)}
    are_text = offer.kind not in KINDS or KINDS[offer.kind]().labels.are_text
    if not are_text and all(type(one) in (int, float) for one in offer.classes or ()):
        columns |= _plain_numbers(
            path, replace(options, text=[ANSWER_ID]), {name: columns[name] for name in found}
        )
    return labelled_rows(columns, offer), table.origin


def _plain_numbers(path: Path, options: ReadOptions, written: dict[str, pl.Series]) -> dict[str, pl.Series]:
    """Only the whole file shows what a number such as 1.234,5 means. Cells that are no number stay as they are."""
    cells = pl.concat(written.values()).drop_nulls().unique()
    is_number = looks_like_number(cells) & cells.cast(pl.Float64, strict=False).is_finite().fill_null(True)
    if not is_number.any():
        return written
    table = read_table(path, replace(options, missing=cells.filter(~is_number).to_list()))
    return {name: table.series(name).cast(pl.String).fill_null(own) for name, own in written.items()}
