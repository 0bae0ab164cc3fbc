"""Finding a model's text, images or audio in a batch."""

import io
import shutil
from typing import Any

import numpy as np

from meritnet.node.batch import Batch
from meritnet.node.models.errors import UnfitRows
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import listed
from meritnet.protocol.wire.columns import File, type_of


def text_columns(batch: Batch, model: str) -> dict[str, list[str]]:
    """Text files count if there is no other text."""
    columns = {name: batch[name] for name in batch.columns}
    texts = {
        name: [text or "" for text in values]
        for name, values in columns.items()
        if type_of(values) == "text" and values.any()
    }
    texts = texts or {
        name: [file.data.decode(errors="replace") if file else "" for file in values]
        for name, values in columns.items()
        if type_of(values) == "file" and all(not file or file.suffix == ".txt" for file in values)
    }
    if not texts:
        raise _lack(batch, model, "text")
    return texts


def text_rows(batch: Batch, model: str) -> list[tuple[str, ...]]:
    return list(zip(*text_columns(batch, model).values(), strict=True))


def media(batch: Batch, model: str, wanted: str) -> list[Any]:
    """The first column of files, or else of tensors."""
    columns = [batch[name] for name in batch.columns]
    found = [values for values in columns if type_of(values) == "file"] or [
        one for one in columns if one.ndim > 1
    ]
    if not found:
        raise _lack(batch, model, wanted)
    if any(entry is None for entry in found[0]):
        raise UnfitRows(f"hf:{model} cannot answer a row of task {batch.task} that has no file")
    if wanted == "audio" and isinstance(found[0][0], File) and not shutil.which("ffmpeg"):
        raise UsageError("reading audio files needs the program ffmpeg; install it")
    return list(found[0])


def as_audio(entry: Any) -> Any:
    return entry.data if isinstance(entry, File) else np.asarray(entry, np.float32)


def as_image(entry: Any) -> Any:
    from PIL import Image

    if isinstance(entry, File):
        return Image.open(io.BytesIO(entry.data)).convert("RGB")
    pixels = entry * 255 if entry.dtype.kind == "f" and entry.max() <= 1 else entry
    if pixels.ndim == 3 and pixels.shape[0] <= 4 < pixels.shape[-1]:  # channels come first
        pixels = np.moveaxis(pixels, 0, -1)
    return Image.fromarray(pixels.squeeze().clip(0, 255).astype(np.uint8)).convert("RGB")


def _lack(batch: Batch, model: str, wanted: str) -> UsageError:
    return UsageError(
        f"hf:{model} needs a column of {wanted} data, and task {batch.task} has {listed(batch.columns)}"
    )
