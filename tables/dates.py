"""Dates and times as people and spreadsheets write them."""

import re
from collections.abc import Callable

import polars as pl

from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import quoted

_TIME = r"(?:(?:T|,? +)(\d{1,2}:\d\d.*))?$"
# Each shape, and the formats that it may stand for once its separators are spaces.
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
_ENOUGH = 0.8


def read_dates(cells: pl.Series, order: str | None, place: Callable[[int], str]) -> pl.Series | None:
    """Times in UTC where they have an offset; None if the column is not one of dates."""
    head = cells.drop_nulls()[:20].to_list()
    for shape, formats in _SHAPES.items():
        pattern = f"^({shape}){_TIME}"
        if sum(bool(re.match(pattern, cell)) for cell in head) < _ENOUGH * len(head):
            continue
        readings = {
            key: _parse(cells, pattern, form) for key, form in formats.items() if key in ("", order or key)
        }
        best = min(readings.values(), key=pl.Series.null_count)
        failed = best.is_null() & cells.is_not_null()
        if failed.sum() > (1 - _ENOUGH) * cells.count() and not order:
            return None
        if failed.any():
            row = int(failed.arg_max() or 0)
            raise UsageError(
                f"{place(row)}: {quoted(cells[row])} is not a date like the others; "
                "correct it, or list the column under `text`"
            )
        if any(
            other.null_count() == best.null_count() and not other.equals(best) for other in readings.values()
        ):
            row = int((readings["dmy"] != readings["mdy"]).arg_max() or 0)
            raise UsageError(
                f"{place(row)}: in {quoted(cells[row])} either the day or the month may come first; "
                "say which, with "
                'date_order = "dmy" or "mdy"'
            )
        return best
    return None


def _parse(cells: pl.Series, pattern: str, date_format: str) -> pl.Series:
    day = cells.str.extract(pattern, 1).str.replace_all("[-/., ]+", " ")
    text = day + " " + cells.str.extract(pattern, 2).fill_null("00:00").str.replace(" ?UTC$", "Z")
    values = pl.Series([None], dtype=pl.Datetime("us")).new_from_index(0, len(cells))
    for time_format in _TIMES:
        parsed = text.str.to_datetime(f"{date_format} {time_format}", time_unit="us", strict=False)
        values = values.fill_null(parsed.dt.replace_time_zone(None))
        if values.null_count() == cells.null_count():
            break
    return values
