"""One column of a table, read as codes or as numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import quoted
from meritnet.tables import numbers
from meritnet.tables.table import Table, first_true

MAX_NUMBER = 1e100  # so that a sum of squares cannot overflow


@dataclass(frozen=True)
class TableColumn:
    table: Table
    name: str

    def __len__(self) -> int:
        return len(self.table)

    @property
    def values(self) -> pl.Series:
        return self.table.series(self.name)

    @property
    def is_numeric(self) -> bool:
        return self.values.dtype.is_numeric()

    @property
    def has_cells(self) -> bool:
        """False if the file's format has its own way to say that a row has no label."""
        return not (self.table.annotators or self.table.catalog)

    def place(self, row: int | None = None) -> str:
        """Where the column or one of its cells is, for messages."""
        whole = f"{self.table.path}: column {quoted(self.name)}"
        return whole if row is None else self.table.origin.of(row, self.name)

    def counts(self, most: int) -> list[tuple[Any, int]]:
        """The commonest values that are not missing, each with its number of rows."""
        counts = self.values.drop_nulls().alias("value").value_counts()
        commonest = counts.top_k(most, by=["count", "value"], reverse=[False, True])
        return commonest.sort(["count", "value"], descending=[True, False]).rows()

    def codes(self, code_of: Callable[[Any], int], unknown: int, complaint: str) -> NDArray[np.int32]:
        """A missing value becomes `unknown`. Any other value whose code is `unknown` is refused."""
        values, distinct = self.values, self.values.drop_nulls().unique()
        if distinct.is_empty():
            return np.full(len(values), unknown, np.int32)
        lookup = pl.Series([code_of(value) for value in distinct], dtype=pl.Int32)
        codes = values.replace_strict(distinct, lookup, default=unknown, return_dtype=pl.Int32)
        self._refuse((codes == unknown) & values.is_not_null(), complaint)
        return codes.to_numpy()

    def numbers(self) -> NDArray[np.float64]:
        """A missing value becomes NaN."""
        values = self.values
        if values.dtype.is_temporal() and values.count():
            raise UsageError(f"{self.place()} holds dates, and numbers are needed here")
        parsed = values.cast(pl.Float64, strict=False)
        if (failed := parsed.is_null() & values.is_not_null()).any():
            words = failed & ~numbers.looks_like_number(values)
            rows = words if words.any() else failed
            self._refuse(rows, "is not a number; correct it, or list it under `missing`")
        self._refuse((parsed.abs() > MAX_NUMBER).fill_null(False), f"is beyond ±{MAX_NUMBER:g}; correct it")
        return parsed.to_numpy()

    def texts(self) -> list[str | None]:
        return self.values.cast(pl.String).to_list()

    def _refuse(self, wrong: pl.Series, complaint: str) -> None:
        if wrong.any():
            row = first_true(wrong)
            raise self.table.origin.error(row, self.name, f"{quoted(self.values[row])} {complaint}")
