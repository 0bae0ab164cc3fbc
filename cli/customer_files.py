"""A file of a customer's rows, read as a task's columns."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from meritnet.cli.options import ReadingOptions
from meritnet.coordinator.datasets.attachments import Attachments
from meritnet.coordinator.offline.options import log_notes, task_from_options
from meritnet.protocol.clients.typed_rows import typed_columns
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import quoted
from meritnet.protocol.wire.column_types import WrongValue
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.messages import ColumnType
from meritnet.tables.reader import read_table
from meritnet.tables.table import ReadOptions, family


def read_rows(
    path: Path, wanted: Sequence[ColumnType], task: str, reading: ReadingOptions
) -> tuple[list[Any], dict[str, Array]]:
    """The rows' ids, and the task's columns."""
    files = [one.name for one in wanted if one.type == "file"]
    text = [*filter(None, [reading.only_id]), *files, *(one.name for one in wanted if one.type == "text")]
    config = task_from_options(path, name="rows", **reading.keys())
    stated = config.model_dump(include={"missing", "decimal", "date_order"})
    options = ReadOptions(text=text, files=files, expect=[one.name for one in wanted], **stated)
    table = read_table(path, options)
    if not len(table):
        raise UsageError(f"{path} has a header but no rows")
    log_notes(path, table.notes)
    rows, given = np.arange(len(table)), {}
    for one in wanted:
        name = table.find(one.name, f"task {task}")
        has_paths = one.type == "file" and family(table.columns[name]) != "files"
        given[one.name] = Attachments(table, name).read(rows) if has_paths else table.take(name, rows)
    try:
        columns = typed_columns(given, wanted, task)
    except WrongValue as error:
        if error.row is None:
            raise UsageError(f"{path}, column {quoted(error.column)}: {error.problem}") from None
        raise UsageError(f"{table.origin.of(error.row, error.column)}: {error.problem}") from None
    ids = table.series(table.find(config.id, "id")).to_list() if config.id else (rows + 1).tolist()
    return ids, columns
