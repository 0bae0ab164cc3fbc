"""How each form of answer is asked in Label Studio, filled in beforehand, and read back."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar
from xml.etree.ElementTree import Element

import numpy as np

from meritnet.coordinator.review.answers import unguarded
from meritnet.coordinator.review.display import IMAGE_TAG, TEXT_TAG, Shown, literal, pane_name
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import listed, printable, quoted
from meritnet.protocol.wire.answer_form import LIST, PROBABILITIES, TAGS, TEXT, VALUE, AnswerForm
from meritnet.protocol.wire.classes import ClassName
from meritnet.tables.agreement import same_boxes

NAME = "answer"
Json = dict[str, Any]


class Control(ABC):
    """It deals in items, as an export has them: names, texts, spans or boxes. A cell is an answer as a table has it."""

    tag: ClassVar[str]
    exported_as: ClassVar[str]  # the type of its answers in an export
    marks: ClassVar[str | None] = None  # the tag of the feature that its items lie on

    def __init__(self, form: AnswerForm) -> None:
        self.classes = {_name(one): one for one in form.classes or ()}

    @abstractmethod
    def element(self) -> Element: ...

    @abstractmethod
    def items(self, cell: str) -> list[Any]:
        """May raise ValueError, TypeError or KeyError."""

    @abstractmethod
    def results(self, items: Sequence[Any], shown: Shown) -> list[Json]: ...

    @abstractmethod
    def cell(self, items: Sequence[Any], place: str) -> str | None:
        """Equal answers give equal cells. None if the items are no answer."""

    def agree(self, cell: str, other: str) -> bool:
        return cell == other

    def clipped(self, items: Sequence[Any], shown: Shown) -> list[Any]:
        """A node may have marked what lies beyond the text or image. People see only the rest."""
        return list(items)

    def misfit(self, items: Sequence[Any], data: Json) -> str | None:
        """Why a person's items cannot be about the task with this data."""
        return None

    def read(self, cell: str, place: str) -> list[Any]:
        try:
            return self.items(cell)
        except (ValueError, TypeError, KeyError, RecursionError):
            raise UsageError(f"{place}: {quoted(cell)} is not an answer to this task") from None

    def _with_classes(self, child: str, **attributes: str) -> Element:
        element = Element(self.tag, attributes)
        for name in self.classes:
            # A name that cannot be shown as it is comes back by its alias.
            alias = {} if literal(name) == name else {"alias": name}
            element.append(Element(child, {"value": literal(name), **alias}))
        return element

    def _class(self, name: str, place: str) -> ClassName:
        if name not in self.classes:
            raise UsageError(f"{place}: {quoted(name)} is none of the task's classes, {listed(self.classes)}")
        return self.classes[name]


class OneClass(Control):
    tag, exported_as = "Choices", "choices"

    def element(self) -> Element:
        return self._with_classes("Choice", choice="single-radio", required="true")

    def items(self, cell: str) -> list[Any]:
        return [name for name in self.classes if unguarded(name) == _name(cell)][:1]

    def results(self, items: Sequence[Any], shown: Shown) -> list[Json]:
        return [{"value": {"choices": list(items)}}] if items else []

    def cell(self, items: Sequence[Any], place: str) -> str | None:
        if len(items) > 1:
            raise UsageError(f"{place}: {listed(items)} are chosen, and the task wants one class")
        return _spelt(self._class(items[0], place)) if items else None


class SeveralClasses(OneClass):
    def element(self) -> Element:
        return self._with_classes("Choice", choice="multiple")

    def items(self, cell: str) -> list[Any]:
        return [name for name in map(_name, json.loads(cell)) if name in self.classes]

    def cell(self, items: Sequence[Any], place: str) -> str:
        chosen = {self._class(name, place) for name in items}
        return json.dumps([one for one in self.classes.values() if one in chosen], ensure_ascii=False)


class Writing(Control):
    tag, exported_as = "TextArea", "text"

    def element(self) -> Element:
        return Element(self.tag, editable="true", maxSubmissions="1", rows="4")

    def items(self, cell: str) -> list[Any]:
        return [cell] if cell else []

    def results(self, items: Sequence[Any], shown: Shown) -> list[Json]:
        return [{"value": {"text": list(items)}}] if items else []

    def cell(self, items: Sequence[Any], place: str) -> str:
        if len(items) > 1:
            raise UsageError(f"{place}: there are {len(items)} texts, and the task wants one")
        if len(text := "".join(items).encode(errors="replace").decode()) > limits.MAX_TEXT_CHARS:
            raise UsageError(f"{place}: the text is over the limit of {limits.MAX_TEXT_CHARS:,} characters")
        return text


