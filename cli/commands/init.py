"""`meritnet init`: from a data file to a configuration that runs."""

import io
import math
import os
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.datasets.dataset import Dataset, build_dataset, read_options
from meritnet.coordinator.offline import survey
from meritnet.coordinator.offline.options import task_from_options
from meritnet.coordinator.offline.starter import config_text, model_text
from meritnet.coordinator.scoring.evaluation import has_label
from meritnet.coordinator.tasks.resolved import Plan, make_plan
from meritnet.coordinator.tasks.samplers import make_supply
from meritnet.coordinator.tasks.summary import brief
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, listed, quoted
from meritnet.protocol.wire.columns import Array
from meritnet.tables import numbers
from meritnet.tables.reader import read_table
from meritnet.tables.table import Table

WANTED_ROUNDS = 10
FEWEST_ROWS, MOST_ROWS = 200, 2000
ROUND_BYTES = 20 * limits.MB
BYTES_A_SECOND = 250 * limits.KB  # a slow line, with time left for the model
FEW_ROUNDS = 5


def run_init(data: Path, keys: dict[str, Any], holdout: float | None, out: Path) -> None:
    if holdout is not None and not 0 < holdout < 1:
        raise UsageError("--holdout is the share of the rows kept for scoring, between 0 and 1, such as 0.5")
    task, dataset = _survey(task_from_options(data, **keys))
    giveaways, notes = survey.giveaways(dataset), dataset.table.notes
    files: dict[Path, bytes] = {}
    said = [f"{data}: {counted(len(dataset), 'row')}, {counted(len(dataset.table.columns), 'column')}"]
    said += [f"  {note}" for note in notes]
    model = out.parent / "model.py"
    if holdout is not None:
        held = survey.choose_holdout(dataset, holdout, np.random.default_rng())
        if min(int((~held).sum()), int((held & has_label(dataset.labels)).sum())) < 2:
            raise UsageError(f"{data} has too few rows to split at {holdout:g}")
        # Paths in a files column start from the data file's folder.
        folder = data.parent if task.files else out.parent
        training, scoring = (
            folder / f"{task.name}-{part}{_suffix(dataset.table)}" for part in ("train", "holdout")
        )
        files = {training: _dump(dataset.table, ~held), scoring: _dump(dataset.table, held)}
        files[model] = model_text(dataset, _from(out, training), _from(out, data.parent), giveaways).encode()
        said.append(
            f"  {int((~held).sum()):,} rows go to {training} for training, "
            f"and {int(held.sum()):,} are held out for scoring"
        )
        task, dataset = _for_holdout(task, dataset, held, scoring)
    plan = _sized(task, dataset)
    settings = plan.config.model_dump(mode="json", exclude_unset=True, exclude_none=True) | {
        "data": _from(out, task.data)
    }
    files[out] = config_text(settings, giveaways).encode()
    _write_new(files)

    briefing = brief(make_supply(plan, None))
    said += [briefing.heading, *(f"  {fact}" for fact in briefing.facts if fact not in notes)]
    said += [
        f"warning: the column {quoted(name)} gives the label away; list it under `drop` in {out}"
        for name in giveaways
    ]
    said += [f"warning: {warning}" for warning in briefing.warnings]
    said += ["", f"wrote {', '.join(map(str, files))}"]
    if holdout is None:
        said.append(
            "MODEL is your own: file.py:function, a .joblib, "
            ".pkl or .onnx file (--holdout 0.5 writes a starter)"
        )
    node = shlex.quote(f"{model}:predict") if holdout else "MODEL"
    commands = [f"coordinator {shlex.quote(str(out))}", f"node {node}", "watch"]
    print(
        "\n".join(
            [*said, "next, each in its own terminal:", *(f"  meritnet {command}" for command in commands)]
        )
    )


