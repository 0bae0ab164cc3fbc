"""The one way in which every command reads a table."""

from pathlib import Path

from meritnet.coordinator.data.decoding import TextFile
from meritnet.coordinator.data.table import ReadOptions, Table
from meritnet.coordinator.data.text_table import Progress, read_delimited
from meritnet.protocol.errors import UsageError


def read_table(
    path: Path, options: ReadOptions | None = None, progress: Progress = lambda rows: None
) -> Table:
    try:
        return read_delimited(TextFile(path), options or ReadOptions(), progress)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from None
