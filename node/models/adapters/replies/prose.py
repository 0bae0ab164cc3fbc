"""Which of the classes or numbers that a text mentions is its answer. The words that tell are English."""

# ruff: noqa: RUF001  (dashes and marks that look alike are meant)

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from meritnet.node.models.adapters.replies.mentions import MARKUP, Mention

MOST_MARKERS, MAX_SENTENCE_CHARS = 30, 1000  # these bound the time for a reply that repeats itself

_PADDING = rf"(?:\s|{MARKUP}|text(?:bf)?{{)*+"
_COLON = r"[*_\"']*+(?:\s*+[:：=]| -\s|\s+(?:is|would be)[*_]*:)"
_IS = r"(?:\s+(?:is|are|would be|should be|must be|will be|seems to be|appears to be)\b)"
_NAMES = (
    r"(?:labels?|class|classification|category|tags?|prediction|verdict|decision|conclusion|result|output|choice"
    r"|option|sentiment|rating|score|estimate|forecast|total|price|value)"
)
# What announces an answer, from the weakest to the strongest.
_MARKERS = [
    re.compile(pattern, re.I)
    for pattern in (
        rf"\b{_NAMES}(?:{_COLON}|{_IS})|[=≈]|\bis actually\b"
        r"|(?:^|[.,;\n])[ *]*(?:so|therefore|thus|hence|overall|in conclusion)\b"
        r"|\bI(?:['’]d|['’]ll| would| will)? (?:say|choose|pick|go with|estimate|predict|classify|rate)\b",
        rf"\b(?:answer(?: to (?:this|the|your) question)?|(?:correct|best|right) (?:one|{_NAMES})){_IS}|答案[是为為]"
        rf"|(?m:^)[#* ]*(?:label|class|classification|category|prediction|verdict|sentiment){_COLON}",
        rf"(?:\b|(?<=_))(?:answer|antwort|réponse|respuesta){_COLON}|答案[:：]"
        r"|(?m:^[#* ]{0,9}answer\**$)|####(?= *[-$\d][\d,.]*\s*$)",
        rf"\bfinal (?:answer|{_NAMES})(?:{_COLON}|{_IS}|\**\n)|\\boxed\s*{{|<answer>",
    )
]
_HINT, _STATEMENT, _HEADING, _FINAL = range(4)

_SENTENCE_END = re.compile(r"(?<!\bvs)(?<!\be\.g)(?<!\bi\.e)[.!?](?=[*\"')]*(?:\s|$))|[\n。！？]|$")
_CLAUSE_END = re.compile(
    r"[.,](?!\d)|[;:!?\n(–—。，]|\s-\s|\b(?:but|so|because|since|therefore|thus|hence|and (?:is|it|I)|just)\b|$",
    re.I,
)
_DENIAL = re.compile(
    r"\b(?:not(?! only)|no(?! doubt)|never|neither|nor|nothing|cannot|unable|without|hardly|unlikely|than"
    r"|instead of|unlike|except|far from|rules? out|ruled out|eliminate|exclude|(?<!no )doubt|if|whether|unless"
    r"|unsure|unclear|non|despite|although|though|refuse|decline|nicht|keine?|pas|não)\b|n['’]t\b|不是|并非",
    re.I,
)
_DENIED_AFTER = re.compile(
    rf"{MARKUP}*+(?:\s*+[?？]|\s*+[:=]{_PADDING}(?:no|false|0)(?=\s*(?:$|[\n,;}}]|\.(?!\d)))"
    r"|\s+(?:(?:is|are|seems|would be)\s+(?:not|wrong|incorrect|unlikely|low|ruled out)|(?:is|does)n['’]t|does not)\b)",
    re.I,
)
_SUBJECT = re.compile(rf"{MARKUP}*+\s+(?:is|are|would|seems|looks)\b", re.I)
_ENDORSED = re.compile(
    rf"{_SUBJECT.pattern}(?: (?:be|the|my|an?|most|more))* (?:correct|right|best|answer|likely|fair|good|{_NAMES})\b",
    re.I,
)
_RETRACTION = re.compile(
    r"\b(?:wait|correction|on (?:second thought|reflection)|I meant?|actually|sorry)\b", re.I
)
_OR = (
    rf"{_PADDING},?{_PADDING}(?:[/&|~–-]|or|nor|and|to|vs\.?){_PADDING}(?:(?:maybe|perhaps|an?)\b{_PADDING})*"
)
_IS_ALTERNATIVE = re.compile(_OR, re.I).fullmatch
_IS_LISTED = re.compile(rf"{_OR}|{_PADDING}[,:]{_PADDING}|}}{{|\)\s*\(", re.I).fullmatch
_IS_PADDING = re.compile(rf"(?:{_PADDING}(?:[-•:.!]|/answer))*+{_PADDING}").fullmatch
_SKIP_PADDING = re.compile(rf"(?:{_PADDING}:)?{_PADDING}").match


class _Claim(NamedTuple):
    strength: int
    start: int  # of what follows the marker
    mentions: list[Mention]


def candidates(text: str, mentions: Sequence[Mention], *, numbers: bool) -> list[Mention]:
    """The mentions that may be the answer. There is an answer if they all have one value."""
    stated = affirmed(text, mentions)
    claim = _deciding_claim(text, stated)
    if claim and claim.mentions:
        return claim.mentions + _after_retraction(text, stated, claim.mentions[-1].end)
    start = claim.start if claim else 0
    stated = [one for one in stated if one.start >= start]
    alone = [one for one in stated if _has_own_line(text, one)]
    if alone and (alone[0] == stated[0] or alone[-1] == stated[-1]):
        return alone + _after_retraction(text, stated, alone[-1].end)
    if stated and not numbers and _opens(text, stated, start):
        opening = _in_sentence(text, stated, stated[0].start)
        return opening + _after_retraction(text, stated, opening[-1].end)
    # "Spam is unwanted mail" only speaks of a class, and "B is correct" chooses one.
    remarks = [one for one in stated if _SUBJECT.match(text, one.end) and not _ENDORSED.match(text, one.end)]
    if any(_ENDORSED.match(text, one.end) for one in stated):
        return sorted(set(stated) - set(remarks), key=lambda one: one.start)
    return stated if len(remarks) < len(stated) else []


