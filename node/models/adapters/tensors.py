"""For models that declare their inputs as named tensors: ONNX files and Open Inference Protocol servers."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.columns import as_text, find_column, match_columns, wrong_width
from meritnet.node.models.errors import UnfitRows
from meritnet.protocol.text import quoted
from meritnet.protocol.wire.columns import Array, File


class TensorInput(NamedTuple):
    name: str
    dtype: str  # numpy's name for it; "object" for text
    shape: Sequence[int | None]  # None where any size will do

    @property
    def width(self) -> int | None:
        """The values in one row, if that is fixed."""
        sizes = [size for size in self.shape[1:] if size is not None]
        return math.prod(sizes) if len(sizes) == len(self.shape[1:]) else None


def feeds_for(batch: Batch, inputs: Sequence[TensorInput]) -> dict[str, Array]:
    """Inputs are matched to columns by name. A lone input that fits no single column takes all of them."""
    if len(inputs) == 1 and not _is_for_one_column(batch, inputs[0]):
        return {inputs[0].name: _as_input(batch.to_numpy(), inputs[0], batch)}
    columns = match_columns(batch, [entry.name for entry in inputs])
    feeds = {}
    for entry in inputs:
        column = columns[entry.name]
        values = as_text(batch, column) if entry.dtype == "object" else batch[column]
        feeds[entry.name] = _as_input(values, entry, batch)
    return feeds


def _is_for_one_column(batch: Batch, entry: TensorInput) -> bool:
    if (column := find_column(batch, entry.name)) is None:
        return False
    if entry.width is None:
        return entry.name != "X" or column == "X"  # skl2onnx's name for the whole matrix
    return entry.width == math.prod(batch[column].shape[1:])


def _as_input(values: Array, entry: TensorInput, batch: Batch) -> Array:
    if entry.dtype == "object":
        texts = [
            "" if value is None else value if isinstance(value, File) else str(value)
            for value in values.ravel()
        ]
        values = np.array(texts, dtype=object).reshape(values.shape)
    try:
        values, width = values.astype(entry.dtype), math.prod(values.shape[1:])
    except (TypeError, ValueError):
        raise UnfitRows(
            f"the model's input {quoted(entry.name)} takes numbers, and task {batch.task} has other values"
        ) from None
    if entry.width is None:
        return values
    if entry.width != width:
        raise wrong_width(batch, entry.width, width)
    return values.reshape(len(values), *filter(None, entry.shape[1:]))
