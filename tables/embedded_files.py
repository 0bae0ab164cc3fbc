"""Files inside a Parquet column, as Hugging Face's data sets hold images and audio."""

import io
import wave
from collections.abc import Iterable
from pathlib import PurePosixPath

import numpy as np
import polars as pl

from meritnet.protocol.wire.columns import Array, File

# `path` holds no more than a made-up name with the file's suffix, since a real name often gives the label away.
DTYPE = pl.Struct({"bytes": pl.Binary, "path": pl.String})


def read_column(series: pl.Series) -> pl.Series | None:
    """The files, or only their paths if the column holds no content. None if it holds something else."""
    if series.dtype == pl.Binary:
        return from_files(series.name, [None if data is None else File(data, "") for data in series])
    if not isinstance(series.dtype, pl.Struct):
        return None
    fields = series.dtype.to_schema()
    if fields.keys() >= {"array", "sampling_rate"}:
        sounds = [entry and _as_wav(entry["array"], entry["sampling_rate"]) for entry in series]
        return from_files(series.name, sounds)
    if fields.keys() != {"bytes", "path"} or fields["bytes"] not in (pl.Binary, pl.Null):
        return None
    contents, paths = series.struct.field("bytes"), series.struct.field("path").cast(pl.String)
    if not contents.count():
        return paths.alias(series.name)
    pairs = zip(contents, paths.fill_null(""), strict=True)
    files = [None if data is None else File(data, _suffix(path)) for data, path in pairs]
    return from_files(series.name, files)


def from_files(name: str, files: Iterable[File | None]) -> pl.Series:
    entries = [file and {"bytes": file.data, "path": f"file{file.suffix}"} for file in files]
    return pl.Series(name, entries, DTYPE)


def to_array(series: pl.Series) -> Array:
    files = [entry and File(entry["bytes"], _suffix(entry["path"])) for entry in series]
    return np.array(files, dtype=object)


def _suffix(path: str) -> str:
    suffix = PurePosixPath(path).suffix.lower()
    return suffix if suffix[1:].isalnum() and len(suffix) <= 12 else ""


def _as_wav(samples: list[float] | None, rate: int | None) -> File | None:
    if samples is None or not rate:
        return None
    content, channels = io.BytesIO(), np.atleast_2d(np.nan_to_num(np.array(samples, float)))
    with wave.open(content, "wb") as file:
        file.setparams((len(channels), 2, rate, 0, "NONE", ""))
        file.writeframes(np.rint(channels.T.clip(-1, 1) * 32767).astype(np.int16).tobytes())
    return File(content.getvalue(), ".wav")
