"""Reading a file of predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import fold, listed, quoted, share_a_name
from meritnet.protocol.wire.answer_form import LIST, TAGS, TEXT, AnswerForm
from meritnet.protocol.wire.column_types import is_missing
from meritnet.protocol.wire.columns import Array
from meritnet.tables.column_profiles import MISSING_WORDS
from meritnet.tables.filters import keep_where
from meritnet.tables.ids import Key, read_key
from meritnet.tables.long_tables import find_part_column, widen
from meritnet.tables.prediction_columns import CONFIDENCE, PREDICTION, Choice, Wanted, choose_columns
from meritnet.tables.prediction_values import at_rows, read_numbers, read_values
from meritnet.tables.reader import read_table
from meritnet.tables.source import Frame, Source
from meritnet.tables.table import AboutTruth, ReadOptions, Table


class Predictions(NamedTuple):
    values: Array  # as a node would send them
    confidence: Array | None = None


@dataclass(frozen=True)
class PredictionFile:
    table: Table  # with one row for each answer, also if the file is long
    choice: Choice
    key: Key  # empty if it has no ids
    confidence: str | None
    form: AnswerForm

    def at(self, rows: Array) -> Predictions:
        """-1 stands for a row that the file lacks."""
        values = read_values(self.table, self.choice, self.form)
        if self.form.type == TEXT or (self.form.type == TAGS and self.choice.whole):
            rows = np.where(np.isin(rows, self._unanswered()), -1, rows)
        if self.confidence is None:
            return Predictions(at_rows(values, rows))
        sure = read_numbers(self.table, self.confidence)
        if np.isinf(sure).any():
            problem = "a confidence must be a finite number, or empty"
            raise self.table.origin.error(int(np.isinf(sure).argmax()), self.confidence, problem)
        return Predictions(at_rows(values, rows), at_rows(sure, rows))

    def _unanswered(self) -> list[int]:
        """Unlike a plain file, a frame or an export can tell None from an empty text."""
        if self.table.annotators and self.choice.whole:
            return self.table.series(self.choice.whole).is_null().arg_true().to_list()
        if not isinstance(frame := self.table.path, Frame):
            return []
        names = frame.content if isinstance(frame.content, Mapping) else frame.content.columns
        cells = next((frame.content[name] for name in names if str(name).strip() == self.choice.whole), ())
        gaps = [
            row for row, cell in enumerate(cells, start=1) if not isinstance(cell, str) and is_missing(cell)
        ]
        # A filter may have left rows out, so the table's places are not the frame's.
        return [*np.flatnonzero(np.isin(self.table.origin.numbers, gaps)).tolist()]


def read_predictions(path: Source, options: ReadOptions, wanted: Wanted) -> PredictionFile:
    """Of `options`, only those that say how numbers and missing values are written are used, and `truth`."""
    form = wanted.form
    usual = [*(wanted.predictions or [PREDICTION, *wanted.labels]), CONFIDENCE]
    first = _reading(options, form, [*wanted.ids, *wanted.where], usual, usual[:-1])
    table = read_table(path, first)
    if not len(table):
        raise UsageError(f"{path} has a header but no rows")
    key = _find_key(table, wanted)
    where = wanted.where if key else {}  # rows that go by position must keep it
    table = keep_where(table, where)
    is_taken = share_a_name([CONFIDENCE], [*key, *wanted.predictions, *wanted.labels, *form.column_names])
    confidence = None if is_taken else table.match(CONFIDENCE)
    kept = list(filter(None, [confidence]))
    names = [name for name in table.columns if name not in (*key, *kept, table.index_column)]
    names = [name for name in names if not share_a_name([name], where) or share_a_name([name], usual)]

    def typed(columns: list[str], whole: str | None) -> Table:
        """A column is read with care only once it is known to be needed."""
        needed = _reading(options, form, [*key, *where], [*columns, *kept], list(filter(None, [whole])))
        are_same = all(first.is_text(name) == needed.is_text(name) for name in [*key, *columns])
        if are_same and all(map(first.is_label, columns)):
            return table
        again = read_table(path, replace(needed, expect=sorted(first.known_names)))
        if list(again.columns) != list(table.columns):
            raise table.error(
                "its header is unclear; put the columns' names, and nothing else, on the first line"
            )
        return keep_where(again, where)

    if part := find_part_column(table, key, names, form):
        value = _value_column(table, [name for name in names if name != part], wanted)
        table = widen(typed([value], None), key, part, value, kept)
        parts = [name for name in table.columns if name not in (*key, *kept)]
        choice = choose_columns(table, parts, Wanted(form, needs_ids=wanted.needs_ids))
    else:
        choice = choose_columns(table, names, wanted)
        table = typed([*choice.columns, *(choice.spare if form.classes else ())], choice.whole)
    return PredictionFile(table, choice, read_key(table, key), confidence, form)


def read_model_columns(path: Source, options: ReadOptions, wanted: Wanted) -> dict[str, PredictionFile]:
    """Each of the wanted `predictions` is a model of its own."""
    names = list(wanted.predictions)
    typed = [*names, *(f"{name}_{CONFIDENCE}" for name in names)]
    table = read_table(path, _reading(options, wanted.form, [*wanted.ids, *wanted.where], typed, names))
    ids = _find_key(table, wanted)
    table = keep_where(table, wanted.where) if ids else table
    key = read_key(table, ids)
    return {
        name: PredictionFile(table, Choice(name), key, confidence_of(table, name), wanted.form)
        for name in (table.find(name, "prediction") for name in names)
    }


def confidence_of(table: Table, model: str) -> str | None:
    return next(filter(None, (table.match(f"{model}{joint}{CONFIDENCE}") for joint in "_ -.")), None)


def _reading(
    options: ReadOptions, form: AnswerForm, key: Sequence[str], typed: list[str], whole: list[str]
) -> ReadOptions:
    # Among numbers, a class such as `none` would be taken for a missing value.
    has_such_class = not form.shape and any(fold(str(name)) in MISSING_WORDS for name in form.classes or ())
    is_text = form.type in (TEXT, TAGS, LIST) or has_such_class

    def is_header(cells: list[str]) -> bool:
        if form.quantiles:  # as values, they would be the same quantiles in percent
            fractions = [cell for cell in cells if cell.startswith(("0.", "0,", "."))]
            return None not in form.find_columns(fractions)
        return bool(form.shape) and set(form.column_names) <= set(cells)

    return ReadOptions(
        text=[*key, *(whole if is_text else ())],
        labels=typed,
        is_header=is_header,
        labels_only=True,
        missing=options.missing or (),  # the usual words are gaps too, unless they are classes
        decimal=options.decimal,
        has_offsets=form.type == LIST,
        truth=options.truth or AboutTruth(),
    )


def _find_key(table: Table, wanted: Wanted) -> list[str]:
    found = [column for name in wanted.ids if (column := table.match(name))]
    if found:
        return [table.find(name, "id") for name in wanted.ids]
    names, form, count = list(table.columns), wanted.form, len(wanted.ids)
    values = 1 if form.type == TAGS else form.width
    has_room = not table.has_header and table.index_column is None and len(names) == count + values
    if wanted.needs_ids and len(names) < 2:
        raise UsageError(f"{table.path} needs a column {quoted(PREDICTION)} and a column of ids")
    return names[:count] if wanted.needs_ids or has_room else []


def _value_column(table: Table, names: list[str], wanted: Wanted) -> str:
    """Of a long table."""
    if len(wanted.predictions) == 1:
        return table.find(wanted.predictions[0], "prediction")
    others = [name for name in names if not share_a_name([name], wanted.inputs)]
    usual = [name for name in others if fold(name) in (PREDICTION, "value")]
    if len(found := usual or others) == 1 and not (len(others) > 1 and share_a_name(found, wanted.labels)):
        return found[0]
    raise table.error(f"say which of {listed(names)} holds the values, with --prediction")
