"""From whatever a model returned to a column that can be sent. The coordinator judges the values."""

import numbers
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np

from meritnet.node.models.arranging import InvalidPredictions, in_answer_form
from meritnet.protocol.text import listed
from meritnet.protocol.wire.answer_form import TEXT, AnswerForm
from meritnet.protocol.wire.columns import NUMBER_TYPES, Array, Column, encode_column
from meritnet.protocol.wire.messages import Failure


def encode_predictions(
    returned: object, rows: int, form: AnswerForm, shape: Sequence[int] = ()
) -> Column | Failure:
    """`shape` is that of one row's answer, as the round announces it."""
    try:
        values = _as_array(in_answer_form(returned, form), max(2, 1 + len(shape)))
        if len(values) != rows:
            wanted = f"; give {_wanted(rows, form, shape)}" if values.ndim > 1 and shape else ""
            raise InvalidPredictions(f"{len(values):,} predictions for {rows:,} rows{wanted}")
        is_lone = form.positive is not None and values.size == rows
        if _squeezed(values.shape[1:]) != _squeezed(shape) and not is_lone:
            wanted = _wanted(rows, form, shape)
            raise InvalidPredictions(f"the predictions have the shape {values.shape}; give {wanted}")
        values = _as_numbers(values) if form.shape else values
        return encode_column(values.reshape(rows, *([] if is_lone else shape)))
    except InvalidPredictions as problem:
        return Failure(status="invalid", reason=str(problem))


def _squeezed(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]


def _wanted(rows: int, form: AnswerForm, shape: Sequence[int]) -> str:
    if not shape:
        return "one text a row" if form.type == TEXT else "one value a row, not probabilities"
    return f"the shape {(rows, *shape)}" + (f", for {listed(form.column_names, 5)}" if form.shape else "")


def _as_numbers(values: Array) -> Array:
    try:
        return values.astype(np.float64) if values.dtype == object else values
    except ValueError:
        raise InvalidPredictions("the predictions are text, and this task wants numbers") from None


def _as_array(returned: Any, most_dimensions: int) -> Array:
    wrong_type = InvalidPredictions(f"the model returned {_describe(returned)}, not one prediction a row")
    if isinstance(returned, str | bytes | Mapping | Set | None):
        raise wrong_type
    if hasattr(returned, "detach"):  # a tensor, which may carry gradients or a type that numpy lacks
        tensor = returned.detach().cpu()
        returned = tensor.double() if tensor.is_floating_point() else tensor
    if isinstance(returned, Iterator):
        returned = list(returned)
    if np.ma.is_masked(returned):
        returned = returned.tolist()
    try:
        values = np.asarray(returned)
        if values.dtype.kind == "U" and not isinstance(returned, np.ndarray):
            values = np.asarray(returned, dtype=object)  # numpy would have spelt a NaN among text as "nan"
    except (ValueError, TypeError):
        raise wrong_type from None
    if not 0 < values.ndim <= most_dimensions:
        raise wrong_type
    if values.dtype.kind == "b" or values.dtype.name in NUMBER_TYPES:
        return values
    if values.dtype.kind == "f":
        return values.astype(np.float64)
    entries = [_scalar(entry) for entry in values.ravel().tolist()]
    if all(isinstance(entry, float | None) for entry in entries):
        return np.array(entries, dtype=np.float64).reshape(values.shape)
    texts = [None if entry is None else str(entry) for entry in entries]
    return np.array(texts, dtype=object).reshape(values.shape)


def _scalar(entry: object) -> str | float | None:
    if isinstance(entry, str | bytes):
        raw = entry if isinstance(entry, bytes) else entry.encode(errors="replace")
        return raw.decode(errors="replace")
    if isinstance(entry, bool | np.bool_):
        return str(bool(entry))
    if entry is None or type(entry).__name__ == "NAType":
        return None
    if isinstance(entry, numbers.Integral):
        return str(entry)  # as text, a long whole number stays exact
    if isinstance(entry, numbers.Number) and not isinstance(entry, complex):
        number = float(entry)  # type: ignore[arg-type]
        return None if number != number else number
    raise InvalidPredictions(f"a prediction is {_describe(entry)}, not a number, text or boolean")


def _describe(value: object) -> str:
    if value is None:
        return "None"
    shape = getattr(value, "shape", None)
    return f"a value of type {type(value).__name__}" + (f" and shape {tuple(shape)}" if shape else "")
