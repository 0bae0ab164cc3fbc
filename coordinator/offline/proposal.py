"""The task that `meritnet init` proposes for a data file, and the split of that file."""

import io
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.datasets.dataset import Dataset, build_dataset, read_options
from meritnet.coordinator.offline.inspection import find_files_columns
from meritnet.coordinator.offline.options import task_from_options
from meritnet.coordinator.scoring.kinds.inference import advise_kind, infer_kind, kinds_in_doubt
from meritnet.coordinator.tasks.label_leaks import refuse_label_leaks, refuse_revealing_classes
from meritnet.coordinator.tasks.loss import loss_of
from meritnet.coordinator.tasks.resolved import ResolvedTask, resolve_task
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import listed, quoted
from meritnet.protocol.wire.columns import Array
from meritnet.tables import numbers
from meritnet.tables.column import TableColumn
from meritnet.tables.dates import common_order
from meritnet.tables.labelled_files import usual_label
from meritnet.tables.reader import read_table
from meritnet.tables.table import Table, family
from meritnet.tables.writing import dump_csv, dump_parquet, fits_csv

MOST_LISTED_CLASSES = 50
FEW_ROUNDS = 5
WANTED_ROUNDS = 10
ROUND_BYTES = 20 * limits.MB
BYTES_A_SECOND = 250 * limits.KB  # a slow line, with time left for the model
FEWEST_ROWS, MOST_ROWS = 200, 2000


def propose_task(task: TaskConfig) -> tuple[TaskConfig, Dataset, list[str]]:
    """Also returns notes on what was found."""
    if not task.label and (usual := usual_label(task.data)):
        task = task.model_copy(update={"label": [usual]})
    if not task.label:
        raise UsageError(f"name the column of {task.data} that is to be predicted, with --label COLUMN")
    options = read_options(task)
    table = read_table(task.data, replace(options, text=[*options.text, task.id or "id"]))
    label = [table.find(name, "label") for name in task.label]
    if task.stated_kind is None and len(label) == 1:
        column = TableColumn(table, label[0])
        if (advice := advise_kind(infer_kind([column]), column)) and advice.is_needed:
            task, dataset, notes = propose_task(task.model_copy(update={"kind": advice.kind}))
            note = f"the kind is {advice.kind}, since {advice.reason}; --kind sets another"
            return task, dataset, [note, *notes]
        if choices := kinds_in_doubt(column):
            values = listed(column.values.drop_nulls().unique().sort())
            raise UsageError(
                f"{task.data}: {quoted(column.name)} takes the values {values}, "
                f"which could be classes or amounts; add {' or '.join(f'--kind {kind}' for kind in choices)}"
            )
    id_column = table.find(task.id, "id") if task.id else table.match("id")
    if task.id is None and id_column:
        ids = table.series(id_column)
        if id_column in label or ids.has_nulls() or not ids.is_unique().all():
            id_column, table = None, read_table(task.data, options)
    hidden = (*label, id_column, *map(table.match, task.drop))
    files = task.files or find_files_columns(table, [name for name in table.columns if name not in hidden])
    task = task.model_copy(update={"label": label, "id": id_column} | ({"files": files} if files else {}))
    dataset = build_dataset(task, table)
    refuse_revealing_classes(task, dataset, None)  # before any are written into the configuration
    proposed = task.model_copy(update=dataset.kind.proposed_keys(dataset.known_labels))
    is_changed = proposed.kind_settings != task.kind_settings
    return proposed, build_dataset(proposed, table) if is_changed else dataset, dataset.notes


def task_for_holdout(
    task: TaskConfig, dataset: Dataset, held: Array, path: Path
) -> tuple[TaskConfig, Dataset]:
    """The split file is clean, so it needs other reading settings than the original."""
    table = dataset.table.subset(np.flatnonzero(held), path)
    texts = [name for name in dataset.features if family(table.columns[name]) == "text"]
    doubtful = [name for name in texts if numbers.looks_like_number(table.series(name)).any()]
    keys = task.model_dump(include={"name", "label", "id", "kind", "loss"}) | dict(task.kind_settings.keys)
    if len(task.label) == 1 and 0 < len(dataset.kind.form.classes or ()) <= MOST_LISTED_CLASSES:
        keys["classes"] = dataset.kind.form.classes
    keys |= {
        "files": list(dataset.attachments) or None,
        "drop": task.drop or None,
        "contains_label": task.contains_label or None,
        "text": doubtful or None,
        "missing": [] if dataset.table.kept_missing_words or task.missing else None,
        "date_order": common_order(table.date_formats.values()) or task.date_order,
    }
    task = task_from_options(path, **keys)
    return task, build_dataset(task, table)


def size_rounds(task: TaskConfig, dataset: Dataset) -> ResolvedTask:
    loss = loss_of(task)
    resolved = resolve_task(task.model_copy(update={"rows": 10}), dataset, loss=loss)
    refuse_label_leaks(resolved, None)
    row_bytes = resolved.round_bytes() / min(10, len(dataset))
    most = min(MOST_ROWS, max(2, int(ROUND_BYTES / row_bytes)))
    wanted = min(max(resolved.labelled // WANTED_ROUNDS, FEWEST_ROWS), most)
    rounds = max(1, resolved.labelled // wanted)
    # Evenly, so that few are left over.
    rows = wanted if rounds > 2 * WANTED_ROUNDS else resolved.labelled // rounds
    deadline = 30 + 10 * math.floor(rows * row_bytes / BYTES_A_SECOND / 10)
    sizes = {"rows": rows, "interval": 10, "deadline": deadline, "reward": task.reward}
    smoothing = {"smoothing": 0.5} if 1 < rounds < FEW_ROUNDS else {}
    return resolve_task(task.model_copy(update=sizes | smoothing), dataset, loss=loss)


def split_suffix(table: Table) -> str:
    if "files" in map(family, table.columns.values()):
        return ".parquet"
    return ".csv" if fits_csv(table.columns) else ".npz"


def dump_rows(table: Table, chosen: Array) -> bytes:
    rows, content = np.flatnonzero(chosen), io.BytesIO()
    columns = table.subset(rows, table.path).columns
    if (suffix := split_suffix(table)) != ".npz":
        return dump_csv(columns, table.date_formats) if suffix == ".csv" else dump_parquet(columns)
    arrays = {name: table.take(name, rows) for name in columns}
    texts = {name: values for name, values in arrays.items() if values.dtype.kind == "O"}
    plain = arrays | {name: np.array([text or "" for text in texts[name]], str) for name in texts}
    np.savez_compressed(content, **plain)  # type: ignore[arg-type]
    return content.getvalue()
