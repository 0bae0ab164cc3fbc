"""Reading a consensus file back."""

import csv
import io
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from meritnet.coordinator.scoring.kinds.parts.uncertainty import CONFIDENCE
from meritnet.protocol.errors import UsageError, file_errors
from meritnet.protocol.text import quoted
from meritnet.tables.csv_output import csv_text
from meritnet.tables.decoding import check_size

FIRST_COLUMNS = ["id", "answer", "agreement", "agreed"]


@dataclass(frozen=True)
class Line:
    id: str
    answer: str | None  # None if no node answered the row
    confidence: float | None
    others: list[str]  # the cells after the answer
    place: str  # for messages

    @property
    def chance(self) -> float | None:
        """That its answer is right."""
        return 0.0 if self.answer is None else self.confidence


def read_answers(path: Path) -> tuple[list[str], list[Line]]:
    """Its columns and its lines. The reader of tables would not do: it trims cells, and a class may be named `id`."""
    with file_errors(f"cannot read {path}"):
        if not path.is_file() or not path.stat().st_size:
            raise UsageError(f"there are no answers in {path} yet; run the coordinator first")
        check_size(path, path.stat().st_size)
        content = path.read_bytes()
    as_written = "a review needs the file as the coordinator wrote it"
    if not content.endswith(b"\n"):
        raise UsageError(f"the last line of {path} has no line end; if a round has just ended, try again")
    try:
        reader = csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""))
        records = [(f"{path}, line {reader.line_num}", cells) for cells in reader if any(cells)]
    except (UnicodeDecodeError, csv.Error):
        raise UsageError(f"{path} is not CSV in UTF-8; {as_written}") from None
    if not records or (columns := records[0][1])[: len(FIRST_COLUMNS)] != FIRST_COLUMNS:
        raise UsageError(f"{path} does not begin with the columns {','.join(FIRST_COLUMNS)}; {as_written}")
    lines = dict[str, Line]()
    for place, cells in records[1:]:
        if len(cells) != len(columns):
            raise UsageError(f"{place} has {len(cells)} cells, and the header {len(columns)}; {as_written}")
        # Of two columns with this name, the first is a class.
        confidence = _share(dict(zip(columns, cells, strict=True)).get(CONFIDENCE), CONFIDENCE, place)
        # An empty text is an answer if some node agrees with it.
        is_answered = cells[1] or confidence is not None or _share(cells[2], "agreement", place)
        answer = unguarded(cells[1]) if is_answered else None
        line = Line(unguarded(cells[0]), answer, confidence, cells[2:], place)
        if lines.setdefault(line.id, line) is not line:
            raise UsageError(f"{place}: the id {quoted(line.id)} is there twice; {as_written}")
    return columns, list(lines.values())


def unguarded(cell: str) -> str:
    """Without the apostrophes that `csv_text` would put back."""
    for found in reversed(list(re.finditer(r"(?<![^;\t\r\n])'", cell))):
        bare = cell[: found.start()] + cell[found.end() :]
        if csv_text([[bare]]) == csv_text([[cell]]):
            cell = bare
    return cell


def _share(cell: str | None, column: str, place: str) -> float | None:
    if not cell:
        return None
    with suppress(ValueError):
        if 0 <= float(cell) <= 1:
            return float(cell)
    raise UsageError(f"{place}: the {column} {quoted(cell)} is not a number from 0 to 1")
