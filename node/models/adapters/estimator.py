"""scikit-learn estimators and pipelines, and whatever follows their conventions."""

import math
from collections.abc import Iterator
from typing import Any

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.columns import match_columns, wrong_width
from meritnet.node.models.adapters.frames import frames_for
from meritnet.node.models.adapters.scores import in_task_order
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.answer_form import PROBABILITIES
from meritnet.protocol.wire.columns import type_of


def is_estimator(model: object) -> bool:
    return all(hasattr(model, name) for name in ("fit", "predict", "get_params"))


def predict_with_estimator(estimator: Any, batch: Batch) -> Any:
    """An estimator does not say in which types it had its columns, so the likely ones are tried in turn."""
    wants_scores, errors = batch._form.type == PROBABILITIES, []
    if wants_scores and not hasattr(estimator, "predict_proba"):
        way_out = "wrap it in CalibratedClassifierCV"
        raise UsageError(
            f"task {batch.task} wants probabilities, and the model has no predict_proba; {way_out}"
        )
    for features in _inputs(estimator, batch):
        try:
            if wants_scores:
                return in_task_order(estimator.predict_proba(features), estimator.classes_.tolist(), batch)
            return estimator.predict(features)
        except (ValueError, TypeError, AttributeError) as error:
            errors.append(error)
    raise errors[0]


def _inputs(estimator: Any, batch: Batch) -> Iterator[Any]:
    names = list(getattr(estimator, "feature_names_in_", ()))
    made_up = [f"Column_{n}" for n in range(len(names))]  # by LightGBM, for an array
    if names and (names != made_up or names[0] in batch):
        yield from frames_for(estimator, batch, match_columns(batch, names))
        return
    wanted = getattr(estimator, "n_features_in_", None)
    if wanted is None and len(batch.columns) == 1 and type_of(texts := batch[batch.columns[0]]) == "text":
        yield [text or "" for text in texts]  # a pipeline that begins with a vectoriser
        return
    matrix = batch.to_numpy()
    width = math.prod(matrix.shape[1:])
    if wanted not in (None, width):
        raise wrong_width(batch, wanted, width)
    if matrix.dtype == object and width == len(batch.columns):
        for frame in frames_for(estimator, batch, {name: name for name in batch.columns}):
            yield frame.to_numpy()
    else:
        yield matrix.reshape(len(batch), width)
