"""Keeping labels out of what nodes get: the names of the classes, the text of the features, and `known_at`."""

import re

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.datasets.dataset import Dataset
from meritnet.coordinator.datasets.moments import wait_shows_labels
from meritnet.coordinator.domain.labels import has_label
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.kinds.disclosure import label_texts
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, quoted
from meritnet.protocol.wire.classes import class_key
from meritnet.tables.table import family

FEWEST_ROWS, FIRST_ROWS, MOST_ROWS = 5, 16, 1000
# Thai, Japanese and Chinese have no spaces between words.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"\d+\.\d*[1-9]|[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_NUMBER_PADDING = re.compile(r"(?<=\d)(,(?=\d{3})|\.0+(?!\d))")


def refuse_label_leaks(task: ResolvedTask, ledger: Ledger | None) -> None:
    refuse_revealing_classes(task.config, task.dataset, ledger)
    _refuse_text_with_labels(task)
    _refuse_revealing_known_at(task)


def refuse_revealing_classes(config: TaskConfig, dataset: Dataset, ledger: Ledger | None) -> None:
    """Classes that a round has sent are no secret any more, so a task may go on with those."""
    if not (reason := dataset.revealing_classes):
        return
    classes, latest = dataset.kind.form.classes or [], ledger and ledger.rounds.latest(config.name)
    sent = kind_of(ledger.rounds.rules(latest)).form.classes or [] if ledger and latest else []
    if set(map(class_key, classes)) <= set(map(class_key, sent)):
        return
    problem = f"{reason}, and would be sent to the nodes as {counted(len(classes), 'class', 'classes')}"
    other_kind = 'set kind = "text" (--kind text), or "regression" for amounts'
    other = "correct the new labels" if latest else other_kind
    way_out = f"{other}. If they really are classes that anyone may know, list them as `classes` (--classes)"
    raise UsageError(f"task {config.name}: {problem}; {way_out}")


def _refuse_revealing_known_at(task: ResolvedTask) -> None:
    config, dataset, table = task.config, task.dataset, task.dataset.table
    if not config.known_at or dataset.moments is None:
        return
    name = table.find(config.known_at, "known_at")
    if name not in dataset.features or name in map(table.match, config.contains_label):
        return
    if wait_shows_labels(dataset.moments, task.truth(np.arange(len(dataset))).labels):
        problem = f"column {quoted(name)} says when each label became known, and that gives the label away"
        way_out = "list it under `drop`, or under `contains_label` if it is known when a row is asked"
        raise UsageError(f"task {config.name}: {problem}; {way_out}")


def _refuse_text_with_labels(task: ResolvedTask) -> None:
    config, dataset, table = task.config, task.dataset, task.dataset.table
    meant = {table.find(name, "`contains_label` list") for name in config.contains_label}
    meant |= set(filter(None, map(table.match, config.baseline)))
    sent = [*dataset.features, *([table.find(config.id, "id")] if config.id and config.share_ids else [])]
    texts = [name for name in sent if name not in meant and family(table.columns[name]) == "text"]
    if not (texts := [name for name in texts if not dataset.holds_files(name)]):
        return
    labels = task.truth(np.arange(len(dataset))).labels
    rows = np.flatnonzero(has_label(labels))
    rows = np.random.default_rng(0).choice(rows, min(len(rows), MOST_ROWS), replace=False)
    if len(rows) < FEWEST_ROWS:
        return
    wanted = [[*filter(str.strip, map(_words, one))] for one in label_texts(dataset.kind, labels[rows])]
    # A class or a number by itself is an ordinary feature, such as last month's plan.
    more_words = 0 if labels.dtype == object else 2

    def share(cells: list[str], places: NDArray[np.intp]) -> float:
        """Of the cells that contain the label at their place."""
        return sum(
            any(one in cell and cell.count(" ") - one.count(" ") >= more_words for one in wanted[place])
            for cell, place in zip(cells, places.tolist(), strict=True)
        ) / len(cells)

    for name in texts:
        filled = np.flatnonzero(table.series(name).gather(rows).is_not_null().to_numpy())
        first = filled[:FIRST_ROWS]
        if len(filled) < FEWEST_ROWS or not share(_cells(dataset, name, rows[first]), first):
            continue
        # A label such as "no" or "a" is in many texts. Other rows' labels show how often that is chance.
        cells = _cells(dataset, name, rows[filled])
        own, chance = (
            share(cells, filled),
            sum(share(cells, np.roll(filled, -shift)) for shift in (1, 2, 3)) / 3,
        )
        if own > 0.5 and own - chance > min(0.4, max(0.05, (1 - chance) / 2)):
            problem = f"column {quoted(name)} contains the label in {own:.0%} of the rows that fill it"
            meaning = "if finding it there is the task, as in reading comprehension"
            hide = "list it under `drop` (--drop)" if name in dataset.features else "remove `share_ids`"
            way_out = f"{hide}, or {meaning}, list it under `contains_label` (--contains-label)"
            raise UsageError(f"task {config.name}: {problem}, so nodes could copy it; {way_out}")


def _cells(dataset: Dataset, column: str, rows: NDArray[np.intp]) -> list[str]:
    cells = dataset.table.series(column).gather(rows).to_list()
    words = {cell: _words(cell or "") for cell in set(cells)}
    return [words[cell] for cell in cells]


def _words(text: str) -> str:
    """With a space before and after each, so that only whole words match."""
    return f" {' '.join(_WORD.findall(_NUMBER_PADDING.sub('', text.casefold())))} "
