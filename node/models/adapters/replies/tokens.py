"""The probabilities of the classes, from those of the tokens with which a model wrote its answer."""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from meritnet.node.models.adapters.replies.mentions import loosely
from meritnet.protocol.wire.columns import Array, ClassName

_SPECIAL = re.compile(rb"<\S*>")  # such as the token that ends a reply
_OPENING = " \t\n*_`\"'“([{:"
# These begin a sentence far more often than a class: "The" is not the start of "theft".
_OPENING_WORDS = frozenset(
    "a an answer as based he here i if in it let my no not of on so that the there this to we".split()  # noqa: SIM905
)


class Token(NamedTuple):
    text: bytes  # a token may end inside a character
    likeliest: Sequence[tuple[bytes, float]]  # in its place, with their probabilities; it is one of them


def class_probabilities(
    reply: str, start: int, tokens: Sequence[Token], answer: int, classes: Sequence[ClassName]
) -> Array | None:
    """`start` is where the reply names the class `answer`. None if the tokens do not tell.

    Only the alternatives to the tokens that were written are known. So those tokens are followed until they fit one
    class, and an alternative that begins several classes, and is none itself, is shared among them.
    """
    if (place := _locate(reply, start, tokens)) is None:
        return None
    first, lead = place
    names, scores = list(map(loosely, classes)), np.zeros(len(classes))
    is_quoted = reply[:start].endswith('"')
    written, share = b"", 1.0
    for token in tokens[first:]:
        if written and not token.likeliest:
            break
        own = 0.0
        for text, probability in token.likeliest:
            if text == token.text:
                own += probability
                continue
            spelt = _spelt(written + _plain(text), lead)
            fitting = _fitting(spelt, names)
            exact = [code for code in fitting if names[code] == spelt]
            if len(exact) > 1:  # they differ in letter case
                exact = [code for code in exact if str(classes[code]).encode() in written + text]
            if fitting and (exact or is_quoted or spelt not in _OPENING_WORDS):
                scores[exact or fitting] += share * probability / len(exact or fitting)
        written, share = written + _plain(token.text), share * own
        if {names[code] for code in _fitting(_spelt(written, lead), names)} <= {names[answer]}:
            break
    scores[answer] += share
    return scores / scores.sum() if share > 0 else None


def _locate(reply: str, start: int, tokens: Sequence[Token]) -> tuple[int, bytes] | None:
    """The token that holds the reply's character `start`, and what it has before that.

    The tokens may hold more than the reply, such as reasoning and a fence around JSON, and their spaces may differ.
    """
    texts = [_unspaced(token.text) for token in tokens]
    if texts and _SPECIAL.fullmatch(texts[-1]):
        texts.pop()
    whole, wanted = b"".join(texts), _unspaced(reply.encode(errors="replace"))
    is_first_line = (
        b"".join(token.text for token in tokens).lstrip().startswith(reply.encode(errors="replace") + b"\n")
    )
    offset = 0 if wanted.startswith(whole) or is_first_line else whole.rfind(wanted)
    if offset >= 0:
        offset += len(_unspaced(reply[:start].encode(errors="replace")))
        for place, end in enumerate(accumulate(map(len, texts))):
            if end > offset:
                return place, texts[place][: len(texts[place]) - (end - offset)]
    return None


def _unspaced(text: bytes) -> bytes:
    return b"".join(text.split())


def _plain(token: bytes) -> bytes:
    return b"\n" if not token or _SPECIAL.fullmatch(token) else token


def _spelt(text: bytes, lead: bytes) -> str:
    """In the form of the classes' names. A line break ends a name."""
    words = text.lstrip().removeprefix(lead).decode(errors="ignore").lstrip(_OPENING).replace("\n", ";")
    return loosely(words + "x")[:-1]  # the letter keeps a space at the end


def _fitting(spelt: str, names: list[str]) -> list[int]:
    """The classes that begin so, or else the longest that has been spelt to its end."""
    if begun := [code for code, name in enumerate(names) if spelt and name.startswith(spelt)]:
        return begun
    ended = [
        code
        for code, name in enumerate(names)
        if spelt.startswith(name) and not spelt[len(name) :][:1].isalnum()
    ]
    return sorted(ended, key=lambda code: len(names[code]))[-1:]
