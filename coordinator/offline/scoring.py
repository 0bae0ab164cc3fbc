"""Tables or arrays of predictions, scored as one round."""

import logging
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.datasets.dataset import Dataset, build_dataset, read_options
from meritnet.coordinator.domain.labels import Truth, has_label
from meritnet.coordinator.offline.joining import join_array, join_table
from meritnet.coordinator.offline.options import as_one_round, log_notes
from meritnet.coordinator.rounds.consensus_file import consensus_header, consensus_lines
from meritnet.coordinator.scoring.consensus import find_consensus
from meritnet.coordinator.scoring.evaluation import Submission, Submissions, check_submission
from meritnet.coordinator.scoring.judging import Context
from meritnet.coordinator.scoring.scorer import Scorer, scorer_of
from meritnet.coordinator.scoring.settlement import settle
from meritnet.coordinator.tasks.loss import loss_of
from meritnet.coordinator.tasks.rules import make_rules
from meritnet.protocol.errors import UsageError
from meritnet.protocol.records.result import NodeResult, Result
from meritnet.protocol.records.signing import timestamp
from meritnet.protocol.text import counted
from meritnet.protocol.wire.class_hints import class_hint, have_quotes
from meritnet.protocol.wire.columns import Array
from meritnet.tables.reader import read_table
from meritnet.tables.source import as_source, is_frame

log = logging.getLogger("meritnet.score")


def score_predictions(
    task: TaskConfig, predictions: Mapping[str, Any], with_consensus: bool
) -> tuple[Result, str]:
    """Also returns, if it is wanted, the files' consensus on the rows without a label, as CSV."""
    task, dataset = _load_truth(task)
    loss = loss_of(task)
    rules, labelled, text = make_rules(as_one_round(task), dataset, loss=loss), has_label(dataset.labels), ""
    scored = labelled & dataset.has_baseline
    if with_consensus and labelled.all():
        problem = f"every row of {task.data} has a label"
        raise UsageError(f"{problem}, so there is nothing for --consensus to answer")
    asked = scored | (~labelled & with_consensus)
    if not asked.all():
        lack = "label or baseline" if task.baseline else "label"
        log.info("%s: %s without a %s, and not scored", task.data, counted(int((~asked).sum()), "row"), lack)
    # Samples are taken from the first rows, and a file, unlike a round, may be sorted.
    rows = np.random.default_rng(0).permutation(np.flatnonzero(asked))
    truth = dataset.truth(rows)
    submissions = {entry.node: entry for entry in _submissions(predictions, task, dataset, rows)}
    result = settle(rules, truth, submissions, Context(task.name, loss=loss)).result
    nodes = [
        _with_answered_metrics(line, scorer_of(rules, loss), truth, submissions) for line in result.nodes
    ]
    result = result.model_copy(update={"nodes": nodes})
    if with_consensus:
        work = np.flatnonzero(~labelled[rows])
        work = work[np.argsort(rows[work])]
        consensus = find_consensus(rules, truth, work, submissions)
        lines = consensus_lines(consensus, dataset.names(rows[work]), dataset.kind)
        text = consensus_header(dataset.kind) + "".join(lines)
        result = result.model_copy(update={"consensus": consensus.summary(reused=False)})
    return result.model_copy(update={"closed_at": timestamp(time.time())}), text


def _with_answered_metrics(line: NodeResult, scorer: Scorer, truth: Truth, given: Submissions) -> NodeResult:
    if line.answered in (None, 0, 1):
        return line
    found, answer = check_submission(scorer.kind, len(truth.labels), given[line.id])
    assert answer is not None
    rows = found.rows_answered(len(answer)) & has_label(truth.labels)
    metrics = scorer.measure(scorer.summariser(truth.labels[rows])(answer[rows]))
    return line.model_copy(update={"answered_metrics": metrics})


def _load_truth(task: TaskConfig) -> tuple[TaskConfig, Dataset]:
    options = read_options(task)
    # A column named id is the id, since going by position would silently misread a shuffled file.
    table = read_table(task.data, replace(options, text=[*options.text, task.id or "id"], labels_only=True))
    found = table.match("id")
    is_taken = found in map(table.match, [*task.label, *task.baseline, *task.drop])
    if task.id is None and found and not is_taken and table.series(found).is_unique().all():
        task = task.model_copy(update={"id": found})
    dataset = build_dataset(task, table)
    log_notes(task.data, dataset.notes)
    return task, dataset


def name_files(paths: Iterable[Path]) -> dict[str, Path]:
    """By their stems, where those differ."""
    stems = {path: path.name.removesuffix(".gz").rpartition(".")[0] or path.name for path in paths}
    times = Counter(stems.values())
    return {stem if times[stem] == 1 else str(path): path for path, stem in stems.items()}


def _submissions(
    given: Mapping[str, Any], task: TaskConfig, dataset: Dataset, rows: Array
) -> Iterator[Submission]:
    for name, value in given.items():
        path = value if isinstance(value, Path) else name
        try:
            if isinstance(value, str | os.PathLike) or is_frame(value):
                predictions = join_table(as_source(value, name), task, dataset, rows)
            else:
                predictions = join_array(name, value, task, dataset, rows)
            if hint := class_hint(predictions, dataset.kind.form):
                if have_quotes(dataset.kind.form.classes or ()):
                    raise UsageError(hint)
                log.warning("%s: %s", path, hint)
            yield Submission(name, name, predictions=predictions)
        except UsageError as error:
            yield Submission(name, name, status="invalid", reason=str(error))
