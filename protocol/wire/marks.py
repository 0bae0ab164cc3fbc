"""Spans and boxes, which are both called marks. A row's marks are stored and sent as the JSON text of a list."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from meritnet.protocol import limits

_NUMBERS = (int, float)
_FAR = limits.MAX_MARK_POSITION


class BadMarks(ValueError):
    """The message follows "the row" or "the label". It may be published, so it quotes nothing."""


class Span(NamedTuple):
    start: int  # in Unicode characters, from 0
    end: int  # of the first character after it
    label: str

    @property
    def is_sound(self) -> bool:
        return 0 <= self.start < self.end


class Box(NamedTuple):
    x: float  # in pixels from the top left
    y: float
    width: float
    height: float
    label: str
    score: float | None = None  # only in an answer. None counts as 1

    @property
    def is_sound(self) -> bool:
        return self.width >= 0 and self.height >= 0


Mark = Span | Box


def parse_spans(text: str) -> list[Span]:
    """Raises BadMarks. Other keys are ignored."""
    try:
        return list(map(_span, _entries(text, "spans")))
    except (KeyError, TypeError):
        forms = '{"start", "end", "label"} or [start, end, label]'
        raise BadMarks(f"has a span that is not {forms}, with whole numbers up to {_FAR:,}") from None


def parse_boxes(text: str) -> list[Box]:
    """Raises BadMarks. Other keys are ignored."""
    try:
        return list(map(_box, _entries(text, "boxes")))
    except (KeyError, TypeError):
        form = '{"x", "y", "width", "height", "label"}'
        raise BadMarks(f"has a box that is not {form}, with numbers up to {_FAR:,}") from None


def as_objects(marks: Iterable[Mark]) -> list[dict[str, Any]]:
    """As users see them."""
    return [{key: value for key, value in mark._asdict().items() if value is not None} for mark in marks]


def as_json(marks: Iterable[Mark]) -> str:
    return json.dumps(as_objects(marks), ensure_ascii=False, separators=(",", ":"))


def _entries(text: str, noun: str) -> list[Any]:
    if len(text if text.isascii() else text.encode(errors="replace")) > limits.MAX_MARKS_BYTES:
        raise BadMarks(f"is over the limit of {limits.MAX_MARKS_BYTES:,} bytes")
    try:
        entries = json.loads(text)
    except (ValueError, RecursionError):
        entries = None
    if not isinstance(entries, list):
        raise BadMarks(f"is not a JSON list of {noun}")
    if len(entries) > limits.MAX_MARKS:
        raise BadMarks(f"is over the limit of {limits.MAX_MARKS:,} {noun}")
    return entries


def _span(entry: Any) -> Span:
    is_triple = isinstance(entry, list) and len(entry) == 3
    start, end, label = entry if is_triple else (entry["start"], entry["end"], entry["label"])
    if not (_are_numbers(start, end) and start % 1 == end % 1 == 0):
        raise TypeError
    return Span(int(start), int(end), _name(label))


def _box(entry: Any) -> Box:
    x, y, width, height, score = entry["x"], entry["y"], entry["width"], entry["height"], entry.get("score")
    if not _are_numbers(x, y, width, height, 1 if score is None else score):
        raise TypeError
    return Box(x, y, width, height, _name(entry["label"]), score)


def _are_numbers(*values: Any) -> bool:
    for value in values:  # noqa: SIM110, since this runs for every mark, and `all` takes twice as long
        if type(value) not in _NUMBERS or not -_FAR <= value <= _FAR:
            return False
    return True


def _name(label: Any) -> str:
    if type(label) is str:  # JSON can spell half of a surrogate pair, which no file or message can hold
        return label if label.isascii() else label.encode(errors="replace").decode()
    if type(label) not in _NUMBERS:
        raise TypeError
    return str(label).removesuffix(".0")
