"""A delimited text file as a table."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from meritnet.protocol.text import counted, quoted
from meritnet.tables.cells import CellReader
from meritnet.tables.decoding import TextFile
from meritnet.tables.delimited import Block, DelimitedFile
from meritnet.tables.layout import Layout
from meritnet.tables.table import Origin, ReadOptions, Table

Progress = Callable[[int], None]  # called with the number of rows read so far


def read_delimited(file: TextFile, options: ReadOptions, progress: Progress) -> Table:
    source = DelimitedFile(file, options.known_names)
    names = source.layout.names
    reader = CellReader(options, default_decimal=None if source.separator == ";" else ".")
    parts: list[list[pl.Series]] = [[] for _ in names]
    as_text: set[int] = set()
    reread: set[int] = set()  # columns that began as plain numbers, whose text was not kept
    lines = [np.empty(0, np.int64)]
    for block in _one_ahead(source.blocks()):
        for place, cells in enumerate(block.cells):
            values = None if place in as_text else reader.read_plain(names[place], cells)
            if values is None and place not in as_text:
                as_text.add(place)
                if parts[place]:
                    reread.add(place)
            if place not in reread:
                parts[place].append(cells if values is None else values)
        lines.append(block.lines)
        progress(sum(map(len, lines)))
    for place in reread:
        parts[place] = []
    for block in source.blocks() if reread else ():
        for place in reread:
            parts[place].append(block.cells[place])
    columns = {name: _join(parts[place]) for place, name in enumerate(names)}
    del parts
    if file.encoding == "cp1252":
        reader.notes.append("it is not UTF-8, so it is read as Windows-1252")
    return finish_table(columns, Origin(file.path, np.concatenate(lines)), source.layout, reader)


def finish_table(columns: dict[str, pl.Series], origin: Origin, layout: Layout, reader: CellReader) -> Table:
    for name in layout.unnamed:
        if columns[name].null_count() == len(columns[name]):
            del columns[name]
    reader.read_all(columns, origin)
    table = Table(dict(columns), origin, notes=reader.notes)
    first = layout.names[0]
    if first in layout.unnamed and first in columns and columns[first].n_unique() == len(table):
        table.index_column = first
        table.notes.append(
            f"its first column has no name, so it is taken for an index, {quoted(first)}, and is no feature"
        )
    if layout.titles:
        table.notes.append(f"{counted(layout.titles, origin.unit)} of title above the table skipped")
    if not layout.has_header:
        table.notes.append("it has no header, so its columns are named by position, from 1")
    return table


def _one_ahead(blocks: Iterator[Block]) -> Iterator[Block]:
    """Cuts the next block on another thread while the caller types this one."""
    with ThreadPoolExecutor(1) as cutter:
        coming = cutter.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = cutter.submit(next, blocks, None)
            yield block


def _join(parts: list[pl.Series]) -> pl.Series:
    if any(part.dtype == pl.Float64 for part in parts):
        parts = [part.cast(pl.Float64) for part in parts]
    joined = pl.concat(parts, rechunk=False) if parts else pl.Series(dtype=pl.String)
    return joined.cast(pl.String) if joined.null_count() == len(joined) else joined
