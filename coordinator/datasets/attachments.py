"""One of a task's `files` columns: paths under the data file's folder, whose bytes are sent."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meritnet.coordinator.ledger import is_ledger_file
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError, file_errors
from meritnet.protocol.files import content_hash
from meritnet.protocol.text import quoted
from meritnet.protocol.wire.columns import Array, File
from meritnet.tables.table import Table


@dataclass(frozen=True)
class Attachments:
    table: Table
    column: str

    def check(self) -> None:
        for row, name in enumerate(self.table.series(self.column)):
            if name is not None:
                self._locate(row, name)

    def read(self, rows: NDArray[np.intp]) -> Array:
        """Only the suffix of a name is sent: the rest often gives the label away."""
        files = np.full(len(rows), None, dtype=object)
        room = limits.MAX_ROWS_BYTES
        names = self.table.series(self.column).gather(rows)
        for place, (row, name) in enumerate(zip(rows, names, strict=True)):
            if name is None:
                continue
            path = self._locate(row, name)  # again, since it may have become a link meanwhile
            cell = self.table.origin.of(row, self.column)
            with file_errors(f"{cell}: cannot read {quoted(name)}"), path.open("rb") as file:
                files[place] = File(file.read(room + 1), Path(name).suffix.lower())
            if (room := room - len(files[place].data)) < 0:
                most = limits.MAX_ROWS_BYTES // limits.MB
                raise self._error(row, f"a round's files are over {most} MB; lower `rows`")
        return files

    def content_hashes(self) -> pl.Series:
        with file_errors(f"cannot read the files of {self.table.path}"):
            names = enumerate(self.table.series(self.column))
            hashes = [name and content_hash(self._locate(row, name)) for row, name in names]
        return pl.Series(hashes, dtype=pl.String)

    def _locate(self, row: int, name: str) -> Path:
        folder = self.table.folder.resolve()
        path = Path(os.path.realpath(folder / name.replace("\\", "/").replace("\0", "?")))
        if not path.is_relative_to(folder) or path.suffix == ".key" or is_ledger_file(path):
            rule = f"files must lie under {folder}, and not be its key or ledger"
            raise self._error(row, f"{quoted(name)} may not be sent; {rule}")
        if not os.path.isfile(path):  # noqa: PTH113 (unlike Path's, it never raises)
            raise self._error(row, f"there is no file {quoted(name)} in {folder}")
        if path == self.table.path.resolve():
            raise self._error(row, f"{quoted(name)} is the data file itself, which holds the labels")
        return path

    def _error(self, row: int, problem: str) -> UsageError:
        return self.table.origin.error(row, self.column, problem)
