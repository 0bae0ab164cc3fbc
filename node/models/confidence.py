"""How sure a model says it is: the column `confidence`, beside `prediction`."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from meritnet.protocol.wire.answer_form import AnswerForm
from meritnet.protocol.wire.column_types import is_missing
from meritnet.protocol.wire.columns import Array

log = logging.getLogger("meritnet.node")

PREDICTION, CONFIDENCE = "prediction", "confidence"


def split_confidence(returned: Any, form: AnswerForm) -> tuple[Any, Any]:
    """The predictions, and the confidence if there is one. The task's own names for columns come first."""
    own = form.column_names
    if isinstance(returned, list | tuple):
        records = [row for row in returned if row is not None]
        if PREDICTION in own or not all(isinstance(row, Mapping) and PREDICTION in row for row in records):
            return returned, None
        returned = {name: [row and row.get(name) for row in returned] for name in (PREDICTION, CONFIDENCE)}
    is_frame = hasattr(returned, "columns")
    names = list(returned.columns if is_frame else returned if isinstance(returned, Mapping) else ())
    if not all(isinstance(name, str | int | float | np.generic) for name in names):
        return returned, None
    has_confidence = CONFIDENCE in names and CONFIDENCE not in own
    confidence = returned[CONFIDENCE] if has_confidence else None
    has_own_columns = is_frame and own and None not in form.find_columns(names)
    if PREDICTION in names and PREDICTION not in own and not has_own_columns:
        return returned[PREDICTION], confidence
    if has_confidence and is_frame:
        return returned[[name for name in names if name != CONFIDENCE]], confidence
    return returned, None


def read_confidence(given: Any, rows: int) -> Array | None:
    """Floats, with NaN where it is not known. It is never scored, so a useless one does not spoil the answer."""
    if given is None:
        return None
    with suppress(ValueError, TypeError, OverflowError):
        values = np.asarray(given.tolist() if hasattr(given, "detach") else given).reshape(rows)
        if values.dtype == object:
            values = np.array([None if is_missing(value) else value for value in values])
        numbers = values.astype(np.float64)
        is_known = np.isfinite(numbers)
        return np.where(is_known, numbers, np.nan) if is_known.any() else None
    log.warning("the model's confidence is left out, since it is not one number for each row")
    return None
