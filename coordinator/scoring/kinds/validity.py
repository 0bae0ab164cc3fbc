"""Whether an answer can be scored. The verdict never depends on the labels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.classes import UNKNOWN, ClassIndex
from meritnet.coordinator.scoring.kinds.statistics import sum_of_squares

OVERFLOW = "the predictions are so large that the metrics overflow"
MAX_SQUARES = 1e300


class InvalidAnswer(Exception):
    """The message is published as the node's reason, so it quotes nothing from the answer."""


def read_predictions(values: NDArray[Any], rows: int, classes: ClassIndex | None) -> NDArray[Any]:
    """Class codes (UNKNOWN for a class that does not exist), or float64 where there are no classes."""
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        wanted = "give one class a row, not probabilities" if classes else "give one number a row"
        raise InvalidAnswer(f"the predictions have the shape {values.shape}; {wanted}")
    if len(values) != rows:
        raise InvalidAnswer(f"{len(values):,} predictions for {rows:,} rows")
    if values.dtype.kind not in "biufOU":
        raise InvalidAnswer("the predictions are not numbers, text or booleans")
    if classes is None:
        return _as_numbers(values)
    _refuse_missing(values)
    return _as_classes(values, classes)


def _refuse_missing(values: NDArray[Any]) -> None:
    if values.dtype.kind == "f":
        missing = len(values) - int(np.count_nonzero(np.isfinite(values)))
    elif values.dtype.kind in "OU":
        entries = values.tolist()
        missing = entries.count(None) + entries.count("")
    else:
        return
    if missing:
        raise InvalidAnswer(f"{missing:,} of {len(values):,} predictions are missing or not finite")


def _as_numbers(values: NDArray[Any]) -> NDArray[np.float64]:
    if values.dtype.kind in "OU":
        _refuse_missing(values)
    try:
        numbers = values.astype(np.float64, copy=False)
    except (ValueError, TypeError):
        raise InvalidAnswer("the predictions are text, and this task wants numbers") from None
    if not sum_of_squares(numbers) <= MAX_SQUARES:  # in one pass, which NaN and infinity fail too
        _refuse_missing(numbers)
        raise InvalidAnswer(OVERFLOW)
    return numbers


def _as_classes(values: NDArray[Any], classes: ClassIndex) -> NDArray[np.intp]:
    codes = classes.codes(values)
    if codes.min(initial=0) > UNKNOWN:
        return codes
    strays = _numbers_among(values[codes == UNKNOWN])
    examples = ", ".join(repr(name)[:30] for name in classes.classes[:3])
    if np.any(strays != np.rint(strays)):
        raise InvalidAnswer(
            f"the predictions look like probabilities or scores; give classes such as {examples}"
        )
    if codes.max() > UNKNOWN:
        return codes
    if len(strays) and strays.min() >= 0 and strays.max() <= len(classes.classes):
        raise InvalidAnswer(
            f"the predictions look like class indices; give the classes' names, such as {examples}"
        )
    raise InvalidAnswer(f"no prediction is one of the task's classes, such as {examples}")


def _numbers_among(values: NDArray[Any]) -> NDArray[np.float64]:
    try:
        numbers = values.astype(np.float64)
    except (ValueError, TypeError):
        return np.empty(0)
    return numbers[np.isfinite(numbers)]
