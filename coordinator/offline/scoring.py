"""Tables or arrays of predictions, scored as one round."""

import logging
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.datasets.dataset import build_dataset, read_options
from meritnet.coordinator.domain.labels import Truth, has_label
from meritnet.coordinator.offline.joining import Joiner
from meritnet.coordinator.offline.options import as_one_round, log_notes
from meritnet.coordinator.offline.pricing import Pricing
from meritnet.coordinator.offline.unseen_classes import unseen_classes
from meritnet.coordinator.rounds.consensus_file import consensus_columns, consensus_lines
from meritnet.coordinator.scoring.evaluation import Submission, Submissions, check_submission
from meritnet.coordinator.scoring.joint.consensus import find_consensus
from meritnet.coordinator.scoring.judging import Context
from meritnet.coordinator.scoring.scorer import Scorer, scorer_of
from meritnet.coordinator.scoring.settlement import settle
from meritnet.coordinator.tasks.loss import loss_of
from meritnet.coordinator.tasks.rules import make_rules
from meritnet.protocol.errors import UsageError
from meritnet.protocol.records.result import NodeResult, Result
from meritnet.protocol.records.signing import timestamp
from meritnet.protocol.text import counted, listed, share_a_name
from meritnet.protocol.wire.answer_form import PROBABILITIES
from meritnet.protocol.wire.class_hints import class_hint, have_quotes
from meritnet.protocol.wire.classes import ClassName, class_key
from meritnet.protocol.wire.column_names import readings
from meritnet.protocol.wire.columns import Array
from meritnet.tables.csv_output import csv_text
from meritnet.tables.ids import read_key, spell_key
from meritnet.tables.prediction_values import spare_classes
from meritnet.tables.reader import read_table
from meritnet.tables.source import as_source, is_frame

log = logging.getLogger("meritnet.score")


def score_predictions(
    task: TaskConfig,
    predictions: Mapping[str, Any],
    ids: list[str],
    columns: list[str],
    with_consensus: bool,
    pricing: Pricing | None = None,
) -> tuple[Result, str]:
    """Also returns, if it is wanted, the files' consensus on the rows without a label, as CSV.

    `ids` are the columns to join by, and `columns` those to score. Either may be empty.
    """
    joiner = _with_all_classes(_load_truth(task, ids, columns), predictions)
    task, dataset = joiner.task, joiner.dataset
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
    submissions = {entry.node: entry for entry in _submissions(predictions, joiner, rows)}
    settlement = settle(rules, truth, submissions, Context(task.name, loss=loss, cross_validates=True))
    if settlement.joint_error:
        log.warning("the joint answer could not be computed: %r", settlement.joint_error)
    result = settlement.result
    nodes = [
        _with_answered_metrics(line, scorer_of(rules, loss), truth, submissions) for line in result.nodes
    ]
    result = result.model_copy(update={"nodes": nodes})
    if pricing:
        result = result.model_copy(
            update=pricing.curve(scorer_of(rules, loss), truth, submissions).model_dump()
        )
    if with_consensus:
        if not joiner.has_stated_classes and (more := unseen_classes(dataset.kind, truth, submissions)):
            joiner = _with_classes(joiner, more)
            dataset = joiner.dataset
            rules, truth = make_rules(as_one_round(joiner.task), dataset, loss=loss), dataset.truth(rows)
        work = np.flatnonzero(~labelled[rows])
        work = work[np.argsort(rows[work])]
        if pricing:
            consensus, costs = pricing.consensus(rules, truth, work, submissions)
        else:
            consensus = find_consensus(rules, truth, work, submissions)
        lines = [
            csv_text([consensus_columns(dataset.kind)]),
            *consensus_lines(consensus, dataset.names(rows[work]), dataset.kind),
        ]
        if pricing:
            cells = ["cost", *(f"{cost:.12g}" for cost in costs.tolist())]
            lines = [f"{line[:-2]},{cell}\r\n" for line, cell in zip(lines, cells, strict=True)]
        text = "".join(lines)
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


def _load_truth(task: TaskConfig, ids: list[str], columns: list[str]) -> Joiner:
    options = read_options(task)
    # A column named id is the id, since going by position would silently misread a shuffled file.
    table = read_table(task.data, replace(options, text=[*options.text, *(ids or ["id"])], labels_only=True))
    found = table.match("id")
    is_taken = found in map(table.match, [*task.label, *task.baseline, *task.drop])
    if not ids and found and not is_taken and table.series(found).is_unique().all():
        ids = [found]
    ids = list(dict.fromkeys(table.find(name, "id") for name in ids))
    if share_a_name(ids, task.label):
        raise UsageError("the id and the label cannot be the same column")
    key = read_key(table, ids)
    if len(ids) == 1:
        task = task.model_copy(update={"id": ids[0]})
    dataset = build_dataset(task, table)
    log_notes(task.data, dataset.notes)
    dataset = replace(dataset, ids=spell_key(key)) if len(ids) > 1 else dataset
    return Joiner(task, dataset, ids, columns, "classes" in task.kind_settings.keys or len(task.label) > 1)


def _with_all_classes(joiner: Joiner, given: Mapping[str, Any]) -> Joiner:
    """A model may give probabilities to a class that happens to be no row's label."""
    form = joiner.dataset.kind.form
    if form.type != PROBABILITIES or joiner.has_stated_classes:
        return joiner
    classes = {class_key(name): name for name in form.classes or ()}
    for name, value in given.items():
        with suppress(UsageError):  # it is no table, or one that will be reported as invalid
            file = joiner.read(as_source(value, name))
            for column in spare_classes(file.table, file.choice, form):
                *_, bare = (
                    [column] if share_a_name(file.choice.columns, form.column_names) else readings(column)
                )
                classes.setdefault(class_key(bare), bare)
    more = list(classes.values())[form.width :]
    return _with_classes(joiner, more) if more else joiner


def _with_classes(joiner: Joiner, more: list[ClassName]) -> Joiner:
    task, known = joiner.task, joiner.dataset.kind.form.classes or ()
    log.info("%s: no label is %s, but the predictions show these classes", task.data, listed(more))
    task = task.model_copy(update={"classes": [*known, *more]})
    dataset = replace(build_dataset(task, joiner.dataset.table), ids=joiner.dataset.ids)
    return replace(joiner, task=task, dataset=dataset)


def name_files(paths: Iterable[Path]) -> dict[str, Path]:
    """By their stems, where those differ."""
    stems = {path: path.name.removesuffix(".gz").rpartition(".")[0] or path.name for path in paths}
    times = Counter(stems.values())
    return {stem if times[stem] == 1 else str(path): path for path, stem in stems.items()}


def _submissions(given: Mapping[str, Any], joiner: Joiner, rows: Array) -> Iterator[Submission]:
    form = joiner.dataset.kind.form
    for name, value in given.items():
        path = value if isinstance(value, Path) else name
        try:
            if isinstance(value, str | os.PathLike) or is_frame(value):
                predictions, confidence = joiner.join_table(as_source(value, name), rows)
            else:
                predictions, confidence = joiner.join_array(name, value, rows)
            if hint := class_hint(predictions, form):
                if have_quotes(form.classes or ()):
                    raise UsageError(hint)
                log.warning("%s: %s", path, hint)
            yield Submission(name, name, predictions=predictions, confidence=confidence)
        except UsageError as error:
            yield Submission(name, name, status="invalid", reason=str(error))
