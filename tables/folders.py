"""Data that changes over time: a file that grows, or a folder that gains files."""

import itertools
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError, file_errors
from meritnet.protocol.text import quoted
from meritnet.tables.class_folders import class_files
from meritnet.tables.source import Frame, Source
from meritnet.tables.suffixes import TABLE_SUFFIXES
from meritnet.tables.table import Origin, Table, Values, family

Stamp = tuple[int, int, int] | None  # changes whenever the file does


def stamp_of(path: Source) -> Stamp:
    if isinstance(path, Frame):
        return 0, 1, 0  # it is read once
    try:
        status = path.stat()
        if path.is_dir():
            return status.st_ino, 1, hash(tuple((file, stamp_of(file)) for file in class_files(path)))
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def data_files(data: Path, besides: Container[Source]) -> list[Path]:
    """A folder's tables, without the hidden ones and those that an editor has open."""
    with file_errors(f"cannot read {data}"):
        visible = (path for path in data.iterdir() if path.name[0] not in ".~")
        names = sorted(path for path in visible if path.suffix.lower() in TABLE_SUFFIXES)
    if len(names) > limits.MAX_DATA_FILES:
        raise UsageError(f"{data} holds over {limits.MAX_DATA_FILES:,} files; move the used ones away")
    return [path for path in names if path.resolve() not in besides and path.is_file()]


def join_tables(data: Source, tables: Mapping[Source, Table], labels: Sequence[str]) -> Table:
    """A folder's tables as one. Each has the first one's columns, though the label may be left out."""
    if data in tables:
        return tables[data]
    if not tables:
        hint = "a folder with a subfolder for each class needs no `label`"
        raise UsageError(f"{data} holds no table yet; put the first one there ({hint})")
    parts = [table for table in tables.values() if len(table)] or list(tables.values())
    names = [name for name in parts[0].columns if name != parts[0].index_column]
    names += [name for name in labels if not parts[0].match(name) and any(one.match(name) for one in parts)]
    optional = {parts[0].match(name) or name for name in labels}
    columns = {name: _join_column(name, parts, required=name not in optional) for name in names}
    numbers = np.concatenate([table.origin.numbers for table in parts])
    origin = Origin(data, numbers, parts=tuple((table.origin, len(table)) for table in parts))
    notes = list(dict.fromkeys(note for table in parts for note in table.notes))
    joined = Table(columns, origin, notes=notes, kept_missing_words=any(t.kept_missing_words for t in parts))
    joined.path_columns = parts[0].path_columns
    joined.date_formats = {name: form for table in parts[::-1] for name, form in table.date_formats.items()}
    for table, start in zip(parts, itertools.accumulate(map(len, parts), initial=0), strict=False):
        joined.bad_rows += [replace(bad, rows=bad.rows + start) for bad in table.bad_rows]
    if any(table.for_keys for table in parts):
        earlier = {path: table.keyed for path, table in tables.items()}
        joined.for_keys = join_tables(data, earlier, labels)
    return joined


def _join_column(name: str, tables: list[Table], required: bool) -> Values:
    parts: list[Values] = []
    kind = "empty"
    for table in tables:
        column = table.find(name, "rows of its folder") if required else table.match(name)
        parts.append(table.columns[column] if column else pl.Series([None] * len(table)))
        found = family(parts[-1])
        if "empty" not in (kind, found) and (found != kind or parts[-1].shape[1:] != parts[0].shape[1:]):
            problem = f"column {quoted(name)} holds {found}, unlike the {kind} of the other files"
            raise table.error(f"{problem}; see `text`")
        kind = found if kind == "empty" else kind
    if kind == "tensors":
        return np.concatenate(parts)
    series = [part for part in parts if isinstance(part, pl.Series)]
    typed = [part.clear().alias(name).to_frame() for part in series if family(part) == kind]
    dtype = pl.concat(typed, how="vertical_relaxed")[name].dtype
    return pl.concat([part.cast(dtype, strict=False).alias(name) for part in series])
