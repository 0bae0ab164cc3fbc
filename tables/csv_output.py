"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence

# Where a spreadsheet would see a formula: at the start, or after a sign that it may take for the separator.
_FORMULA = re.compile(r"^(?=\s*[=+\-@＝＋－＠]|[\t\r\n])|(?<=[;\t\r\n])(?=[\s\"]*[=+\-@＝＋－＠])")  # noqa: RUF001
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?", re.ASCII)


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """Text that would be run as a formula gets a leading apostrophe."""
    return _written([_cell(value) for value in row] for row in rows)


def with_width(text: str, columns: int) -> str:
    """Lines from `csv_text`, each cut or filled up to this many cells."""
    return _written([*row, *[""] * columns][:columns] for row in csv.reader(io.StringIO(text, newline="")))


def _written(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    for row in rows:
        has_separator = any(isinstance(value, str) and re.search("[;\t]", value) for value in row)
        csv.writer(text, quoting=csv.QUOTE_ALL if has_separator else csv.QUOTE_MINIMAL).writerow(row)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, list):
        return _cell(json.dumps(value, ensure_ascii=False))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and not _NUMBER.fullmatch(value):
        return _FORMULA.sub("'", value)
    return value
