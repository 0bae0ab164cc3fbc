"""ONNX models."""

from pathlib import Path
from typing import Any

import numpy as np

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.scores import as_answer, in_task_order
from meritnet.node.models.adapters.tensors import TensorInput, feeds_for
from meritnet.protocol.errors import UsageError, missing_extra
from meritnet.protocol.text import printable
from meritnet.protocol.wire.answer_form import PROBABILITIES
from meritnet.protocol.wire.columns import Array

_DTYPES = {"float": "float32", "double": "float64", "string": "object"}


class OnnxModel:
    def __init__(self, path: Path) -> None:
        try:
            import onnxruntime
        except ImportError:
            raise missing_extra("onnx", "an ONNX model") from None
        try:
            self._session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        except Exception as error:
            raise UsageError(f"cannot load {path} as an ONNX model: {printable(error)}") from None
        self._inputs = list(map(_describe, self._session.get_inputs()))

    def predict(self, batch: Batch) -> Any:
        feeds = feeds_for(batch, self._inputs)
        if any(entry.shape[:1] == [1] for entry in self._inputs):  # exported for one row at a time
            singles = ({name: feeds[name][row : row + 1] for name in feeds} for row in range(len(batch)))
            return as_answer(np.concatenate([self._run(row, batch) for row in singles]), batch)
        return as_answer(self._run(feeds, batch), batch)

    def _run(self, feeds: dict[str, Array], batch: Batch) -> Array:
        """The first output. Converted estimators have their probabilities second, after the classes."""
        first, *others = map(np.atleast_1d, self._session.run(None, feeds))
        if batch._form.type != PROBABILITIES or not others or first.dtype.kind == "f":
            return np.asarray(first)
        if others[0].dtype.kind != "f":
            return np.asarray(others[0])
        # A tensor does not name its classes, but an estimator has them sorted.
        classes = sorted(batch.classes or (), key=lambda name: (isinstance(name, str), name))
        scores = others[0]
        return in_task_order(scores, classes, batch) if scores.shape[1:] == (len(classes),) else scores


def _describe(entry: Any) -> TensorInput:
    kind = entry.type.removeprefix("tensor(").removesuffix(")")
    shape = [size if isinstance(size, int) else None for size in entry.shape]
    return TensorInput(entry.name, _DTYPES.get(kind, kind), shape)
