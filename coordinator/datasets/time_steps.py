"""A task's `time` column, as the order in which its rows go out."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meritnet.protocol.text import quoted
from meritnet.tables.table import Table, first_true

EXCEL_EPOCH = date(1899, 12, 30)
SERIAL_DATES = (25_000, 60_000)  # from 1968 to 2064
FAR = 100  # times the largest gap between the earlier steps


@dataclass(frozen=True)
class TimeSteps:
    ranks: NDArray[np.intp]  # of each row's time
    # Rows whose time is so far after the others that it may be a typing error. Asking one would end the series.
    far_ahead: NDArray[np.bool_]
    notes: list[str]


def read_time_steps(table: Table, column: str) -> TimeSteps:
    times = table.series(column)
    if times.has_nulls():
        raise table.origin.error(first_true(times.is_null()), column, "the time is missing")
    # Text such as 2027-W03 sorts by time if all of it has one shape and begins with the year.
    if times.dtype == pl.String and not (
        times.str.replace_all("[0-9]", "0").n_unique() == 1
        and times.str.contains("^[^0-9]*([0-9]{4}|[0-9]+$)").all()
    ):
        problem = f"{quoted(times[0])} and the others are not dates or numbers, so their order is unknown"
        raise table.origin.error(0, column, problem)
    ranks = times.rank("dense").to_numpy().astype(np.intp)
    far_ahead = ranks > _plausible_steps(times.unique().sort())
    return TimeSteps(ranks, far_ahead, _serial_date_notes(times, column))


def _plausible_steps(times: pl.Series) -> int:
    """A gap of FAR times the usual needs two steps after it to be believed, and one more for each factor of ten."""
    if times.dtype == pl.String:
        times = times.str.replace_all("[^0-9]", "")
    positions = (times if times.dtype == pl.String else times.to_physical()).cast(pl.Float64).to_numpy()
    with np.errstate(all="ignore"):
        gaps = np.diff(positions)
        doubted_steps = np.log10(gaps[1:] / np.maximum.accumulate(gaps)[:-1] / FAR) + 1
    steps_after = np.arange(len(doubted_steps), 0, -1)
    return len(times) - int(steps_after[steps_after <= doubted_steps].max(initial=0))


def _serial_date_notes(times: pl.Series, column: str) -> list[str]:
    if not times.dtype.is_numeric() or not times.is_between(*SERIAL_DATES).all():
        return []
    doubt = f"{times[0]} may be Excel's serial number for the date {EXCEL_EPOCH + timedelta(int(times[0]))}"
    way_out = "The order is the same, but nodes get numbers; format it as dates to send dates"
    return [f"column {quoted(column)}: {doubt}. {way_out}"]
