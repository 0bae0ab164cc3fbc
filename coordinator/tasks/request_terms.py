"""What a task lets its customers ask."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from meritnet.coordinator.config.members import Customers
from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.datasets.dataset import Dataset
from meritnet.protocol import limits
from meritnet.protocol.errors import BadMessage, UsageError
from meritnet.protocol.text import counted, listed
from meritnet.protocol.wire.column_types import conform
from meritnet.protocol.wire.columns import Array, Column, decode_column
from meritnet.protocol.wire.messages import ColumnType, RequestOffer

ANSWER_CELL_BYTES = 9  # of a packed number


@dataclass(frozen=True)
class RequestTerms:
    config: TaskConfig
    dataset: Dataset
    customers: Customers | None  # None if anyone may ask

    def admits(self, customer: str) -> bool:
        return self.customers is None or customer in self.customers.accounts

    def account(self, customer: str) -> str | None:
        return self.customers.accounts.get(customer) if self.customers else None

    def quota(self, customer: str) -> int | None:
        return self.customers.quotas.get(customer) if self.customers else None

    def takes_feedback(self, customer: str) -> bool:
        return self.customers is not None and customer in self.customers.believed

    @property
    def rows_per_day(self) -> int:
        most, known = self.config.rows_per_day, self.customers
        return min(most, sum(known.quotas.get(one, most) for one in known.accounts)) if known else most

    @cached_property
    def columns(self) -> list[ColumnType]:
        return [_column_type(self.dataset, name) for name in self.dataset.features]

    @cached_property
    def most_rows(self) -> int:
        """Of one request. Its answer must fit one message, or it would be billed and never arrive."""
        row_bytes = self.dataset.kind.answers.max_bytes + ANSWER_CELL_BYTES * (
            5 + 2 * self.dataset.kind.form.width
        )
        return max(1, min(limits.MAX_REQUEST_ROWS, limits.MAX_PRIVATE_BYTES // 2 // row_bytes))

    def offer(self, max_packet: int) -> RequestOffer:
        return RequestOffer(
            columns=self.columns,
            rows=self.most_rows,
            rows_per_day=self.config.rows_per_day,
            anyone=self.customers is None,
            max_packet=max_packet,
        )

    def read_rows(self, columns: list[Column], rows: int) -> dict[str, Array]:
        """Raises UsageError or BadMessage, with a message for the customer."""
        given = {one.name: one for one in columns}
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
    exact = offer["type"] == "text" and dataset.kind.counts_characters
    composed = values.dtype == pl.String and not exact and values.str.normalize("NFC").equals(values)
    return ColumnType(
        **offer,
        missing=values.has_nulls(),
        whole=whole,
        composed=composed,
        exact=exact,
        date_format=dataset.table.date_formats.get(name),
        suffixes=suffixes,
    )
