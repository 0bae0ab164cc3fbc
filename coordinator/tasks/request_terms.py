"""What a task lets its customers ask, and what that costs."""

import math
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from meritnet.coordinator.config.members import Customers
from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.datasets.dataset import Dataset
from meritnet.coordinator.domain.rules import Rules
from meritnet.protocol.errors import BadMessage, UsageError
from meritnet.protocol.text import counted, listed
from meritnet.protocol.wire.column_types import conform
from meritnet.protocol.wire.columns import Array, decode_column
from meritnet.protocol.wire.encoding import unpack
from meritnet.protocol.wire.messages import ColumnType, RequestOffer, RequestRows


@dataclass(frozen=True)
class RequestTerms:
    config: TaskConfig
    dataset: Dataset
    customers: Customers | None  # None if anyone may ask
    rules: Rules  # of a round that carries customers' rows

    @property
    def most_rows(self) -> int:
        """Of customers, in one round. With their checks they fill an ordinary round, so nodes need no more time."""
        return math.floor(int(self.config.rows) * (1 - self._check_share))

    @property
    def _check_share(self) -> Fraction:
        return Fraction(str(self.config.check_share))

    def checks_for(self, rows: int) -> int:
        """The labelled rows that go with so many rows of customers, if they fill one round after another."""
        rounds, rest = divmod(rows, self.most_rows)
        per_row = self._check_share / (1 - self._check_share)
        return rounds * math.ceil(self.most_rows * per_row) + math.ceil(rest * per_row)

    def admits(self, customer: str) -> bool:
        return self.customers is None or customer in self.customers.accounts

    def account(self, customer: str) -> str | None:
        return self.customers.accounts.get(customer) if self.customers else None

    def quota(self, customer: str) -> int | None:
        return self.customers.quotas.get(customer) if self.customers else None

    @property
    def rows_per_day(self) -> int:
        most, known = self.config.rows_per_day, self.customers
        return min(most, sum(known.quotas.get(one, most) for one in known.accounts)) if known else most

    def worst_case_day(self) -> tuple[int, int]:
        """The most labelled rows that a day's requests can spend, and the most reward that those can release.

        That is when each request has one row, shares a round that fails, and is then asked alone.
        """
        sizes = range(2, min(self.most_rows, 1000) + 1)
        shared = max((Fraction(self.checks_for(rows), rows) for rows in sizes), default=0)
        checks = math.floor(self.rows_per_day * (self.checks_for(1) + shared))
        return checks, math.ceil(checks / int(self.config.rows)) * self.config.reward

    @cached_property
    def columns(self) -> list[ColumnType]:
        return [_column_type(self.dataset, name) for name in self.dataset.features]

    def offer(self) -> RequestOffer:
        anyone, per_day = self.customers is None, self.config.rows_per_day
        return RequestOffer(columns=self.columns, rows=self.most_rows, rows_per_day=per_day, anyone=anyone)

    def read_rows(self, content: bytes, rows: int) -> dict[str, Array]:
        """Raises UsageError or BadMessage, with a message for the customer."""
        given = {one.name: one for one in RequestRows.parse(unpack(content, len(content))).columns}
        if lacking := set(self.dataset.features) - given.keys():
            raise UsageError(f"the rows lack the column {listed(sorted(lacking))}")
        if unknown := given.keys() - set(self.dataset.features):
            raise UsageError(f"the rows have the unknown column {listed(sorted(unknown))}")
        if any(one.shape[0] != rows for one in given.values()):
            raise BadMessage(f"not every column has {counted(rows, 'row')}")
        return {one.name: conform(decode_column(given[one.name]), one) for one in self.columns}


def _column_type(dataset: Dataset, name: str) -> ColumnType:
    values, offer = dataset.table.columns[name], dataset.column_offer(name).fields()
    if not isinstance(values, pl.Series):
        return ColumnType(**offer, missing=values.dtype.kind == "f" and bool(np.isnan(values).any()))
    whole, suffixes = values.dtype.is_integer(), []
    if values.dtype.is_temporal():
        moments = values.cast(pl.Datetime("us"))
        whole = bool((moments == moments.dt.truncate("1d")).all())
    elif dataset.holds_files(name):
        paths = (values if name in dataset.attachments else values.struct.field("path")).drop_nulls()
        counts = Counter(Path(path).suffix.lower() for path in paths)
        suffixes = [suffix for suffix, _ in counts.most_common(100)]
    composed = values.dtype == pl.String and values.str.normalize("NFC").equals(values)
    return ColumnType(
        **offer,
        missing=values.has_nulls(),
        whole=whole,
        composed=composed,
        date_format=dataset.table.date_formats.get(name),
        suffixes=suffixes,
    )
