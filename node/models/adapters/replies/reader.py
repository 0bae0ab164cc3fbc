"""From one reply to its answer, or to the reason why it has none."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from meritnet.node.models.adapters.replies import prose
from meritnet.node.models.adapters.replies.mentions import ClassFinder, Mention, NumberFinder, loosely
from meritnet.node.models.adapters.replies.tokens import Token, class_probabilities
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.answer_form import LIST, PROBABILITIES, TAGS, TEXT, AnswerForm
from meritnet.protocol.wire.lists import split_tags

MAX_REPLY_CHARS = 20_000  # without its reasoning; it bounds the time that reading takes
CUT_OFF = "cut off by the token limit (raise it with --param max_tokens=N)"

_THOUGHT_TAG = r"(?:think|thinking|thought|reasoning)"
_THOUGHT_START = re.compile(rf"<{_THOUGHT_TAG}>|\[THINK\]|<\|channel\|>analysis", re.I)
_THOUGHT_END = re.compile(rf"</{_THOUGHT_TAG}>|\[/THINK\]|<\|channel\|>final<\|message\|>", re.I)
_ANSWER_KEYS = (
    "final answer",
    "answer",
    "prediction",
    "label",
    "labels",
    "tags",
    "class",
    "category",
    "result",
    "value",
)
_NO_TAGS = re.compile(r"\W*(?:none|no (?:tags?|labels?|class(?:es)?|categor\w+)|n/a)\b|[`\s]*\[\s*\]", re.I)


class Reply(NamedTuple):
    text: str
    tokens: Sequence[Token] = ()  # if the model gives their probabilities
    is_cut_off: bool = False


class Answer(NamedTuple):
    value: Any
    confidence: float = np.nan


class Gap(NamedTuple):
    reason: str
    example: str = ""


class _Unreadable(Exception):
    """The message says what the reply is like."""


class ReplyReader:
    def __init__(self, form: AnswerForm) -> None:
        if form.type == LIST:  # it would have to count characters or pixels, and its mistakes would cost
            raise UsageError(
                "a language model cannot mark spans or boxes; use an hf: model for token classification "
                "or object detection, or a function of your own"
            )
        self._form, self._classes = form, form.classes or []
        self._wanted = "class" if form.classes else "number"
        self._finder = ClassFinder(form.classes) if form.classes else NumberFinder(several=form.width > 1)

    def read(self, reply: Reply) -> Answer | Gap:
        start = max((found.end() for found in _THOUGHT_END.finditer(reply.text)), default=0)
        text = reply.text[start:]
        try:
            if _THOUGHT_START.search(text):
                raise _Unreadable(CUT_OFF)
            if len(text) > MAX_REPLY_CHARS and self._form.type != TEXT:
                raise _Unreadable(f"of over {MAX_REPLY_CHARS:,} characters")
            return self._read(reply, text, start)
        except _Unreadable as problem:
            return Gap(CUT_OFF if reply.is_cut_off else str(problem), text.strip())

    def _read(self, reply: Reply, text: str, start: int) -> Answer:
        form = self._form
        is_single = form.type == PROBABILITIES or (form.type not in (TEXT, TAGS) and not form.shape)
        if reply.is_cut_off and not is_single:
            raise _Unreadable(CUT_OFF)
        if form.type == TEXT:
            return Answer(_text_in(text)[: limits.MAX_TEXT_CHARS])
        if not text.strip():
            raise _Unreadable("empty")
        if not is_single:
            return Answer(self._tags(text) if form.type == TAGS else self._numbers(text))
        found = self._single(text)
        if reply.is_cut_off and not self._is_complete(text, found):
            raise _Unreadable(CUT_OFF)
        if not self._classes:
            return Answer(found.value)
        scores = class_probabilities(
            reply.text, start + found.start, reply.tokens, found.value, self._classes
        )
        if form.type == PROBABILITIES:
            return Answer(np.arange(form.width) == found.value if scores is None else scores)
        return Answer(self._classes[found.value], np.nan if scores is None else scores[found.value])

    def _single(self, text: str) -> Mention:
        # Its own marks may be part of a class's name, or say that a number is negative.
        for bare in (text.strip(), text.strip().strip("*`\"'").removesuffix(".")):
            if (value := self._finder.exactly(bare)) is not None:
                return Mention(start := text.index(bare), start + len(bare), value)
        if field := _answer_field(text):
            start, value = field
            value = value[0] if isinstance(value, list) and len(value) == 1 else value
            if isinstance(value, str | bool):
                inner = self._single(str(value))
                return Mention(start + inner.start, start + inner.end, inner.value)
            raise _Unreadable(f"with no single {self._wanted}")
        found = prose.candidates(text, self._finder.mentions(text), numbers=not self._classes)
        values = {one.value for one in found}
        if len(values) > 1:
            raise _Unreadable(f"with more than one {self._wanted}")
        if values <= {None}:
            raise _Unreadable(f"with no clear {self._wanted}")
        return found[0]

    def _is_complete(self, text: str, found: Mention) -> bool:
        """A reply may be limited to one token on purpose. That is enough if no other class begins so."""
        begun = [name for name in self._classes if loosely(name).startswith(loosely(text))]
        return len(begun) == 1 or prose.is_complete_opening(text, found)

    def _tags(self, text: str) -> Any:
        field = _answer_field(text)
        if field and isinstance(field[1], list):
            listed, text = list(map(str, field[1])), json.dumps(field[1], ensure_ascii=False)
        else:
            text = field[1] if field and isinstance(field[1], str) else text[prose.marked_start(text) or 0 :]
            listed = split_tags(text, self._form.separator)
        codes = list(map(self._finder.exactly, listed))
        if None in codes or not codes:
            codes = (
                []
                if _NO_TAGS.match(text)
                else [one.value for one in prose.affirmed(text, self._finder.mentions(text))]
            )
        if not codes and not _NO_TAGS.match(text):
            raise _Unreadable("with no tag, and no word that there is none")
        return [code in codes for code in range(self._form.width)]

    def _numbers(self, text: str) -> list[float]:
        """By their names, or else in order if there are just as many as are wanted."""
        form, field = self._form, _answer_field(text)
        if field and isinstance(field[1], list | dict | str):
            text = field[1] if isinstance(field[1], str) else json.dumps(field[1], ensure_ascii=False)
        text = text[prose.marked_start(text) or 0 :]
        found = self._finder.mentions(text)
        named = [_named_number(name, text, found) for name in form.column_names]
        values = [one.value for one in found]
        if None not in named:
            values = named
        elif form.quantiles and values[::2] == form.quantiles and len(values) == 2 * form.width:
            values = values[1::2]
        elif any(name in loosely(text).split() for name in map(loosely, form.outputs or ())) or any(named):
            raise _Unreadable("in which it is not clear which number is which")
        if len(values) != form.width or None in values:
            raise _Unreadable(f"without exactly {form.width} numbers")
        return values


def _named_number(name: str, text: str, numbers: list[Mention]) -> float | None:
    words = r"[\s_]".join(map(re.escape, loosely(name).split()))
    pattern = rf"(?<![\w.]){words}[*\"']*\s*(?:[:=]|\bis\b)[\s*\"']*"
    ends = {found.end() for found in re.finditer(pattern, text, re.I)}
    values = {one.value for one in numbers if one.start in ends}
    return values.pop() if len(values) == 1 else None


def _answer_field(text: str) -> tuple[int, Any] | None:
    """The answer in the text's last JSON object, and where it begins. Numbers are left as they were written."""
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)
    field, end = None, 0
    for opening in re.finditer(r'\{\s*"', text):
        with suppress(ValueError, RecursionError):
            if opening.start() < end:
                continue
            fields, end = decoder.raw_decode(text, opening.start())
            keys = {loosely(key): key for key in fields}
            if key := next((keys[key] for key in _ANSWER_KEYS if key in keys), None):
                before = re.compile(rf'"{re.escape(key)}"\s*:[\s\["]*').search(text, opening.start())
                field = (before or opening).end(), fields[key]
    # An answer that follows it, as after an example of the format, comes first.
    return field if prose.marked_start(text[end:]) is None else None


def _text_in(text: str) -> str:
    """The whole reply, unless it sets its answer apart."""
    text = text.strip()
    if re.fullmatch(r'(?:```\w*\s*)?\{\s*"answer".*\}\s*(?:```)?', text, re.S):
        field = _answer_field(text)
        return field[1].strip() if field and isinstance(field[1], str) else text
    apart = re.findall(
        r"\\boxed\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}|<answer>(.*?)</answer>",
        text[-MAX_REPLY_CHARS:],
        re.S,
    )
    if apart:
        return re.sub(r"^\\text\{(.*)\}$", r"\1", "".join(apart[-1]).strip())
    markers = list(
        re.finditer(
            r"(?:^|(?<=[\n.!?] )|(?<=\n))[*# ]*(?:(?:the )?final answer(?: is)?|answer)\**:\**", text, re.I
        )
    )
    if markers and "question:" not in text.lower():  # or it is a text that has questions and answers in it
        return re.sub(
            r"^\*\*(.*)\*\*\.?$|\*\*$", r"\1", text[markers[-1].end() :].strip().partition("\n\n")[0]
        )
    return text
