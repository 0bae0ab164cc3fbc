"""From the MODEL argument to something that can predict."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from meritnet.node import Batch
from meritnet.node.models.adapters.estimator import load_pickle
from meritnet.node.models.adapters.onnx import OnnxModel
from meritnet.node.models.code import load_code, split_reference
from meritnet.protocol.errors import UsageError
from meritnet.protocol.files import TABLE_SUFFIXES
from meritnet.protocol.wire.columns import Array

_COMPRESSED = re.compile(r"\.(gz|z|bz2|xz|lzma|lz4)$", re.IGNORECASE)
ADAPTERS: dict[str, Callable[[Path], object]] = {
    ".joblib": load_pickle,
    ".pkl": load_pickle,
    ".pickle": load_pickle,
    ".onnx": OnnxModel,
}


def load_model(reference: str, label: str | None = None, id_column: str | None = None) -> object:
    path = Path(reference)
    suffix = Path(_COMPRESSED.sub("", reference)).suffix.lower()
    is_table = bool({suffix, path.suffix.lower()} & set(TABLE_SUFFIXES))
    if split_reference(reference)[0] != reference or not (suffix in ADAPTERS or is_table):
        return load_code(reference)
    if not path.is_file():
        raise UsageError(f"the model file {path} does not exist")
    return ADAPTERS[suffix](path) if suffix in ADAPTERS else ReadyPredictions(path, label, id_column)


class ReadyPredictions:
    """A table of predictions by id. It is read anew for every round, so that it can be added to."""

    def __init__(self, path: Path, label: str | None, id_column: str | None) -> None:
        # Imported here, since a node that runs a model has no use for Polars.
        from meritnet.tables.predictions import read_predictions
        from meritnet.tables.table import ReadOptions

        self._read = partial(
            read_predictions, path, ReadOptions(), label=label, id_column=id_column or "id", needs_ids=True
        )
        self._read()

    def predict(self, batch: Batch) -> Array:
        file = self._read()
        try:
            rows = file.rows_for(batch.ids, allow_others=True)
        except UsageError as error:
            raise UsageError(
                f"{error}. Rows have the data's own ids only with --id (in a trial) or "
                "`share_ids` (in a task); otherwise `meritnet tasks --save` gives each round's"
            ) from None
        return file.values(rows, batch.classes)
