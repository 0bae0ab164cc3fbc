"""`labels_file`: labels that arrive after their rows were asked."""

from collections.abc import Sequence

import numpy as np

from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.protocol.wire.columns import Array
from meritnet.tables.column import TableColumn
from meritnet.tables.ids import read_ids
from meritnet.tables.table import Table


class DelayedLabels:
    def __init__(self, table: Table, id_column: str, label: str, kind: Kind) -> None:
        self._rows = {name: row for row, name in enumerate(read_ids(table, table.find(id_column, "id")))}
        labels = [kind.read_labels(TableColumn(table, table.find(label, "label")))] if len(table) else []
        self._labels = np.concatenate([*labels, kind.no_labels(1)])  # the last is for an unknown id
        self._kind = kind

    def lookup(self, ids: Sequence[str], kind: Kind) -> Array:
        """`kind` has the settings of the round that asks, which may be older than the task's."""
        return kind.recode(self._labels[[self._rows.get(name, -1) for name in ids]], self._kind)
