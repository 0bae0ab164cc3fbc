"""Joining a model's predictions to the rows of the truth, by their ids or by position."""

import logging
from collections.abc import Mapping, Sequence, Set, Sized
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.datasets.dataset import Dataset
from meritnet.coordinator.offline.lining_up import Placed
from meritnet.coordinator.offline.options import log_notes
from meritnet.coordinator.offline.row_order import refuse_if_shuffled, rows_by_position
from meritnet.coordinator.offline.same_input import shared_input
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, listed, quoted
from meritnet.protocol.wire.answer_form import LIST, PROBABILITIES, TAGS
from meritnet.protocol.wire.classes import rival_order
from meritnet.protocol.wire.column_types import is_missing
from meritnet.protocol.wire.columns import Array
from meritnet.tables.filters import Where
from meritnet.tables.ids import Key, find_ids, match_keys, roughly
from meritnet.tables.prediction_columns import PREDICTION, Wanted
from meritnet.tables.prediction_values import spare_classes
from meritnet.tables.predictions import PredictionFile, Predictions, read_model_columns, read_predictions
from meritnet.tables.source import Frame, Source, is_same_source
from meritnet.tables.table import AboutTruth, ReadOptions, Table, family

log = logging.getLogger("meritnet.score")


@dataclass(frozen=True)
class Joiner:
    task: TaskConfig
    dataset: Dataset
    ids: Sequence[str]  # the truth's columns that identify a row, if it has any
    predictions: Sequence[str]  # the files' columns to score, if the user has named them
    has_stated_classes: bool  # then their order is the user's own
    key: Key  # the truth's ids, as written
    their_ids: Sequence[str]  # the predictions' names for `ids`
    where: Where
    kept: Array  # the places of the rows that `where` has kept, among all of the truth
    all_rows: int
    placed: Mapping[str, Placed | UsageError] = field(
        default_factory=dict
    )  # the models that are joined already

    def read(self, path: Source, more_ids: Sequence[str] = ()) -> PredictionFile:
        return read_predictions(path, self._reading, self._wanted(path, more_ids))

    def read_columns(self, path: Source, models: Sequence[str]) -> dict[str, PredictionFile]:
        return read_model_columns(path, self._reading, replace(self._wanted(path), predictions=models))

    @property
    def _reading(self) -> ReadOptions:
        # `missing` is about the truth: a label of -1 may be unknown, and a prediction of -1 is still one.
        truth = AboutTruth(self.task.label, self.dataset.table.catalog)
        return ReadOptions(decimal=self.task.decimal, truth=truth)

    def _wanted(self, path: Source, more_ids: Sequence[str] = ()) -> Wanted:
        truth, ids = self.dataset.table, self.their_ids
        inputs = [name for name in truth.columns if name not in self.dataset.fingerprint.labels]
        if is_same_source(path, truth.path):  # then the predictions are among its columns
            inputs, ids = [name for name in inputs if not self.may_be_answers(name)], self.ids
        if not ids and not truth.match("id"):  # otherwise it repeats, or has another use
            ids = ["id"]
        form = self.dataset.kind.form
        return Wanted(form, [*ids, *more_ids], self.predictions, self.task.label, inputs, where=self.where)

    def join_table(self, path: Source, rows: Array) -> Predictions:
        file = self.read(path)
        log_notes(path, file.table.notes)
        if file.form.type == TAGS and (spare := spare_classes(file.table, file.choice, file.form)):
            log.warning("%s: the columns %s are taken for tags that the truth lacks", path, listed(spare))
        return self.join_file(file, rows)

    def join_file(self, file: PredictionFile, rows: Array) -> Predictions:
        inputs = shared_input(file, self.dataset)
        places = inputs.places() if inputs else None
        if places is None:
            places = self._places(file)
            if inputs:
                inputs.refuse_if_changed(places)
        self._refuse_copy_of_truth(file, places)
        found = file.at(places[rows])
        has_lists = file.choice.whole and file.form.type == PROBABILITIES and found.values.ndim > 1
        if has_lists or (file.choice.parts and not (file.table.has_header or self.predictions)):
            self._refuse_doubtful_order()
        return found

    def join_array(self, name: str, values: Any, rows: Array) -> Predictions:
        """By position. Numbers are taken as they are, and anything else is read as a table's column would be."""
        form = self.dataset.kind.form
        if not isinstance(values, Sized):
            raise UsageError(f"the predictions are a {type(values).__name__}, not a table or an array")
        if len(values) == self.all_rows:
            rows = self.kept[rows]
        elif len(values) != len(self.dataset):
            raise UsageError(f"{len(values):,} predictions for {self.all_rows:,} rows")
        given: Any = values
        given = given.tolist() if np.ma.is_masked(given) else given
        if form.type != LIST and (numbers := _as_numbers(given)) is not None:
            is_matrix = numbers.ndim > 1 and (np.isin(numbers, (0, 1)) | np.isnan(numbers)).all()
            if form.type != TAGS or is_matrix:
                if form.width > 1 and numbers.shape[1:] == form.shape:
                    self._refuse_doubtful_order()
                return Predictions(numbers[rows])
        cells = [list(cell) if isinstance(cell, Set | tuple) else cell for cell in given]
        return read_predictions(
            Frame(name, {PREDICTION: cells}), ReadOptions(decimal=self.task.decimal), Wanted(form)
        ).at(rows)

    def _refuse_doubtful_order(self) -> None:
        """For a value for each class, without names."""
        form = self.dataset.kind.form
        classes = form.classes or []
        if not self.has_stated_classes and (other := rival_order(classes, are_tags=form.type == TAGS)):
            raise UsageError(
                f"its values have no names, and may be in the order {listed(classes)}, or in scikit-learn's: "
                f"{listed(other)}. Name a column for each class, or give their order as `classes` (--classes)"
            )

    def _refuse_copy_of_truth(self, file: PredictionFile, places: Array) -> None:
        """If the truth is one model's result file, it has every column of the other models' files."""
        truth, labels, rows = self.dataset.table, self.dataset.fingerprint.labels, np.flatnonzero(places >= 0)
        if self.predictions or any(truth.match(name) not in labels for name in file.choice.columns):
            return
        for name in file.choice.columns:
            known = roughly(truth.series(truth.find(name, "label")).gather(rows))
            if (roughly(file.table.series(name).gather(places[rows])) != known).any():
                return
        shared = filter(None, map(truth.match, file.table.columns))
        if rivals := [
            name for name in shared if name not in (*labels, *self.ids) and self.may_be_answers(name)
        ]:
            doubt = f"{listed(map(quoted, file.choice.columns))} may be the truth, beside {listed(map(quoted, rivals))}"
            raise file.table.error(f"{doubt}; say which to score with --prediction")

    def may_be_answers(self, name: str) -> bool:
        truth, form = self.dataset.table, self.dataset.kind.form
        cells, labels = truth.columns[name], truth.series(self.dataset.fingerprint.label)
        if not isinstance(cells, pl.Series) or family(cells) in ("files", "empty"):
            return False
        if form.classes and not form.shape:
            return bool(roughly(cells).is_in(roughly(labels).implode()).any())
        return bool(form.shape) or family(cells) == family(labels)

    def _places(self, file: PredictionFile) -> Array:
        """For each row of the truth, its row in the file, or -1."""
        truth, path = self.dataset.table, file.table.path
        ours, theirs = self.key, file.key
        if is_same_source(path, truth.path) and len(file.table) in (len(truth), self.all_rows):
            return np.arange(len(truth)) if len(file.table) == len(truth) else self.kept
        if not theirs and list(self.their_ids) != list(self.ids):
            file.table.find(self.their_ids[0], "id")
        if not (ours and theirs):
            ours, theirs = _row_names(file, truth, ours)
        if ours and theirs:
            places = match_keys(ours, theirs, file.table)
            others = len(file.table) - np.count_nonzero(places >= 0)
            if others > self.all_rows - len(truth):
                log.warning(
                    "%s: %s passed over, since the truth has no such id", path, counted(int(others), "row")
                )
            return places
        is_filtered = len(file.table) == len(truth)
        places = (
            np.arange(len(truth)) if is_filtered else rows_by_position(file.table, self.all_rows)[self.kept]
        )
        refuse_if_shuffled(file, places, self.dataset, self.task.drop)
        if file.key or self.ids:
            log.warning("%s is joined by position, since only one of the two files has the id column", path)
        return places


