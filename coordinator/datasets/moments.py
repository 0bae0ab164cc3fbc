"""When each row is asked and when its label is known, as numbers that can be compared and stored."""

import re
from contextlib import suppress

import numpy as np
import polars as pl

from meritnet.coordinator.datasets.time_steps import read_time_steps
from meritnet.coordinator.domain.labels import Moments, has_label
from meritnet.protocol.text import quoted
from meritnet.protocol.wire.columns import Array
from meritnet.tables.table import Table, first_true

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
HORIZON = re.compile(r"(forecast.?)?horizon(.?[a-z]+s)?|(step|hour|day|week|month)s?.?ahead", re.IGNORECASE)
TRIED_MOMENTS = 25
FEWEST_WAITS = 30
NEARLY = 0.11  # months differ in length by this much


def read_moments(table: Table, time: str, known_at: str | None, labels: Array) -> Moments:
    """A row that has no label yet needs no `known_at`."""
    ranks = read_time_steps(table, time).ranks
    if known_at is None:
        return Moments(ranks.astype(np.float64), ranks.astype(np.float64))
    times, known = table.series(time), table.series(known_at)
    if (is_missing := known.is_null() & pl.Series(has_label(labels))).any():
        problem = "it is missing, so it is unknown when this row's label may be used"
        raise table.origin.error(first_true(is_missing), known_at, problem)
    (form, asked), (known_form, since) = _as_numbers(times), _as_numbers(known)
    if known.count() and (form is None or form != known_form):
        found = f"{quoted(known.drop_nulls()[0])} cannot be compared with the time {quoted(times[0])}"
        problem = f"{found}; both columns must hold dates, or both numbers"
        raise table.origin.error(first_true(known.is_not_null()), known_at, problem)
    return Moments(asked, np.where(np.isnan(since), asked, since))


def find_horizons(table: Table, time: str) -> str | None:
    """The column that plainly shows each moment's rows to be forecasts for several later moments.

    Many stores on one day are not that, and nor are orders that each have their own date of delivery.
    """
    ranks = read_time_steps(table, time).ranks
    steps = np.unique(np.linspace(1, ranks.max(), TRIED_MOMENTS).round())
    groups = [np.flatnonzero(ranks == step) for step in steps]
    if len(groups) < 2:
        return None
    form, times = _as_numbers(table.series(time))
    columns = {
        name: one for name, one in table.columns.items() if isinstance(one, pl.Series) and name != time
    }
    for name, column in columns.items():
        if form == "dates" and (dates := _as_dates(column)) is not None:
            ahead = _as_numbers(dates)[1] - times
            if _is_one_grid([ahead[rows] for rows in groups]):
                return name
    for name in filter(HORIZON.fullmatch, columns):
        if 2 * sum(columns[name].gather(rows).n_unique() > 1 for rows in groups) > len(groups):
            return name
    return None


def advise_known_at(column: str, time: str, option: str) -> str:
    """`option` shows how a column is given."""
    return (
        f"column {quoted(column)} shows several horizons for each {quoted(time)}, so the joint answer would learn "
        f"from the future. Add {option.format('COLUMN')}, with the column that says when each label became known; "
        f"if all are known before the next moment, add {option.format(time)}"
    )


def wait_shows_labels(moments: Moments, labels: Array) -> bool:
    """Whether rows that wait about as long for their labels have much the same label, as when refunds come early.

    Fixed horizons do not count, and nor does a wait that the row's time already tells.
    """
    rows = np.random.default_rng(0).permutation(np.flatnonzero(has_label(labels)))
    if len(rows) < FEWEST_WAITS:
        return False
    asked, waits, labels = moments.asked[rows], (moments.known - moments.asked)[rows], labels[rows]
    steps = np.unique(asked)
    groups = [waits[asked == step] for step in steps[:: 1 + len(steps) // TRIED_MOMENTS]]
    if not any(map(np.ptp, groups)) or _is_one_grid(groups):
        return False

    def unlike_neighbours(order_by: Array) -> float:
        ordered = labels[np.argsort(order_by, kind="stable")]
        one, following = ordered[:-1], ordered[1:]
        return float(np.mean(np.abs(one - following) if labels.dtype.kind == "f" else one != following))

    return 2 * unlike_neighbours(waits) < unlike_neighbours(asked)


def _is_one_grid(groups: list[Array]) -> bool:
    """Whether most moments look ahead by the same several distances, with as many rows for each."""
    found = (np.unique(ahead, return_counts=True) for ahead in groups)
    grids = [
        one for one, rows in found if len(one) > 1 and one[-1] > 0 and np.ptp(rows) <= NEARLY * rows.max()
    ]
    return any(
        2 * sum(len(one) == len(other) and np.allclose(one, other, NEARLY) for other in grids) > len(groups)
        for one in grids
    )


def _as_dates(column: pl.Series) -> pl.Series | None:
    if isinstance(column.dtype, pl.Date | pl.Datetime):
        return column
    if column.dtype == pl.String and column.count() and ISO_DATE.match(column.drop_nulls()[0]):
        with suppress(pl.exceptions.PolarsError):
            return column.str.to_datetime()
    return None


def _as_numbers(column: pl.Series) -> tuple[str | None, Array]:
    """Also names their form, if they have one. Only columns of one form can be compared."""
    form: str | None = "numbers"
    if (dates := _as_dates(column)) is not None:
        form, column = "dates", dates.dt.epoch("us")
    elif column.dtype == pl.String:  # such as 2027-W03
        shapes = column.drop_nulls().str.replace_all("[0-9]", "0").unique()
        form, column = shapes[0] if len(shapes) == 1 else None, column.str.replace_all("[^0-9]", "")
    elif not column.dtype.is_numeric():
        return None, np.full(len(column), np.nan)
    numbers = column.cast(pl.Float64, strict=False).to_numpy()
    return None if np.isinf(numbers).any() else form, numbers