def affirmed(text: str, mentions: Sequence[Mention]) -> list[Mention]:
    """Without those that are denied, doubted or asked about."""
    kept: list[Mention] = []
    previous = Mention(0, 0, None)
    for one in mentions:
        if previous.end and _IS_ALTERNATIVE(text, previous.end, one.start) and previous not in kept[-1:]:
            is_denied = True
        else:
            # A class's own words, as in "not spam", deny nothing that follows.
            start = max(one.start - 200, previous.end if previous in kept[-1:] else 0)
            is_denied = _is_denied(text[start : one.start]) or bool(_DENIED_AFTER.match(text, one.end))
        if not is_denied:
            kept.append(one)
        elif kept[-1:] == [previous] and _IS_ALTERNATIVE(text, previous.end, one.start):
            kept.pop()  # "spam or ham?"
        previous = one
    return kept


def marked_start(text: str) -> int | None:
    """Where what follows the last "Answer:", or the like, begins."""
    for marker in (_MARKERS[_FINAL], _MARKERS[_HEADING]):
        if found := list(marker.finditer(text)):
            return found[-1].end()
    return None


def is_complete_opening(text: str, mention: Mention) -> bool:
    """Whether a text that was cut off had begun with its answer, and finished that line or sentence."""
    opening = re.sub(r"(?i)(?:the )?(?:final )?answer(?: is)?", "", text[: mention.start])
    ends = r"[ \t]*\n" if text[mention.end - 1].isdigit() else r"[ \t]*\n|[.!,:]\s"
    return bool(_IS_PADDING(opening) and re.match(rf"{MARKUP}*\.?(?:{ends})", text[mention.end :]))


def _is_denied(before: str) -> bool:
    ends = [found.end() for found in _CLAUSE_END.finditer(before) if found[0] not in ("", "(")]
    return bool(_DENIAL.search(before, max(ends, default=0)))


def _deciding_claim(text: str, stated: list[Mention]) -> _Claim | None:
    claims = []
    for strength, marker in enumerate(_MARKERS):
        for found in list(marker.finditer(text))[-MOST_MARKERS:]:
            named = _in_sentence(text, stated, found.end())
            # A hint, such as "so" or "=", counts only if nothing is named after its sentence.
            is_last = bool(named) and named[-1] == stated[-1]
            is_meant = not _is_denied(text[max(0, found.start() - 200) : found.start()])
            if strength >= _HEADING or (named and is_meant and (strength > _HINT or is_last)):
                claims.append(_Claim(strength, found.end(), named))
    best: _Claim | None = None
    for claim in sorted(claims, key=lambda claim: (claim.start, claim.strength)):
        if best is None or (not best.mentions and claim.mentions):
            best = claim
        elif claim.strength == best.strength == _STATEMENT and not _RETRACTION.search(
            text, best.start, claim.start
        ):
            best = claim._replace(mentions=best.mentions + claim.mentions)
        elif claim.strength >= best.strength or _RETRACTION.search(text, best.start, claim.start):
            best = claim
    return best


def _in_sentence(text: str, stated: list[Mention], start: int) -> list[Mention]:
    """Those in the sentence that begins here: the result of its sum, or else those before its reasons and asides."""
    first = _end_of(_SKIP_PADDING(text, start))
    stop = _end_of(_SENTENCE_END.search(text, first, first + MAX_SENTENCE_CHARS))
    named = [one for one in stated if start <= one.start < stop]
    if not named:
        return []
    aside = re.compile(
        r"\s\(|(?<!\()\)|}|</|[;–—]\s|\s-\s|\b(?:because|since|for|based on|given|with|which|as)\b"
    )
    for found in aside.finditer(text, named[0].end, stop):
        before, after = [one for one in named if one.end <= found.start()], found.start()
        following = next((one for one in named if one.start >= after), None)
        if (
            following
            and not _IS_LISTED(text, before[-1].end, following.start)
            and "=" not in text[start:after]
        ):
            named = before
            break
    if (equals := text.rfind("=", named[0].end, named[-1].start)) >= 0:
        named = [one for one in named if one.start > equals]
    return named


def _opens(text: str, stated: list[Mention], start: int) -> bool:
    """Whether the text begins with its answer, as "Yes, since…" does, and not with a list of the classes."""
    first = stated[0]
    is_set_off = re.compile(rf"{MARKUP}*(?:[.,:;!\n]|\s[-–—(])|[*)]").match(text, first.end)
    begins_others = any(
        _IS_PADDING(re.split(r"[\n.!]", text[before.end : one.start])[-1])
        for before, one in pairwise(stated)
        if one.value != first.value
    )
    return bool(_IS_PADDING(text, start, first.start) and is_set_off and not begins_others)


def _has_own_line(text: str, mention: Mention) -> bool:
    before, after = text[: mention.start].rpartition("\n")[2], text[mention.end :].partition("\n")[0]
    return bool(_IS_PADDING(before) and _IS_PADDING(after))


def _after_retraction(text: str, stated: list[Mention], start: int) -> list[Mention]:
    found = _RETRACTION.search(text, start)
    return [one for one in stated if one.start > found.start()] if found else []


def _end_of(found: re.Match[str] | None) -> int:
    assert found  # its pattern matches anywhere
    return found.end()
