"""Reading a file of predictions, and matching its rows to those of a table."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, listed, quoted
from meritnet.protocol.wire.answer_form import (
    LIST,
    PROBABILITIES,
    TAGS,
    TEXT,
    AnswerForm,
    tag_matrix,
    tags_problem,
)
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.lists import parse_list, split_tags
from meritnet.tables.column_profiles import MISSING_WORDS
from meritnet.tables.ids import find_ids, read_ids
from meritnet.tables.reader import read_table
from meritnet.tables.source import Source
from meritnet.tables.table import ReadOptions, Table

log = logging.getLogger("meritnet.data")

DEFAULT_COLUMN = "prediction"


@dataclass(frozen=True)
class PredictionFile:
    table: Table
    columns: list[str]  # one, or one for each value of an answer
    ids: pl.Series | None
    form: AnswerForm

    def rows_for(
        self, ids: Sequence[str], *, needed: NDArray[np.bool_] | None = None, allow_others: bool = False
    ) -> NDArray[np.intp]:
        """Where each id is in the file; -1 for an absent one that is not `needed`."""
        assert self.ids is not None
        rows = find_ids(pl.Series(ids, dtype=pl.String), self.ids)
        unknown = self.ids.gather(np.setdiff1d(np.arange(len(self.ids)), rows)).to_list()
        absent = [ids[int(row)] for row in np.flatnonzero((rows < 0) & (True if needed is None else needed))]
        problems = [f"{counted(len(absent), 'id')} missing: {listed(absent, 5)}"] if absent else []
        if unknown and not allow_others:
            problems.append(f"{counted(len(unknown), 'id')} unknown: {listed(unknown, 5)}")
        if problems:
            raise self.table.error("; ".join(problems))
        return rows

    def values(self, rows: NDArray[np.intp]) -> Array:
        """As a node would send them."""
        if len(self.columns) > 1:
            values = np.stack([self._column(name, rows) for name in self.columns], axis=1)
            return values.reshape(len(rows), *self.form.shape)
        [name] = self.columns
        is_tags = self.form.type == TAGS and self.form.find_columns([name]) != [0]
        if self.form.type not in (TEXT, LIST) and not is_tags:
            return self._as_lists(self._column(name, rows))
        texts = self.table.series(name).gather(rows).cast(pl.String).fill_null("").to_list()
        if not is_tags:
            return np.array(texts, object)
        tags = self.form.classes or ()
        matrix = tag_matrix([split_tags(text, self.form.separator) for text in texts], tags)
        if problem := tags_problem(matrix, tags):
            raise UsageError(problem)
        return matrix[:, :-1]

    def _as_lists(self, values: Array) -> Array:
        """A cell may hold a whole answer, as in [0.2, 0.8]."""
        if not self.form.shape or values.dtype != object:
            return values
        lists = [parse_list(re.sub(r"(?<=.)[][](?=.)", " ", str(cell))) for cell in values]
        if any(items is None or len(items) != self.form.width for items in lists):
            return values
        return np.array(lists, object).reshape(len(values), *self.form.shape)

    def _column(self, name: str, rows: NDArray[np.intp]) -> Array:
        cells = self.table.series(name).gather(rows)
        empty = cells.is_null()
        if cells.dtype == pl.String:
            words = MISSING_WORDS - {str(name).strip().casefold() for name in self.form.classes or ()}
            empty |= cells.str.to_lowercase().is_in(list(words)).fill_null(False)
        if empty.any():
            place = self.table.origin.of(int(rows[empty.to_numpy()].min()), name)
            raise UsageError(
                f"{place}: the prediction is missing ({counted(int(empty.sum()), 'row')} in all)"
            )
        return self.table.take(name, rows)


def read_predictions(
    path: Source,
    options: ReadOptions,
    form: AnswerForm,
    *,
    label: str | None,
    id_column: str | None,
    needs_ids: bool = False,
) -> PredictionFile:
    """With `needs_ids`, the file must have ids. If no column is named `id_column`, the first one is used."""
    wanted = list(filter(None, [DEFAULT_COLUMN, label] if needs_ids else [label, DEFAULT_COLUMN]))

    def reading(key: str | None, columns: list[str]) -> ReadOptions:
        texts = [
            *filter(None, [key]),
            *(columns if form.type in (TEXT, TAGS, LIST) and len(columns) == 1 else ()),
        ]
        return replace(options, text=texts, labels=columns, header=form.column_names, labels_only=True)

    table = read_table(path, first := reading(id_column, wanted))
    key = table.match(id_column) if id_column else None
    names = [name for name in table.columns if name != key]
    has_one_more = not table.has_header and len(names) == 1 + (form.width if form.type != TAGS else 1)
    unnamed_id = id_column is not None and has_one_more and table.index_column is None
    if key is None and len(names) > 1 and (needs_ids or unnamed_id):
        key = names[0]
    others = [name for name in names if name not in (key, table.index_column)]
    columns = _choose_columns(table, others, wanted, form)
    if not columns or (needs_ids and key is None):
        ids = " and a column of ids" if needs_ids else ""
        each = f"the columns {listed(form.column_names)}"
        one = f"a column {' or '.join(map(quoted, wanted))}"
        choices = f"{one}, or {each}" if form.type == TAGS else each if form.shape else one
        raise UsageError(f"{path} needs {choices}{ids}; it has {listed(table.columns)}{_advice(names, form)}")
    needed = reading(key, columns)
    if not all(map(first.is_label, columns)) or not all(map(first.is_text, needed.text)):
        table = read_table(path, needed)
    return PredictionFile(table, columns, read_ids(table, key) if key else None, form)


def _advice(names: list[str], form: AnswerForm) -> str:
    if form.type == PROBABILITIES and form.width == 2 and form.positive is None:
        return ". One column is enough if its class is named as `positive` (--positive)"
    are_levels = not form.shape and any(re.fullmatch(r"0\.\d+", name) for name in names)
    return ". For quantiles, add --kind quantiles" * are_levels


def _choose_columns(table: Table, others: list[str], wanted: list[str], form: AnswerForm) -> list[str]:
    if not table.has_header:
        return others if len(others) in (1, form.width) else []
    places = form.find_columns(others)
    found = [others[place] for place in places if place is not None]
    if found and len(found) == len(places):
        return found
    if found and form.positive is not None and places[form.positive] is not None:
        return found
    named = (name for name in map(table.match, wanted) if name in others)
    # The lone column of a negative class, or of one quantile, is not the whole answer.
    column = next(named, others[0] if len(others) == 1 and not found else None)
    if column and (rivals := [name for name in others if name != column and "pred" in name.casefold()]):
        choice = f"its column {quoted(column)} is scored, not {quoted(rivals[0])}"
        log.warning("%s: %s; if that is the truth, remove it", table.path, choice)
    return [column] if column else []
