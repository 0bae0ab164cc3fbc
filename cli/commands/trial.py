"""`meritnet node --try`: a model on local rows, by the same steps as in a round."""

import logging
import time
from pathlib import Path
from typing import Any

import numpy as np

from meritnet.cli.output import number
from meritnet.coordinator.datasets.dataset import build_dataset, read_options
from meritnet.coordinator.domain.labels import Truth, has_label
from meritnet.coordinator.offline.options import log_notes, task_from_options
from meritnet.coordinator.offline.survey import find_files_columns
from meritnet.coordinator.scoring.evaluation import Submission
from meritnet.coordinator.scoring.kinds import UNLABELLED_KIND
from meritnet.coordinator.scoring.settlement import Context, settle
from meritnet.coordinator.tasks.loss import loss_of
from meritnet.coordinator.tasks.rules import make_rules
from meritnet.node.batch import decode_batch
from meritnet.node.models.runner import ModelRunner
from meritnet.protocol import limits
from meritnet.protocol.clients.public_data import settings_beside
from meritnet.protocol.errors import MeritnetError
from meritnet.protocol.text import counted, listed
from meritnet.protocol.wire.columns import decode_column
from meritnet.protocol.wire.messages import Failure
from meritnet.tables.reader import read_table

log = logging.getLogger("meritnet.node")


async def try_model(model: object, data: Path, keys: dict[str, Any]) -> None:
    runner = ModelRunner(model, log)
    given = {key: value for key, value in keys.items() if value is not None}
    if downloaded := settings_beside(data):
        log.info("%s is read and scored by the settings of the task that it came from", data)
        given = downloaded.fields() | given
        if given.pop("pays_by_own_loss") and "loss" not in given:
            problem = (
                "that task pays by its operator's own loss, so its round scores will differ from this one"
            )
            log.warning("%s; ask the operator for the function, and give it with --loss", problem)
    task = task_from_options(data, smoothing=1, **given)
    if not task.label and task.stated_kind is None:
        task = task.model_copy(update={"kind": UNLABELLED_KIND})
    table = read_table(data, read_options(task))
    files = task.files if downloaded else task.files or find_files_columns(table, table.columns)
    loss = loss_of(task)
    dataset = build_dataset(task.model_copy(update={"files": files}), table)
    log_notes(data, dataset.notes)
    rows = np.flatnonzero(has_label(dataset.labels) | (not task.label))[: limits.MAX_ROUND_ROWS]
    content = dataset.pack(rows, share_ids=True)
    batch = decode_batch(content, rows=len(rows), task=task.name, kind=dataset.kind.name, id_prefix="row")

    started = time.perf_counter()
    answer = await runner.run(batch, str(data), dataset.kind.form.shape)
    seconds = time.perf_counter() - started
    if isinstance(answer, Failure):
        raise MeritnetError(f"a round would mark this {answer.status}: {answer.reason}")
    predictions = decode_column(answer)
    print(f"{counted(len(rows), 'row')} in {seconds:.3f} s ({len(rows) / seconds:,.0f} a second)", flush=True)
    if not task.label:
        if missing := sum(value is None or value != value for value in predictions.tolist()):
            raise MeritnetError(f"a round would mark this invalid: {counted(missing, 'prediction')} missing")
        print(f"predictions: {listed(predictions.tolist(), 5)}")
        print("name the label column with --label to see its metrics")
        return
    submission = Submission("model", "model", predictions=predictions)
    truth = Truth(dataset.labels[rows], baseline=None if dataset.baseline is None else dataset.baseline[rows])
    result = settle(
        make_rules(task, dataset, loss=loss), truth, {submission.node: submission}, Context(loss=loss)
    ).result
    line = result.nodes[0]
    if line.status != "scored":
        raise MeritnetError(f"a round would mark this {line.status}: {line.reason}")
    print(", ".join(f"{name} {number(value)}" for name, value in (line.metrics or {}).items()))
    score = f"round score {number(line.round_score)}, where guessing is 0 and perfect is 1"
    print(result.reason if result.void else score)
