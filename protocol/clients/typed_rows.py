"""Finding a task's columns among a customer's, and checking their values."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import fold, listed
from meritnet.protocol.wire.column_types import LARGEST, as_column, conform
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.messages import ColumnType

FEW_ROWS = 32  # up to here, Python checks a column faster than numpy does
_EXACT = 2**53  # a float holds every whole number below this


def find_columns(given: Collection[Any], wanted: Sequence[ColumnType], task: str) -> list[Any]:
    """The customer's own name for each column."""
    if all(one.name in given for one in wanted):
        return [one.name for one in wanted]
    known = {fold(str(name)): name for name in given} | {str(name): name for name in given}
    found = {one.name: known.get(one.name, known.get(fold(one.name))) for one in wanted}
    if lacking := [name for name, own in found.items() if own is None]:
        problem = f"the rows lack the column {listed(lacking)}, which task {task} needs"
        raise UsageError(f"{problem}; they have {listed(given) or 'none'}")
    return list(found.values())


def typed_columns(rows: Any, wanted: Sequence[ColumnType], task: str) -> dict[str, Array]:
    """The task's columns of a data frame or a dict of columns. Other columns never leave this process."""
    if not isinstance(rows, Mapping) and not hasattr(rows, "columns"):
        raise UsageError(f"the rows must be a data frame or a dict of columns, not a {type(rows).__name__}")
    names = find_columns(rows if isinstance(rows, Mapping) else dict.fromkeys(rows.columns), wanted, task)
    columns = {one.name: _typed(rows[name], one) for one, name in zip(wanted, names, strict=True)}
    if len(lengths := set(map(len, columns.values()))) > 1:
        raise UsageError(f"the columns have different lengths: {listed(sorted(lengths))}")
    return columns


def _typed(given: Any, wanted: ColumnType) -> Array:
    """A few values that plainly fit take a short way to what `conform` would make of them."""
    if type(given) is list and 0 < len(given) <= FEW_ROWS and not wanted.shape:
        if wanted.type == "float64":
            if all(_is_plain_number(one, wanted.whole) for one in given):
                return np.array([one + 0.0 for one in given])
        elif wanted.type == "int64":
            if all(type(one) is int and -_EXACT < one < _EXACT for one in given):
                return np.array(given, np.int64)
        elif wanted.type == "text":
            if all(type(one) is str and one.isascii() and one.strip() for one in given):
                return np.array(given, object)
        elif wanted.type == "boolean" and all(type(one) is bool for one in given):
            return np.array(given)
    elif (
        type(given) is list and wanted.type in ("float64", "int64") and set(map(type, given)) <= {float, int}
    ):
        numbers = np.array(given)
        given = numbers if numbers.dtype.kind in "if" and np.abs(numbers).max(initial=0) < _EXACT else given
    return conform(as_column(given, wanted), wanted)


def _is_plain_number(value: Any, whole: bool) -> bool:
    if type(value) is float:
        return -LARGEST <= value <= LARGEST and (not whole or value.is_integer())
    return type(value) is int and -_EXACT < value < _EXACT
