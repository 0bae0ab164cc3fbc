"""Tables or arrays of predictions, scored as one round."""

import logging
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.datasets.dataset import Dataset, build_dataset, read_options
from meritnet.coordinator.domain.labels import Truth, has_label
from meritnet.coordinator.offline.options import log_notes
from meritnet.coordinator.rounds.consensus_file import consensus_header, consensus_lines
from meritnet.coordinator.scoring.consensus import find_consensus
from meritnet.coordinator.scoring.evaluation import Submission
from meritnet.coordinator.scoring.settlement import Context, settle
from meritnet.coordinator.tasks.loss import loss_of
from meritnet.coordinator.tasks.rules import make_rules
from meritnet.protocol.errors import UsageError
from meritnet.protocol.records.result import Result
from meritnet.protocol.records.signing import timestamp
from meritnet.protocol.text import counted, quoted
from meritnet.protocol.wire.answer_form import TAGS
from meritnet.protocol.wire.class_hints import class_hint, have_quotes
from meritnet.protocol.wire.columns import Array
from meritnet.tables.ids import find_ids
from meritnet.tables.predictions import DEFAULT_COLUMN, PredictionFile, read_predictions
from meritnet.tables.reader import read_table
from meritnet.tables.source import Frame, Source, as_source, is_frame
from meritnet.tables.table import Table, family

log = logging.getLogger("meritnet.score")


def score_predictions(
    task: TaskConfig, predictions: Mapping[str, Any], with_consensus: bool
) -> tuple[Result, str]:
    """Also returns, if it is wanted, the files' consensus on the rows without a label, as CSV."""
    task, dataset = _load_truth(task)
    loss = loss_of(task)
    rules, labelled, text = make_rules(task, dataset, loss=loss), has_label(dataset.labels), ""
    if with_consensus and labelled.all():
        problem = f"every row of {task.data} has a label"
        raise UsageError(f"{problem}, so there is nothing for --consensus to answer")
    if not with_consensus and not labelled.all():
        log.info("%s: %s without a label, and not scored", task.data, counted(int((~labelled).sum()), "row"))
    # Samples are taken from the first rows, and a file, unlike a round, may be sorted.
    rows = np.random.default_rng(0).permutation(np.flatnonzero(labelled | with_consensus))
    truth = Truth(dataset.labels[rows])
    submissions = {entry.node: entry for entry in _submissions(predictions, task, dataset, rows)}
    result = settle(rules, truth, submissions, Context(task.name, loss=loss)).result
    if with_consensus:
        work = np.flatnonzero(~labelled[rows])
        work = work[np.argsort(rows[work])]
        consensus = find_consensus(rules, truth, work, submissions)
        lines = consensus_lines(consensus, dataset.names(rows[work]), dataset.kind)
        text = consensus_header(dataset.kind) + "".join(lines)
        result = result.model_copy(update={"consensus": consensus.summary(reused=False)})
    return result.model_copy(update={"closed_at": timestamp(time.time())}), text


def _load_truth(task: TaskConfig) -> tuple[TaskConfig, Dataset]:
    options = read_options(task)
    # A column named id is the id, since going by position would silently misread a shuffled file.
    table = read_table(task.data, replace(options, text=[*options.text, task.id or "id"], labels_only=True))
    found = table.match("id")
    is_label = found in map(table.match, task.label)
    if task.id is None and found and not is_label and table.series(found).is_unique().all():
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
                predictions = _line_up(as_source(value, name), task, dataset, rows)
            else:
                predictions = _from_array(name, value, task, dataset, rows)
            if hint := class_hint(predictions, dataset.kind.form):
                if have_quotes(dataset.kind.classes or ()):
                    raise UsageError(hint)
                log.warning("%s: %s", path, hint)
            yield Submission(name, name, predictions=predictions)
        except UsageError as error:
            yield Submission(name, name, status="invalid", reason=str(error))


