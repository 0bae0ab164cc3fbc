"""A spreadsheet workbook as a table."""

from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import printable, quoted
from meritnet.tables.cells import CellReader
from meritnet.tables.delimited import SAMPLE_RECORDS, Block, without_empty_rows
from meritnet.tables.layout import MAX_TITLE_RECORDS, find_layout
from meritnet.tables.table import Origin, ReadOptions, Table, fold
from meritnet.tables.text_table import finish_table


def read_workbook(path: Path, options: ReadOptions) -> Table:
    try:
        book = fastexcel.read_excel(path)
        name, filled_sheets = _choose_sheet(book, options)
        block = _cells(book, name)
    except fastexcel.FastExcelError as error:
        raise UsageError(f"{path} cannot be read as a workbook ({printable(error, 100)})") from None
    head = zip(*(cells[:SAMPLE_RECORDS].fill_null("") for cells in block.cells), strict=True)
    layout = find_layout(list(map(list, head)), options.known_names, path)
    reader = CellReader(options, default_decimal=".", has_typed_cells=True)
    if filled_sheets > 1:
        reader.notes.append(f"of its {filled_sheets} sheets, {quoted(name)} is read")
    columns = {
        column: cells[layout.first_row :] for column, cells in zip(layout.names, block.cells, strict=True)
    }
    return finish_table(columns, Origin(path, block.lines[layout.first_row :], "row"), layout, reader)


def _choose_sheet(book: fastexcel.ExcelReader, options: ReadOptions) -> tuple[str, int]:
    """The first visible sheet that names a wanted column, or else the first with a table on it."""
    found = {}
    for name in book.sheet_names:
        sheet = book.load_sheet(name, header_row=None, n_rows=MAX_TITLE_RECORDS, dtypes="string")
        if sheet.visible == "visible" and sheet.height and sheet.width:
            words = {fold(cell) for row in sheet.to_polars().iter_rows() for cell in row if cell}
            found[name] = (len(words & options.known_names), sheet.height > 1)
    return max(found, key=found.__getitem__, default=book.sheet_names[0]), len(found)


def _cells(book: fastexcel.ExcelReader, name: str) -> Block:
    texts = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
    numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    if texts.is_empty():
        return Block([], np.empty(0, np.int64))
    cells = []
    for text, number in zip(texts, numbers, strict=True):
        # As text, a number is cut to nine decimals.
        rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
        cells.append(number.cast(pl.String).zip_with(rounded, text))
    block = without_empty_rows(Block(cells, np.arange(1, texts.height + 1)))
    return Block([column for column in block.cells if column.null_count() < len(column)], block.lines)
