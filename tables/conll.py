"""A CoNLL file, with a token and its tag on each line, as a table of sentences and their spans."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, quoted
from meritnet.tables.decoding import TextFile
from meritnet.tables.json_values import json_text
from meritnet.tables.marked_cells import LABEL, TEXT
from meritnet.tables.suffixes import CONLL_SUFFIXES
from meritnet.tables.table import MOSTLY, Origin, ReadOptions, Table

_TAG = re.compile(r"O|[BIESLUM]-\S.*")
_DOCUMENT = "-DOCSTART-"
_SAME_AS = {"L": "E", "U": "S", "M": "I"}  # BILOU and BMES are BIOES with other letters
_SAMPLE_LINES = 1000
IOB1_SHARE = 0.9  # of the spans that must start with I-. With fewer, those are a model's mistakes


class Line(NamedTuple):
    number: int
    cells: list[str]


class Tag(NamedTuple):
    position: str  # B, I, E, S or O
    label: str = ""


OUTSIDE = Tag("O")


def is_conll(file: TextFile, start: str) -> bool:
    """A table has a header, or no empty lines, or other values than tags."""
    if set(CONLL_SUFFIXES) & {suffix.lower() for suffix in file.path.suffixes}:
        return True
    lines = [line for line in start.strip().splitlines()[:_SAMPLE_LINES] if not line.startswith("#")]
    rows = [cells for line in lines if (cells := _cells(line))]
    if not rows or not any(map(_TAG.fullmatch, rows[0][1:])) or (place := _tag_column(rows)) is None:
        return False
    tags = {cells[place] for cells in rows if len(cells) > place}
    return "O" in tags and (len(tags) > 1 or len(rows) < len(lines))


def read_conll(file: TextFile, options: ReadOptions) -> Table:
    """The label is the last column of tags. Another is read only if it is asked for, by its position."""
    sentences = list(_sentences(file))
    if not sentences:
        raise UsageError(f"{file.path} is empty")
    rows = [line.cells for sentence in sentences for line in sentence]
    if (last := _tag_column(rows[:_SAMPLE_LINES])) is None:
        raise file.error(sentences[0][0].number, "a line needs a token, and a tag such as O, B-PER or I-PER")
    for line in (line for sentence in sentences for line in sentence if len(line.cells) <= last):
        raise file.error(line.number, f"it has no column {last + 1}, where the other lines have their tag")
    is_numbered = last > 1 and all(one[0].cells[0] in "01" for one in sentences)
    is_numbered = is_numbered and all(cells[0].isdecimal() for cells in rows)
    tokens = [[line.cells[is_numbered] for line in sentence] for sentence in sentences]
    places = {str(place + 1): place for place in range(1, last + 1) if options.is_label(str(place + 1))}
    if options.labels_only or (options.labels and not places):  # otherwise it would be a feature
        places[LABEL] = last
    table = Table(
        {TEXT: pl.Series(TEXT, list(map(" ".join, tokens)), pl.String)},
        Origin(file.path, np.array([sentence[0].number for sentence in sentences])),
        answer_column=LABEL,
    )
    if list(places) == [LABEL] and _tag_column([cells[:last] for cells in rows[:_SAMPLE_LINES]]):
        table.notes.append(f"the tags are those of its column {last + 1}; name any other by its number")
    for name, place in places.items():
        tags = [[_tag(line, place, file) for line in sentence] for sentence in sentences]
        table.columns[name] = pl.Series(name, _span_cells(tokens, tags, table), pl.String)
    return table


def _cells(line: str) -> list[str]:
    """A token may be a no-break space, and with tabs it may hold spaces."""
    line = line.strip(" \t")
    return [cell.strip(" ") for cell in re.split("\t" if "\t" in line else " +", line)] if line else []


def _sentences(file: TextFile) -> Iterator[list[Line]]:
    sentence: list[Line] = []
    for number, line in enumerate(file.lines(), start=1):
        cells = _cells(line)
        if line.startswith("#") and not sentence and not any(map(_TAG.fullmatch, cells[1:][-1:])):
            continue  # a comment, and not the token #
        if cells and cells[0] != _DOCUMENT:
            sentence.append(Line(number, cells))
        elif sentence:
            yield sentence
            sentence = []
    if sentence and not file.skipped_last_line:  # it may be half written
        yield sentence


def _tag_column(rows: Sequence[list[str]]) -> int | None:
    for place in reversed(range(1, min(len(rows[0]), limits.MAX_CONLL_COLUMNS))):
        cells = [row[place] for row in rows if len(row) > place]
        if sum(bool(_TAG.fullmatch(cell)) for cell in cells) >= MOSTLY * len(rows):
            return place
    return None


def _tag(line: Line, place: int, file: TextFile) -> Tag:
    if not _TAG.fullmatch(cell := line.cells[place]):
        raise file.error(line.number, f"{quoted(cell)} is no tag such as O, B-PER or I-PER")
    return Tag(_SAME_AS.get(cell[0], cell[0]), cell[2:])


def _span_cells(tokens: list[list[str]], tags: list[list[Tag]], table: Table) -> list[str]:
    scheme, cells, stray = _scheme(tags), [], []
    for row, (words, own) in enumerate(zip(tokens, tags, strict=True)):
        starts = [0, *accumulate(len(word) + 1 for word in words)]
        found = list(token_spans(own, scheme))
        spans = [{"start": starts[a], "end": starts[b] - 1, "label": own[a].label} for a, b in found]
        cells.append(json_text(spans))
        stray += [row] * (len(own) - own.count(OUTSIDE) - sum(end - start for start, end in found))
    if scheme == "IOB1":
        table.notes.append("its spans start with I-, so its tags are read as IOB1")
    if stray:
        where = f"the first in the sentence at line {table.origin.numbers[stray[0]]}"
        table.notes.append(
            f"{counted(len(stray), 'tag')} read as O for breaking the rules of {scheme}, {where}"
        )
    return cells


def _scheme(tags: list[list[Tag]]) -> str:
    pairs = [
        pair for own in tags for pair in pairwise([OUTSIDE, *own, OUTSIDE]) if pair[0].label != pair[1].label
    ]
    firsts = [after.position for _, after in pairs if after != OUTSIDE]
    lasts = [before.position for before, _ in pairs if before != OUTSIDE]
    # One stray E- must not turn a file of BIO into BIOES, where none of its spans would end.
    if sum(position in "ES" for position in lasts) > len(lasts) / 4:
        return "BIOES"
    return "IOB1" if firsts.count("I") > IOB1_SHARE * len(firsts) else "BIO"


def token_spans(tags: Sequence[Tag], scheme: str) -> Iterator[tuple[int, int]]:
    """As in seqeval's strict mode, a run of tags that breaks the scheme is no span."""
    padded, start = [*tags, OUTSIDE], 0
    while start < len(tags):
        before, (position, label), end = padded[start - 1], padded[start], start + 1
        opens = position == "B"
        if scheme == "IOB1":  # B- only parts two spans with one label
            opens = position == "I" or (opens and before.label == label)
        while opens and padded[end] == ("I", label):
            end += 1
        if scheme == "BIOES":
            is_closed = opens and padded[end] == ("E", label)
            opens, end = is_closed or position == "S", end + is_closed
        elif scheme == "IOB1" and padded[end - 1].position == padded[end].position == "B":
            opens = opens and padded[end].label == label
        if opens:
            yield start, end
        start = end
