"""The bodies that an MLflow model server takes and gives. Reading one costs time and memory in step with its size."""

import base64
import json
import re
import tempfile
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from meritnet.cli.customer_files import read_labels, read_rows
from meritnet.cli.options import ReadingOptions
from meritnet.protocol import limits
from meritnet.protocol.clients.feedback import ANSWER_ID, LABEL, Labelled, labelled_rows
from meritnet.protocol.clients.row_answers import CallAnswers
from meritnet.protocol.clients.typed_rows import find_columns, typed_columns
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, printable, quoted
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.messages import ColumnType, TaskOffer

Read = TypeVar("Read")

FORMS = "dataframe_split, dataframe_records, inputs or instances"
# The table reader would also take JSON, Parquet, zip, gzip and old workbooks. Each can be far larger once read.
_NOT_CSV = re.compile(rb'[^\w"{]*+\{|PAR1|PK[\x03\x05]|\x1f\x8b|\xd0\xcf\x11\xe0')


def read_json(body: bytes, wanted: Sequence[ColumnType], task: str) -> dict[str, Array]:
    try:
        columns = _columns_in(json.loads(body), wanted, task, len(body))
        for one, name in zip(wanted, find_columns(columns, wanted, task), strict=True):
            if one.type == "file":
                columns[name] = [
                    _from_base64(cell, row, one.name) for row, cell in enumerate(columns[name], 1)
                ]
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        problem = f"the body must be JSON with one of {FORMS}; it fails on: {error}"
        raise UsageError(printable(problem)) from None
    return typed_columns(columns, wanted, task)


def read_csv(body: bytes, wanted: Sequence[ColumnType], task: str) -> dict[str, Array]:
    # As in MLflow, a missing value fails the call: the reply has no place for the reason of one row.
    return _as_file(
        body, lambda path: read_rows(path, wanted, task, ReadingOptions(), needs_all=True).columns
    )


def read_json_labels(body: bytes, offer: TaskOffer) -> list[Labelled]:
    try:
        return labelled_rows(_labels_in(json.loads(body)), offer)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        problem = f"the body must be JSON with the lists answer_id and label, or with one of {FORMS}"
        raise UsageError(printable(f"{problem}; it fails on: {error}")) from None


def read_csv_labels(body: bytes, offer: TaskOffer) -> list[Labelled]:
    return _as_file(body, lambda path: read_labels(path, offer)[0])


def _labels_in(body: Any) -> Any:
    """As a dict of columns, or a list of dicts."""
    if isinstance(body, dict) and "dataframe_split" in body:
        names = body["dataframe_split"].get("columns", [ANSWER_ID, LABEL])
        rows = body["dataframe_split"]["data"]
        return _by_column(names, rows)
    if isinstance(body, dict):
        body = next((body[key] for key in ("dataframe_records", "instances", "inputs") if key in body), body)
    if isinstance(body, dict):
        return [body] if isinstance(body.get(ANSWER_ID), str) else body
    if not isinstance(body, list):
        raise ValueError("it holds no rows")
    return body if all(isinstance(row, dict) for row in body) else _by_column([ANSWER_ID, LABEL], body)


def _as_file(body: bytes, read: Callable[[Path], Read]) -> Read:
    if _NOT_CSV.match(body):
        raise UsageError("the body is not CSV, as its Content-Type says")
    # Short lines are filled up to a header that ends in empty names.
    padding = max(map(_separators_at_end, lines := body.splitlines()), default=0)
    _refuse_if_sparse(len(lines), padding, len(body))
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "request.csv")).write_bytes(body)
        try:
            return read(path)
        except UsageError as error:
            raise UsageError(str(error).replace(str(path), "the body")) from None


def write_json(answers: CallAnswers) -> bytes:
    predictions = answers.answers
    if values := answers.values:
        predictions = [
            None if answer is None else dict(zip(values, row, strict=True))
            for answer, *row in zip(predictions, *values.values(), strict=True)
        ]
    reply = {"predictions": predictions, "agreement": answers.agreement, **answers.last_columns}
    return json.dumps(reply).encode()


def _columns_in(body: Any, wanted: Sequence[ColumnType], task: str, size: int) -> dict[Any, Any]:
    """Rows without names have the task's columns, in order."""
    names = [one.name for one in wanted]
    if "dataframe_split" in body:
        names, rows = body["dataframe_split"].get("columns", names), body["dataframe_split"]["data"]
    else:
        rows = body[next((key for key in ("dataframe_records", "instances") if key in body), "inputs")]
        if isinstance(rows, dict):
            is_one_row = not any(isinstance(value, list) for value in rows.values())
            return {name: [value] for name, value in rows.items()} if is_one_row else rows
        if isinstance(rows, str | int | float):
            rows = [rows]
        if rows and all(isinstance(row, dict) for row in rows):
            names = find_columns(dict.fromkeys(chain.from_iterable(rows)), wanted, task)
            _refuse_if_sparse(len(rows), len(names), size)
            return {name: [row.get(name) for row in rows] for name in names}
        is_matrix = not wanted[0].shape and all(isinstance(row, list) for row in rows)
        if len(names) == 1 and not is_matrix:
            return {names[0]: rows}
    return _by_column(names, rows)


def _by_column(names: Sequence[Any], rows: Any) -> dict[Any, Any]:
    if any(not isinstance(row, list) or len(row) != len(names) for row in rows):
        raise ValueError(f"each row must be a list of {counted(len(names), 'value')}")
    return {name: [row[place] for row in rows] for place, name in enumerate(names)}


def _refuse_if_sparse(rows: int, columns: int, size: int) -> None:
    if rows * columns > max(size, limits.MAX_SPARSE_CELLS):
        problem = f"the body leaves out most values of its {rows:,} rows and {columns:,} columns"
        raise UsageError(f"{problem}; write each missing value, or send fewer rows")


def _separators_at_end(line: bytes) -> int:
    return len(line[len(line.rstrip(b',;|\t "\0')) :].translate(None, b' "\0'))


def _from_base64(cell: Any, row: int, column: str) -> Any:
    """MLflow's own client, like the program `base64`, breaks it into lines."""
    try:
        return cell and base64.b64decode("".join(cell.split()), validate=True)
    except (ValueError, AttributeError):
        raise UsageError(
            f"row {row:,}, column {quoted(column)}: a file must be its bytes in base64"
        ) from None
