"""A column of labels as classes or numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meritnet.coordinator.domain.classes import UNKNOWN, ClassIndex, class_key
from meritnet.coordinator.domain.rules import ClassName, Kind
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import listed, quoted
from meritnet.tables import numbers
from meritnet.tables.table import Table

MAX_WHOLE_CLASSES = 20
MAX_LABEL = 1e100  # whose square can still be summed


def infer_kind(values: pl.Series) -> Kind:
    if not values.dtype.is_numeric():
        return "classification"
    distinct = values.drop_nulls().unique()
    few_and_whole = len(distinct) <= MAX_WHOLE_CLASSES and (distinct == distinct.round()).all()
    return "classification" if few_and_whole else "regression"


def find_classes(table: Table, column: str) -> list[ClassName]:
    """In order, each in its commonest spelling."""
    counts = (
        table.series(column)
        .drop_nulls()
        .alias("class")
        .value_counts()
        .sort(["count", "class"], descending=[True, False])
    )
    spellings: dict[str, ClassName] = {}
    for value in counts["class"][: 2 * limits.MAX_CLASSES]:
        spellings.setdefault(class_key(value), _plain(value))
    if len(spellings) > limits.MAX_CLASSES or any(len(key) > limits.MAX_CLASS_CHARS for key in spellings):
        raise UsageError(
            f"{table.path}: column {quoted(column)} cannot be classes, "
            f"of which there may be {limits.MAX_CLASSES:,} with {limits.MAX_CLASS_CHARS} characters each; "
            "is it the label, and is the kind right?"
        )
    return sorted(
        spellings.values(), key=lambda name: (1, class_key(name)) if isinstance(name, str) else (0, name)
    )


def read_labels(table: Table, column: str, classes: Sequence[ClassName] | None) -> NDArray[Any]:
    """Class codes with UNKNOWN for a missing label, or with no classes, floats with NaN."""
    values = table.series(column)
    if values.null_count() == len(values):
        return no_labels(len(values), classes)
    return (
        _read_numbers(table, column, values)
        if classes is None
        else _read_classes(table, column, values, classes)
    )


def no_labels(rows: int, classes: Sequence[ClassName] | None) -> NDArray[Any]:
    return np.full(rows, np.nan) if classes is None else np.full(rows, UNKNOWN, np.int32)


def _plain(value: Any) -> ClassName:
    if isinstance(value, bool | str):
        return value
    if not isinstance(value, int | float) or abs(value) >= 2**53:
        return str(value)
    return int(value) if value == int(value) else value


def _read_classes(
    table: Table, column: str, values: pl.Series, classes: Sequence[ClassName]
) -> NDArray[np.int32]:
    index = ClassIndex(classes)
    distinct = values.drop_nulls().unique()
    lookup = pl.Series([index.code(value) for value in distinct], dtype=pl.Int32)
    codes = values.replace_strict(distinct, lookup, default=UNKNOWN, return_dtype=pl.Int32).to_numpy()
    strays = np.flatnonzero((codes == UNKNOWN) & values.is_not_null().to_numpy())
    if len(strays):
        row = int(strays[0])
        raise UsageError(
            f"{table.origin.of(row, column)}: {quoted(values[row])} is not one of the "
            f"classes {listed(classes)}; correct it, or add it to `classes` or `missing`"
        )
    return codes


def _read_numbers(table: Table, column: str, values: pl.Series) -> NDArray[np.float64]:
    if values.dtype == pl.String:
        parsed = values.cast(pl.Float64, strict=False)
        failed = parsed.is_null() & values.is_not_null()
        if failed.any():
            words = failed & ~numbers.looks_like_number(values)
            row = int((words if words.any() else failed).arg_max() or 0)
            raise UsageError(
                f"{table.origin.of(row, column)}: {quoted(values[row])} is not a number, and the task is a "
                "regression; correct it, or list it under `missing`"
            )
        values = parsed
    elif values.dtype.is_temporal():
        raise UsageError(f"{table.path}: column {quoted(column)} holds dates, and a regression needs numbers")
    labels = values.cast(pl.Float64).to_numpy()
    huge = np.flatnonzero(np.abs(labels) > MAX_LABEL)
    if len(huge):
        row = int(huge[0])
        raise UsageError(
            f"{table.origin.of(row, column)}: the label {labels[row]} is beyond ±{MAX_LABEL:g}; correct it"
        )
    return labels
