"""ONNX models."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.columns import find_column, match_columns, wrong_width
from meritnet.protocol.errors import UsageError, missing_extra
from meritnet.protocol.text import printable
from meritnet.protocol.wire.columns import Array

_DTYPES = {"float": "float32", "double": "float64", "string": "object"}


class OnnxModel:
    """Inputs are matched to columns by name; a lone input that names none takes all of them."""

    def __init__(self, path: Path) -> None:
        try:
            import onnxruntime
        except ImportError:
            raise missing_extra("onnx", "an ONNX model") from None
        try:
            self._session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        except Exception as error:
            raise UsageError(f"cannot load {path} as an ONNX model: {printable(error)}") from None

    def predict(self, batch: Batch) -> Array:
        inputs = self._session.get_inputs()
        if len(inputs) == 1 and find_column(batch, inputs[0].name) is None:
            feeds = {inputs[0].name: _fit(batch.to_numpy(), inputs[0], batch)}
        else:
            columns = match_columns(batch, [entry.name for entry in inputs])
            feeds = {entry.name: _fit(batch[columns[entry.name]], entry, batch) for entry in inputs}
        if any(entry.shape[:1] == [1] for entry in inputs):  # exported for one row at a time
            singles = ({name: feeds[name][row : row + 1] for name in feeds} for row in range(len(batch)))
            rows = list(map(self._run, singles))
            return _as_answer(np.concatenate(rows), batch)
        return _as_answer(self._run(feeds), batch)

    def _run(self, feeds: dict[str, Array]) -> Array:
        return np.atleast_1d(self._session.run(None, feeds)[0])


def _fit(values: Array, entry: Any, batch: Batch) -> Array:
    kind = entry.type.removeprefix("tensor(").removesuffix(")")
    if kind == "string":
        values = np.array(
            ["" if value is None else str(value) for value in values.ravel()], dtype=object
        ).reshape(values.shape)
    values = values.astype(_DTYPES.get(kind, kind))
    shape, width = entry.shape[1:], math.prod(values.shape[1:])
    if not all(isinstance(size, int) for size in shape):
        return values
    if math.prod(shape) != width:
        raise wrong_width(batch, math.prod(shape), width)
    return values.reshape(len(values), *shape)


def _as_answer(output: Array, batch: Batch) -> Array:
    """A network's scores, one a class in the task's order, become the best-scored class."""
    if batch.classes and output.dtype.kind == "f" and output.shape[1:] == (len(batch.classes),):
        output = np.array(batch.classes, dtype=object)[output.argmax(axis=1)]
    return output
