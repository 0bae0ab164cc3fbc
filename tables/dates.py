"""Dates and times as people and spreadsheets write them. Polars parses them, in the formats listed here."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meritnet.protocol.text import quoted
from meritnet.tables.column_batches import ColumnBatch, column_batches
from meritnet.tables.table import MOSTLY, Origin, ReadOptions, first_true, without_nulls

_TIME = r"(?:(?:T|,? +)(\d{1,2}:\d\d.*))?$"
# Each pattern of a date has one format, or one for each `date_order`. Spaces stand for its separators.
SHAPES: dict[str, dict[str, str]] = {
    r"\d{4}[-/.]\d\d?[-/.]\d\d?": {"": "%Y %m %d"},
    r"\d\d?\.\d\d?\.\d{4}": {"": "%d %m %Y"},
    r"\d\d?[-/]\d\d?[-/]\d{4}": {"dmy": "%d %m %Y", "mdy": "%m %d %Y"},
    r"\d\d?/\d\d?/\d\d": {"dmy": "%d %m %y", "mdy": "%m %d %y"},
    r"\d\d\.\d\d\.\d\d": {"": "%d %m %y"},
    r"\d\d?[- ][A-Za-z]{3,9}[- ]\d{4}": {"": "%d %B %Y"},
    r"\d\d?-[A-Za-z]{3}-\d\d": {"": "%d %B %y"},
    r"[A-Za-z]{3,9}\.? \d\d?,? \d{4}": {"": "%B %d %Y"},
}
# In these the day comes first, unless `date_order` is "mdy".
_DOTTED = [shape for shape in SHAPES if r"\.\d" in shape]
_FIELDS = "%Y %m %d %-m %-d %b %B %y %H %-H %I %-I %M %S %p %3f %6f".split()  # noqa: SIM905
_PART = re.compile(r"\d+|[A-Za-z]+|.")
_TIMES = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f%#z", "%H:%M%#z", "%H:%M:%S%.f %#z")


SPELLING_ROWS, GUESS_ROWS = 300, 8

Readings = dict[str, pl.Series]  # by `date_order`, with null for each cell that is no date in that order
Rows = NDArray[np.intp]


class DateParser:
    def __init__(self, options: ReadOptions) -> None:
        self.options = options

    def read_columns(self, columns: Mapping[str, pl.Series]) -> dict[str, Readings]:
        """For the columns that have held dates, or begin like dates. Times with an offset become UTC."""
        groups = defaultdict[tuple[tuple[str, ...], bool], list[str]](list)
        for name, cells in columns.items():
            known = self.options.known_format(name)
            shapes = tuple(SHAPES) if known else self.shapes_in(without_nulls(cells)[:20].to_list())
            is_month_first = "mdy" in (self.options.date_order, known and known.convention)
            if shapes:
                groups[shapes, is_month_first].append(name)
        found: dict[str, Readings] = {}
        for (shapes, is_month_first), names in groups.items():
            readings = self._read_together([columns[name] for name in names], shapes, is_month_first)
            found.update(zip(names, readings, strict=True))
        return found

    def shapes_in(self, head: list[str]) -> tuple[str, ...]:
        """Those that a column may have, going by its first cells."""
        return tuple(SHAPES) if mostly_have_shapes(head, SHAPES) else ()

    def read(self, cells: pl.Series, shapes: Iterable[str], is_month_first: bool) -> Readings:
        return read_shapes(cells.str.replace(r"(?i)\bsept\b", "Sep"), shapes, is_month_first)

    def _read_together(
        self, columns: list[pl.Series], shapes: Iterable[str], is_month_first: bool
    ) -> Iterator[Readings]:
        for batch in column_batches(columns):
            readings = self.read(batch.cells, shapes, is_month_first)
            by_order = {order: batch.of(values) for order, values in readings.items()}
            for place in range(batch.width):
                yield {order: values.column(place) for order, values in by_order.items()}


def read_shapes(cells: pl.Series, shapes: Iterable[str], is_month_first: bool) -> Readings:
    readings = dict.fromkeys(("dmy", "mdy"), _no_dates(len(cells)))
    for shape in shapes:
        pattern, formats = f"^({shape}){_TIME}", SHAPES[shape]
        if shape in _DOTTED and is_month_first:
            formats = formats | {"mdy": formats[""].replace("%d %m", "%m %d")}
        if (fits := cells.str.contains(pattern).fill_null(False)).any():
            own = cells.set(~fits, None)
            parsed = {key: _parse(own, pattern, form) for key, form in formats.items()}
            readings = {
                key: old.fill_null(parsed[key if key in parsed else ""]) for key, old in readings.items()
            }
            if any(values.null_count() == cells.null_count() for values in readings.values()):
                break
    return readings


def date_readings(cells: pl.Series) -> list[pl.Series]:
    """As text in one spelling: none unless all cells are dates, and two if day or month may come first."""
    if cells.has_nulls() or cells.is_empty() or not mostly_have_shapes(cells[:20].to_list(), SHAPES):
        return []
    spelt = cells.unique()
    whole = [dates for dates in read_shapes(spelt, SHAPES, False).values() if not dates.has_nulls()]
    distinct = whole[:1] if whole and whole[0].equals(whole[-1]) else whole
    return [cells.replace_strict(spelt, dates.cast(pl.String)) for dates in distinct]


def choose_order(
    name: str, cells: pl.Series, both: Readings, order: str | None, origin: Origin
) -> tuple[pl.Series, str | None] | None:
    """A new column's dates with the order that they have, or None if it holds something else."""
    readings = {order: both[order]} if order else both
    best = min(readings.values(), key=pl.Series.null_count)
    if failed := best.null_count() - cells.null_count():
        if failed > (1 - MOSTLY) * cells.count() and not order:
            return None
        row = first_true(best.is_null() & cells.is_not_null())
        way_out = "correct it, or list the column under `text`"
        raise origin.error(row, name, f"{quoted(cells[row])} is not a date like the others; {way_out}")
    *_, last = [key for key in readings if readings[key].null_count() == cells.null_count()]
    if not readings[last].equals(best):
        row = first_true(readings[last] != best)
        doubt = f"in {quoted(cells[row])} either the day or the month may come first"
        raise origin.error(row, name, f'{doubt}; say which, with date_order = "dmy" or "mdy" (--date-order)')
    return best, None if both["dmy"].equals(both["mdy"]) else last


