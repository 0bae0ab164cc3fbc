"""Building a table from text cells."""

import csv
import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import polars as pl

from meritnet.protocol.text import counted, quoted
from meritnet.tables.delimited import Block, DelimitedFile
from meritnet.tables.layout import Layout
from meritnet.tables.table import Origin, Table
from meritnet.tables.type_inference import TypeInferrer


def read_delimited(source: DelimitedFile, inferrer: TypeInferrer) -> Table:
    file = source.file
    inferrer.separator, inferrer.default_decimal = source.separator, None if source.separator == ";" else "."
    columns, lines = _read_columns(source, inferrer)
    if file.encoding == "cp1252":
        inferrer.notes.append("it is not UTF-8, so it is read as Windows-1252")
    table = build_table(columns, Origin(file.path, lines.to_numpy()), source.layout, inferrer)
    rows = cache(lambda: _rows_as_written(source, lines.to_list()))
    table.written = lambda name: [row.get(name) for row in rows()]
    return table


def _rows_as_written(source: DelimitedFile, starts: list[int]) -> list[dict[str, str]]:
    """The rows that start on these lines, with their spaces and their own line ends."""
    lines, separator = list(io.StringIO(source.file.whole(), newline="")), source.separator
    # If even the header has a space after each separator, those spaces are no part of the cells.
    above = "".join(lines[: starts[0] - 1]).rstrip().rpartition("\n")[2] if starts else ""
    is_padded = separator == " " or f"{separator} " in above
    rows = []
    for start, end in pairwise([*starts, len(lines) + 1]):
        own = lines[start - 1 : end - 1]
        try:
            cells = next(csv.reader(own, delimiter=separator, skipinitialspace=is_padded, strict=True))
        except csv.Error:
            cells = []
        rows.append(
            dict(zip(source.layout.names, cells or own[0].rstrip("\r\n").split(separator), strict=False))
        )
    return rows


def build_table(
    columns: dict[str, pl.Series], origin: Origin, layout: Layout, inferrer: TypeInferrer
) -> Table:
    for name in layout.unnamed:
        if not columns[name].count():
            del columns[name]
    table = inferrer.infer_table(columns, origin)
    first, known = layout.names[0], inferrer.options.format
    was_index = known and known.index_column == first  # appended rows may count from 0 again
    is_unnamed = first in layout.unnamed and first in columns
    if is_unnamed and (was_index or columns[first].n_unique() == len(table)):
        table.index_column = first
        table.notes.append(
            f"its first column has no name, so it is taken for an index, {quoted(first)}, and is no feature"
        )
    if layout.titles:
        table.notes.append(f"{counted(layout.titles, origin.unit)} of title above the table skipped")
    if not layout.has_header:
        table.has_header = False
        table.notes.append("it has no header, so its columns are named by position, from 1")
    return table


def _read_columns(source: DelimitedFile, inferrer: TypeInferrer) -> tuple[dict[str, pl.Series], pl.Series]:
    """The columns and each row's line. Plain numbers are converted block by block, to save memory."""
    names = source.layout.names
    parts: dict[str, list[pl.Series]] = {name: [] for name in names}
    text_columns = set[str]()
    lines = pl.Series(dtype=pl.Int64)
    for block, starts in _prefetch(source.blocks()):
        cells = dict(zip(names, block, strict=True))
        numbers = inferrer.read_plain_numbers(
            {name: cells[name] for name in names if name not in text_columns}
        )
        text_columns |= cells.keys() - numbers.keys()
        for name, values in (cells | numbers).items():
            parts[name].append(values)
        lines.append(starts)
        source.file.log_progress(len(lines))
    # If a column began with numbers and turned out to be text, its text must be read again.
    if reread := {name for name in text_columns if parts[name][0].dtype != pl.String}:
        parts |= {name: [] for name in reread}
        for block, _ in source.blocks():
            for name, values in zip(names, block, strict=True):
                if name in reread:
                    parts[name].append(values)
    return {name: _concat(parts[name]) for name in names}, lines


def _prefetch(blocks: Iterator[Block]) -> Iterator[Block]:
    """Parse the next block on another thread while the caller works on this one."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(next, blocks, None)
        while (block := future.result()) is not None:
            future = executor.submit(next, blocks, None)
            yield block


def _concat(parts: list[pl.Series]) -> pl.Series:
    if not parts:
        return pl.Series(dtype=pl.String)
    if len(parts) > 1 and any(part.dtype == pl.Float64 for part in parts):
        parts = [part.cast(pl.Float64) for part in parts]
    joined = pl.concat(parts, rechunk=False) if len(parts) > 1 else parts[0]
    return joined if joined.count() else joined.cast(pl.String)
