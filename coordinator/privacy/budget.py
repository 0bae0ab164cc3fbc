"""The privacy that each label has lost. It is worked out from the ledger's rounds, whichever task ran them."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.datasets.dataset import Dataset, read_options
from meritnet.coordinator.datasets.row_keys import row_keys
from meritnet.coordinator.domain.fingerprint import KeyColumns, TaskFingerprint
from meritnet.coordinator.domain.keys import KeyIndex, Keys, load_keys
from meritnet.coordinator.domain.labels import has_label
from meritnet.coordinator.ledger import Ledger, Part
from meritnet.coordinator.privacy.same_labels import are_same_labels
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import share_a_name
from meritnet.protocol.wire.columns import Array
from meritnet.tables.reader import read_table


class LabelOverlap:
    """Finds the rows of one task whose labels another task has too, under any names and settings."""

    def __init__(
        self, task: TaskConfig, dataset: Dataset, other: TaskFingerprint, by_features: bool = False
    ) -> None:
        self._labels = dataset.labels
        columns = other.features if by_features else other.key_columns
        self._index = KeyIndex(keys_from_columns(task, dataset, columns, other.reader_version))
        # Ids such as 1, 2, 3 also occur in unrelated files, so a match by id alone proves nothing.
        same_rows = not by_features and (not other.keyed_by_id or other.source == dataset.fingerprint.source)
        self._is_certain = same_rows and share_a_name(other.labels, dataset.fingerprint.labels)

    def shared_rows(self, keys: Keys, labels: Array) -> NDArray[np.intp]:
        """Our rows that hold these labels of the other task."""
        places = self._index.find(keys)
        found = (places >= 0) & has_label(labels)
        rows = places[found]
        if self._is_certain or not len(rows):
            return rows
        both = has_label(self._labels[rows])
        return rows if are_same_labels(labels[found][both], self._labels[rows][both]) else rows[:0]


class Budget:
    def __init__(self, task: TaskConfig, dataset: Dataset) -> None:
        self.spent = np.zeros(len(dataset))  # in zCDP; infinite for a label that was scored exactly
        self.private_user: str | None = None  # a task that has scored some of these labels privately
        self._task = task
        self._dataset = dataset
        self._overlaps: dict[tuple[str, bool], LabelOverlap] = {}
        self._counted: dict[str, int] = {}  # the last round, by task

    def count_new_rounds(self, ledger: Ledger) -> None:
        for name, other in ledger.fingerprints().items():
            if not (self._task.private_scores or other.private):
                continue
            for stored in ledger.rounds.after(name, self._counted.get(name, 0)):
                private, truth = ledger.rounds.rules(stored).private, ledger.rounds.committed_truth(stored)
                rows = self._overlap(name, other, False).shared_rows(truth.row_keys, truth.labels)
                by_features = ledger.rounds.find_part(name, stored.number, Part.FEATURE_KEYS)
                if by_features is not None and len(rows) < len(truth.labels):  # the ids may have been changed
                    more = self._overlap(name, other, True).shared_rows(load_keys(by_features), truth.labels)
                    rows = np.union1d(rows, more)
                self.spent[rows] += private.rho if private else np.inf
                if private and len(rows):
                    self.private_user = name
                self._counted[name] = stored.number

    def _overlap(self, name: str, other: TaskFingerprint, by_features: bool) -> LabelOverlap:
        if (name, by_features) not in self._overlaps:
            self._overlaps[name, by_features] = LabelOverlap(self._task, self._dataset, other, by_features)
        return self._overlaps[name, by_features]


def keys_from_columns(task: TaskConfig, dataset: Dataset, columns: KeyColumns, reader_version: int) -> Keys:
    """The keys that a dataset's rows would have if they were made from these columns, by this reader."""
    table, keys = dataset.table, dataset.keys
    if not all(map(table.match, columns)):
        return keys  # keys ignore the columns' names, so these still match if they were only renamed
    with suppress(UsageError):
        keys = row_keys(table, columns)
        if reader_version == dataset.fingerprint.reader_version:
            return keys
    # This task reads those columns in another way, so read the file again as the other task does.
    text = [name for name, kind in columns.items() if kind == "text"]
    unused = [name for name in table.columns if name not in columns]
    known = table.format if reader_version == dataset.fingerprint.reader_version else None
    options = replace(read_options(task), text=[*text, *unused], format=known, version=reader_version)
    with suppress(UsageError, IndexError):  # the file may have lost rows meanwhile
        return row_keys(read_table(table.path, options), columns)[table.origin.places(np.arange(len(table)))]
    return keys
