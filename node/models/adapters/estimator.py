"""scikit-learn estimators and pipelines, and whatever follows their conventions."""

import math
from pathlib import Path
from typing import Any

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.columns import match_columns, wrong_width
from meritnet.protocol.errors import UsageError, missing_extra
from meritnet.protocol.text import printable
from meritnet.protocol.wire.columns import type_of


def is_estimator(model: object) -> bool:
    return all(hasattr(model, name) for name in ("fit", "predict", "get_params"))


def load_pickle(path: Path) -> object:
    """Runs whatever code the file holds, so it is only ever given the user's own."""
    try:
        import joblib
    except ImportError:
        raise missing_extra("demo", "a scikit-learn model") from None
    try:
        return joblib.load(path)
    except Exception as error:
        hint = "it must be a pickled model, and the packages that made it must be installed"
        raise UsageError(f"cannot load {path} ({type(error).__name__}: {printable(error)}); {hint}") from None


def predict_with_estimator(estimator: Any, batch: Batch) -> Any:
    names = getattr(estimator, "feature_names_in_", None)
    if names is not None:
        columns = match_columns(batch, names)
        return estimator.predict(batch.to_pandas()[list(columns.values())].set_axis(list(columns), axis=1))
    wanted = getattr(estimator, "n_features_in_", None)
    if wanted is None and len(batch.columns) == 1 and type_of(texts := batch[batch.columns[0]]) == "text":
        return estimator.predict([text or "" for text in texts])  # a pipeline that begins with a vectoriser
    matrix = batch.to_numpy()
    width = math.prod(matrix.shape[1:])
    if wanted not in (None, width):
        raise wrong_width(batch, wanted, width)
    return estimator.predict(matrix.reshape(len(batch), width))
