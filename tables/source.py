"""Where a table comes from: a file, or a data frame in memory."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from meritnet.protocol.errors import UsageError
from meritnet.protocol.files import as_path


@dataclass(frozen=True, eq=False)
class Frame:
    """A pandas or Polars frame, or a dict of columns. It answers the few questions that are asked of a table's path."""

    name: str  # for messages, and what the ledger knows as its source
    content: Any

    def __str__(self) -> str:
        return f"<{self.name}>"

    def resolve(self) -> "Frame":
        return self

    def is_dir(self) -> bool:
        return False

    @property
    def parent(self) -> Path:
        """Where the paths in a `files` column start."""
        return Path.cwd()


Source = Path | Frame


def is_frame(value: object) -> bool:
    return isinstance(value, Mapping) or hasattr(value, "columns")


def is_same_source(one: Source, other: Source) -> bool:
    if isinstance(one, Frame) and isinstance(other, Frame):
        return one.content is other.content
    return one.resolve() == other.resolve()


def as_source(value: Any, name: str) -> Source:
    if isinstance(value, str | os.PathLike):
        return as_path(value)
    if isinstance(value, Frame):
        return value
    if is_frame(value):
        return Frame(name, value)
    raise UsageError(
        f"{name} must be a path, a data frame or a dict of columns, not a {type(value).__name__}"
    )
