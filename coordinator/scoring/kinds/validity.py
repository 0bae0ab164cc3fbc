"""Checks on the form of an answer that several kinds share."""

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.base import InvalidAnswer
from meritnet.coordinator.scoring.kinds.statistics import sum_of_squares
from meritnet.protocol.wire.columns import Array

OVERFLOW = "the predictions are so large that the metrics overflow"
MAX_SQUARES = 1e300


def one_value_a_row(values: Array, rows: int, advice: str) -> Array:
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise InvalidAnswer(f"the predictions have the shape {values.shape}; {advice}")
    if len(values) != rows:
        raise InvalidAnswer(f"{len(values):,} predictions for {rows:,} rows")
    if values.dtype.kind not in "biufOU":
        raise InvalidAnswer("the predictions are not numbers, text or booleans")
    return values


def refuse_missing(values: Array) -> None:
    if values.dtype.kind == "f":
        missing = len(values) - int(np.count_nonzero(np.isfinite(values)))
    elif values.dtype.kind in "OU":
        entries = values.tolist()
        missing = entries.count(None) + entries.count("")
    else:
        return
    if missing:
        raise InvalidAnswer(f"{missing:,} of {len(values):,} predictions are missing or not finite")


def as_numbers(values: Array) -> NDArray[np.float64]:
    if values.dtype.kind in "OU":
        refuse_missing(values)
    try:
        numbers = values.astype(np.float64, copy=False)
    except (ValueError, TypeError):
        raise InvalidAnswer("the predictions are text, and this task wants numbers") from None
    if not sum_of_squares(numbers) <= MAX_SQUARES:  # in one pass, which NaN and infinity fail too
        refuse_missing(numbers)
        raise InvalidAnswer(OVERFLOW)
    return numbers


def numbers_in_shape(values: Array, rows: int, shape: tuple[int, ...], advice: str) -> NDArray[np.float64]:
    """`shape` is that of one row's answer. A dimension of size 1 may be there or not."""
    if [size for size in values.shape[1:] if size != 1] != [size for size in shape if size != 1]:
        raise InvalidAnswer(f"the predictions have the shape {values.shape}, not {(rows, *shape)}; {advice}")
    if len(values) != rows:
        raise InvalidAnswer(f"{len(values):,} predictions for {rows:,} rows")
    return as_numbers(one_value_a_row(values.ravel(), values.size, advice)).reshape(rows, *shape)
