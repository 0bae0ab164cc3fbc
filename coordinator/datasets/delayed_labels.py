"""`labels_file`: labels that arrive after their rows were asked."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.datasets.labels import no_labels, read_labels
from meritnet.coordinator.domain.classes import UNKNOWN, ClassIndex
from meritnet.coordinator.domain.rules import ClassName
from meritnet.tables.ids import read_ids
from meritnet.tables.table import Table


class Outcomes:
    def __init__(self, table: Table, id_column: str, label: str, classes: Sequence[ClassName] | None) -> None:
        self._rows = {name: row for row, name in enumerate(read_ids(table, table.find(id_column, "id")))}
        self._labels = (
            read_labels(table, table.find(label, "label"), classes) if len(table) else no_labels(0, classes)
        )
        self._classes = classes

    def lookup(self, ids: Sequence[str], classes: Sequence[ClassName] | None) -> NDArray[Any]:
        """In terms of a round's own `classes`, which may be older than the task's."""
        rows = np.array([self._rows.get(name, -1) for name in ids], dtype=np.intp)
        labels: NDArray[Any] = np.append(self._labels, no_labels(1, classes))[rows]
        if classes is not None:
            labels = np.array([*map(ClassIndex(classes).code, self._classes or ()), UNKNOWN], dtype=np.int32)[
                labels
            ]
        return labels
