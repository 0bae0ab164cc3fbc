"""Finding a task's answers in the replies of a language model."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.scores import normalised
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import quoted
from meritnet.protocol.wire.answer_form import PROBABILITIES, TAGS, TEXT, tag_matrix
from meritnet.protocol.wire.columns import ClassName

log = logging.getLogger("meritnet.node")

NO_CLASS = "(no class)"
_NUMBER = re.compile(r"(?<![\w.])-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?(?:e[-+]?\d+)?|-?\.\d+")


class Reply(NamedTuple):
    text: str
    first_tokens: Mapping[str, float] = {}  # the likeliest, with their probabilities, if the model gives them


def answers_in(replies: Sequence[Reply], batch: Batch) -> Any:
    form = batch._form
    texts = [reply.text.rpartition("</think>")[2].strip() for reply in replies]  # without any reasoning
    if form.type == TEXT:
        return [text[: limits.MAX_TEXT_CHARS] for text in texts]
    if form.classes is None:
        found = [
            numbers[: form.width] if len(numbers) >= form.width else None
            for numbers in map(_numbers_in, texts)
        ]
        given = _report_gaps(found, texts, batch, "number", "the others' median")
        filled = [np.median(given, axis=0) if numbers is None else numbers for numbers in found]
        return np.array(filled).reshape(len(filled), *form.shape)
    named = list(map(_class_finder(form.classes), texts))
    if form.type == TAGS:
        return tag_matrix(named, form.classes)[:, :-1]
    if form.type != PROBABILITIES:
        _report_gaps([names or None for names in named], texts, batch, "class", "wrong")
        return [names[0] if names else NO_CLASS for names in named]
    scores = [_scores(reply, names, form.classes) for reply, names in zip(replies, named, strict=True)]
    _report_gaps([row if any(row) else None for row in scores], texts, batch, "class", "even chances")
    return normalised(np.array(scores))


def _scores(reply: Reply, named: list[ClassName], classes: list[ClassName]) -> list[float]:
    """From the tokens that begin only one class, if the reply itself begins with a class."""
    names, scores = [_words(str(name)) for name in classes], [0.0] * len(classes)
    for token, probability in reply.first_tokens.items():
        begun = [place for place, name in enumerate(names) if name.startswith(_words(token))]
        if len(begun) == 1:
            scores[begun[0]] += probability
    return scores if sum(scores) > 0.5 or not named else [float(name == named[0]) for name in classes]


def _class_finder(classes: list[ClassName]) -> Callable[[str], list[ClassName]]:
    names = {_words(str(name)): name for name in reversed(classes)} | {str(name): name for name in classes}
    choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w-])(?:{choices})(?!\w|\.\d)")
    return lambda text: (
        [names[text]] if text in names else [names[one] for one in pattern.findall(_words(text))]
    )


def _numbers_in(text: str) -> list[float]:
    return [float(number.replace(",", "")) for number in _NUMBER.findall(text)]


def _report_gaps(found: list[Any], texts: list[str], batch: Batch, wanted: str, filler: str) -> list[Any]:
    """Returns the answers that were found."""
    given = [answer for answer in found if answer is not None]
    if len(given) < len(found):
        example = quoted(texts[found.index(None)])
        problem = f"{len(found) - len(given):,} of {len(found):,} replies hold no {wanted}, such as {example}"
        if not given:
            raise UsageError(f"{problem}; make the prompt ask for only the {wanted}")
        log.warning("%s: %s; those count as %s", batch.task, problem, filler)
    return given


def _words(text: str) -> str:
    return " ".join(text.replace("_", " ").split()).casefold()
