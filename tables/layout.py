"""Finding the header among a file's first records, and naming the columns."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import quoted
from meritnet.tables.cells import MISSING_WORDS
from meritnet.tables.table import fold

MAX_TITLE_RECORDS = 30
_VALUE = re.compile(r"[-+−$€£(\s]*[.,]?\d[\d\s.,:/'’TZ+-]*(e[-+]?\d+)?[\s%$€£)]*|true|false", re.IGNORECASE)
_UNNAMED = re.compile(r"(unnamed: \d+)?")


@dataclass(frozen=True)
class Layout:
    names: list[str]
    unnamed: frozenset[str]  # of those, the ones that are named by position for want of a name
    needed: int  # cells that every row must have
    titles: int  # records above the header
    has_header: bool

    @property
    def first_row(self) -> int:
        return self.titles + self.has_header


def find_layout(records: Sequence[list[str]], known_names: frozenset[str], path: Path) -> Layout:
    """`records` are the first ones that are not blank, with their cells stripped."""
    if not records:
        raise UsageError(f"{path} is empty")
    position = _first_full_record(records, known_names)
    first, rest = records[position], records[position + 1 :]
    if len(first) > limits.MAX_COLUMNS:
        raise UsageError(f"{path} has {len(first):,} columns, over the limit of {limits.MAX_COLUMNS:,}")
    if not _is_header(first, rest, known_names):
        width = max(_used(record) for record in records[position:] if len(record) == len(first))
        names = [str(number + 1) for number in range(len(first))]
        return Layout(names, frozenset(names[width:]), width, position, has_header=False)
    if (
        rest
        and all(_used(record) == len(first) + 1 for record in rest)
        and _counts_rows([row[0] for row in rest])
    ):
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
    return Layout(names, frozenset(unnamed), _used(first), position, has_header=True)


def _used(record: list[str]) -> int:
    """Its length without trailing empty cells."""
    return next((place + 1 for place in range(len(record) - 1, -1, -1) if record[place]), 0)


def _first_full_record(records: Sequence[list[str]], known_names: frozenset[str]) -> int:
    body = records[len(records) // 2 :]
    width = Counter(map(_used, body)).most_common(1)[0][0]
    head = records[:MAX_TITLE_RECORDS]
    for position, record in enumerate(head):
        if _names_a_column(record, known_names) and 2 * _used(record) > width:
            return position
    for position, record in enumerate(head[: len(records) - 1]):
        filled = sum(map(bool, record))
        following, rest = records[position + 1], records[position + 2 :]
        lone = filled == 1 and width > 1 and bool(record[0]) and not _VALUE.fullmatch(record[0])
        heads = _used(record) < _used(following) and _heads_values(following, rest)
        if not (
            heads
            or (
                lone
                and (len(record) == 1 or _used(following) == 1 or _is_header(following, rest, known_names))
            )
        ):
            return position
    return min(len(records), MAX_TITLE_RECORDS) - 1


def _names_a_column(record: list[str], known_names: frozenset[str]) -> bool:
    return any(fold(cell) in known_names for cell in record)


def _value_columns(width: int, rest: Sequence[list[str]]) -> list[int]:
    """The columns that mostly hold numbers, dates or booleans."""
    places = []
    for place in range(width):
        cells = [
            row[place] for row in rest[:50] if place < len(row) and row[place].casefold() not in MISSING_WORDS
        ]
        if cells and 2 * sum(bool(_VALUE.fullmatch(cell)) for cell in cells) > len(cells):
            places.append(place)
    return places


def _heads_values(record: list[str], rest: Sequence[list[str]]) -> bool:
    """Whether it has words above values, and in most such columns, so that one typing error is no header."""
    cells = [record[place] for place in _value_columns(len(record), rest)]
    words = sum(not _VALUE.fullmatch(cell) and cell.casefold() not in MISSING_WORDS for cell in cells)
    return words > 0 and 2 * words >= sum(map(bool, cells))


def _is_header(record: list[str], rest: Sequence[list[str]], known_names: frozenset[str]) -> bool:
    if _names_a_column(record, known_names) or _heads_values(record, rest):
        return True
    filled = [cell for cell in record if cell]
    if (len(filled) > 2 or not record[0]) and filled == [str(number) for number in range(len(filled))]:
        return True  # pandas' names for columns that had none
    if any(record[place] for place in _value_columns(len(record), rest)):
        return False
    # With text alone to go on, a header is what does not come again below.
    return not any(
        cell and cell == row[place] for row in rest for place, cell in enumerate(record[: len(row)])
    )


def _counts_rows(cells: list[str]) -> bool:
    return cells == [str(number + 1) for number in range(len(cells))]
