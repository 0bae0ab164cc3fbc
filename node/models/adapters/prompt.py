"""A prompt for a language model, with a row's values in it."""

import re
from pathlib import Path
from typing import Any

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.columns import as_text, find_column
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError, file_errors
from meritnet.protocol.text import listed, printable
from meritnet.protocol.wire.columns import type_of

_PLACEHOLDER = re.compile(r"\{([^{}\n\"]+)\}")


class Prompt:
    def __init__(self, path: Path) -> None:
        self._path = path
        with file_errors(f"cannot read {path}"):
            if path.stat().st_size > limits.MAX_CONFIG_BYTES:
                raise UsageError(f"{path} is over the limit of 1 MB for a prompt")
            try:
                self._template = path.read_text("utf-8-sig").strip()
            except UnicodeDecodeError:
                raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None
        self._names = dict.fromkeys(_PLACEHOLDER.findall(self._template))
        if not self._names.keys() - {"classes"}:
            raise UsageError(f"{path} names no column; write a column's name in braces, as in {{review}}")

    def for_rows(self, batch: Batch) -> list[str]:
        return list(map(self.fill, self.values(batch)))

    def values(self, batch: Batch) -> list[dict[str, str]]:
        cells = self._cells(batch)
        return [{name: _spell(cells[name][row]) for name in self._names} for row in range(len(batch))]

    def fill(self, values: dict[str, str], most_chars: int | None = None) -> str:
        """Each of the row's values is cut to `most_chars`. The prompt's own words and the classes stay whole."""
        cut = {name: text if name == "classes" else text[:most_chars] for name, text in values.items()}
        # In one pass, so that braces in a row's text are never filled in.
        return _PLACEHOLDER.sub(lambda found: cut[found[1]], self._template)

    def _cells(self, batch: Batch) -> dict[str, Any]:
        cells: dict[str, Any] = {"classes": [", ".join(map(str, batch.classes or ()))] * len(batch)}
        for name in self._names:
            if column := find_column(batch, name):
                cells[name] = as_text(batch, column)
            if name not in cells or (column and type_of(batch[column]) == "file"):
                problem = f"{self._path} has {{{printable(name, 60)}}}, which is no column of text or numbers"
                raise UsageError(f"{problem}; task {batch.task} has {listed(batch.columns, 30)}")
        return cells


def _spell(value: Any) -> str:
    if isinstance(value, float):
        return "" if value != value else str(value).removesuffix(".0")
    return "" if value is None else str(value)
