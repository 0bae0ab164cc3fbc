"""Spans together with the text that they point into."""

from collections.abc import Sequence

from meritnet.coordinator.scoring.kinds.parts.labels import LabelColumn
from meritnet.protocol.text import quoted
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.marks import Span, parse_spans

CHECKED_ROWS = 20_000

# For the model that `init` writes.
PHRASE_FINDER = r'''

# The spans are taken to be in the longest column of text.
TEXT = max(TEXTS, key=lambda name: sum(map(len, strings(train[name]))), default=None)
phrases = {}
for text, cell in zip(strings(train[TEXT]), y) if TEXT else ():
    for span in as_list(cell):
        start, end, label = (span["start"], span["end"], span["label"]) if isinstance(span, dict) else span
        phrases[text[int(start) : int(end)]] = label
longest_first = "|".join(map(re.escape, sorted(filter(None, phrases), key=len, reverse=True)))
known = re.compile(rf"(?<![A-Za-z0-9])(?:{longest_first or '(?!)'})(?![A-Za-z0-9])")


def find_spans(text):
    """Marks the phrases that are marked in the training rows."""
    return [{"start": one.start(), "end": one.end(), "label": phrases[one[0]]} for one in known.finditer(text)][:500]
'''


def describe_misfits(labels: Array, texts: Sequence[LabelColumn]) -> list[str]:
    """Offsets in bytes or in UTF-16, or a text that has lost a blank, put spans at the wrong place."""
    rows = ((row, label) for row, label in enumerate(labels[:CHECKED_ROWS]) if label)
    spans = [(row, span) for row, label in rows for span in parse_spans(label)]
    found = []
    for column in texts:
        cells = column.texts()
        found.append(
            (column, cells, [(row, span) for row, span in spans if _is_misfit(span, cells[row] or "")])
        )
    if not found or not (best := min(found, key=lambda one: len(one[2])))[2]:
        return []
    column, cells, misfits = best
    row, span = misfits[0]
    marked = quoted((cells[row] or "")[span.start : span.end])
    problem = (
        f"{len(misfits):,} of {len(spans):,} spans pass the end of their text, or begin or end with a blank"
    )
    rule = "offsets count Unicode characters from 0, and leave the end out"
    return [f"{problem}, such as {span.start} to {span.end}, {marked}, at {column.place(row)}; {rule}"]


def _is_misfit(span: Span, text: str) -> bool:
    return span.end > len(text) or text[span.start].isspace() or text[span.end - 1].isspace()
