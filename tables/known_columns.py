"""Reading a column as it was read before. A cell that does not fit becomes null, and is reported."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import quoted
from meritnet.tables import numbers
from meritnet.tables.dates import Readings
from meritnet.tables.formats import ColumnFormat
from meritnet.tables.table import MOSTLY, BadRows, Origin, ReadOptions, Values

EXAMPLES = 16


@dataclass(frozen=True)
class KnownColumn:
    name: str
    cells: pl.Series  # with null for a missing value
    format: ColumnFormat
    origin: Origin
    usual: str | None  # the convention to expect, if none of the earlier values is left
    default: str | None  # the decimal mark for cells such as "1.234", if nothing shows it

    def read(self, options: ReadOptions, as_dates: Readings | None) -> tuple[pl.Series, str | None]:
        """The values, and their convention."""
        cells = self.cells
        if self.format.type == "booleans":
            return cells.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None), None
        if as_dates:
            return self._choose(as_dates, "date_order", options)
        # In a column that has had no thousands marks, "2,500" is more likely a slip for 2.5.
        has_no_thousands = self.format.convention and not (self.format.has_thousands_mark or options.decimal)
        doubted = self.usual if has_no_thousands else None
        readings = {mark: numbers.read_each(cells, mark, thousands=mark != doubted) for mark in ".,"}
        return self._choose(readings, "decimal", options)

    def bad_rows(self, values: pl.Series) -> list[BadRows]:
        if values.null_count() == self.cells.null_count():
            return []
        rows = np.flatnonzero(values.is_null() & self.cells.is_not_null())
        first = quoted(self.cells[int(rows[0])])
        problem = f"{first} is not written like the column's other {self.format.type}"
        if values.count():
            problem += f", such as {quoted(self.cells.filter(values.is_not_null())[0])}"
        setting = {"numbers": "`decimal`, ", "dates": "`date_order`, "}.get(self.format.type, "")
        return [BadRows(rows, self.name, f"{problem}; correct it, or see {setting}`missing` or `text`")]

    def _choose(
        self, readings: dict[str, pl.Series], setting: str, options: ReadOptions
    ) -> tuple[pl.Series, str | None]:
        stated: str | None = getattr(options, setting)
        found = {key: self._examples_in(values) for key, values in readings.items()}
        fits = {key: values.count() for key, values in readings.items()}
        # The earlier values show the convention. It differs from the known one if the file was saved in another way.
        best = max(readings, key=found.__getitem__)
        shown = best if found[best] > max(min(found.values()), len(self.format.examples) / 2) else None
        if stated and shown and stated != shown:
            problem = f'{setting} = "{stated}" would change values that have been read with "{shown}"'
            way_out = "remove that setting, correct those values, or start a new task on rows never asked"
            raise UsageError(f"{self.origin.path}, column {quoted(self.name)}: {problem}; {way_out}")
        # One slip cannot overrule the usual decimal mark, but a day above 12 is proof of its order.
        least = self.cells.count() * (1 if setting == "date_order" else MOSTLY)
        usual = self.usual if self.usual and fits[self.usual] >= min(least, max(fits.values())) else None
        # Both orders give the earlier dates if those mirror each other. Then no later row may turn them round.
        own = None if options.is_new_file else self.format.convention
        if own and own == self.usual and found[own] > len(self.format.examples) / 2:
            usual = own
        best_fit = max(fits, key=fits.__getitem__) if len(set(fits.values())) > 1 else self.default
        chosen = stated or shown or usual or best_fit
        first, second = readings.values()
        if chosen is None:  # nothing shows the convention, so only cells that need none are read
            return first.set(~first.eq_missing(second), None), None
        return readings[chosen], None if first.equals(second) else chosen

    def _examples_in(self, values: pl.Series) -> int:
        return int(np.equal.outer(self.format.examples, _as_floats(values)).any(axis=1).sum())


def examples_of(values: Values) -> list[float]:
    """Some of these numbers or dates that the other decimal mark or the other order of day and month could change."""
    if not isinstance(values, pl.Series):
        return []
    floats = _as_floats(values)
    if values.dtype.is_temporal():
        days = values.to_numpy().astype("M8[D]")
        months = days.astype("M8[M]")
        telling = floats[~np.isnat(days) & ((days - months).astype(int) != months.astype(int) % 12)]
    else:
        telling = floats[np.isfinite(floats) & ((floats != np.floor(floats)) | (np.abs(floats) >= 1000))]
    return list(dict.fromkeys(telling[:: 1 + len(telling) // EXAMPLES].tolist()))


def _as_floats(values: pl.Series) -> NDArray[np.float64]:
    """A date counts its microseconds since 1970, and a missing value is NaN."""
    array = values.to_numpy()
    if array.dtype.kind == "M":
        return np.where(np.isnat(array), np.nan, array.astype("M8[us]").astype(np.int64))
    return array.astype(np.float64, copy=False)
