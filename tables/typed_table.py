"""Formats that carry their own types: Parquet and npz."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import printable, quoted
from meritnet.tables import embedded_files
from meritnet.tables.table import Origin, ReadOptions, Table, Values, family

_PANDAS_INDEX = "__index_level_0__"


def read_parquet(path: Path, options: ReadOptions) -> Table:
    try:
        with path.open("rb") as file:  # as a path, Polars would read brackets in the name as a pattern
            frame = pl.read_parquet(file)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise UsageError(
            f"{path} is a damaged or incomplete Parquet file ({printable(error, 100)})"
        ) from None
    origin = Origin(path, np.arange(1, frame.height + 1), "row")
    columns = {series.name: normalize_type(series, options, origin) for series in frame}
    paths = [one.name for one in frame if one.dtype.is_nested() and family(columns[one.name]) == "text"]
    return Table(
        columns,
        origin,
        _PANDAS_INDEX if _PANDAS_INDEX in columns else None,
        path_columns=[name for name in paths if _read_files(frame[name], options) is not None],
    )


def read_npz(path: Path, options: ReadOptions) -> Table:
    arrays: dict[str, NDArray[Any]] = {}
    name = ""
    try:
        with np.load(path, allow_pickle=False) as archive:
            for name in archive.files:
                arrays[name] = np.asarray(archive[name])
    except (ValueError, MemoryError, EOFError, zipfile.BadZipFile, zlib.error):
        problem = "is damaged, or holds Python objects, which are not safe to load; save text with dtype=str"
        raise UsageError(f"{path}: the array {quoted(name)} {problem}") from None
    lengths = {name: len(array) if array.ndim else 0 for name, array in arrays.items()}
    if len(set(lengths.values())) != 1 or 0 in lengths.values():
        sizes = ", ".join(f"{quoted(name)} {array.shape}" for name, array in list(arrays.items())[:6])
        raise UsageError(f"{path}: every array needs one entry a row, but it holds {sizes or 'none'}")
    origin = Origin(path, np.arange(1, max(lengths.values()) + 1), "row")
    return Table({name: from_array(name, array, options, origin) for name, array in arrays.items()}, origin)


def from_array(name: str, array: NDArray[Any], options: ReadOptions, origin: Origin) -> Values:
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    kind = array.dtype.kind
    if kind not in ("biufUSM" if array.ndim == 1 else "biuf") or array.ndim > limits.MAX_DIMENSIONS:
        raise UsageError(
            f"{origin.path}: the array {quoted(name)} of {array.dtype} and shape {array.shape} cannot be sent"
        )
    if array.ndim > 1:
        return array
    if kind == "S":
        array = np.char.decode(array, errors="replace")
    return normalize_type(pl.Series(name, array.astype("M8[us]") if kind == "M" else array), options, origin)


def normalize_type(series: pl.Series, options: ReadOptions, origin: Origin) -> Values:
    """Convert a column to one of the types that a text file can give, or to a tensor."""
    dtype = series.dtype
    if dtype.is_decimal() or dtype in (pl.Int128, pl.Float16):
        series = series.cast(pl.String if options.is_text(series.name) else pl.Float64)
    elif isinstance(dtype, pl.Datetime):
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    elif isinstance(dtype, pl.Duration):
        series = series.dt.total_microseconds() / 1e6
    elif dtype in (pl.Categorical, pl.Time, pl.Null) or isinstance(dtype, pl.Enum):
        series = series.cast(pl.String)
    elif dtype.is_nested() or dtype == pl.Binary:
        if not options.is_used(series.name) and not options.is_text(series.name):
            return unread(series.name, len(series))
        if options.is_label(series.name) and dtype != pl.Binary:
            return lists_as_text(series.name, series.to_list())
        if (files := _read_files(series, options)) is not None:
            return files
        if options.is_text(series.name):
            return pl.Series(series.name, list(map(str, series.to_list())))
        return as_tensor(series.name, series.to_list(), origin)
    if series.dtype.is_float():
        series = series.fill_nan(None)
    if options.is_text(series.name):
        whole = series.dtype.is_float() and (series == series.round()).all() and (series.abs() < 2**53).all()
        series = (series.cast(pl.Int64) if whole else series).cast(pl.String)
    words = pl.Series(options.missing_in(series.name), dtype=pl.String)
    if series.dtype == pl.String:
        absent = series.str.strip_chars().is_in(["", *words])
    elif len(words) and series.dtype.is_numeric():
        absent = series.cast(pl.Float64).is_in(words.cast(pl.Float64, strict=False).drop_nulls().to_list())
    else:
        return series
    return series.set(absent.fill_null(False), None)


def _read_files(series: pl.Series, options: ReadOptions) -> pl.Series | None:
    may_hold_files = options.may_hold_files(series.name, series.dtype == pl.Binary)
    return embedded_files.read_column(series) if may_hold_files else None


def unread(name: str, rows: int) -> pl.Series:
    """In place of a nested column that nothing uses."""
    return pl.repeat(None, rows, dtype=pl.String, eager=True).alias(name)


def lists_as_text(name: str, entries: list[Any]) -> pl.Series:
    """Labels that are lists, as JSON. SQuAD has its accepted answers under the key "text"."""
    lists = (entry.get("text", entry) if isinstance(entry, dict) else entry for entry in entries)
    cells = (
        json.dumps(entry, ensure_ascii=False, default=str) if isinstance(entry, list | dict) else entry
        for entry in lists
    )
    texts = [None if cell is None else str(cell).encode(errors="replace").decode() for cell in cells]
    return pl.Series(name, texts, dtype=pl.String)


def as_tensor(name: str, entries: list[Any], origin: Origin) -> NDArray[Any]:
    arrays = []
    for row, entry in enumerate(entries):
        try:
            arrays.append(np.asarray(entry))
            fits = arrays[-1].dtype.kind in "biuf" and arrays[-1].shape == arrays[0].shape
        except ValueError:
            fits = False
        if not fits or not 0 < arrays[-1].ndim < limits.MAX_DIMENSIONS:
            problem = "a nested value must be a list of numbers, of one shape in every row"
            raise origin.error(
                row, name, f"{problem}; flatten the column, or leave it out with `drop` (--drop)"
            )
    return np.stack(arrays) if arrays else np.empty((0, 0))
