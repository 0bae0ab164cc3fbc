"""Splitting CSV, TSV and similar files into text cells."""

import csv
import itertools
import re
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np
import polars as pl

from meritnet.protocol import limits
from meritnet.protocol.text import fold, quoted
from meritnet.tables.column_batches import column_batches
from meritnet.tables.decoding import TextFile
from meritnet.tables.layout import MAX_TITLE_RECORDS, SAMPLE_RECORDS, find_layout, has_value_columns
from meritnet.tables.table import ReadOptions

SEPARATORS = "\t;|,"  # the comma is last: if another separator fits as well, the commas are decimal marks
NO_SEPARATOR = "\x1f"  # for a file with one column
WIDE = 1500  # columns
WIDE_SAMPLE_LINES = 40

_QUOTED = re.compile(r' *"((?:[^"]|"")*+)" *')
Block = tuple[list[pl.Series], pl.Series]  # columns of text cells, and the line on which each row starts
Sample = dict[int, list[str]]  # the first records that are not blank, by the number of their last line

csv.field_size_limit(limits.MAX_LINE_CHARS)


class DelimitedFile:
    def __init__(self, file: TextFile, options: ReadOptions) -> None:
        self.file = file
        head = list(itertools.islice(file.lines(), 5 * SAMPLE_RECORDS))
        if head and max(map(head[-1].count, SEPARATORS)) > WIDE and '"' not in head[-1]:
            head = head[:WIDE_SAMPLE_LINES]  # the usual sample could be most of the file
        hint = re.fullmatch(r'"?sep=(.)"?.?', head[0]) if head else None  # Excel's line for the separator
        if hint:
            head[0] = ""
        self.separator: str
        self.separator, sample = (hint[1], None) if hint else _choose_separator(head, options.known_names)
        if not hint and self.has_aligned_columns(head, options.known_names):
            self.separator, sample = " ", None
        sample = sample or _sample(head, self.separator)
        if not sample and any(map(str.strip, head)) and sum(map(len, head)) > limits.MAX_LINE_CHARS:
            raise file.too_long(1)
        self.layout = find_layout(list(sample.values()), options, file.path)
        self._lines_above = [1 if hint else 0, *sample][self.layout.first_row]

    def blocks(self) -> Iterator[Block]:
        """The rows below the header. The csv module defines the format; Polars is a faster way to read it."""
        # Each column of a block has a fixed cost, so a wide file needs larger blocks.
        source = _joined(self.file.blocks(), 1 + len(self.layout.names) // WIDE)
        number, to_skip = 1 + self._lines_above, self._lines_above
        for lines in source:
            lines, to_skip = lines[to_skip:], max(0, to_skip - len(lines))
            if not lines:
                continue
            content = "\n".join(lines).encode()
            if self._is_regular(pl.Series(lines), has_quotes=b'"' in content):
                cells = pl.read_csv(content, has_header=False, separator=self.separator, infer_schema=False)
                starts = pl.int_range(number, number + len(lines), eager=True)
                number += len(lines)
            else:
                cells, starts, number = self._parse_irregular(deque(lines), source, number)
            yield strip_cells(cells, starts)

    def has_aligned_columns(self, head: list[str], known_names: frozenset[str]) -> bool:
        """Whether spaces separate the columns. Sentences have spaces too, but no fixed number of them around values."""
        first = next(iter(_sample(head, self.separator, 1).values()), [])
        if len(first) > 1 or fold("".join(first)) in known_names:
            return False
        records = list(_sample([line.rstrip() for line in head], " ").values())
        widths = {len(record) for record in records}
        is_padded = any("  " in line.strip() for line in head)
        if len(widths) != 1 or widths == {1} or len(records) < 2:
            return False
        is_one_value = not is_padded and all(
            re.fullmatch(r"[-+]?\d{1,3}( \d{3})+([.,]\d*)?", line.strip()) for line in head
        )
        return (is_padded or has_value_columns(records)) and not is_one_value

    def _is_regular(self, lines: pl.Series, has_quotes: bool) -> bool:
        """Whether each line is one full row, with quotes only around whole cells. Polars misreads others."""
        if self.separator == " ":
            return False
        if has_quotes:
            separator = pl.escape_regex(self.separator)
            cell = f'(?:"(?:[^"]|"")*"|[^"{separator}]*)'
            if not lines.str.contains(f"^{cell}(?:{separator}{cell})*$").all():
                return False
            lines = lines.str.replace_all('"[^"]*"', "")
        width = len(self.layout.names)
        return width > 1 and (lines.str.count_matches(self.separator, literal=True) == width - 1).all()

    def _parse_irregular(
        self, lines: deque[str], later_blocks: Iterator[list[str]], number: int
    ) -> tuple[pl.DataFrame, pl.Series, int]:
        """Parse `lines`, which start at line `number`. Returns a block and the number of the next line."""
        taken: list[str] = []  # the lines of the present record

        def feed() -> Iterator[str]:
            while lines:
                taken.append(line := lines.popleft())
                yield (self.without_padding(line, len(taken) > 1) if '" ' in line else line) + "\n"
                if not lines:  # the reader wants more, so a quoted cell continues in the next block
                    lines.extend(next(later_blocks, ()))

        new_reader = partial(csv.reader, delimiter=self.separator, skipinitialspace=True, strict=True)
        reader, rows = new_reader(feed()), {}
        while lines:
            taken.clear()
            try:
                cells = next(reader)
            except csv.Error:
                cells = None
            if (cells is None or self.are_whole_rows(taken)) and (literal := self._as_written(taken[0])):
                lines.extendleft(reversed(taken[1:]))
                cells, taken[1:], reader = literal, [], new_reader(feed())
            if cells is None:
                if sum(map(len, taken)) > limits.MAX_LINE_CHARS:
                    raise self.file.too_long(number)
                problem = "a quote opens a cell here and does not close it properly"
                raise self.file.error(number, f'{problem}; inside a quoted cell, write a quote as ""')
            if any(map(str.strip, cells)):
                rows[number] = self._fit_to_header(cells, number)
            number += len(taken)
        schema = {str(place): pl.String for place in range(len(self.layout.names))}
        frame = pl.DataFrame(list(rows.values()), schema, orient="row")
        return frame, pl.Series(list(rows), dtype=pl.Int64), number

    def without_padding(self, line: str, is_inside_cell: bool) -> str:
        """The csv module refuses spaces after a closing quote."""
        separator = re.escape(self.separator)
        cell = f'(?:^|(?<={separator}))( *"(?:[^"]|"")*+(?:"|$))(?: +(?={separator}|$))?'
        return re.sub(cell, r"\1", '"' * is_inside_cell + line)[is_inside_cell:]

    def are_whole_rows(self, lines: list[str]) -> bool:
        """Whether a stray quote has joined several rows of a TSV file into one."""
        return len(lines) > 1 and self.separator == "\t" and all(map(self._as_written, lines))

    def _as_written(self, line: str) -> list[str] | None:
        """The cells of a line whose quotes are only text, as in most TSV files. None if it may be a broken line."""
        cells = line.split(self.separator)
        has_open_quote = self.separator != "\t" and any(cell.count('"') % 2 for cell in cells)
        if len(cells) != len(self.layout.names) or has_open_quote:
            return None
        return [found[1].replace('""', '"') if (found := _QUOTED.fullmatch(cell)) else cell for cell in cells]

    def _fit_to_header(self, cells: list[str], line: int) -> list[str]:
        names, required = self.layout.names, self.layout.required_cells
        if len(cells) < required:
            problem = f"{len(cells)} cells where the others have {required}"
            lack = f"column {quoted(names[len(cells)])} is missing"
            raise self.file.error(line, f"{problem}, so {lack}; complete or remove the line")
        if any(map(str.strip, cells[len(names) :])):
            problem = f"{len(cells)} cells where the others have {len(names)}"
            way_out = f"put quotes around a value that holds {quoted(self.separator)}"
            raise self.file.error(line, f"{problem}, going past column {quoted(names[-1])}; {way_out}")
        return cells[: len(names)] + [""] * (len(names) - len(cells))


def strip_cells(cells: pl.DataFrame, numbers: pl.Series) -> Block:
    """Remove the spaces around cells, make empty cells null, and drop empty rows."""
    columns: list[pl.Series] = []
    filled = np.zeros(len(numbers), bool)
    for batch in column_batches(cells.get_columns()):
        stripped = batch.cells.str.strip_chars()
        is_empty = stripped == ""
        clean = batch.of(stripped.set(is_empty.fill_null(False), None) if is_empty.any() else stripped)
        filled |= batch.matrix(clean.cells.is_not_null()).any(axis=0) if clean.cells.has_nulls() else True
        columns += map(clean.column, range(batch.width))
    if filled.all():
        return columns, numbers
    mask = pl.Series(filled)
    return [column.filter(mask) for column in columns], numbers.filter(mask)


def _joined(blocks: Iterator[list[str]], count: int) -> Iterator[list[str]]:
    while lines := list(itertools.chain.from_iterable(itertools.islice(blocks, count))):
        yield lines


def _sample(head: list[str], separator: str, most: int = SAMPLE_RECORDS) -> Sample:
    reader = csv.reader((line + "\n" for line in head), delimiter=separator, skipinitialspace=True)
    records = ((reader.line_num, list(map(str.strip, cells))) for cells in reader)
    sample: Sample = {}
    with suppress(csv.Error):  # a cell is over the limit, which is reported when the rows are read
        sample.update(itertools.islice((record for record in records if any(record[1])), most))
    return sample


def _choose_separator(head: list[str], known_names: frozenset[str]) -> tuple[str, Sample | None]:
    """The best separator finds a known column name, or else splits most records into the same width."""
    scores, samples = {}, {}
    for separator in SEPARATORS:
        # One that no line holds gives one cell a record, and the first record shows that as well as all do.
        if any(separator in line for line in head):
            sample = samples[separator] = _sample(head, separator)
        else:
            sample = _sample(head, separator, 1)
        if records := list(sample.values()):
            width, times = Counter(map(len, reversed(records))).most_common(1)[0]
            top = (fold(cell) for cells in records[:MAX_TITLE_RECORDS] if len(cells) > 1 for cell in cells)
            finds_name = bool(known_names) and not known_names.isdisjoint(top)
            scores[separator] = finds_name, width > 1, times / len(records)
    best = max(scores, key=scores.__getitem__, default=NO_SEPARATOR)
    finds_name, splits, _ = scores.get(best, (False, False, 0))
    first_line = next((line.strip() for line in head if line.strip()), "")
    is_one_name = fold(first_line.strip('"')) in known_names and first_line.count('"') % 2 == 0
    if finds_name or (splits and not is_one_name):
        return best, samples.get(best)
    return NO_SEPARATOR, None
