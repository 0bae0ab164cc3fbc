"""From the MODEL argument to something that can predict."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from meritnet.node.models.adapters.huggingface import load_hugging_face
from meritnet.node.models.adapters.onnx import OnnxModel
from meritnet.node.models.adapters.parameters import read_parameters
from meritnet.node.models.adapters.pickles import load_pickle
from meritnet.node.models.adapters.table import PredictionTable
from meritnet.node.models.code import load_code, split_reference
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.tables.suffixes import TABLE_SUFFIXES

_URL = re.compile("https?://", re.IGNORECASE)
_SERVED_MODEL = re.compile("/v2/models/([^/]+)")
_COMPRESSED = re.compile(r"\.(gz|z|bz2|xz|lzma|lz4)$", re.IGNORECASE)
ADAPTERS: dict[str, Callable[[Path], object]] = {
    ".joblib": load_pickle,
    ".pkl": load_pickle,
    ".pickle": load_pickle,
    ".onnx": OnnxModel,
}


@dataclass(frozen=True)
class ModelOptions:
    """What some kinds of model need besides their reference."""

    label: str | None = None  # for a table of predictions
    id_column: str | None = None
    llm: str | None = None  # for a chat server
    prompt: Path | None = None
    missing: list[str] | None = None  # how a table of predictions is read
    decimal: str | None = None
    parameters: Sequence[str] = ()  # NAME=VALUE, for a language model


def default_name(reference: str, options: ModelOptions) -> str:
    """A name to show, and to keep the key under. It holds nothing of a URL that could be secret."""
    if _URL.match(reference):
        served = _SERVED_MODEL.search(urlsplit(reference).path)
        # The port tells two servers on one machine apart, which need two keys.
        name = options.llm or (served[1] if served else f"mlflow-{urlsplit(reference).port or 'model'}")
    elif reference.startswith("hf:"):
        name = reference.removeprefix("hf:")
    else:
        source, _ = split_reference(reference)
        return Path(source).stem if Path(source).is_file() else source.rpartition(".")[2]
    return name.rstrip("/").rpartition("/")[2][: limits.MAX_NAME_CHARS]


def load_model(reference: str, options: ModelOptions) -> object:
    if _URL.match(reference):
        return _connect(reference, options)
    if reference.startswith("hf:") and not options.llm:
        return load_hugging_face(
            reference.removeprefix("hf:"), options.prompt, read_parameters(options.parameters)
        )
    if options.llm or options.prompt or options.parameters:
        raise UsageError(
            "--llm, --prompt and --param are for a chat server, so MODEL must be its URL, such as http://host/v1"
        )
    return _load_file_or_module(reference, options)


def _connect(url: str, options: ModelOptions) -> object:
    # Imported here, since other nodes have no use for aiohttp.
    from meritnet.node.models.adapters.chat import ChatModel
    from meritnet.node.models.adapters.mlflow import MlflowModel
    from meritnet.node.models.adapters.open_inference import OpenInferenceModel

    try:
        parts = urlsplit(url)
        path = parts.path.rstrip("/") if parts.hostname and parts.port != 0 else ""
    except ValueError:
        path = ""
    if options.llm or options.prompt or options.parameters or path.endswith("/v1"):
        if not (options.llm and options.prompt and path):
            raise UsageError("a chat server needs a URL such as http://host/v1, --llm NAME and --prompt FILE")
        return ChatModel(
            url.replace("/chat/completions", ""),
            options.llm,
            options.prompt,
            read_parameters(options.parameters),
        )
    if path.endswith("/invocations"):
        return MlflowModel(url)
    if _SERVED_MODEL.search(path):
        return OpenInferenceModel(url)
    forms = "/invocations (MLflow), /v2/models/NAME (KServe, Triton, MLServer) or /v1 (a chat server)"
    raise UsageError(f"a model's URL must end with {forms}")


def _load_file_or_module(reference: str, options: ModelOptions) -> object:
    path = Path(reference)
    suffix = Path(_COMPRESSED.sub("", reference)).suffix.lower()
    is_table = bool({suffix, path.suffix.lower()} & set(TABLE_SUFFIXES))
    source, _ = split_reference(reference)
    if source != reference or not (suffix in ADAPTERS or is_table):
        if not source.endswith(".py") and not all(part.isidentifier() for part in source.split(".")):
            files = f"a {', '.join(ADAPTERS)} or table file"
            forms = f"file.py:name, package.module:name, hf:NAME, a URL, or {files}"
            raise UsageError(f"{reference} is not a model; give {forms}")
        return load_code(reference)
    if not path.is_file():
        raise UsageError(f"the model file {path} does not exist")
    if suffix in ADAPTERS:
        return ADAPTERS[suffix](path)
    return PredictionTable(path, options.label, options.id_column, options.missing, options.decimal)
