"""Finding a task's columns among a customer's, and checking their values."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from meritnet.protocol.clients.request_rows import row_count
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, fold, listed
from meritnet.protocol.wire.column_types import LARGEST, MissingValue, WrongValue, as_column, conform
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.messages import ColumnType

log = logging.getLogger("meritnet.ask")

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
    names = _own_names(rows, wanted, task)
    columns = {one.name: _typed(rows[name], one) for one, name in zip(wanted, names, strict=True)}
    if len(lengths := set(map(len, columns.values()))) > 1:
        raise UsageError(f"the columns have different lengths: {listed(sorted(lengths))}")
    return columns


def complete_rows(
    rows: Any, wanted: Sequence[ColumnType], task: str, describe: Callable[[WrongValue], str] = str
) -> tuple[dict[str, Array], set[int]]:
    """As `typed_columns`, but rows that lack a value which the task needs are left out, unless all do.

    Also returns their places. Any other wrong value still fails all, since it mostly shows a misread column.
    """
    with suppress(MissingValue):
        return typed_columns(rows, wanted, task), set()
    columns = typed_columns(rows, [one.model_copy(update={"missing": True}) for one in wanted], task)
    problems = []
    for one, name in zip(wanted, _own_names(rows, wanted, task), strict=True):
        try:
            _typed(rows[name], one)
        except MissingValue as problem:
            problems.append(problem)
    left_out = {row for problem in problems for row in problem.rows}
    first = min(problems, key=lambda problem: problem.rows[0])
    if len(left_out) == row_count(columns):
        raise first
    log.warning(
        "%s; %s with a missing value will get no answer", describe(first), counted(len(left_out), "row")
    )
    return {
        one.name: conform(np.delete(columns[one.name], list(left_out), 0), one) for one in wanted
    }, left_out


def _own_names(rows: Any, wanted: Sequence[ColumnType], task: str) -> list[Any]:
    if not isinstance(rows, Mapping) and not hasattr(rows, "columns"):
        raise UsageError(f"the rows must be a data frame or a dict of columns, not a {type(rows).__name__}")
    return find_columns(rows if isinstance(rows, Mapping) else dict.fromkeys(rows.columns), wanted, task)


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
