"""ONNX models."""

from pathlib import Path
from typing import Any

import numpy as np

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.tensors import TensorInput, as_answer, feeds_for
from meritnet.protocol.errors import UsageError, missing_extra
from meritnet.protocol.text import printable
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

    def predict(self, batch: Batch) -> Array:
        feeds = feeds_for(batch, self._inputs)
        if any(entry.shape[:1] == [1] for entry in self._inputs):  # exported for one row at a time
            singles = ({name: feeds[name][row : row + 1] for name in feeds} for row in range(len(batch)))
            return as_answer(np.concatenate(list(map(self._run, singles))), batch)
        return as_answer(self._run(feeds), batch)

    def _run(self, feeds: dict[str, Array]) -> Array:
        return np.atleast_1d(self._session.run(None, feeds)[0])


def _describe(entry: Any) -> TensorInput:
    kind = entry.type.removeprefix("tensor(").removesuffix(")")
    return TensorInput(
        entry.name, _DTYPES.get(kind, kind), [size if isinstance(size, int) else None for size in entry.shape]
    )
