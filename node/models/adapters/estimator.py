"""scikit-learn estimators and pipelines, and whatever follows their conventions."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.class_order import column_classes, named
from meritnet.node.models.adapters.columns import match_columns, wrong_width
from meritnet.node.models.adapters.frames import frames_for
from meritnet.node.models.adapters.scores import from_scores, in_task_order
from meritnet.node.models.confidence import CONFIDENCE, PREDICTION
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.answer_form import PROBABILITIES, TAGS, VALUE
from meritnet.protocol.wire.columns import type_of

# Their `predict` is the likeliest class of their `predict_proba`, so one call gives both.
_PREDICT_THE_LIKELIEST = {
    "CalibratedClassifierCV",
    "DecisionTreeClassifier",
    "ExtraTreesClassifier",
    "HistGradientBoostingClassifier",
    "LogisticRegression",
    "RandomForestClassifier",
}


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
                return in_task_order(
                    estimator.predict_proba(features), named(estimator.classes_.tolist(), batch), batch
                )
            return _answer(estimator, features, batch)
        except (ValueError, TypeError, AttributeError) as error:
            errors.append(error)
    raise errors[0]


def _answer(estimator: Any, features: Any, batch: Batch) -> Any:
    scores, wants_class = None, bool(batch.classes) and batch._form.type == VALUE
    if wants_class:
        estimator, features = _last_step(estimator, features)
    if wants_class and _predicts_the_likeliest(estimator):
        scores = np.asarray(estimator.predict_proba(features))
        predicted = estimator.classes_[scores.argmax(axis=1)]
    else:
        predicted = estimator.predict(features)
    if batch._form.type == TAGS:
        matrix = predicted.toarray() if hasattr(predicted, "toarray") else predicted
        if isinstance(matrix, np.ndarray) and matrix.ndim == 2 and matrix.dtype.kind in "fiub":
            return from_scores(matrix, column_classes(batch, matrix.shape[1]), batch)[0]
    if not wants_class or np.ndim(predicted) != 1:
        return predicted
    try:
        own = {name: place for place, name in enumerate(np.asarray(estimator.classes_).tolist())}
        places = [own[name] for name in np.asarray(predicted).tolist()]
    except (AttributeError, LookupError, TypeError, ValueError):
        return predicted
    if (names := named(list(own), batch)) != list(own):
        predicted = [names[place] for place in places]
    try:
        scores = np.asarray(estimator.predict_proba(features)) if scores is None else scores
        confidence = scores[np.arange(len(places)), places]
    except Exception:  # the classes are of use without it
        return predicted
    return {PREDICTION: predicted, CONFIDENCE: confidence}


def _last_step(estimator: Any, features: Any) -> tuple[Any, Any]:
    """A pipeline's last step with its input, so that the other steps run only once."""
    while _name_in_sklearn(estimator) == "Pipeline":
        *first, estimator = (step for _, step in estimator.steps)
        for step in first:
            features = features if step is None or isinstance(step, str) else step.transform(features)
    return estimator, features


def _predicts_the_likeliest(estimator: Any) -> bool:
    has_one_output = (
        isinstance(getattr(estimator, "classes_", None), np.ndarray)
        and getattr(estimator, "n_outputs_", 1) == 1
    )
    return has_one_output and _name_in_sklearn(estimator) in _PREDICT_THE_LIKELIEST


def _name_in_sklearn(estimator: Any) -> str | None:
    """None for a subclass from elsewhere, which may behave in another way."""
    return type(estimator).__name__ if type(estimator).__module__.startswith("sklearn.") else None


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
