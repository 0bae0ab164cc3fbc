"""`meritnet score`: prediction files as one round, with no broker."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from meritnet.cli.output import describe_round, print_json, result_table
from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.datasets.dataset import Dataset, build_dataset, read_options
from meritnet.coordinator.offline.options import log_notes, task_from_options
from meritnet.coordinator.rounds.consensus_file import answer_lines, header
from meritnet.coordinator.scoring.consensus import find_consensus
from meritnet.coordinator.scoring.evaluation import Submission, Truth, has_label
from meritnet.coordinator.scoring.overall_weights import make_result
from meritnet.coordinator.scoring.settlement import Context, settle
from meritnet.coordinator.tasks.resolved import make_rules
from meritnet.protocol.errors import UsageError
from meritnet.protocol.files import TABLE_SUFFIXES
from meritnet.protocol.text import counted, quoted
from meritnet.protocol.wire.columns import Array
from meritnet.tables.predictions import PredictionFile, read_predictions
from meritnet.tables.reader import read_table
from meritnet.tables.table import Table

log = logging.getLogger("meritnet.score")


def run_score(
    truth_file: Path,
    predictions: list[Path],
    keys: dict[str, Any],
    consensus_file: Path | None,
    as_json: bool,
) -> bool:
    """Whether every file could be scored."""
    if consensus_file and consensus_file.resolve() in [path.resolve() for path in (truth_file, *predictions)]:
        raise UsageError(f"--consensus would overwrite {consensus_file}, which is one of the inputs")
    if consensus_file and consensus_file.suffix.lower() in set(TABLE_SUFFIXES) - {".csv", ".txt"}:
        raise UsageError(f"--consensus writes CSV, so name it {consensus_file.with_suffix('.csv')}")
    task, dataset = _load_truth(task_from_options(truth_file, smoothing=1, **keys))
    rules, labelled = make_rules(task, dataset), has_label(dataset.labels)
    asked = labelled | (consensus_file is not None)
    if consensus_file and labelled.all():
        raise UsageError(
            f"every row of {truth_file} has a label, so there is nothing for --consensus to answer"
        )
    if not asked.all():
        log.info("%s: %s without a label, and not scored", truth_file, counted(int((~asked).sum()), "row"))
    # Samples are taken from the front, and a file, unlike a round, may be sorted.
    rows = np.random.default_rng(0).permutation(np.flatnonzero(asked))
    truth, submissions = Truth(dataset.labels[rows]), list(_submissions(predictions, task, dataset, rows))
    outcome = settle(rules, truth, submissions, Context()).outcome
    if consensus_file:
        work = np.flatnonzero(~labelled[rows])
        work = work[np.argsort(rows[work])]
        consensus = find_consensus(rules, truth, work, lambda: submissions)
        _write(
            consensus_file, header(rules) + "".join(answer_lines(consensus, dataset.names(rows[work]), rules))
        )
        outcome["consensus"] = consensus.summary(reused=False)
    result = make_result(outcome, task.name, 1, time.time())
    if as_json:
        print_json(result)
    else:
        print("\n".join([describe_round(result), *result_table(result, most=None)]))
    return all(line["status"] == "scored" for line in result["nodes"])


def _write(path: Path, text: str) -> None:
    try:
        path.write_bytes(text.encode())
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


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


def _submissions(paths: list[Path], task: TaskConfig, dataset: Dataset, rows: Array) -> Iterator[Submission]:
    stems = {path: path.name.removesuffix(".gz").rpartition(".")[0] or path.name for path in paths}
    times = Counter(stems.values())
    for path, stem in stems.items():
        name = stem if times[stem] == 1 else str(path)
        try:
            yield Submission(name, name, predictions=_line_up(path, task, dataset, rows))
        except UsageError as error:
            yield Submission(name, name, status="invalid", reason=str(error))


def _line_up(path: Path, task: TaskConfig, dataset: Dataset, rows: Array) -> Array:
    file = read_predictions(path, read_options(task), label=task.label, id_column=task.id or "id")
    log_notes(file.table)
    if file.ids is not None and dataset.ids is not None:
        needed = np.isin(np.arange(len(dataset)), rows)
        return file.values(file.rows_for(dataset.ids.to_list(), needed=needed)[rows], dataset.classes)
    if (
        len(file.table) == len(dataset) + 1
        and list(file.table.columns) == ["1"]
        and file.table.series("1")[0] in (0, "0")
    ):
        log.warning("%s: its first line, 0, is taken for the header that pandas writes", path)
        return file.values(rows + 1, dataset.classes)
    if len(file.table) != len(dataset):
        raise UsageError(f"{len(file.table):,} predictions for {len(dataset):,} rows")
    _refuse_if_shuffled(file, dataset)
    if file.ids is not None or dataset.ids is not None:
        log.warning("%s is joined by position, since only one of the two files has the id column", path)
    return file.values(rows, dataset.classes)


def _refuse_if_shuffled(file: PredictionFile, dataset: Dataset) -> None:
    """Going by position would give a wrong score if the two files share distinct values in another order."""

    def distinct_columns(table: Table, besides: str) -> Iterator[tuple[str, pl.Series]]:
        for name, values in table.columns.items():
            if (
                name not in (besides, table.index_column)
                and isinstance(values, pl.Series)
                and values.is_unique().all()
            ):
                yield name, values.cast(pl.String).str.strip_chars_start("0")

    for name, ours in distinct_columns(file.table, file.column):
        for other, theirs in distinct_columns(dataset.table, dataset.imprint.label):
            if not ours.equals(theirs) and ours.sort().equals(theirs.sort()):
                raise UsageError(
                    f"its column {quoted(name)} has the truth's {quoted(other)} in another order; "
                    + (
                        f"join by it with --id {quoted(name)}"
                        if name == other
                        else "give both one name, and join by it with --id"
                    )
                )
