"""A round's rows as a file, for working on them by hand."""

import csv
import io
from pathlib import Path

import numpy as np

from meritnet.node.batch import Batch
from meritnet.protocol.errors import file_errors
from meritnet.protocol.files import write_new
from meritnet.protocol.wire.columns import Array, File, type_of


def save_batch(batch: Batch, folder: Path, stem: str) -> Path:
    """As CSV, or as npz if it holds tensors. The ids come first, and files go in a folder beside it."""
    id_column = "id"
    while id_column.casefold() in map(str.casefold, batch.columns):
        id_column = f"row_{id_column}"
    columns = {id_column: np.array(batch.ids, dtype=object)} | {name: batch[name] for name in batch.columns}
    with file_errors(f"cannot save the rows in {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        for place, (name, values) in enumerate(columns.items()):
            if type_of(values) == "file":
                columns[name] = _save_files(values, folder, f"{stem}-files", place)
        if any(values.ndim > 1 for values in columns.values()):
            path = folder / f"{stem}.npz"
            arrays = {k: np.array(_cells(v), str) if v.dtype.kind == "O" else v for k, v in columns.items()}
            np.savez(content := io.BytesIO(), **arrays)  # type: ignore[arg-type]
            write_new(path, content.getvalue())
            return path
        path = folder / f"{stem}.csv"
        text = io.StringIO()
        csv.writer(text).writerows([list(columns), *zip(*map(_cells, columns.values()), strict=True)])
        write_new(path, text.getvalue().encode())
    return path


def _cells(values: Array) -> list[object]:
    return ["" if value is None or value != value else value for value in values.tolist()]


def _save_files(files: Array, folder: Path, subfolder: str, place: int) -> Array:
    (folder / subfolder).mkdir(exist_ok=True)
    names: list[str | None] = []
    for row, file in enumerate(files):
        if isinstance(file, File):
            # The suffix comes from the network.
            suffix = "".join(c for c in file.suffix[:12] if c.isascii() and c.isalnum())
            name = f"{subfolder}/{row + 1}-{place}" + (f".{suffix}" if suffix else "")
            write_new(folder / name, file.data)
        names.append(name if isinstance(file, File) else None)
    return np.array(names, dtype=object)
