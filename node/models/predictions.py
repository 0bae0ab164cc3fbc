"""From whatever a model returned to an array that can be sent. The coordinator judges the values."""

import numbers
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from meritnet.node.models.arranging import InvalidPredictions, in_answer_form
from meritnet.node.models.confidence import read_confidence, split_confidence
from meritnet.protocol.text import listed
from meritnet.protocol.wire.answer_form import LIST, TEXT, AnswerForm
from meritnet.protocol.wire.column_types import is_missing
from meritnet.protocol.wire.columns import NUMBER_TYPES, Array
from meritnet.protocol.wire.messages import Failure

LONG = 2**53  # from here on, a whole number stays exact only as text


@dataclass(frozen=True)
class Predictions:
    """A row without an answer is None or NaN, or a row of NaN."""

    values: Array
    confidence: Array | None = None
    problem: str | None = None  # why a job's rows were left out, in words that hold nothing of them

    @property
    def gaps(self) -> int:
        if self.values.dtype.kind not in "fO":
            return 0
        values = self.values.reshape(len(self.values), -1)
        is_gap = values != values
        if values.dtype == object:
            is_gap |= np.equal(values, np.array(None))
        return int(is_gap.all(axis=1).sum())


def read_predictions(
    returned: object, rows: int, form: AnswerForm, shape: Sequence[int] = ()
) -> Predictions | Failure:
    """`shape` is that of one row's answer, as the round announces it."""
    returned, confidence = split_confidence(
        list(returned) if isinstance(returned, Iterator) else returned, form
    )
    try:
        return Predictions(_read_with_gaps(returned, rows, form, shape), read_confidence(confidence, rows))
    except InvalidPredictions as problem:
        return Failure(status="invalid", reason=str(problem))


def join_parts(
    parts: Sequence[tuple[range, Predictions]], rows: int, form: AnswerForm
) -> Predictions | Failure:
    """Rows that are in no part are gaps."""
    if len(parts[0][0]) == rows:
        return parts[0][1]
    parts = [(part, one) for part, one in parts if one.gaps < len(part)] or parts[:1]
    places, arrays = np.concatenate([part for part, _ in parts]), [one.values for _, one in parts]
    if any(map(form.has_unknown_tags, arrays)):  # then every part needs the column that counts them
        arrays = [
            np.pad(values.astype("f4"), [(0, 0), (0, form.width + 1 - values.shape[1])]) for values in arrays
        ]
        for values in arrays:
            values[np.isnan(values[:, 0])] = np.nan
    if len({values.shape[1:] for values in arrays}) > 1:
        return Failure(
            status="invalid", reason="the predictions have another shape in each part of the batch"
        )
    if len({values.dtype for values in arrays}) > 1:
        arrays = [values.astype(object) for values in arrays]
    values = np.concatenate(arrays)
    sure = [np.full(len(part), np.nan) if one.confidence is None else one.confidence for part, one in parts]
    confidence = read_confidence(_spread(np.concatenate(sure), places, rows), rows)
    return Predictions(_spread(_as_array(values, values.ndim), places, rows), confidence)


def _read_with_gaps(returned: Any, rows: int, form: AnswerForm, shape: Sequence[int]) -> Array:
    """Where a row has several values, a gap may be a lone None in their place."""
    is_series = len(getattr(returned, "shape", ())) == 1 and not hasattr(returned, "detach")
    is_objects = isinstance(returned, np.ndarray) and returned.dtype == object and returned.ndim > 1
    is_list = is_series or is_objects or isinstance(returned, list | tuple)
    if is_list and (shape or form.type == LIST) and len(returned) == rows:
        entries = list(returned)
        places = np.flatnonzero([not _is_gap(entry) for entry in entries])
        if not len(places):
            return np.full((rows, *shape), np.nan)
        if len(places) < rows:
            return _spread(
                _read([entries[place] for place in places], len(places), form, shape), places, rows
            )
    return _read(returned, rows, form, shape)


def _is_gap(entry: Any) -> bool:
    if isinstance(entry, list | tuple) or (isinstance(entry, np.ndarray) and entry.ndim):
        return len(entry) > 0 and all(map(_is_gap, entry))
    return not isinstance(entry, str) and is_missing(entry)


def _spread(values: Array, places: Array, rows: int) -> Array:
    if len(places) == rows:
        return values
    if values.dtype.kind in "iu" and values.ndim == 1 and np.abs(values.astype(float)).max() >= LONG:
        values = values.astype(str)
    is_objects = values.dtype.kind in "OU" or (values.dtype == bool and values.ndim == 1)
    dtype = np.dtype(object) if is_objects else np.promote_types(values.dtype, np.float32)
    spread = np.full((rows, *values.shape[1:]), None if is_objects else np.nan, dtype)
    spread[places] = values
    return spread


def _read(returned: object, rows: int, form: AnswerForm, shape: Sequence[int]) -> Array:
    values = _as_array(in_answer_form(returned, form), max(2, 1 + len(shape)))
    if len(values) != rows:
        wanted = f"; give {_wanted(rows, form, shape)}" if values.ndim > 1 and shape else ""
        raise InvalidPredictions(f"{len(values):,} predictions for {rows:,} rows{wanted}")
    if form.unknown_tags and form.has_unknown_tags(values := _as_numbers(values)):
        return values
    is_lone = form.positive is not None and values.size == rows
    if _squeezed(values.shape[1:]) != _squeezed(shape) and not is_lone:
        wanted = _wanted(rows, form, shape)
        raise InvalidPredictions(f"the predictions have the shape {values.shape}; give {wanted}")
    values = _as_numbers(values) if form.shape else values
    return values.reshape(rows, *([] if is_lone else shape))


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
    types = set(map(type, entries)) - {type(None)}
    if types == {bool}:
        return np.array(entries, dtype=object).reshape(values.shape)
    if str not in types:
        return np.array(entries, dtype=np.float64).reshape(values.shape)
    texts = [None if entry is None else str(entry) for entry in entries]
    return np.array(texts, dtype=object).reshape(values.shape)


def _scalar(entry: object) -> str | bool | float | None:
    if isinstance(entry, str | bytes):
        raw = entry if isinstance(entry, bytes) else entry.encode(errors="replace")
        return raw.decode(errors="replace")
    if isinstance(entry, bool | np.bool_):
        return bool(entry)
    if entry is None or type(entry).__name__ == "NAType":
        return None
    if isinstance(entry, numbers.Integral):
        return int(entry) if abs(int(entry)) < LONG else str(entry)
    if isinstance(entry, numbers.Number) and not isinstance(entry, complex):
        number = float(entry)  # type: ignore[arg-type]
        return None if number != number else number
    raise InvalidPredictions(f"a prediction is {_describe(entry)}, not a number, text or boolean")


def _describe(value: object) -> str:
    if value is None:
        return "None"
    shape = getattr(value, "shape", None)
    return f"a value of type {type(value).__name__}" + (f" and shape {tuple(shape)}" if shape else "")
