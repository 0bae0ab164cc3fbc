"""Putting an answer of several values a row into the order that the task wants."""

import json
import numbers
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from meritnet.node.models.marks import from_pipeline
from meritnet.protocol.text import listed
from meritnet.protocol.wire.answer_form import LIST, TAGS, AnswerForm, tag_matrix, tags_problem
from meritnet.protocol.wire.column_types import is_missing
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.lists import split_tags


class InvalidPredictions(Exception):
    """The message is published as the node's reason."""


def in_answer_form(returned: Any, form: AnswerForm) -> Any:
    """Values that have names go by those, and lists of tags become 0 and 1. Anything else stays as it is."""
    if isinstance(returned, str | bytes | Mapping | Set):
        return returned
    if form.type == LIST and isinstance(returned, Iterable):
        return [row if isinstance(row, str | None) else _as_json(row, form) for row in returned]
    if not form.shape:
        return returned
    if hasattr(returned, "columns"):
        return _from_frame(returned, form)
    if hasattr(returned, "toarray"):  # a sparse matrix
        return returned.toarray()
    if not isinstance(returned, Iterable) or hasattr(returned, "detach"):
        return returned
    if len(getattr(returned, "shape", [0])) != 1:
        is_names = form.type == TAGS and isinstance(returned, np.ndarray) and returned.dtype.kind in "OU"
        return _from_tags(list(returned), form) if is_names else returned
    rows = list(returned)
    if rows and all(isinstance(row, Mapping) for row in rows):
        names = list(dict.fromkeys(name for row in rows for name in row))
        absent = 0 if form.classes else None
        values = np.array([[row.get(name, absent) for name in names] for row in rows], object)
        return _by_name(names, values, form)
    return _from_tags(rows, form) if form.type == TAGS else rows


def _as_json(row: object, form: AnswerForm) -> str:
    try:
        return json.dumps(from_pipeline(row, form.classes), default=_as_plain)
    except KeyError as key:
        raise InvalidPredictions(f"a span or a box of a pipeline lacks {key}") from None
    except (AttributeError, TypeError, ValueError):
        raise InvalidPredictions("a prediction is not a list of numbers, texts, lists or dicts") from None


def _as_plain(value: Any) -> Any:
    """From numpy, PyTorch, pandas or Polars."""
    return value.tolist() if hasattr(value, "tolist") else value.to_list()


def _from_frame(frame: Any, form: AnswerForm) -> Any:
    places = form.find_columns(names := list(frame.columns))
    is_numbered = names == [0] or (names == list(range(form.width)) and None in places)  # by pandas itself
    if is_numbered or all(place is None for place in places):
        return frame
    return _by_name(names, np.asarray(frame), form)


def _by_name(names: list[Any], values: Array, form: AnswerForm) -> Array:
    """A class that the model does not name gets 0."""
    places = form.find_columns(names)
    has_stray = len(names) > len(places) - places.count(None)  # beside a lacking class, it is likely misspelt
    if all(place is None for place in places) or (None in places and (has_stray or not form.classes)):
        raise InvalidPredictions(
            f"the predictions are named {listed(names, 5)}, not {listed(form.column_names, 5)}"
        )
    if len(names) == 1 and form.positive is not None and places[form.positive] == 0:
        return values
    padded = np.column_stack([values, np.zeros(len(values), values.dtype)])
    if None in places:  # a row without an answer stays one
        padded[[all(map(is_missing, row)) for row in values], -1] = np.nan if values.dtype.kind in "fO" else 0
    own = padded[:, [-1 if place is None else place for place in places]].reshape(len(values), *form.shape)
    return (
        _with_stray_tags(own, np.delete(values, [at for at in places if at is not None], axis=1), form)
        if has_stray and form.type == TAGS
        else own
    )


def _with_stray_tags(own: Array, others: Array, form: AnswerForm) -> Array:
    """A further column of 0 and 1 is a tag that the task lacks."""
    tags = [column == 1 for column in others.T if all(is_missing(cell) or cell in (0, 1) for cell in column)]
    return form.with_unknown_tags(own, sum(tags, np.zeros(len(own))))


def _from_tags(rows: list[Any], form: AnswerForm) -> Any:
    classes = form.classes or ()
    try:
        lists = [split_tags(row, form.separator) if isinstance(row, str) else list(row) for row in rows]
        has_numbers = all(len(tags) == len(classes) and all(map(_is_score, tags)) for tags in lists)
        matrix = tag_matrix([] if has_numbers else lists, classes)
    except TypeError:
        return rows
    if problem := tags_problem(matrix, classes):
        raise InvalidPredictions(problem)
    return lists if has_numbers else form.with_unknown_tags(matrix[:, :-1], matrix[:, -1])


def _is_score(value: object) -> bool:
    return isinstance(value, numbers.Real | np.bool_) and 0 <= float(value) <= 1
