"""ONNX models."""

from pathlib import Path
from typing import Any

import numpy as np

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.outputs import answer_from_outputs
from meritnet.node.models.adapters.tensors import TensorInput, feeds_for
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

    def predict(self, batch: Batch) -> Any:
        feeds = feeds_for(batch, self._inputs)
        if any(entry.shape[:1] == [1] for entry in self._inputs):  # exported for one row at a time
            singles = ({name: feeds[name][row : row + 1] for name in feeds} for row in range(len(batch)))
            results = [np.concatenate(rows) for rows in zip(*map(self._run, singles), strict=True)]
        else:
            results = self._run(feeds)
        first, *_ = names = [entry.name for entry in self._session.get_outputs()]
        outputs = {
            name: values
            for name, values in zip(names, results, strict=True)
            if len(values) == len(results[0])
        }
        return answer_from_outputs(outputs, batch, default=first)

    def _run(self, feeds: dict[str, Array]) -> list[Array]:
        return [np.atleast_1d(output) for output in self._session.run(None, feeds)]


def _describe(entry: Any) -> TensorInput:
    kind = entry.type.removeprefix("tensor(").removesuffix(")")
    shape = [size if isinstance(size, int) else None for size in entry.shape]
    return TensorInput(entry.name, _DTYPES.get(kind, kind), shape)
