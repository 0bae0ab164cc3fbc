"""Dates and times as people and spreadsheets write them. Polars parses them, in the formats listed here."""

import re

import polars as pl

from meritnet.protocol.text import quoted
from meritnet.tables.table import MOSTLY, Origin, first_true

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
_TIMES = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f%#z", "%H:%M%#z", "%H:%M:%S%.f %#z")


def read_dates(
    name: str, cells: pl.Series, order: str | None, origin: Origin
) -> tuple[pl.Series, str | None] | None:
    """The column as dates with the order that they have, or None if it holds something else.

    Times with an offset become UTC.
    """
    head = cells.drop_nulls()[:20].to_list()
    for shape, formats in _SHAPES.items():
        pattern = f"^({shape}){_TIME}"
        if sum(bool(re.match(pattern, cell)) for cell in head) < MOSTLY * len(head):
            continue
        readings = {
            key: _parse(cells, pattern, form) for key, form in formats.items() if key in ("", order or key)
        }
        best = min(readings.values(), key=pl.Series.null_count)
        failed = best.is_null() & cells.is_not_null()
        if failed.sum() > (1 - MOSTLY) * cells.count() and not order:
            return None
        if failed.any():
            row = first_true(failed)
            way_out = "correct it, or list the column under `text`"
            raise origin.error(row, name, f"{quoted(cells[row])} is not a date like the others; {way_out}")
        *_, last = valid = [key for key in readings if readings[key].null_count() == cells.null_count()]
        if not readings[last].equals(best):
            row = first_true(readings[last] != best)
            doubt = f"in {quoted(cells[row])} either the day or the month may come first"
            raise origin.error(row, name, f'{doubt}; say which, with date_order = "dmy" or "mdy"')
        return best, last if last and len(valid) == 1 else None
    return None


def read_each(cells: pl.Series) -> dict[str, pl.Series]:
    """By order, the cells as dates of any shape, with null for each cell that is no date in that order."""
    readings = dict.fromkeys(("dmy", "mdy"), _no_dates(len(cells)))
    for shape, formats in _SHAPES.items():
        pattern = f"^({shape}){_TIME}"
        if cells.str.contains(pattern).any():
            parsed = {key: _parse(cells, pattern, form) for key, form in formats.items()}
            readings = {
                key: old.fill_null(parsed[key if key in parsed else ""]) for key, old in readings.items()
            }
    return readings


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
