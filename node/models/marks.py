"""Spans and boxes as Hugging Face's pipelines give them, put into the form that a task wants."""

import functools
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from meritnet.protocol.text import listed, quoted
from meritnet.protocol.wire.classes import ClassName, class_key

log = logging.getLogger("meritnet.node")

OUTSIDE = "O"
_PREFIX = re.compile("([BIESLU])-(.+)")
Mark = dict[str, Any]  # a span or a box, as it is sent


@dataclass(frozen=True)
class Word:
    start: int
    end: int
    tag: str  # such as B-PER, PER or O


def split_tag(tag: str) -> tuple[str, str]:
    """Its place in a span, and its label. A tag without a place continues a span of the same label."""
    found = _PREFIX.fullmatch(tag)
    return (found[1], found[2]) if found else ("I", tag)


def join_words(words: Iterable[Word]) -> list[Mark]:
    """The spans of a text's words, whose tags may be IO, BIO, BIOES or BILOU."""
    spans: list[Mark] = []
    open_label = None
    for word in words:
        place, label = split_tag(word.tag)
        if label == open_label and place in "IEL":
            spans[-1]["end"] = word.end
        elif label != OUTSIDE:
            spans.append({"start": word.start, "end": word.end, "label": label})
        open_label = label if place in "BI" and label != OUTSIDE else None
    return spans


def box_of(left: float, top: float, right: float, bottom: float) -> Mark:
    return {"x": left, "y": top, "width": right - left, "height": bottom - top}


def plain_name(name: object) -> str:
    return " ".join(re.sub(r"_|(?<=\w)-", " ", class_key(name)).split())


@functools.lru_cache(maxsize=4096)
def class_of(label: str, classes: tuple[ClassName, ...]) -> ClassName | None:
    """The exact name comes first."""
    exact = [name for name in classes if str(name) == label]
    alike = exact or [name for name in classes if plain_name(name) == plain_name(label)]
    return alike[0] if len(alike) == 1 else None


def from_pipeline(row: Any, classes: Sequence[ClassName] | None) -> Any:
    """A row that is no pipeline's answer stays as it is. Raises KeyError or TypeError if it is half of one."""
    if not (classes and isinstance(row, list | tuple) and all(isinstance(one, Mapping) for one in row)):
        return row
    if all("entity" in one or "entity_group" in one for one in row):
        marks = join_words(_words(row))
    elif all(isinstance(one.get("box"), Mapping) for one in row):
        marks = [
            box_of(*(one["box"][corner] for corner in ("xmin", "ymin", "xmax", "ymax")))
            | {key: one[key] for key in ("label", "score") if key in one}
            for one in row
        ]
        marks = [box for box in marks if box["width"] and box["height"]]  # the pipeline rounds to pixels
    else:
        return row
    known = tuple(classes)
    names = [_class_or_warn(str(mark["label"]), known) for mark in marks]
    return [mark | {"label": name} for mark, name in zip(marks, names, strict=True) if name is not None]


def _words(entities: Sequence[Mapping[str, Any]]) -> list[Word]:
    """An entity is a group of tokens, or one token. A word has the tag of its first piece."""
    words: list[Word] = []
    last_index = None
    for entity in entities:
        start, end, index = int(entity["start"]), int(entity["end"]), entity.get("index")
        follows = index is not None and index - 1 == last_index
        last_index = index
        if str(entity.get("word")).startswith("##") and entity["word"].strip("# "):
            if words and words[-1].end == start:
                words[-1] = replace(words[-1], end=end)
            continue
        if not follows:  # the pipeline has left out the words between, or has joined all that it should
            words.append(Word(start, start, OUTSIDE))
        # A group's name has lost its prefix already, also if it looks as if it had one, as E-MAIL does.
        tag = f"B-{entity['entity_group']}" if "entity_group" in entity else str(entity["entity"])
        words.append(Word(start, end, tag))
    return words


@functools.lru_cache(maxsize=4096)  # so each label is in the log only once
def _class_or_warn(label: str, classes: tuple[ClassName, ...]) -> ClassName | None:
    if (name := class_of(label, classes)) is None:
        log.warning("the label %s is left out, since the task has only %s", quoted(label), listed(classes))
    return name
