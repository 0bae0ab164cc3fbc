"""From the MODEL argument to something that can predict."""

import re
from collections.abc import Callable
from pathlib import Path

from meritnet.node.models.adapters.estimator import load_pickle
from meritnet.node.models.adapters.onnx import OnnxModel
from meritnet.node.models.adapters.table import ReadyPredictions
from meritnet.node.models.code import load_code, split_reference
from meritnet.protocol.errors import UsageError
from meritnet.protocol.files import TABLE_SUFFIXES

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
    source, _ = split_reference(reference)
    if source != reference or not (suffix in ADAPTERS or is_table):
        if not source.endswith(".py") and not all(part.isidentifier() for part in source.split(".")):
            forms = f"file.py:name, package.module:name, or a {', '.join(ADAPTERS)} or table file"
            raise UsageError(f"{reference} is not a model; give {forms}")
        return load_code(reference)
    if not path.is_file():
        raise UsageError(f"the model file {path} does not exist")
    return ADAPTERS[suffix](path) if suffix in ADAPTERS else ReadyPredictions(path, label, id_column)
