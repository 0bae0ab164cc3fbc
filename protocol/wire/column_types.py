"""Giving a customer's values the types of the task's own. Other values would show nodes which rows are the
customer's, and could make their models raise.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import UTC, date, datetime
from functools import partial
from typing import Any

import numpy as np

from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import listed, quoted
from meritnet.protocol.wire.columns import NUMBER_TYPES, Array, File
from meritnet.protocol.wire.messages import ColumnType

LARGEST = float(np.finfo(np.float32).max)  # many models work in single precision
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False, "1.0": True, "0.0": False}


class WrongValue(UsageError):
    def __init__(self, column: str, row: int | None, problem: str) -> None:
        place = "" if row is None else f"row {row + 1:,}, "
        super().__init__(f"{place}column {quoted(column)}: {problem}")
        self.column, self.row, self.problem = column, row, problem


class MissingValue(WrongValue):
    def __init__(self, column: str, rows: list[int]) -> None:
        super().__init__(column, rows[0], "the value is missing, which it never is in the task's own rows")
        self.rows = rows


def as_column(given: Any, wanted: ColumnType) -> Array:
    """From a list, or from a column of any kind of data frame."""
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Collection):
        raise WrongValue(wanted.name, None, "it must be a list, with a value for each row")
    values = np.fromiter(given, object, len(given)) if isinstance(given, list | tuple) else np.asarray(given)
    if not wanted.shape or values.ndim > 1:
        return values
    try:
        return _stacked(values.tolist()) if len(values) else np.empty((0, *wanted.shape))
    except ValueError:
        raise WrongValue(wanted.name, None, f"each row must have the shape {tuple(wanted.shape)}") from None


def _stacked(rows: list[Any]) -> Array:
    """Given any text, numpy would make each cell as wide as the longest."""
    if not isinstance(rows[0], np.ndarray):
        cells = np.array(rows, object)
        if not {str, bytes}.isdisjoint(map(type, cells.ravel())):
            return cells
    return np.array(rows)


def conform(values: Array, wanted: ColumnType) -> Array:
    """Raises WrongValue. An array that fits already comes back equal."""
    if list(values.shape[1:]) != wanted.shape:
        given, expected = _describe_shape(values.shape[1:]), _describe_shape(wanted.shape)
        raise WrongValue(wanted.name, None, f"each row has {given}, and the task's have {expected}")
    if _plainly_fits(values, wanted):
        return values + 0  # which turns -0.0 into 0.0
    flat, width = values.ravel(), math.prod(wanted.shape)

    def refuse(cells: Array, problem: str) -> None:
        if cells.any():
            place = int(cells.argmax())
            raise WrongValue(wanted.name, place // width, problem.format(quoted(flat[place])))

    def convert(read: Callable[[Any], Any], what: str) -> list[Any]:
        cells = []
        for cell in flat if flat.dtype.kind == "M" else flat.tolist():
            try:
                cells.append(None if is_missing(cell) else read(cell))
            except (ValueError, TypeError, KeyError, OverflowError):
                refuse(np.arange(len(flat)) == len(cells), f"{{}} is not {what}")
        return cells

    if wanted.type in NUMBER_TYPES:
        dtype = np.dtype(wanted.type)
        typed = flat if flat.dtype.kind in "iuf" else np.array(convert(_as_number, "a number"), object)
        floats = typed.astype(np.float64)
        missing, bounds = np.isnan(floats), np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        too_large = (np.abs(floats) > LARGEST) | (floats < bounds.min) | (floats >= float(bounds.max) + 1)
        refuse(too_large, "{} is out of range")
        if wanted.whole or dtype.kind != "f":
            fractions = ~missing & (floats != np.rint(floats))
            refuse(fractions, "{} is not a whole number, as all of the task's are")
        # One form of NaN and of zero, since their bits could mark a row.
        typed = np.where(missing, np.nan, floats + 0.0) if dtype.kind == "f" else np.where(missing, 0, typed)
        typed = typed.astype(dtype)
    elif wanted.type == "date":
        dates = convert(partial(_as_date, wanted.date_format), "a date such as 2030-01-31")
        typed = np.array(dates, "M8[us]")
        missing = np.isnat(typed)
        if wanted.whole:
            with_time = ~missing & (typed != typed.astype("M8[D]"))
            refuse(with_time, "{} has a time of day, which the task's dates lack")
    else:
        cells = convert(*_reader(wanted))
        missing = np.array([cell is None for cell in cells], bool)
        typed = np.array(cells, bool if wanted.type == "boolean" and not missing.any() else object)
    if not wanted.missing and missing.any():
        raise MissingValue(wanted.name, np.unique(np.flatnonzero(missing) // width).tolist())
    return typed.reshape(values.shape)


def _plainly_fits(values: Array, wanted: ColumnType) -> bool:
    """The usual case, in a few steps. A NaN fails the last of them."""
    if values.dtype.name != wanted.type or wanted.type not in ("int64", "float64") or not values.size:
        return False
    return wanted.type == "int64" or bool(not wanted.whole and np.abs(values).max() <= LARGEST)


def _describe_shape(shape: Sequence[int]) -> str:
    return f"the shape {tuple(shape)}" if shape else "one value"


def _reader(wanted: ColumnType) -> tuple[Callable[[Any], Any], str]:
    if wanted.type == "boolean":
        return lambda cell: _BOOLEANS[str(cell).strip().lower()], "true or false"
    if wanted.type == "file":
        return partial(_as_file, wanted.suffixes), f"a file like the task's ({listed(wanted.suffixes)})"
    # As a number, a code such as 007 has already lost its zeros.
    return partial(_as_text, wanted.composed), "text, as the task's are; read this column as text"


def is_missing(cell: Any) -> bool:
    is_scalar = isinstance(cell, float | np.generic | datetime)
    is_blank = isinstance(cell, str) and not cell.strip()
    return cell is None or is_blank or type(cell).__name__ == "NAType" or (is_scalar and bool(cell != cell))


def _as_number(cell: Any) -> int | float:
    if isinstance(cell, bool | np.bool_ | np.datetime64 | bytes):
        raise TypeError
    return int(cell) if re.fullmatch(r"\s*-?\d{1,20}\s*", str(cell)) else float(cell)


def _as_text(composed: bool, cell: Any) -> str:
    if not isinstance(cell, str):
        raise TypeError
    text = cell.encode(errors="replace").decode()
    return unicodedata.normalize("NFC", text) if composed else text


def _as_date(date_format: str | None, cell: Any) -> np.datetime64:
    if isinstance(cell, str):
        try:
            cell = datetime.fromisoformat(cell.strip())
        except ValueError:
            cell = datetime.strptime(cell.strip(), date_format or "")
    if isinstance(cell, datetime) and cell.tzinfo:
        cell = cell.astimezone(UTC).replace(tzinfo=None)
    if not isinstance(cell, date | np.datetime64):
        raise TypeError
    moment: np.datetime64 = np.array([cell], "M8[us]")[0]
    if not np.datetime64("0001") <= moment <= np.datetime64("9999-12-31T23:59:59.999999"):
        raise ValueError
    return moment


def _as_file(suffixes: list[str], cell: Any) -> File:
    file = File(cell, "") if isinstance(cell, bytes) else cell
    if not isinstance(file, File) or file.suffix not in ("", *suffixes):
        raise TypeError
    return file if file.suffix in suffixes or not suffixes else File(file.data, suffixes[0])