def _as_numbers(values: Any) -> Array | None:
    """Where a row has several values, a lone None may stand for them."""
    with suppress(ValueError):  # lists of different lengths
        if (array := np.asarray(values)).dtype.kind in "biuf":
            return array
    entries = list(values)
    places = [row for row, entry in enumerate(entries) if isinstance(entry, Sized) or not is_missing(entry)]
    with suppress(ValueError):
        answered = np.asarray([entries[row] for row in places])
        if answered.ndim > 1 and all(
            isinstance(one, int | float | None) for one in answered.ravel().tolist()
        ):
            array = np.full((len(entries), *answered.shape[1:]), np.nan)
            array[places] = answered
            return array if array.size else None
    return None


def _row_names(file: PredictionFile, truth: Table, key: Key) -> tuple[Key, Key]:
    """R and pandas write row names in an unnamed first column. They are the ids, if both files have the same."""

    def row_names(table: Table) -> Key:
        return [table.series(table.index_column).cast(pl.String)] if table.index_column else []

    theirs, path = file.key or row_names(file.table), file.table.path
    if len(theirs) != 1:
        return [], []
    # A new frame of predictions is numbered from the start, whatever rows it is about.
    numbers = theirs[0].cast(pl.Int64, strict=False).fill_null(-1).to_numpy()
    is_count = numbers[:1].tolist() in ([0], [1]) and bool((np.diff(numbers) == 1).all())
    for ours in (key, row_names(truth)):
        if len(ours) == 1 and (places := find_ids(theirs[0], ours[0])).min(initial=0) >= 0:
            if not is_count:
                return ours, theirs
            if (np.diff(places) != 1).any():
                way_out = "to join it by those numbers, name that column id in both files"
                log.warning("%s is joined by position, since its rows are only numbered; %s", path, way_out)
            return [], []
    if not is_count and not file.key:
        log.warning("%s is joined by position, since the truth does not have its row names", path)
    return [], []
