"""`meritnet score`: prediction files as one round, with no broker."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from meritnet.cli.display import describe_round, print_json, result_table
from meritnet.cli.offline import log_notes, task_from_options
from meritnet.coordinator.config import TaskConfig
from meritnet.coordinator.data.dataset import Dataset, build_dataset, read_options
from meritnet.coordinator.data.predictions import read_predictions
from meritnet.coordinator.data.reader import read_table
from meritnet.coordinator.plan import make_rules
from meritnet.coordinator.results import make_result
from meritnet.coordinator.scoring.marking import Submission, Truth, has_label
from meritnet.coordinator.scoring.settlement import Context, settle
from meritnet.protocol.columns import Array
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted

log = logging.getLogger("meritnet.score")


def run_score(truth: Path, predictions: list[Path], keys: dict[str, Any], as_json: bool) -> bool:
    """Whether every file could be scored."""
    task, dataset = _load_truth(task_from_options(truth, smoothing=1, **keys))
    rules = make_rules(task, dataset)
    asked = has_label(dataset.labels)
    if not asked.all():
        log.info("%s: %s without a label, and not scored", truth, counted(int((~asked).sum()), "row"))
    outcome = settle(
        rules, Truth(dataset.labels[asked]), _submissions(predictions, task, dataset, asked), Context()
    )
    result = make_result(outcome, task.name, 1, time.time())
    if as_json:
        print_json(result)
    else:
        print("\n".join([describe_round(result), *result_table(result, most=None)]))
    return all(line["status"] == "scored" for line in result["nodes"])


def _load_truth(task: TaskConfig) -> tuple[TaskConfig, Dataset]:
    options = read_options(task)
    # A column named id is the id, since going by position would silently misread a shuffled file.
    table = read_table(task.data, replace(options, text=[*options.text, task.id or "id"], labels_only=True))
    found = table.match("id")
    if (
        task.id is None
        and found
        and found != table.match(task.label or "")
        and table.series(found).is_unique().all()
    ):
        task = task.model_copy(update={"id": found})
    log_notes(table)
    return task, build_dataset(task, table)


def _submissions(paths: list[Path], task: TaskConfig, dataset: Dataset, asked: Array) -> Iterator[Submission]:
    stems = {path: path.name.removesuffix(".gz").rpartition(".")[0] or path.name for path in paths}
    times = Counter(stems.values())
    for path, stem in stems.items():
        name = stem if times[stem] == 1 else str(path)
        try:
            yield Submission(name, name, predictions=_line_up(path, task, dataset, asked))
        except UsageError as error:
            yield Submission(name, name, status="invalid", reason=str(error))


def _line_up(path: Path, task: TaskConfig, dataset: Dataset, asked: Array) -> Array:
    file = read_predictions(path, read_options(task), label=task.label, id_column=task.id or "id")
    log_notes(file.table)
    if file.ids is not None and dataset.ids is not None:
        return file.values(file.rows_for(dataset.ids.to_list(), needed=asked)[asked], dataset.classes)
    if len(file.table) != len(dataset):
        raise UsageError(f"{len(file.table):,} predictions for {len(dataset):,} rows")
    if file.ids is not None or dataset.ids is not None:
        log.warning("%s is joined by position, since only one of the two files has ids", path)
    return file.values(np.flatnonzero(asked), dataset.classes)
