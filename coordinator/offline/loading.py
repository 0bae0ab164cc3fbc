"""Reading the truth and the models' predictions, and lining their rows up."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.datasets.dataset import build_dataset, read_options
from meritnet.coordinator.offline.joining import Joiner
from meritnet.coordinator.offline.options import ScoreOptions, log_notes
from meritnet.coordinator.scoring.evaluation import Submission
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import listed, share_a_name
from meritnet.protocol.wire.answer_form import PROBABILITIES
from meritnet.protocol.wire.class_hints import class_hint, have_quotes
from meritnet.protocol.wire.classes import ClassName, class_key
from meritnet.protocol.wire.column_names import readings
from meritnet.protocol.wire.columns import Array
from meritnet.tables.ids import read_key, spell_key
from meritnet.tables.prediction_values import spare_classes
from meritnet.tables.reader import read_table
from meritnet.tables.source import as_source, is_frame

log = logging.getLogger("meritnet.score")


def load(task: TaskConfig, predictions: Mapping[str, Any], options: ScoreOptions) -> Joiner:
    return _with_all_classes(_load_truth(task, list(options.ids), list(options.columns)), predictions)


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
    return with_classes(joiner, more) if more else joiner


def with_classes(joiner: Joiner, more: list[ClassName]) -> Joiner:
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


def submissions_of(given: Mapping[str, Any], joiner: Joiner, rows: Array) -> Iterator[Submission]:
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
