"""A task's table, sorted into what nodes see, what they must predict, and what identifies a row."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meritnet.coordinator.config import TaskConfig
from meritnet.coordinator.data.attachments import Attachments
from meritnet.coordinator.data.keys import Scheme, row_keys, scheme_of
from meritnet.coordinator.data.labels import find_classes, infer_kind, read_labels
from meritnet.coordinator.data.table import ReadOptions, Table, fold, quoted
from meritnet.coordinator.scoring.classes import UNKNOWN
from meritnet.coordinator.scoring.luck import Keys
from meritnet.coordinator.scoring.rules import ClassName, Frozen, Kind
from meritnet.protocol.columns import pack_rows
from meritnet.protocol.errors import UsageError


class Imprint(Frozen):
    """What the ledger remembers of a task's data, and holds it to."""

    kind: Kind
    label: str
    scheme: Scheme
    keyed_by_id: bool
    source: str  # where it was last read from
    private: bool  # whether it has ever had private scores


@dataclass(frozen=True)
class Dataset:
    table: Table
    imprint: Imprint
    features: list[str]
    classes: list[ClassName] | None
    labels: NDArray[Any]
    ids: pl.Series | None
    keys: Keys
    attachments: Attachments | None = None

    def __len__(self) -> int:
        return len(self.table)

    def take(self, feature: str, rows: NDArray[np.intp]) -> NDArray[Any]:
        if self.attachments and feature == self.attachments.column:
            return self.attachments.read(rows)
        return self.table.take(feature, rows)

    def pack(self, rows: NDArray[np.intp], share_ids: bool) -> bytes:
        """These rows as nodes receive them."""
        columns = {name: self.take(name, rows) for name in self.features}
        ids = self.ids.gather(rows).to_list() if share_ids and self.ids is not None else None
        return pack_rows(columns, ids, self.classes)


def read_options(task: TaskConfig, known: Imprint | None = None) -> ReadOptions:
    keyed = known.scheme if known else {}
    # A dropped column is left as text, so that nothing in it can be an error, unless row keys rest on it.
    unread = [name for name in task.drop if fold(name) not in map(fold, keyed)]
    return ReadOptions(
        text=[
            *filter(None, [task.id, task.files]),
            *task.text,
            *unread,
            *(keyed if known and known.keyed_by_id else ()),
        ],
        labels=[*filter(None, [task.label])],
        missing=task.missing,
        decimal=task.decimal,
        date_order=task.date_order,
    )


def build_dataset(task: TaskConfig, table: Table, known: Imprint | None = None) -> Dataset:
    if known and (fold(task.label or "") != fold(known.label) or task.stated_kind not in (None, known.kind)):
        raise UsageError(
            f"task {task.name} has run as a {known.kind} of {quoted(known.label)}, and its standings mean "
            "that; "
            "to change its kind or label, rename the task"
        )
    label = table.find(task.label, "label") if task.label else None
    id_column = table.find(task.id, "id") if task.id else None
    if label and label == id_column:
        raise UsageError(f"task {task.name}: the id and the label cannot be the same column")
    for name in task.text:
        table.find(name, "`text` list")
    hidden = {label, id_column, table.index_column, *(table.find(name, "`drop` list") for name in task.drop)}
    attachments = Attachments(table, table.find(task.files, "files")) if task.files else None
    if attachments:
        attachments.check()
        hidden -= {attachments.column} & {id_column}  # a path may serve as the id
    features = [name for name in table.columns if name not in hidden]
    if not len(table):
        raise UsageError(f"{table.path} has a header but no rows")
    kind, classes, labels = _read_target(task, table, label, known.kind if known else task.stated_kind)
    ids = read_ids(table, id_column) if id_column else None
    scheme = scheme_of(table, [id_column] if id_column else features)
    imprint = Imprint(
        kind=kind,
        label=label or "",
        scheme=known.scheme if known else scheme,
        keyed_by_id=known.keyed_by_id if known else bool(id_column),
        source=str(table.path.resolve()),
        private=task.private_scores is not None or bool(known and known.private),
    )
    return Dataset(
        table, imprint, features, classes, labels, ids, row_keys(table, imprint.scheme), attachments
    )


def _read_target(
    task: TaskConfig, table: Table, label: str | None, kind: Kind | None
) -> tuple[Kind, list[ClassName] | None, NDArray[Any]]:
    if label is None:
        if kind is None:
            raise UsageError(f"task {task.name}: the key `label` is missing")
        return kind, task.classes, np.full(len(table), np.nan if kind == "regression" else UNKNOWN)
    if table.series(label).null_count() == len(table):
        raise UsageError(
            f"{table.path}: column {quoted(label)} is empty, so there is nothing to score against"
        )
    kind = kind or infer_kind(table.series(label))
    classes = (task.classes or find_classes(table, label)) if kind == "classification" else None
    return kind, classes, read_labels(table, label, classes)


def read_ids(table: Table, column: str) -> pl.Series:
    ids = table.series(column)
    if ids.has_nulls():
        raise UsageError(f"{table.origin.of(int(ids.is_null().arg_max() or 0), column)}: the id is empty")
    if ids.n_unique() < len(ids):
        row = int((~ids.is_first_distinct()).arg_max() or 0)
        first = table.origin.numbers[int((ids == ids[row]).arg_max() or 0)]
        raise UsageError(
            f"{table.origin.of(row, column)}: the id {quoted(ids[row])} is also on {table.origin.unit} "
            f"{first}; "
            "each row needs its own"
        )
    return ids
