"""Dates and times as people and spreadsheets write them. Polars parses them, in the formats listed here."""

import re
from collections.abc import Iterable

import polars as pl

from meritnet.protocol.text import quoted
from meritnet.tables.table import MOSTLY, Origin, ReadOptions, first_true, without_nulls

_TIME = r"(?:(?:T|,? +)(\d{1,2}:\d\d.*))?$"
# Each pattern of a date has one format, or one for each `date_order`. Spaces stand for its separators.
_SHAPES: dict[str, dict[str, str]] = {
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
_DOTTED = [shape for shape in _SHAPES if r"\.\d" in shape]
_FIELDS = "%Y %m %d %-m %-d %b %B %y %H %-H %I %-I %M %S %p %3f %6f".split()  # noqa: SIM905
_TIMES = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f%#z", "%H:%M%#z", "%H:%M:%S%.f %#z")


def read_dates(
    name: str, cells: pl.Series, options: ReadOptions, origin: Origin
) -> tuple[pl.Series, str | None] | None:
    """The column as dates with the order that they have, or None if it holds something else.

    Times with an offset become UTC.
    """
    order, head = options.date_order, without_nulls(cells)[:20].to_list()
    choices = [list(_SHAPES)] if options.version > 1 else [[shape] for shape in _SHAPES]
    shapes = next(
        (shapes for shapes in choices if _mostly_match(head, f"^({'|'.join(shapes)}){_TIME}")), None
    )
    if shapes is None:
        return None
    both = read_each(cells, options, shapes=shapes)
    readings = {key: values for key, values in both.items() if key == (order or key)}
    best = min(readings.values(), key=pl.Series.null_count)
    failed = best.is_null() & cells.is_not_null()
    if failed.sum() > (1 - MOSTLY) * cells.count() and not order:
        return None
    if failed.any():
        row = first_true(failed)
        way_out = "correct it, or list the column under `text`"
        raise origin.error(row, name, f"{quoted(cells[row])} is not a date like the others; {way_out}")
    *_, last = [key for key in readings if readings[key].null_count() == cells.null_count()]
    if not readings[last].equals(best):
        row = first_true(readings[last] != best)
        doubt = f"in {quoted(cells[row])} either the day or the month may come first"
        raise origin.error(row, name, f'{doubt}; say which, with date_order = "dmy" or "mdy" (--date-order)')
    return best, None if both["dmy"].equals(both["mdy"]) else last


def read_each(
    cells: pl.Series, options: ReadOptions, known_order: str | None = None, shapes: Iterable[str] = _SHAPES
) -> dict[str, pl.Series]:
    """By order, the cells as dates of any shape, with null for each cell that is no date in that order."""
    readings = dict.fromkeys(("dmy", "mdy"), _no_dates(len(cells)))
    if options.version > 1:
        cells = cells.str.replace(r"(?i)\bsept\b", "Sep")
    for shape in shapes:
        pattern, formats = f"^({shape}){_TIME}", _SHAPES[shape]
        if shape in _DOTTED and options.version > 1 and "mdy" in (options.date_order, known_order):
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


def look_like_dates(cells: pl.Series) -> bool:
    """For a column that could not be read as dates."""
    head = without_nulls(cells)[:20].to_list()
    month = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
    spelt = rf"(?i:(?=.*\b(?:{month}))(?=.*\b(?:19|20)\d\d\b)(?:\S+ ){{1,5}}\S+$)"
    return bool(head) and _mostly_match(head, rf"{spelt}|\d{{1,4}}([-/.])\d\d?\1\d{{2,4}}(?![.\d])")


def may_be_dates(cells: pl.Series) -> pl.Series:
    """True for every cell that `read_dates` or `look_like_dates` could count, and for some others."""
    return cells.str.contains(rf"^({'|'.join(_SHAPES)})|\d[-/.]\d\d?[-/.]\d|\b(19|20)\d\d\b")


def spelling_of(cells: pl.Series, values: pl.Series) -> str | None:
    """The strftime format that gives the cells back from their values, if there is one."""
    rows = values.is_not_null().arg_true()
    rows = rows.gather_every(1 + len(rows) // 300)
    parts = [re.findall(r"\d+|[A-Za-z]+|.", cell) for cell in cells.gather(rows)]
    if len(set(map(len, parts))) != 1:
        return None
    unused, found = {field: values.gather(rows).dt.strftime(field).to_list() for field in _FIELDS}, ""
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
    return sum(bool(re.match(pattern, cell)) for cell in cells) >= MOSTLY * len(cells)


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


def order_of(spelling: str) -> str | None:
    """The `date_order` that reads dates in this strftime format, if they need one."""
    start = re.match(r"%-?([dm]).%-?[dm]", spelling)
    return {"d": "dmy", "m": "mdy"}[start[1]] if start else None
