"""A task's table, sorted into what nodes see, what they must predict, and what identifies a row."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.datasets.attachments import Attachments
from meritnet.coordinator.datasets.fuzzy_hashes import fuzzy_hashes, label_runs
from meritnet.coordinator.datasets.moments import read_moments
from meritnet.coordinator.datasets.row_keys import combine, hashes_and_repeats, key_columns_of
from meritnet.coordinator.datasets.time_steps import TimeSteps, read_time_steps
from meritnet.coordinator.domain.fingerprint import TaskFingerprint
from meritnet.coordinator.domain.keys import Keys
from meritnet.coordinator.domain.labels import Moments, Truth, has_label
from meritnet.coordinator.scoring.kinds import KINDS, UNLABELLED_KIND, configure_kind
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.scoring.kinds.disclosure import why_classes_reveal
from meritnet.coordinator.scoring.kinds.inference import advise_kind, infer_kind
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import fold, quoted
from meritnet.protocol.wire.answer_form import AnswerForm
from meritnet.protocol.wire.columns import Array, pack_rows, type_of
from meritnet.protocol.wire.messages import ColumnOffer
from meritnet.tables.column import TableColumn
from meritnet.tables.earlier_reader import EXACT_TAGS_SINCE
from meritnet.tables.ids import read_ids
from meritnet.tables.reader import infer_type
from meritnet.tables.table import READER_VERSION, ReadOptions, Table, family

SIZED_COLUMNS = 128


@dataclass(frozen=True)
class Dataset:
    table: Table
    fingerprint: TaskFingerprint
    features: list[str]
    kind: Kind
    labels: Array
    ids: pl.Series | None
    keys: Keys
    has_equal_rows: bool  # in the columns that keys are made from
    attachments: Mapping[str, Attachments]  # by column
    notes: list[str]  # every reading that the user might not expect
    time_steps: TimeSteps | None = None
    baseline: Array | None = None
    revealing_classes: str | None = None  # why its classes may not be sent, if they may not
    moments: Moments | None = None  # if the task has `known_at`

    def __len__(self) -> int:
        return len(self.table)

    @property
    def rows_per_step(self) -> int:
        assert self.time_steps is not None
        return int(np.median(np.unique(self.time_steps.ranks, return_counts=True)[1]))

    @property
    def known_labels(self) -> Array:
        return self.labels[has_label(self.labels)]

    @property
    def has_baseline(self) -> NDArray[np.bool_]:
        """True for every row, if the task needs none."""
        return np.ones(len(self), bool) if self.baseline is None else has_label(self.baseline)

    @cached_property
    def fuzzy_keys(self) -> tuple[Keys, Keys]:
        """Of each row's features, and of the labels from it on."""
        known = self.fingerprint
        return fuzzy_hashes(self.table, known.features), label_runs(self.table, known.labels)

    def truth(self, rows: NDArray[np.intp]) -> Truth:
        baseline = None if self.baseline is None else self.baseline[rows]
        return Truth(self.labels[rows], self.keys[rows], baseline)

    def names(self, rows: NDArray[np.intp]) -> list[str]:
        """What the operator knows these rows by: their ids, or else their numbers from 1."""
        return list(map(str, self.numbers(rows))) if self.ids is None else self.ids.gather(rows).to_list()

    def numbers(self, rows: NDArray[np.intp]) -> list[int]:
        """Their places in the data, from 1. Rows that were left out count too."""
        return list((self.table.origin.places(rows) + 1).tolist())

    def take(self, feature: str, rows: NDArray[np.intp]) -> Array:
        if feature in self.attachments:
            return self.attachments[feature].read(rows)
        return self.table.take(feature, rows)

    def holds_files(self, column: str) -> bool:
        return column in self.attachments or family(self.table.columns[column]) == "files"

    def column_offer(self, feature: str) -> ColumnOffer:
        values = self.table.columns[feature]
        first = 0 if isinstance(values, np.ndarray) else values.is_not_null().arg_max() or 0
        example = self.take(feature, np.array([first]))
        return ColumnOffer(name=feature, type=type_of(example), shape=list(example.shape[1:]))

    def pack(self, rows: NDArray[np.intp], share_ids: bool) -> bytes:
        """These rows as nodes receive them."""
        ids = self.ids.gather(rows).to_list() if share_ids and self.ids is not None else None
        return self.pack_columns({name: self.take(name, rows) for name in self.features}, ids)

    def pack_columns(self, columns: dict[str, Array], ids: list[str] | None = None) -> bytes:
        written = {
            name: pl.Series(columns[name]).dt.strftime(form).to_list()
            for name, form in self.table.date_formats.items()
            if name in columns and columns[name].dtype.kind == "M"
        }
        return pack_rows(columns, ids, self.kind.form, written)

    def packed_size(self, share_ids: bool) -> tuple[int, float]:
        """The bytes that `pack` gives for no rows, and about how many each row adds."""
        sample = np.linspace(0, len(self) - 1, min(len(self), 50)).astype(np.intp)
        # Of thousands of plain columns, some stand for the others.
        tensors = {name for name in self.features if isinstance(self.table.columns[name], np.ndarray)}
        plain = [name for name in self.features if name not in tensors and not self.holds_files(name)]
        some = plain[:: 1 + len(plain) // SIZED_COLUMNS]
        sized = replace(self, features=[*some, *(set(self.features) - set(plain))])

        def size(rows: NDArray[np.intp]) -> float:
            own = len(sized.pack(rows, share_ids))
            if len(some) == len(plain):
                return own
            columns = {name: self.take(name, rows) for name in some}
            return own + (len(plain) / len(some) - 1) * len(pack_rows(columns, None, AnswerForm()))

        empty = size(sample[:0])
        return int(empty), (size(sample) - empty) / max(1, len(sample))


def read_options(task: TaskConfig, known: TaskFingerprint | None = None) -> ReadOptions:
    keyed = known.key_columns if known else {}
    # A dropped column is left as text, so that nothing in it can be an error. One that row keys use is typed.
    needed = {fold(name) for name in (*keyed, task.time, task.known_at, *task.baseline) if name}
    unread = [name for name in task.drop if fold(name) not in needed]
    ids = [*filter(None, [task.id]), *task.files, *(keyed if known and known.keyed_by_id else ())]
    labels, kind = [*task.label, *task.baseline], known.kind if known else task.stated_kind
    written = labels if kind and KINDS[kind]().labels.are_text and len(task.label) == 1 else []
    return ReadOptions(
        text=[*ids, *task.text, *unread, *written],
        files=task.files,
        labels=labels,
        has_offsets=bool(kind and KINDS[kind].counts_characters),
        classes=list(map(str, task.kind_settings.keys.get("classes", ()))),
        version=known.reader_version if known else READER_VERSION,
        **task.model_dump(include={"missing", "decimal", "date_order"}),
    )


def build_dataset(
    task: TaskConfig,
    table: Table,
    known: TaskFingerprint | None = None,
    later: Table | None = None,
    version: int | None = None,
) -> Dataset:
    """`later` is the table of labels that arrive later, once there is one. `version` is the reader's."""
    version = version or (known.reader_version if known else READER_VERSION)
    if known:
        _refuse_new_meaning(task, known)
    label = [
        table.match(name) or name if task.labels_file else table.find(name, "label") for name in task.label
    ]
    id_column = table.find(task.id, "id") if task.id else None
    if id_column in label:
        raise UsageError(f"task {task.name}: the id and the label cannot be the same column")
    for name in task.text:
        table.find(name, "`text` list")
    hidden = {*label, id_column, table.index_column, *(table.find(name, "`drop` list") for name in task.drop)}
    attachments = _attachments(task, table)
    # A path or a date may serve as the id, and still be what nodes work from.
    hidden -= {id_column} & {table.match(name) for name in (*task.files, task.time) if name}
    features = [name for name in table.columns if name not in hidden]
    if not len(table):
        raise UsageError(next(iter(table.warnings), f"{table.path} has a header but no rows"))
    kind_name = known.kind if known else task.stated_kind
    kind, labels, label_notes = _read_labels(task, table, later, kind_name, version)
    if kind.counts_characters:
        texts = [
            name for name in features if family(table.columns[name]) == "text" and name not in attachments
        ]
        label_notes += kind.notes_on_texts(labels, [TableColumn(table, name) for name in texts])
    ids = read_ids(table, id_column) if id_column else None
    first_features = known.features if known else key_columns_of(table, features)
    key_columns = key_columns_of(table, [id_column]) if id_column else first_features
    fingerprint = TaskFingerprint(
        kind=kind.name,
        label=label[0] if label else "",
        more_labels=label[1:],
        unended_lines=known.unended_lines if known else [],
        key_columns=known.key_columns if known else key_columns,
        keyed_by_id=known.keyed_by_id if known else bool(id_column),
        features=first_features,
        source=str(table.path.resolve()),
        private=task.private_scores is not None or bool(known and known.private),
        first_reading=known.first_reading if known else None,
        reader_version=version,
    )
    hashes, earlier = hashes_and_repeats(table, fingerprint.key_columns)
    keys, has_equal_rows = combine(hashes, earlier), bool(earlier.any())
    del hashes, earlier  # they are large
    if task.time and id_column and id_column == table.match(task.time):  # text as an id, but typed as a time
        options = ReadOptions(date_order=task.date_order, version=fingerprint.reader_version)
        times = infer_type(id_column, table.series(id_column), options, table.origin)
        table = replace(table, columns=table.columns | {id_column: times})
    time_steps = read_time_steps(table, table.find(task.time, "time")) if task.time else None
    moments = None
    if task.time and task.known_at:
        moments = read_moments(
            table, table.find(task.time, "time"), table.find(task.known_at, "known_at"), labels
        )
    naive = [TableColumn(table, table.find(name, "baseline")) for name in task.baseline]
    if naive and not kind.takes_baseline:
        problem = f"the kind {kind.name} takes no `baseline`, since a constant answer could beat it"
        raise UsageError(f"task {task.name}: {problem}")
    baseline = kind.labels.read(naive) if naive else None
    return Dataset(
        table,
        fingerprint,
        features,
        kind,
        labels,
        ids,
        keys,
        has_equal_rows,
        attachments,
        [*table.notes, *label_notes, *(time_steps.notes if time_steps else ())],
        time_steps,
        baseline,
        _why_classes_reveal(task, kind, labels, later),
        moments,
    )


def _attachments(task: TaskConfig, table: Table) -> dict[str, Attachments]:
    dropped = set(map(table.match, task.drop))
    names = [
        *(table.find(name, "files") for name in task.files),
        *(name for name in table.path_columns if name not in dropped),
    ]
    found = {name: Attachments(table, name) for name in names if family(table.columns[name]) != "files"}
    for attachments in found.values():
        attachments.check()
    return found


def _refuse_new_meaning(task: TaskConfig, known: TaskFingerprint) -> None:
    has_same_labels = list(map(fold, task.label)) == list(map(fold, known.labels))
    if not has_same_labels or task.stated_kind not in (None, known.kind):
        past = f"has run as a {known.kind} of {known.target}, and its standings mean that"
        raise UsageError(f"task {task.name} {past}; to change its kind or label, rename the task")
    if (first := known.first_reading) and fold(task.id or "") != fold(first.id or ""):
        past = f"with id = {quoted(first.id)}" if first.id else "without an `id`"
        way_out = "undo the change, or rename the task and give it only rows that were never asked"
        raise UsageError(f"task {task.name} has run {past}, and knows its used rows that way; {way_out}")


def _read_labels(
    task: TaskConfig, table: Table, later: Table | None, name: str | None, version: int
) -> tuple[Kind, Array, list[str]]:
    """`name` is that of the kind, if it is settled already."""
    found = (_label_columns(task, part) for part in (table, later) if part is not None)
    groups = [columns for columns in found if any(column.values.count() for column in columns)]
    if groups:
        name = name or infer_kind(groups[0])
    elif task.label and not task.labels_file:
        raise table.error(f"column {quoted(task.label[0])} is empty, so there is nothing to score against")
    if name is None:
        no_key = "the key `label` is missing; a task without labels needs"
        lack = "it has no labels yet, so give" if task.label else no_key
        raise UsageError(f'task {task.name}: {lack} its `classes`, or kind = "{UNLABELLED_KIND}"')
    settings = task.kind_settings._replace(exact_tags=version >= EXACT_TAGS_SINCE)
    kind = configure_kind(name, settings, [column for columns in groups for column in columns])
    is_labelled = bool(groups) and groups[0][0].table is table
    labels = kind.labels.read(groups[0]) if is_labelled else kind.labels.blank(len(table))
    notes = kind.labels.notes(groups[0][0]) if groups else []
    if groups and task.stated_kind is None and (advice := advise_kind(name, groups[0][0])):
        notes.append(f'consider kind = "{advice.kind}" (--kind {advice.kind}): {advice.reason}')
    return kind, labels, notes


def _why_classes_reveal(task: TaskConfig, kind: Kind, labels: Array, later: Table | None) -> str | None:
    if kind.form.classes and later is not None and (columns := _label_columns(task, later)):
        labels = np.concatenate([labels, kind.labels.read(columns)])
    return why_classes_reveal(kind, task.kind_settings, labels, task.stated_kind is not None)


def _label_columns(task: TaskConfig, table: Table) -> list[TableColumn]:
    """All of them or none."""
    names = [column for name in task.label if (column := table.match(name))]
    return [TableColumn(table, name) for name in names] if len(names) == len(task.label) else []