class Regions(Control):
    numbers: ClassVar[tuple[str, ...]]  # that say where an item is

    def element(self) -> Element:
        return self._with_classes("Label")

    def items(self, cell: str) -> list[Any]:
        names = {str(one): name for name, one in self.classes.items()}
        return [
            self._item(one, names[str(one["label"])])
            for one in json.loads(cell)
            if str(one["label"]) in names
        ]

    def cell(self, items: Sequence[Any], place: str) -> str:
        if len(items) > limits.MAX_MARKS:
            raise UsageError(f"{place} is over the limit of {limits.MAX_MARKS:,} {self.exported_as}")
        found = [self._item(one, str(self._class(one["label"], place))) for one in items]
        distinct = {tuple(one.values()): one for one in found}
        return json.dumps([distinct[key] for key in sorted(distinct)], ensure_ascii=False)

    def _item(self, given: Json, label: str) -> Json:
        numbers = (round(float(given[key]), 3) for key in self.numbers)
        plain = (int(number) if number.is_integer() else number for number in numbers)
        return dict(zip(self.numbers, plain, strict=True)) | {"label": label}


class TextRegions(Regions):
    tag, exported_as = "Labels", "spans"
    marks, numbers = TEXT_TAG, ("start", "end")

    def clipped(self, items: Sequence[Any], shown: Shown) -> list[Any]:
        spans = (
            one | {"start": max(one["start"], 0), "end": min(one["end"], len(shown.value))} for one in items
        )
        return [one for one in spans if one["start"] < one["end"]]

    def misfit(self, items: Sequence[Any], data: Json) -> str | None:
        size = len(str(data.get(pane_name(TEXT_TAG, 1), "")))
        for start, end in ((one["start"], one["end"]) for one in items):
            if not 0 <= start < end <= size:
                return f"the span from {start} to {end} is no part of its text of {size:,} characters"
        return None

    def results(self, items: Sequence[Any], shown: Shown) -> list[Json]:
        spans = ((one["start"], one["end"], one["label"]) for one in items)
        return [
            {"value": {"start": start, "end": end, "text": shown.value[start:end], "labels": [label]}}
            for start, end, label in spans
        ]


class ImageRegions(Regions):
    tag, exported_as = "RectangleLabels", "boxes"
    marks, numbers = IMAGE_TAG, ("x", "y", "width", "height")

    def element(self) -> Element:
        return self._with_classes("Label", canRotate="false")

    def agree(self, cell: str, other: str) -> bool:
        return same_boxes(*(self.read(one, "an earlier review") for one in (cell, other)))

    def clipped(self, items: Sequence[Any], shown: Shown) -> list[Any]:
        boxes, (width, height) = [], shown.size or (0, 0)
        for one in items:
            left, right = max(one["x"], 0), min(one["x"] + one["width"], width)
            top, bottom = max(one["y"], 0), min(one["y"] + one["height"], height)
            if left < right and top < bottom:
                boxes.append(one | {"x": left, "y": top, "width": right - left, "height": bottom - top})
        return boxes

    def results(self, items: Sequence[Any], shown: Shown) -> list[Json]:
        """In percent. Label Studio refuses more than 100, even by a rounding error."""
        results, (width, height) = [], shown.size or (0, 0)
        for one in items:
            left, right = (_percent(x, width) for x in (one["x"], one["x"] + one["width"]))
            top, bottom = (_percent(y, height) for y in (one["y"], one["y"] + one["height"]))
            box = {"x": left, "y": top, "width": right - left, "height": bottom - top, "rotation": 0}
            sizes = {"original_width": width, "original_height": height, "image_rotation": 0}
            results.append(sizes | {"value": box | {"rectanglelabels": [one["label"]]}})
        return results


def control_for(kind: Kind) -> Control | None:
    if (form := kind.form).type == LIST:  # the form does not say what a list holds, but an example does
        item = json.loads(kind.example_labels(np.array([1]))[0])[0]
        fitting = (one for one in (TextRegions, ImageRegions) if all(key in item for key in one.numbers))
        return next((one(form) for one in fitting), None)
    if form.type == TEXT:
        return Writing(form)
    if form.type == TAGS:
        return SeveralClasses(form)
    return OneClass(form) if form.type in (VALUE, PROBABILITIES) and form.classes else None


def _percent(pixels: float, size: int) -> float:
    return min(max(100 * pixels / size, 0), 100)


def _spelt(name: ClassName) -> str:
    return str(name).lower() if isinstance(name, bool) else str(name)


def _name(name: ClassName) -> str:
    """In Label Studio. XML cannot hold every character."""
    return printable(_spelt(name), 10 * limits.MAX_CLASS_CHARS)