def _from_array(name: str, values: Any, task: TaskConfig, dataset: Dataset, rows: Array) -> Array:
    """By position. Numbers are taken as they are, and anything else is read as a table's column would be."""
    if not isinstance(values, Sized):
        raise UsageError(f"the predictions are a {type(values).__name__}, not a table or an array")
    if len(values) != len(dataset):
        raise UsageError(f"{len(values):,} predictions for {len(dataset):,} rows")
    with suppress(ValueError):  # lists of different lengths
        array = np.asarray(values)
        is_lists_of_tags = dataset.kind.form.type == TAGS and not np.isin(array, (0, 1)).all()
        if array.dtype.kind in "biuf" and not is_lists_of_tags:
            return array[rows]
    column = Frame(name, {DEFAULT_COLUMN: values})
    return read_predictions(column, read_options(task), dataset.kind.form, label=None, id_column=None).values(
        rows
    )


def _line_up(path: Source, task: TaskConfig, dataset: Dataset, rows: Array) -> Array:
    label = task.label[0] if len(task.label) == 1 else None
    file = read_predictions(
        path, read_options(task), dataset.kind.form, label=label, id_column=task.id or "id"
    )
    log_notes(path, file.table.notes)
    ids = dataset.ids
    if file.ids is None or ids is None:
        file, ids = _with_row_names(file, dataset)
    if file.ids is not None and ids is not None:
        needed = np.isin(np.arange(len(dataset)), rows)
        return file.values(file.rows_for(ids.to_list(), needed=needed)[rows])
    one_too_many = len(file.table) == len(dataset) + 1 and list(file.table.columns) == ["1"]
    if one_too_many and file.table.series("1")[0] in (0, "0"):
        log.warning("%s: its first line, 0, is taken for the header that pandas writes", path)
        return file.values(rows + 1)
    if len(file.table) != len(dataset):
        raise UsageError(f"{len(file.table):,} predictions for {len(dataset):,} rows")
    _refuse_if_shuffled(file, dataset)
    if file.ids is not None or dataset.ids is not None:
        log.warning("%s is joined by position, since only one of the two files has the id column", path)
    return file.values(rows)


def _with_row_names(file: PredictionFile, dataset: Dataset) -> tuple[PredictionFile, pl.Series | None]:
    """R and pandas write row names in an unnamed first column. They are the ids, if both files have the same."""

    def row_names(table: Table) -> pl.Series | None:
        return table.series(table.index_column).cast(pl.String) if table.index_column else None

    theirs, path = row_names(file.table) if file.ids is None else file.ids, file.table.path
    if theirs is None:
        return file, None
    # A new frame of predictions is numbered from the start, whatever rows it is about.
    numbers = theirs.cast(pl.Int64, strict=False).fill_null(-1).to_numpy()
    is_count = numbers[:1].tolist() in ([0], [1]) and bool((np.diff(numbers) == 1).all())
    for ours in (dataset.ids, row_names(dataset.table)):
        if ours is not None and (places := find_ids(theirs, ours)).min(initial=0) >= 0:
            if not is_count or (np.diff(places) == 1).all():
                return replace(file, ids=theirs), ours
            way_out = "to join it by those numbers, name that column id in both files"
            log.warning("%s is joined by position, since its rows are only numbered; %s", path, way_out)
            return file, None
    if not is_count and file.ids is None:
        log.warning("%s is joined by position, since the truth does not have its row names", path)
    return file, None


def _refuse_if_shuffled(file: PredictionFile, dataset: Dataset) -> None:
    """Going by position would give a wrong score if the two files share distinct values in another order."""

    def distinct_columns(table: Table, besides: list[str]) -> Iterator[tuple[str, pl.Series]]:
        for name, values in table.columns.items():
            is_candidate = name not in (*besides, table.index_column) and family(values) != "files"
            if is_candidate and isinstance(values, pl.Series) and values.is_unique().all():
                yield name, values.cast(pl.String).str.strip_chars_start("0")

    for name, ours in distinct_columns(file.table, file.columns):
        for other, theirs in distinct_columns(dataset.table, dataset.fingerprint.labels):
            if not ours.equals(theirs) and ours.sort().equals(theirs.sort()):
                problem = f"its column {quoted(name)} has the truth's {quoted(other)} in another order"
                if name == other:
                    raise UsageError(f"{problem}; join by it with --id {quoted(name)}")
                raise UsageError(f"{problem}; give both one name, and join by it with --id")
