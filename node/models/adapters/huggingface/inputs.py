"""Finding a model's text, images or audio in a batch."""

import io
import shutil
from typing import Any

import numpy as np

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.columns import find_column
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


def marked_texts(batch: Batch, model: str, column: str | None) -> list[str]:
    """The texts that spans count in. They may all be empty, as in a job of one row."""
    names = [name for name in batch.columns if type_of(batch[name]) == "text"]
    columns = {name: [text or "" for text in batch[name]] for name in names} or text_columns(batch, model)
    name = next(iter(columns)) if len(columns) == 1 and not column else find_column(batch, column or "text")
    if name is None or name not in columns:
        raise UsageError(
            f"hf:{model} marks spans in one column, and task {batch.task} has the texts {listed(columns)}; "
            "choose one with --param column=NAME"
        )
    return columns[name]


def limit_length(tokenizer: Any, config: Any) -> None:
    """A pipeline cuts text to its tokenizer's limit, which many saved tokenizers lack."""
    positions = getattr(config, "max_position_embeddings", None) or 0
    if 0 < positions < tokenizer.model_max_length:
        tokenizer.model_max_length = positions - 2  # RoBERTa and its like cannot use their first two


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
    """As a viewer shows it, since that is what people have labelled."""
    from PIL import Image, ImageOps

    if isinstance(entry, File):
        try:
            return _in_colour(ImageOps.exif_transpose(Image.open(io.BytesIO(entry.data))))
        except OSError:
            raise UnfitRows("a row's file is damaged, or is no image") from None
    pixels = entry * 255 if entry.dtype.kind == "f" and entry.max() <= 1 else entry
    if pixels.ndim == 3 and pixels.shape[0] <= 4 < pixels.shape[-1]:  # channels come first
        pixels = np.moveaxis(pixels, 0, -1)
    return _in_colour(Image.fromarray(pixels.squeeze().clip(0, 255).astype(np.uint8)))


def _in_colour(image: Any) -> Any:
    from PIL import Image

    if image.mode.startswith("I;16"):  # Pillow would make all above 255 white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if "A" in image.getbands() or "transparency" in image.info:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _lack(batch: Batch, model: str, wanted: str) -> UsageError:
    return UsageError(
        f"hf:{model} needs a column of {wanted} data, and task {batch.task} has {listed(batch.columns)}"
    )
