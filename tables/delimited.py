"""CSV, TSV and their relatives, cut into text cells."""

import csv
import itertools
import re
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import quoted
from meritnet.tables.decoding import TextFile
from meritnet.tables.layout import Layout, find_layout
from meritnet.tables.table import fold

SEPARATORS = "\t;|,"  # the comma last: where another fits as well, the commas are decimal
NO_SEPARATOR = "\x1f"
SAMPLE_RECORDS = 200
_SPACE_AFTER_QUOTE = r'"((?:[^"]|"")*)" +(?={0}|$)'

csv.field_size_limit(limits.MAX_LINE_CHARS)


@dataclass(frozen=True)
class Block:
    cells: list[pl.Series]  # stripped, and null where empty
    lines: NDArray[np.int64]


class DelimitedFile:
    def __init__(self, file: TextFile, known_names: frozenset[str]) -> None:
        self.file = file
        head = list(itertools.islice(itertools.chain.from_iterable(file.blocks()), 5 * SAMPLE_RECORDS))
        hint = re.fullmatch(r'"?sep=(.)"?.?', head[0]) if head else None  # Excel's way of naming it
        if hint:
            head[0] = ""
        self.separator = hint[1] if hint else _choose_separator(head, known_names)
        sample = _sample(head, self.separator)
        self.layout: Layout = find_layout([cells for _, cells in sample], known_names, file.path)
        skipped = self.layout.first_row
        self.skipped_lines = sample[skipped - 1][0] if skipped else int(bool(hint))

    def blocks(self) -> Iterator[Block]:
        source = self.file.blocks()
        number, to_skip = 1 + self.skipped_lines, self.skipped_lines
        for lines in source:
            lines, to_skip = lines[to_skip:], max(0, to_skip - len(lines))
            if lines:
                block, consumed = self._cut_plain(lines, number) or self._cut_any(lines, source, number)
                number += consumed
                yield without_empty_rows(block)

    def _cut_plain(self, lines: list[str], number: int) -> tuple[Block, int] | None:
        """The quick way, for lines that each hold one whole, regular record."""
        width, separator = (
            len(self.layout.names),
            re.escape(self.separator) if self.separator == "|" else self.separator,
        )
        series = pl.Series(lines, dtype=pl.String)
        content = "\n".join(lines).encode()
        if b'"' in content:
            cell = f'(?:"(?:[^"]|"")*"|[^"{separator}]*)'
            if not series.str.contains(f"^{cell}(?:{separator}{cell})*$").all():
                return None
            series = series.str.replace_all('"[^"]*"', "")
        if width == 1 or not (series.str.count_matches(self.separator, literal=True) == width - 1).all():
            return None
        frame = pl.read_csv(content, has_header=False, separator=self.separator, infer_schema=False)
        return Block(frame.get_columns(), np.arange(number, number + len(lines))), len(lines)

    def _cut_any(self, lines: list[str], source: Iterator[list[str]], number: int) -> tuple[Block, int]:
        waiting = deque(lines)
        padded = re.compile(_SPACE_AFTER_QUOTE.format(re.escape(self.separator)))

        def feed() -> Iterator[str]:
            while waiting:
                line = waiting.popleft()
                yield (padded.sub(r'"\1"', line) if '" ' in line else line) + "\n"
                if not waiting:  # still asked for more: a quoted cell passes the end of the block
                    waiting.extend(next(source, ()))

        reader = csv.reader(feed(), delimiter=self.separator, skipinitialspace=True, strict=True)
        rows, starts = [], []
        while waiting:
            start = number + reader.line_num
            try:
                cells = next(reader)
            except csv.Error:
                raise UsageError(
                    f"{self.file.path}, line {start}: "
                    "a quote opens a cell here and does not close it properly; "
                    'inside a quoted cell, write a quote as ""'
                ) from None
            if any(map(str.strip, cells)):
                rows.append(self._fit(cells, start))
                starts.append(start)
        columns = zip(*rows, strict=True) if rows else [()] * len(self.layout.names)
        block = Block(
            [pl.Series(column, dtype=pl.String) for column in columns], np.array(starts, dtype=np.int64)
        )
        return block, reader.line_num

    def _fit(self, cells: list[str], line: int) -> list[str]:
        names = self.layout.names
        if len(cells) < self.layout.needed:
            raise UsageError(
                f"{self.file.path}, line {line}: "
                f"{len(cells)} cells where the others have {self.layout.needed}, "
                f"so column {quoted(names[len(cells)])} is missing; complete or remove the line"
            )
        if any(map(str.strip, cells[len(names) :])):
            raise UsageError(
                f"{self.file.path}, line {line}: {len(cells)} cells where the others have {len(names)}, "
                f"going past column {quoted(names[-1])}; "
                f"put quotes around a value that holds {quoted(self.separator)}"
            )
        return cells[: len(names)] + [""] * (len(names) - len(cells))


def without_empty_rows(block: Block) -> Block:
    frame = pl.DataFrame([cells.alias(str(place)) for place, cells in enumerate(block.cells)])
    stripped = pl.all().str.strip_chars()
    frame = frame.select(pl.when(stripped != "").then(stripped).name.keep())
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    if filled.all():
        return Block(frame.get_columns(), block.lines)
    return Block(frame.filter(filled).get_columns(), block.lines[filled.to_numpy()])


def _sample(head: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """The first records that are not blank, each with the number of its last line."""
    reader = csv.reader((line + "\n" for line in head), delimiter=separator, skipinitialspace=True)
    records = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    try:
        return list(itertools.islice((record for record in records if any(record[1])), SAMPLE_RECORDS))
    except csv.Error:
        return []


def _choose_separator(head: list[str], known_names: frozenset[str]) -> str:
    def fit(separator: str) -> tuple[bool, bool, float]:
        records = [cells for _, cells in _sample(head, separator)]
        if not records:
            return False, False, 0
        width, times = Counter(map(len, reversed(records))).most_common(1)[0]
        named = any(len(cells) > 1 and fold(cell) in known_names for cells in records[:30] for cell in cells)
        return named, width > 1, times / len(records)

    fits = {separator: fit(separator) for separator in SEPARATORS}
    best = max(SEPARATORS, key=fits.__getitem__)
    named, splits, _ = fits[best]
    first = next((line.strip().strip('"') for line in head if line.strip()), "")
    if not named and (not splits or fold(first) in known_names):
        return NO_SEPARATOR
    return best