def _survey(task: TaskConfig) -> tuple[TaskConfig, Dataset]:
    options = read_options(task)
    table = read_table(task.data, replace(options, text=[*options.text, task.id or "id"]))
    label = table.find(task.label or "", "label")
    labels = table.series(label)
    if task.kind is None and survey.kind_is_a_close_call(labels):
        raise UsageError(
            f"{task.data}: {quoted(label)} takes the values {listed(labels.drop_nulls().unique().sort())}, "
            "which could be classes or amounts; add --kind classification or --kind regression"
        )
    id_column = table.find(task.id, "id") if task.id else table.match("id")
    if task.id is None and id_column:
        ids = table.series(id_column)
        if id_column == label or ids.has_nulls() or not ids.is_unique().all():
            id_column, table = None, read_table(task.data, options)
    files = survey.find_files_column(
        table, [name for name in table.columns if name not in (label, id_column)]
    )
    task = task.model_copy(update={"label": label, "id": id_column, "files": files})
    dataset = build_dataset(task, table)
    return task.model_copy(update={"kind": dataset.imprint.kind}), dataset


def _for_holdout(task: TaskConfig, dataset: Dataset, held: Array, path: Path) -> tuple[TaskConfig, Dataset]:
    """The split file is clean, so it needs other reading settings than the original."""
    table = dataset.table.subset(np.flatnonzero(held), path)
    strings = {
        name: values
        for name, values in table.columns.items()
        if isinstance(values, pl.Series) and values.dtype == pl.String
    }
    doubtful = [
        name
        for name in dataset.features
        if name in strings and numbers.looks_like_number(strings[name]).any()
    ]
    kept_words = any("is read as a value" in note for note in dataset.table.notes)
    classes = dataset.classes if dataset.classes and len(dataset.classes) <= 50 else None
    keys = {
        "name": task.name,
        "label": task.label,
        "id": task.id,
        "files": task.files,
        "kind": task.kind,
        "classes": classes,
    }
    task = task_from_options(
        path, **keys, text=doubtful or None, missing=[] if kept_words or task.missing else None
    )
    return task, build_dataset(task, table)


def _sized(task: TaskConfig, dataset: Dataset) -> Plan:
    plan = make_plan(task.model_copy(update={"rows": 10}), dataset)
    row_bytes = plan.round_bytes() / min(10, len(dataset))
    wanted = min(
        max(plan.labelled // WANTED_ROUNDS, FEWEST_ROWS), MOST_ROWS, max(2, int(ROUND_BYTES / row_bytes))
    )
    rounds = max(1, plan.labelled // wanted)
    # Evenly, so that few are left over.
    rows = wanted if rounds > 2 * WANTED_ROUNDS else plan.labelled // rounds
    deadline = 30 + 10 * math.floor(rows * row_bytes / BYTES_A_SECOND / 10)
    sizes = {"rows": rows, "interval": 10, "deadline": deadline, "reward": task.reward}
    return make_plan(
        task.model_copy(update=sizes | ({"smoothing": 0.5} if 1 < rounds < FEW_ROUNDS else {})), dataset
    )


def _from(config: Path, path: Path) -> str:
    return Path(os.path.relpath(path.absolute(), config.absolute().parent)).as_posix()


def _suffix(table: Table) -> str:
    return ".csv" if all(isinstance(values, pl.Series) for values in table.columns.values()) else ".npz"


def _dump(table: Table, chosen: Array) -> bytes:
    rows, content = np.flatnonzero(chosen), io.BytesIO()
    names = [name for name in table.columns if name != table.index_column]
    if _suffix(table) == ".csv":
        pl.DataFrame({name: table.series(name).gather(rows) for name in names}).write_csv(content)
    else:
        arrays = {name: table.take(name, rows) for name in names}
        plain = {
            name: np.array([v or "" for v in a], dtype=str) if a.dtype.kind == "O" else a
            for name, a in arrays.items()
        }
        np.savez_compressed(content, **plain)  # type: ignore[arg-type]
    return content.getvalue()


def _write_new(files: dict[Path, bytes]) -> None:
    if taken := [str(path) for path in files if os.path.lexists(path)]:
        raise UsageError(
            f"will not overwrite {', '.join(taken)}; move what is in the way, or put --out in another folder"
        )
    for path, content in files.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(content)
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None
