"""Reading the truth and the models' predictions, and lining their rows up."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import starmap
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.datasets.dataset import build_dataset, read_options
from meritnet.coordinator.offline.forecasts import (
    files_of,
    held_by_most,
    is_folder,
    is_table,
    read_hub,
    usual_levels,
)
from meritnet.coordinator.offline.joining import Joiner
from meritnet.coordinator.offline.lining_up import Placed
from meritnet.coordinator.offline.options import ScoreOptions, log_notes
from meritnet.coordinator.offline.repeating import with_forecasts
from meritnet.coordinator.scoring.evaluation import Submission
from meritnet.coordinator.scoring.kinds import KINDS
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import fold, listed, quoted, share_a_name
from meritnet.protocol.wire.answer_form import PROBABILITIES
from meritnet.protocol.wire.class_hints import class_hint, have_quotes
from meritnet.protocol.wire.classes import ClassName, class_key
from meritnet.protocol.wire.column_names import readings
from meritnet.protocol.wire.columns import Array
from meritnet.tables.filters import at_places, rows_where
from meritnet.tables.hub_files import MODEL, OUTPUT_COLUMNS, QUANTILE, TYPE
from meritnet.tables.ids import read_key, spell_key
from meritnet.tables.prediction_values import spare_classes
from meritnet.tables.predictions import PredictionFile
from meritnet.tables.reader import infer_type, read_table
from meritnet.tables.source import Frame, as_source
from meritnet.tables.table import Origin, ReadOptions

log = logging.getLogger("meritnet.score")

FILES_LOOKED_AT = 3  # of a folder, to learn its columns


def load(task: TaskConfig, predictions: Mapping[str, Any], options: ScoreOptions) -> Joiner:
    """Its dataset has a row for each thing that is scored, and the columns that describe those."""
    hub = read_hub(predictions, options.where) if _takes_quantiles(task, options) else {}
    files = [own for own in hub.values() if not isinstance(own, UsageError)]
    if hub and not files:
        raise next(error for error in hub.values() if isinstance(error, UsageError))
    if files and "quantiles" not in task.kind_settings.keys:
        task = task.model_copy(update={"quantiles": usual_levels(files)})
    about = held_by_most([file.about.columns for file in own.values()] for own in files)
    about = [name for name in about if name != MODEL]
    joiner = load_truth(task, options, predictions, about)
    log_notes(task.data, joiner.dataset.notes)
    joiner = _with_all_classes(joiner, predictions)
    others = _other_columns(joiner, predictions, options, about)
    if hub or others or any(starmap(is_folder, predictions.items())):
        baseline = None if joiner.task.baseline else ", ".join(task.baseline)  # if it is a model
        joiner = with_forecasts(joiner, predictions, hub, others, options.describing, baseline)
    return _with_describing(joiner, options, others)


def _takes_quantiles(task: TaskConfig, options: ScoreOptions) -> bool:
    """The hubverse's other types of output are read as any table is."""
    fits = not task.kind or KINDS[task.kind]().form.quantiles
    return bool(fits) and len(task.label) == 1 and QUANTILE in options.where.get(TYPE, [QUANTILE])


def load_truth(
    task: TaskConfig, options: ScoreOptions, models: Mapping[str, Any] = {}, about: Sequence[str] = ()
) -> Joiner:
    """`about` are the columns that a hub's forecasts have. Those that the truth has too are ids."""
    reading = read_options(task)
    pairs = [(*one.split("=", 1), one)[:2] for one in options.ids]
    # A column named id is the id, since going by position would silently misread a shuffled file.
    texts = [*([ours for ours, _ in pairs] or ["id"]), *about]
    texts += [name for name in options.where if not reading.is_label(name)]
    whole = read_table(task.data, replace(reading, text=[*reading.text, *texts], labels_only=True))
    kept = rows_where(whole, options.where)
    table = whole if len(kept) == len(whole) else at_places(whole, kept)
    named = task.baseline[0] if len(task.baseline) == 1 else ""
    if named in models and (isinstance(models[named], PredictionFile) or not table.match(named)):
        task = task.model_copy(update={"baseline": []})  # it is a model
    found = table.match("id")
    is_taken = found in map(table.match, [*task.label, *task.baseline, *task.drop])
    if not pairs and found and not is_taken and table.series(found).is_unique().all():
        pairs = [(found, found)] if not about or "id" in about else []
    names = {
        table.find(ours, "id"): theirs if theirs != ours else table.find(ours, "id") for ours, theirs in pairs
    }
    for name in about:
        if (column := table.match(name)) and not share_a_name([name], [*names, *names.values(), *task.drop]):
            log.info("%s: the forecasts are joined by its column %s too", task.data, quoted(column))
            names[column] = name
    ids = list(names)
    if share_a_name(ids, task.label):
        raise UsageError("the id and the label cannot be the same column")
    key = read_key(table, ids)
    if len(ids) == 1:
        task = task.model_copy(update={"id": ids[0]})
    dataset = build_dataset(task, table)
    dataset = replace(dataset, ids=spell_key(key)) if len(ids) > 1 else dataset
    has_classes = "classes" in task.kind_settings.keys or len(task.label) > 1
    theirs = list(names.values())
    return Joiner(
        task, dataset, ids, options.columns, has_classes, key, theirs, options.where, kept, len(whole)
    )


