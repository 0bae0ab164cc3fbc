"""Finding the header among a file's first records, and naming the columns."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import fold, quoted
from meritnet.tables.column_profiles import MISSING_WORDS
from meritnet.tables.table import ReadOptions

SAMPLE_RECORDS = 200  # the layout is found from this many records
MAX_TITLE_RECORDS = 30
_VALUE = re.compile(r"[-+−$€£(\s]*[.,]?\d[\d\s.,:/'’TZ+-]*(e[-+]?\d+)?[\s%$€£)]*|true|false", re.IGNORECASE)
_UNNAMED = re.compile(r"(unnamed: \d+)?")


@dataclass(frozen=True)
class Layout:
    names: list[str]
    unnamed: frozenset[str]  # columns that have no name in the file
    required_cells: int  # a row with fewer cells is an error
    titles: int  # records above the header
    has_header: bool

    @property
    def first_row(self) -> int:
        return self.titles + self.has_header


def find_layout(records: Sequence[list[str]], options: ReadOptions, path: Path) -> Layout:
    """`records` are the first ones that are not blank, with their cells stripped."""
    if not records:
        raise UsageError(f"{path} is empty")
    known_names = options.known_names
    is_expected = options.is_header is not None and options.is_header(records[0])
    position = 0 if is_expected else _count_titles(records, known_names)
    if options.titles_may_name_columns and not is_expected:
        position += _titles_that_name_a_column(records[position:], known_names)
    first, rest = records[position], records[position + 1 :]
    if len(first) > limits.MAX_COLUMNS:
        raise UsageError(f"{path} has {len(first):,} columns, over the limit of {limits.MAX_COLUMNS:,}")
    if not (is_expected or _is_header(first, rest, known_names)):
        width = max(_filled_width(record) for record in records[position:] if len(record) == len(first))
        names = [str(number + 1) for number in range(len(first))]
        return Layout(names, frozenset(names[width:]), width, position, has_header=False)
    one_cell_short = rest and all(_filled_width(record) == len(first) + 1 for record in rest)
    if one_cell_short and all(record[0] == str(number) for number, record in enumerate(rest, start=1)):
        first = ["", *first]  # R writes no header cell over its row names
    unnamed = {str(number + 1) for number, cell in enumerate(first) if _UNNAMED.fullmatch(fold(cell))}
    names = [str(number + 1) if str(number + 1) in unnamed else cell for number, cell in enumerate(first)]
    if first[0] == "" and "1" in first:
        names[0] = "index"
        unnamed = unnamed - {"1"} | {"index"}
    for name, times in Counter(names).items():
        if times > 1:
            raise UsageError(
                f"{path}: the header names {times} columns {quoted(name)}; give each its own name"
            )
    return Layout(names, frozenset(unnamed), _filled_width(first), position, has_header=True)


def _filled_width(record: list[str]) -> int:
    """The record's length without trailing empty cells."""
    return next((place + 1 for place in range(len(record) - 1, -1, -1) if record[place]), 0)


def _count_titles(records: Sequence[list[str]], known_names: frozenset[str]) -> int:
    body = records[len(records) // 2 :]
    width = Counter(map(_filled_width, body)).most_common(1)[0][0]
    head = records[:MAX_TITLE_RECORDS]
    for position, record in enumerate(head):
        if _names_a_column(record, known_names) and 2 * _filled_width(record) > width:
            return position
    for position, record in enumerate(head[: len(records) - 1]):
        following, rest = records[position + 1], records[position + 2 :]
        if _filled_width(record) < _filled_width(following) and _has_words_above_values(following, rest):
            continue  # a title, since a wider header follows
        if _filled_width(record) != 1 or width == 1 or _VALUE.fullmatch(record[0]):
            return position
        # One cell of text is a title, unless it may be a row whose other cells are empty.
        if len(record) > 1 and _filled_width(following) != 1 and not _is_header(following, rest, known_names):
            return position
    return min(len(records), MAX_TITLE_RECORDS) - 1


def _titles_that_name_a_column(records: Sequence[list[str]], known_names: frozenset[str]) -> int:
    """A title such as "Churned, by month" looks like the header, until a better one follows it."""
    for position, record in enumerate(records[1:MAX_TITLE_RECORDS], start=1):
        rest, width = records[position + 1 :], _filled_width(record)
        if _names_a_column(record, known_names) and list(map(fold, record)) != list(map(fold, records[0])):
            is_wider = width > _filled_width(records[0]) and _is_header(record, rest, frozenset())
            if rest and (is_wider or (position == 1 and _has_words_above_values(record, rest))):
                return position
        if width > 1 and width >= _filled_width(records[-1]):
            break
    return 0


def has_value_columns(records: Sequence[list[str]]) -> bool:
    return bool(_value_columns(len(records[-1]), records))


def _names_a_column(record: list[str], known_names: frozenset[str]) -> bool:
    return any(fold(cell) in known_names for cell in record)


def _value_columns(width: int, rest: Sequence[list[str]]) -> list[int]:
    """The columns that mostly hold numbers, dates or booleans."""
    places = []
    for place in range(width):
        cells = [row[place] for row in rest[:50] if place < len(row)]
        cells = [cell for cell in cells if cell.casefold() not in MISSING_WORDS]
        if cells and 2 * sum(bool(_VALUE.fullmatch(cell)) for cell in cells) > len(cells):
            places.append(place)
    return places


def _has_words_above_values(record: list[str], rest: Sequence[list[str]]) -> bool:
    """Whether it has words above at least half of the value columns. One typing error makes no header."""
    cells = [record[place] for place in _value_columns(len(record), rest)]
    words = sum(not _VALUE.fullmatch(cell) and cell.casefold() not in MISSING_WORDS for cell in cells)
    return words > 0 and 2 * words >= sum(map(bool, cells))


def _is_header(record: list[str], rest: Sequence[list[str]], known_names: frozenset[str]) -> bool:
    if _names_a_column(record, known_names) or _has_words_above_values(record, rest):
        return True
    filled = [cell for cell in record if cell]
    if (len(filled) > 2 or not record[0]) and filled == [str(number) for number in range(len(filled))]:
        return True  # pandas' names for columns that had none
    if any(record[place] for place in _value_columns(len(record), rest)):
        return False
    # All columns are text. The record is a header if none of its cells is repeated below it.
    return not any(cell and cell == below for row in rest for cell, below in zip(record, row, strict=False))
