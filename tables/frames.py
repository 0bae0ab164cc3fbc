"""A data frame as a table. Its columns keep their own types, as those of a Parquet file do."""

from collections.abc import Mapping, Sized
from typing import Any

import numpy as np
import polars as pl

from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import listed, quoted
from meritnet.protocol.wire.column_types import is_missing
from meritnet.tables.earlier_reader import MARKS_SINCE
from meritnet.tables.marked_cells import ENTITIES
from meritnet.tables.source import Frame
from meritnet.tables.table import Origin, ReadOptions, Table, Values
from meritnet.tables.typed_table import from_array, lists_as_text, normalize_type


def read_frame(frame: Frame, options: ReadOptions) -> Table:
    content = frame.content
    names = list(content) if isinstance(content, Mapping) else list(content.columns)
    given = {str(name).strip(): content[name] for name in names}
    if len(given) < len(names):
        raise UsageError(f"{frame} has two columns with the same name")
    # A pandas index is no feature. It counts only if it is asked for by its name, as an id may be.
    if (index := getattr(getattr(content, "index", None), "name", None)) and options.is_text(str(index)):
        given.setdefault(str(index), content.index)
    for name, values in given.items():
        if isinstance(values, str | bytes | Mapping) or not isinstance(values, Sized):
            raise UsageError(f"{frame}: the column {quoted(name)} must be a list, with a value for each row")
    if not given:
        raise UsageError(f"{frame} has no column")
    if len(lengths := set(map(len, given.values()))) > 1:
        raise UsageError(f"{frame} has columns of the lengths {listed(sorted(lengths))}")
    origin = Origin(frame, np.arange(1, lengths.pop() + 1), "row")
    return Table({name: _column(name, values, options, origin) for name, values in given.items()}, origin)


def _is_nested_twice(cell: Any) -> bool:
    items = cell.get(ENTITIES) if isinstance(cell, Mapping) else cell
    return isinstance(items, list | tuple) and any(
        isinstance(one, Mapping | list | tuple | np.ndarray) for one in items
    )


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): _plain(one) for key, one in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


def _column(name: str, values: Any, options: ReadOptions, origin: Origin) -> Values:
    if isinstance(values, pl.Series):
        return normalize_type(values.alias(name), options, origin)
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind != "O" and not (values.ndim > 1 and options.is_label(name)):
        return from_array(name, np.array(values), options, origin)
    cells = [
        None if is_missing(cell) else cell.tolist() if hasattr(cell, "tolist") else cell for cell in values
    ]
    if options.is_label(name) and options.version >= MARKS_SINCE and any(map(_is_nested_twice, cells)):
        return lists_as_text(
            name, [_plain(cell) for cell in cells]
        )  # Polars would give their values one type
    try:
        series = pl.Series(name, cells, strict=False)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        series = None
    if series is None or series.dtype == pl.Object or series.null_count() > cells.count(None):
        raise UsageError(
            f"{origin.path}: the column {quoted(name)} mixes types, or holds objects that cannot be sent"
        )
    return normalize_type(series, options, origin)
