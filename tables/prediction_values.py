"""From the cells of a file of predictions to an array, with None or NaN for each gap."""

import re

import numpy as np
import polars as pl

from meritnet.protocol.text import listed, quoted
from meritnet.protocol.wire.answer_form import LIST, TAGS, TEXT, AnswerForm, tag_matrix, tags_problem
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.lists import OTHER_SEPARATORS, parse_list, split_tags
from meritnet.tables.column_profiles import MISSING_WORDS
from meritnet.tables.prediction_columns import Choice
from meritnet.tables.table import Table, family, first_true

SUM_ROUNDING = 0.05  # the most by which a row's probabilities may miss 1


def read_values(table: Table, choice: Choice, form: AnswerForm) -> Array:
    """One answer for each row of the table."""
    if choice.whole is None:
        return _read_parts(table, choice, form)
    if form.type == TAGS:
        return _read_tags(table, choice.whole, form)
    if form.type in (TEXT, LIST):
        texts = table.series(choice.whole).cast(pl.String)
        return np.array((texts.fill_null("") if form.type == TEXT else texts).to_list(), object)
    cells = _without_missing_words(table.series(choice.whole), form)
    if form.shape and family(cells) == "text" and cells.str.starts_with("[").any():
        return _read_lists(table, cells, form)
    if form.shape or not form.classes:
        return read_numbers(table, choice.whole)
    is_plain = cells.dtype.is_float() or (family(cells) != "text" and not cells.has_nulls())
    return cells.to_numpy() if is_plain else np.array(cells.cast(pl.String).to_list(), object)


def at_rows(values: Array, rows: Array) -> Array:
    """With a gap for each row that is -1."""
    if rows.min(initial=0) >= 0:
        return values[rows]
    if values.dtype.kind in "biu" and values.ndim == 1:  # classes, which may be too long for a float
        values = values.astype(str).astype(object)
    gap = np.full((1, *values.shape[1:]), None if values.dtype == object else np.nan)
    return np.concatenate([values, gap])[rows]


def read_numbers(table: Table, name: str) -> Array:
    cells = _without_missing_words(table.series(name), AnswerForm())
    numbers = (cells.cast(pl.String) if family(cells) == "dates" else cells).cast(pl.Float64, strict=False)
    if (wrong := numbers.is_null() & cells.is_not_null()).any():
        problem = f"{quoted(cells[first_true(wrong)])} is text, and a number is wanted; correct it, or empty the cell"
        raise table.origin.error(first_true(wrong), name, problem)
    return numbers.to_numpy()


def spare_classes(table: Table, choice: Choice, form: AnswerForm) -> list[str]:
    """The further columns that hold tags, or that hold the rest of each row's probability."""
    if not form.classes or None in choice.parts:
        return []
    spare = {
        name: read_numbers(table, name)
        for name in choice.spare
        if family(table.columns[name]) in ("numbers", "booleans")
    }
    if form.type == TAGS:
        return [name for name, cells in spare.items() if np.isin(np.nan_to_num(cells), (0, 1)).all()]
    spare = {name: cells for name, cells in spare.items() if not ((cells < 0) | (cells > 1)).any()}
    own = np.array([read_numbers(table, name) for name in choice.columns])
    answered = ~np.isnan(own).all(axis=0)
    lack = 1 - np.nansum(own, axis=0)[answered]
    left = np.abs(lack - sum(np.nan_to_num(cells[answered]) for cells in spare.values()))
    return list(spare) if left.max(initial=0) <= SUM_ROUNDING and left.sum() < np.abs(lack).sum() / 2 else []


def _without_missing_words(cells: pl.Series, form: AnswerForm) -> pl.Series:
    if cells.dtype != pl.String:
        return cells
    words = MISSING_WORDS - {str(name).strip().casefold() for name in form.classes or ()}
    return cells.set(cells.str.strip_chars().str.to_lowercase().is_in(list(words)).fill_null(False), None)