def mostly_have_shapes(cells: list[str], shapes: Iterable[str]) -> bool:
    return _mostly_match(cells, f"^({'|'.join(shapes)}){_TIME}")


def look_like_dates(cells: pl.Series) -> bool:
    """For a column that could not be read as dates."""
    head = without_nulls(cells)[:20].to_list()
    month = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
    spelt = rf"(?i:(?=.*\b(?:{month}))(?=.*\b(?:19|20)\d\d\b)(?:\S+ ){{1,5}}\S+$)"
    return bool(head) and _mostly_match(head, rf"{spelt}|\d{{1,4}}([-/.])\d\d?\1\d{{2,4}}(?![.\d])")


def may_be_dates(cells: pl.Series) -> pl.Series:
    """True for every cell that `DateParser` or `look_like_dates` could count, and for some others."""
    return cells.str.contains(rf"^({'|'.join(SHAPES)})|\d[-/.]\d\d?[-/.]\d|\b(19|20)\d\d\b")


def spellings_of(texts: Sequence[pl.Series], dates: Sequence[pl.Series]) -> Iterator[str | None]:
    """For each column, the strftime format that gives its cells back from their values, if there is one."""
    for cells, values in zip(column_batches(texts), column_batches(dates), strict=True):
        filled = values.matrix(values.cells.is_not_null())
        samples = [
            _spread(np.flatnonzero(is_filled), SPELLING_ROWS) + place * values.rows
            for place, is_filled in enumerate(filled)
        ]
        # Finding a format is slow and checking one is quick, so it is first guessed from a few rows.
        found = _find_spellings(cells, values, [_spread(rows, GUESS_ROWS) for rows in samples])
        is_right = np.zeros(len(values.cells), bool)
        for guess in set(filter(None, found)):
            rows = np.concatenate([rows for rows, own in zip(samples, found, strict=True) if own == guess])
            is_right[rows] = values.cells.gather(rows).dt.strftime(guess) == cells.cells.gather(rows)
        if wrong := [place for place, rows in enumerate(samples) if not is_right[rows].all()]:
            again = _find_spellings(cells, values, [samples[place] for place in wrong])
            for place, spelling in zip(wrong, again, strict=True):
                found[place] = spelling
        yield from found


def _spread(rows: Rows, most: int) -> Rows:
    return rows[:: 1 + len(rows) // most]


def _find_spellings(cells: ColumnBatch, values: ColumnBatch, samples: list[Rows]) -> list[str | None]:
    rows = np.concatenate(samples)
    texts, dates = cells.cells.gather(rows).to_list(), values.cells.gather(rows)
    fields = {field: dates.dt.strftime(field).to_list() for field in _FIELDS}
    found, start = [], 0
    for sample in samples:
        own = slice(start, start + len(sample))
        found.append(_spelling(texts[own], {field: spelt[own] for field, spelt in fields.items()}))
        start = own.stop
    return found


def _spelling(cells: list[str], unused: dict[str, list[str]]) -> str | None:
    """`unused` has what each field of strftime gives for these cells."""
    parts = list(map(_PART.findall, cells))
    if len(set(map(len, parts))) != 1:
        return None
    found = ""
    for texts in map(list, zip(*parts, strict=True)):
        if field := next((field for field in unused if unused[field] == texts), None):
            found += field
            unused = {other: spelt for other, spelt in unused.items() if other[-1] != field[-1]}
        elif len(set(texts)) == 1:
            found += texts[0].replace("%", "%%")
        else:
            return None
    return found


def _mostly_match(cells: list[str], pattern: str) -> bool:
    return sum(map(bool, map(re.compile(pattern).match, cells))) >= MOSTLY * len(cells)


def _no_dates(rows: int) -> pl.Series:
    return pl.Series([None], dtype=pl.Datetime("us")).new_from_index(0, rows)


def _parse(cells: pl.Series, pattern: str, date_format: str) -> pl.Series:
    day = cells.str.extract(pattern, 1).str.replace_all("[-/., ]+", " ")
    text = day + " " + cells.str.extract(pattern, 2).fill_null("00:00").str.replace(" ?UTC$", "Z")
    values = _no_dates(len(cells))
    for time_format in _TIMES:
        parsed = text.str.to_datetime(f"{date_format} {time_format}", time_unit="us", strict=False)
        values = values.fill_null(parsed.dt.replace_time_zone(None))
        if values.null_count() == cells.null_count():
            break
    return values


def common_order(spellings: Iterable[str]) -> str | None:
    """The `date_order` that reads dates in these strftime formats, if they need one and agree on it."""
    firsts = {start[1] for form in spellings if (start := re.match(r"%-?([dm]).%-?[dm]", form))}
    return {"d": "dmy", "m": "mdy"}[firsts.pop()] if len(firsts) == 1 else None