def _other_columns(
    joiner: Joiner, given: Mapping[str, Any], options: ScoreOptions, about: Sequence[str]
) -> list[str]:
    """Those of the predictions that tell several forecasts of one row apart, folded."""
    truth, ids = joiner.dataset.table, list(map(fold, joiner.their_ids))
    asked = [
        name
        for name in (*options.describing, *options.where)
        if not truth.match(name) and fold(name) not in ids
    ]
    known = {*about, *(OUTPUT_COLUMNS if about else ())}
    for name, value in given.items() if asked and not about else ():
        if isinstance(value, PredictionFile):
            known |= set(map(fold, value.table.columns))
        for file in files_of(name, value)[:FILES_LOOKED_AT]:
            with suppress(UsageError):
                known |= set(map(fold, read_table(file, ReadOptions(expect=asked, labels_only=True)).columns))
    for name in asked:
        if fold(name) not in known:
            columns = listed([*truth.columns, *sorted(known - set(map(fold, truth.columns)))], 15)
            raise UsageError(
                f"neither the truth nor the predictions have a column {quoted(name)}; there are {columns}"
            )
    varying = [fold(name) for name in asked if name in options.describing or len(options.where[name]) > 1]
    return [name for name in dict.fromkeys(about or varying) if name not in ids]


def _with_describing(joiner: Joiner, options: ScoreOptions, others: Sequence[str]) -> Joiner:
    """Typed, though ids are read as text, and under the names that the user gave."""
    table = joiner.dataset.table
    ours = dict(zip(map(fold, joiner.their_ids), joiner.ids, strict=True))
    reading = ReadOptions(
        decimal=joiner.task.decimal, date_order=joiner.task.date_order, text=joiner.task.text
    )
    of_forecasts = Origin(Frame("predictions", None), np.arange(1, len(table) + 1), "forecast")
    typed = {}
    for name in options.describing:
        cells = table.series(table.match(name) or ours.get(fold(name)) or table.find(name, "option")).alias(
            name
        )
        if cells.dtype == pl.String:
            cells = cells.replace("", None)
            try:
                found = infer_type(
                    name, cells, reading, of_forecasts if fold(name) in others else table.origin
                )
                is_time = name in (options.time, options.known_at)
                cells = found if is_time or found.n_unique() == cells.n_unique() else cells
            except UsageError:  # groups may mix numbers and words, as places such as 36 and US do
                if name in (options.time, options.known_at):
                    raise
        typed[name] = cells
    return replace(
        joiner, dataset=replace(joiner.dataset, table=replace(table, columns=table.columns | typed))
    )


def _with_all_classes(joiner: Joiner, given: Mapping[str, Any]) -> Joiner:
    """A model may give probabilities to a class that happens to be no row's label."""
    form = joiner.dataset.kind.form
    if form.type != PROBABILITIES or joiner.has_stated_classes:
        return joiner
    classes = {class_key(name): name for name in form.classes or ()}
    for source in (one for name, value in given.items() for one in files_of(name, value)):
        with suppress(UsageError):  # it will be reported as invalid
            file = joiner.read(source)
            for column in spare_classes(file.table, file.choice, form):
                *_, bare = (
                    [column] if share_a_name(file.choice.columns, form.column_names) else readings(column)
                )
                classes.setdefault(class_key(bare), bare)
    more = list(classes.values())[form.width :]
    return with_classes(joiner, more) if more else joiner


def with_classes(joiner: Joiner, more: list[ClassName]) -> Joiner:
    task, known = joiner.task, joiner.dataset.kind.form.classes or ()
    log.info("%s: no label is %s, but the predictions show these classes", task.data, listed(more))
    task = task.model_copy(update={"classes": [*known, *more]})
    table = joiner.dataset.table
    if task.id:  # it may have been typed, to describe the rows
        table = replace(table, columns=table.columns | {task.id: joiner.key[0]})
    dataset = replace(build_dataset(task, table), ids=joiner.dataset.ids, table=joiner.dataset.table)
    return replace(joiner, task=task, dataset=dataset)


def submissions_of(given: Mapping[str, Any], joiner: Joiner, rows: Array) -> Iterator[Submission]:
    form = joiner.dataset.kind.form
    for name, value in given.items():
        path = value if isinstance(value, Path) else name
        try:
            if isinstance(found := joiner.placed.get(name, value), UsageError):
                raise found
            if isinstance(found, Placed):
                predictions, confidence = found.at(rows)
            elif isinstance(value, PredictionFile):
                predictions, confidence = joiner.join_file(value, rows)
            elif is_table(value):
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
