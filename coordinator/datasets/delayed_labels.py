"""`labels_file`: labels that arrive after their rows were asked."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.protocol.wire.columns import Array
from meritnet.tables.column import TableColumn
from meritnet.tables.ids import find_ids, read_ids, without_decimal_zeros
from meritnet.tables.table import Table


class DelayedLabels:
    def __init__(
        self, table: Table, id_column: str, label: Sequence[str], kind: Kind, asked: pl.Series
    ) -> None:
        """`asked` are the ids of the task's data, which may spell a whole number in another way."""
        ids = read_ids(table, table.find(id_column, "id"))
        # The plain spellings are for rows that have left the data.
        self._rows = {name: row for row, name in enumerate(without_decimal_zeros(ids))}
        self._rows |= zip(ids, range(len(ids)), strict=True)
        self._rows |= zip(asked, find_ids(asked, ids).tolist(), strict=True)
        columns = [TableColumn(table, table.find(name, "label")) for name in label if len(table)]
        labels = [kind.labels.read(columns)] if columns else []
        self._labels = np.concatenate([*labels, kind.labels.blank(1)])  # the last is for an unknown id
        self._kind = kind

    def lookup(self, ids: Sequence[str], kind: Kind) -> Array:
        """`kind` has the settings of the round that asks, which may be older than the task's."""
        return kind.labels.recode(self._labels[[self._rows.get(name, -1) for name in ids]], self._kind.form)
