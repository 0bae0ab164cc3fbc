"""The JSON export of Label Studio: its tasks, and what each annotator answered."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

from meritnet.protocol.errors import UsageError, file_errors
from meritnet.protocol.text import listed, quoted
from meritnet.protocol.wire.answer_form import LIST, TAGS, AnswerForm
from meritnet.tables.decoding import TextFile
from meritnet.tables.json_values import json_text, number_at, objects, parse_json

Type = Literal["choices", "text", "number", "spans", "boxes", "other"]
SPANS: Type = "spans"
BOXES: Type = "boxes"
_SIDES = {"x": "width", "y": "height", "width": "width", "height": "height"}


class Answer(NamedTuple):
    """To one control of the project, such as its `<Choices>`."""

    type: Type
    items: list[Any]  # names, texts or numbers; or spans in characters and boxes in pixels, as dicts


@dataclass(frozen=True)
class Annotation:
    annotator: str  # the e-mail address if the export has it, and else the user's number
    time: datetime | None  # of its last change, in UTC
    answers: Mapping[str, Answer]  # by the name of the control. One that was left empty is absent
    is_ground_truth: bool
    place: str  # for messages

    def cell(self, control: str, as_list: bool) -> str | None:
        """As a table holds it. Where a list is wanted, an empty control has no items, and else no answer."""
        kind, items = self.answers.get(control, Answer("choices", []))
        if kind == "other":
            problem = "is no choice, text, number, span of plain text or rectangle"
            raise UsageError(f"{self.place}: the answer to {quoted(control)} {problem}")
        if as_list:
            return json_text(items)
        if len(items) > 1:
            raise UsageError(f"{self.place}: {quoted(control)} has {listed(items)}, and one answer is wanted")
        return str(items[0]).encode(errors="replace").decode() if items else None

    def answer(self, control: str, form: AnswerForm) -> str | None:
        """The cell for a task with this form."""
        return self.cell(control, form.type in (LIST, TAGS))


@dataclass(frozen=True)
class ExportedTask:
    id: str  # Label Studio's own number
    data: dict[str, Any]  # as it was imported
    annotations: list[Annotation]  # the oldest first, without those that were skipped


def read_export(path: Path) -> list[ExportedTask]:
    with file_errors(f"cannot read {path}"):
        file = TextFile(path)
        content = parse_json(file.whole(), file)
    if content != [] and not is_export(content):
        raise UsageError(f"{path} is no export of Label Studio; export the project as JSON, not as JSON-MIN")
    return tasks_of(content, path)


def is_export(content: Any) -> bool:
    first = content[0] if isinstance(content, list) and content else None
    return isinstance(first, dict) and isinstance(first.get("data"), dict) and "annotations" in first


def tasks_of(content: Any, path: Path) -> list[ExportedTask]:
    tasks = []
    for number, task in enumerate(objects(content, str(path)), start=1):
        name = str(task.get("id", number))
        place = f"{path}, task {quoted(name)}"
        if not isinstance(data := task.get("data"), dict):
            raise UsageError(f"{place}: its `data` must be an object")
        given = objects(task.get("annotations") or [], f"{place}: its `annotations`")
        done = [_annotation(one, data, place) for one in given if not one.get("was_cancelled")]
        done.sort(key=lambda one: one.time or datetime.min.replace(tzinfo=UTC))
        tasks.append(ExportedTask(name, data, done))
    return tasks


def _annotation(given: dict[str, Any], data: dict[str, Any], place: str) -> Annotation:
    results = objects(given.get("result"), f"{place}: an annotation's `result`")
    results = [one for one in results if isinstance(one.get("value"), dict)]  # a relation has none
    # With <Rectangle> beside <Labels>, a box is there twice under one id, and only once with its label.
    named = {str(one.get("id")) for one in results if one.get("type") in ("labels", "rectanglelabels")}
    answers: dict[str, Answer] = {}
    for result in results:
        if result.get("type") == "rectangle" and str(result.get("id")) not in named:
            raise UsageError(f"{place}: a box has no label; give it one in Label Studio")
        if answer := _answer(result, data, place):
            control = str(result.get("from_name", "label")).encode(errors="replace").decode()
            earlier = answers.setdefault(control, Answer(answer.type, []))
            if earlier.type == answer.type:
                earlier.items.extend(answer.items)
            else:
                answers[control] = Answer("other", [])
    who = given.get("completed_by")
    who = who.get("email") or who.get("id") if isinstance(who, dict) else who
    time = _time(given.get("updated_at") or given.get("created_at"), place)
    return Annotation("" if who is None else str(who), time, answers, bool(given.get("ground_truth")), place)


def _time(text: Any, place: str) -> datetime | None:
    if text is None:
        return None
    with suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(str(text))
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    raise UsageError(f"{place}: {quoted(text)} is no time")


def _answer(result: dict[str, Any], data: dict[str, Any], place: str) -> Answer | None:
    """None for a remark on one span or box, which is no answer to the task."""
    kind, value = str(result.get("type")), result["value"]
    if kind in ("labels", "rectanglelabels"):
        if "width" in value and "item_index" not in result:
            box = _box(result, place)
            return Answer(BOXES, [box | {"label": name} for name in _labels(value, kind, place)])
        if type(value.get("start")) is int and "original_length" not in result:  # audio has that
            span = _span(value, data, place)
            return Answer(SPANS, [span | {"label": name} for name in _labels(value, kind, place)])
    elif kind == "rectangle" or (
        kind in ("choices", "taxonomy", "textarea", "number", "rating") and {"start", "x"} & value.keys()
    ):
        return None
    elif kind == "choices":
        return Answer("choices", list(_names(value.get(kind), place)))
    elif kind == "taxonomy" and isinstance(paths := value.get(kind), list):
        return Answer("choices", ["/".join(_names(path, place)) for path in paths])
    elif kind == "textarea":
        return Answer("text", list(_names(value.get("text"), place)))
    elif kind in ("number", "rating"):
        number_at(value, kind, place)
        return Answer("number", [value[kind]])
    return Answer("other", [])


def _names(given: Any, place: str) -> Iterator[str]:
    for name in given if isinstance(given, list) else [given]:
        if not isinstance(name, str | int | float):
            raise UsageError(f"{place}: {quoted(name)} is no choice, label or text")
        yield str(name)


def _labels(value: dict[str, Any], key: str, place: str) -> list[str]:
    if not (names := list(_names(value.get(key) or [], place))):
        raise UsageError(f"{place}: a span or box has no label; give it one in Label Studio")
    return names


def _box(result: dict[str, Any], place: str) -> dict[str, Any]:
    value = result["value"]
    if value.get("rotation") and number_at(value, "rotation", place) % 360:
        raise UsageError(f"{place}: a box is rotated, and only upright ones can be scored; draw it again")
    sizes = {side: number_at(result, f"original_{side}", place) for side in ("width", "height")}
    if min(sizes.values()) <= 1:  # what it stores if the image had not loaded
        raise UsageError(f"{place}: a box is in percent, and the size of its image is unknown; save it again")
    x, y, width, height = (number_at(value, key, place) for key in _SIDES)
    if min(width, height, x + width, y + height) < 0 or max(x, y) > 100:
        raise UsageError(f"{place}: a box lies outside its image, or has a negative size; draw it again")
    # Rounded, so that whole pixels are whole again after their way through percent.
    return {key: round(number_at(value, key, place) * sizes[side] / 100, 6) for key, side in _SIDES.items()}


def _span(value: dict[str, Any], data: dict[str, Any], place: str) -> dict[str, Any]:
    """Its editor counts Unicode characters, as we do. A span that another program imported may not."""
    start, end, marked = value["start"], int(number_at(value, "end", place)), value.get("text")
    texts = [text for text in data.values() if isinstance(text, str)]
    if isinstance(marked, str) and not any(_bare(text[start:end]) == _bare(marked) for text in texts):
        problem = f"the span {quoted(marked)} is not at the characters {start} to {end} of the text"
        raise UsageError(f"{place}: {problem}; mark it again in Label Studio")
    return {"start": start, "end": end}


def _bare(text: str) -> str:
    """The editor copies a span's text from the screen, and spells a line end with a backslash."""
    return re.sub(r"\s|\\n", "", text)