def _read_parts(table: Table, choice: Choice, form: AnswerForm) -> Array:
    blank = np.full(len(table), np.nan)
    values = np.stack([read_numbers(table, name) if name else blank for name in choice.parts], axis=1)
    empty = np.isnan(values)
    if form.type == TAGS:
        spare = [np.nan_to_num(read_numbers(table, name)) for name in spare_classes(table, choice, form)]
        values = form.with_unknown_tags(np.where(empty, 0, values), sum(spare, np.zeros(len(table))))
        empty = empty.all(axis=1, keepdims=True)
    elif form.classes:
        rest = 1 - np.nansum(values, axis=1, keepdims=True)
        is_lone = form.width == 2 and None in choice.parts
        values = np.where(
            empty, rest if is_lone else np.where(np.abs(rest) <= SUM_ROUNDING, 0, np.nan), values
        )
        _refuse_lacking_classes(table, choice, form, values[~empty.all(axis=1)])
        empty = np.isnan(values) | empty.all(axis=1, keepdims=True)
    values[empty.any(axis=1)] = np.nan  # a part of an answer is none
    return values if form.type == TAGS else values.reshape(len(table), *form.shape)


def _refuse_lacking_classes(table: Table, choice: Choice, form: AnswerForm, answered: Array) -> None:
    lacking = [name for name, part in zip(form.column_names, choice.parts, strict=True) if part is None]
    if lacking and np.isnan(answered).any():
        raise table.error(f"it has no column for {listed(lacking)}, and the others do not sum to 1")
    if spare := spare_classes(table, choice, form):
        raise table.error(
            f"it gives probabilities to {listed(spare)}, beside the classes {listed(form.column_names)}"
        )


def _read_lists(table: Table, cells: pl.Series, form: AnswerForm) -> Array:
    """A cell may hold a whole answer, as in [0.2, 0.8]."""
    values = np.full((len(cells), form.width), np.nan)
    for row, cell in enumerate(cells):
        if cell is None or (
            cell.startswith("[") and re.search(r"\b(nan|null|none|na)\b", cell, re.IGNORECASE)
        ):
            continue
        try:
            [*numbers] = map(float, parse_list(re.sub(r"(?<=.)[][](?=.)", " ", " ".join(cell.split()))) or ())
        except ValueError:
            numbers = []
        if len(numbers) != form.width:
            problem = f"{quoted(cell)} is no list of a number for each of {listed(form.column_names)}"
            raise table.origin.error(row, cells.name, problem)
        values[row] = numbers
    return values.reshape(len(cells), *form.shape)


def _read_tags(table: Table, name: str, form: AnswerForm) -> Array:
    classes, cells = form.classes or (), table.series(name).cast(pl.String).fill_null("")
    texts = _without_missing_words(cells, form)
    lists = [split_tags(text or "", form.separator) for text in texts]
    matrix = tag_matrix(lists, classes)
    if max(map(len, lists), default=0) == 1:
        _refuse_other_separator(table, [lists[row][0] for row in np.flatnonzero(matrix[:, -1])], form)
    if problem := tags_problem(matrix, classes):
        raise table.error(problem)
    values = form.with_unknown_tags(matrix[:, :-1], matrix[:, -1])
    return at_rows(values, np.where((texts.is_null() & (cells != "")).to_numpy(), -1, np.arange(len(texts))))


def _refuse_other_separator(table: Table, unknown: list[str], form: AnswerForm) -> None:
    """For a file in which no cell seems to have several tags."""
    for tag in dict.fromkeys(unknown):
        for mark in (mark for mark in [*OTHER_SEPARATORS, *",;|"] if mark in tag):
            if tag_matrix([split_tags(tag, mark)], form.classes or ())[0, :-1].sum() > 1:
                usual = quoted(form.separator or ";")
                raise table.error(
                    f"{quoted(tag)} looks like several tags; put {usual} between them, or see --separator"
                )
