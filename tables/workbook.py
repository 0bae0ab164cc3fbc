"""A spreadsheet workbook as a table."""

from pathlib import Path

import fastexcel
import polars as pl

from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import fold, printable, quoted
from meritnet.tables.delimited import strip_cells
from meritnet.tables.layout import MAX_TITLE_RECORDS, SAMPLE_RECORDS, find_layout
from meritnet.tables.table import Origin, ReadOptions, Table
from meritnet.tables.text_table import build_table
from meritnet.tables.type_inference import TypeInferrer


def read_workbook(path: Path, inferrer: TypeInferrer) -> Table:
    options = inferrer.options
    try:
        book = fastexcel.read_excel(path)
        name, filled_sheets = _choose_sheet(book, options)
        cells, rows, written = _read_cells(book, name)
    except fastexcel.FastExcelError as error:
        raise UsageError(f"{path} cannot be read as a workbook ({printable(error, 100)})") from None
    head = cells.head(SAMPLE_RECORDS).fill_null("").rows()
    layout = find_layout(list(map(list, head)), options, path)
    inferrer.from_workbook = True
    if filled_sheets > 1:
        inferrer.notes.append(f"of its {filled_sheets} sheets, {quoted(name)} is read")
    columns = dict(zip(layout.names, cells[layout.first_row :], strict=True))
    table = build_table(columns, Origin(path, rows[layout.first_row :].to_numpy(), "row"), layout, inferrer)
    places = dict(zip(layout.names, map(int, cells.columns), strict=True))
    table.written = lambda column: written[places[column]].gather(table.origin.numbers - 1).to_list()
    return table


def _choose_sheet(book: fastexcel.ExcelReader, options: ReadOptions) -> tuple[str, int]:
    """The first visible sheet that names a wanted column, or else the first with a table on it."""
    found = {}
    for name in book.sheet_names:
        sheet = book.load_sheet(name, header_row=None, n_rows=MAX_TITLE_RECORDS, dtypes="string")
        if sheet.visible == "visible" and sheet.height and sheet.width:
            words = {fold(cell) for row in sheet.to_polars().iter_rows() for cell in row if cell}
            found[name] = (len(words & options.known_names), sheet.height > 1)
    return max(found, key=found.__getitem__, default=book.sheet_names[0]), len(found)


def _read_cells(book: fastexcel.ExcelReader, name: str) -> tuple[pl.DataFrame, pl.Series, list[pl.Series]]:
    """The trimmed cells, their rows' numbers, and the sheet's columns as they are."""
    texts = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
    numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    if texts.is_empty():
        return pl.DataFrame(), pl.Series(dtype=pl.Int64), []
    columns = []
    for text, number in zip(texts, numbers, strict=True):
        # Read as text, a number is rounded to nine decimals. Such cells are taken from the numbers.
        rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
        columns.append(number.cast(pl.String).zip_with(rounded, text))
    cells, rows = strip_cells(pl.DataFrame(columns), pl.int_range(1, texts.height + 1, eager=True))
    return pl.DataFrame({str(place): one for place, one in enumerate(cells) if one.count()}), rows, columns
