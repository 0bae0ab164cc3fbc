"""Cells that hold spans or boxes, in the spellings of other tools, and the texts that spans point into."""

import ast
import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl

from meritnet.protocol import limits
from meritnet.protocol.text import fold
from meritnet.tables.json_values import json_text
from meritnet.tables.table import ReadOptions, Table, family

TEXT, IMAGE, LABEL, ID = "text", "image", "label", "id"  # the columns of formats that name none themselves
ENTITIES = "entities"  # spaCy's key
_SYNONYMS = {"start_offset": "start", "end_offset": "end"}  # doccano's
_NO_ITEMS = re.compile(rf"""\s*(\{{\s*["']{ENTITIES}["']\s*:\s*)?\[\s*\]\s*\}}?\s*""")


def holds_spans(cells: Iterable[Any]) -> bool:
    return _is_span(_first_item(cells))


def holds_marks(cells: Iterable[Any]) -> bool:
    first = _first_item(cells)
    return _is_span(first) or (isinstance(first, dict) and first.keys() >= {"x", "width", "label"})


def with_plain_marks(table: Table, options: ReadOptions) -> Table:
    """Labels in the one form that the kinds read. Beside spans, texts keep their spaces and line ends."""
    plain, has_offsets = {}, options.has_offsets
    for name in filter(options.is_label, table.columns):
        if family(table.columns[name]) == "text" and holds_marks(cells := table.series(name)):
            has_offsets |= holds_spans(cells)
            plain[name] = pl.Series(name, list(map(_plain_cell, cells)), pl.String)
    texts = _texts_as_written(table, options, table.written) if has_offsets and table.written else {}
    # Row keys stay as they would be without spans, so a row is the same before and after it gets its label.
    for_keys = table.for_keys or (Table(table.columns, table.origin) if texts else None)
    return replace(table, columns=table.columns | plain | texts, for_keys=for_keys, written=None)


def _texts_as_written(
    table: Table, options: ReadOptions, written: Callable[[str], list[Any]]
) -> dict[str, pl.Series]:
    texts = {}
    for name, cells in table.columns.items():
        is_other = fold(name) in (ID, *map(fold, options.files)) or name in table.path_columns
        if options.is_label(name) or is_other or not isinstance(cells, pl.Series):
            continue
        if family(cells) == "text" or fold(name) == TEXT:  # "007" is a text too
            pairs = zip(written(name), cells.cast(pl.String), strict=True)
            own = [_as_written(raw, read, is_text=cells.dtype == pl.String) for raw, read in pairs]
            whole = pl.Series(name, own, pl.String)
            texts[name] = whole if fold(name) == TEXT else whole.set(cells.is_null(), None)
    return texts


def _as_written(raw: Any, read: str | None, is_text: bool) -> str | None:
    """Only white space may differ. Where a file's quotes are irregular, the careful reading holds."""
    if not (isinstance(raw, str) and raw.strip()):
        return read
    text = raw.encode(errors="replace").decode()
    return read if is_text and read and text.split() != read.split() else text


def _first_item(cells: Iterable[Any]) -> Any:
    for cell in cells:
        if cell is not None and not (isinstance(cell, str) and _NO_ITEMS.fullmatch(cell)):
            items = _items(cell)
            if items != []:
                return items and items[0]
    return None


def _items(cell: Any) -> list[Any] | None:
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        try:
            cell = json.loads(cell)
        except (ValueError, RecursionError):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                # pandas writes a list as Python would.
                cell = ast.literal_eval(cell.strip()) if len(cell) <= limits.MB else None
    if isinstance(cell, dict) and list(cell) == [ENTITIES]:
        cell = cell[ENTITIES]
    return cell if isinstance(cell, list) else None


def _is_span(item: Any) -> bool:
    if isinstance(item, dict):
        return {_SYNONYMS.get(key, key) for key in item} >= {"start", "end", "label"}
    is_triple = isinstance(item, list | tuple) and len(item) == 3
    return is_triple and all(str(one).isdecimal() for one in item[:2]) and isinstance(item[2], str)


def _plain_cell(cell: str | None) -> str | None:
    """What is not understood stays as it is, for the kind to refuse."""
    items = _items(cell)
    return cell if items is None else json_text(list(map(_plain_item, items)))


def _plain_item(item: Any) -> Any:
    if isinstance(item, dict):
        return {_SYNONYMS.get(key, key): value for key, value in item.items() if isinstance(key, str)}
    if _is_span(item):  # a list in Parquet has one type, so there the offsets are texts
        with suppress(ValueError):
            return [int(item[0]), int(item[1]), item[2]]
    return item
