"""The places where a text names a class or a number."""

# ruff: noqa: RUF001  (dashes and marks that look alike are meant)

import functools
import math
import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from meritnet.protocol.wire.classes import UNKNOWN, ClassIndex, ClassName

LETTER = r"[^\W_\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]"  # or digit, of a script with spaces between words
MARKUP = r"[*_`\"'“”‘’«»「」$(){}\[\]<>#\\]"

_DIGITS = r"[0-9]+(?:(?:[.,'’\u00a0\u202f\u2009]|\{,\})[0-9]+)*|\.[0-9]+"
_SPACED_DIGITS = r"[1-9][0-9]{0,2}(?:[ ][0-9]{3})+(?![0-9])(?:[.,][0-9]+)?"
_SIGN = r"[-−–‑－+]|(?:minus|negative)[ ]"
_POWERS = {
    "hundred": 2,
    "k": 3,
    "thousand": 3,
    "m": 6,
    "million": 6,
    "b": 9,
    "bn": 9,
    "billion": 9,
    "trillion": 12,
}
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻−", "0123456789--")
_NUMBER = rf"""
    (?<!{LETTER})(?<![.^])(?<![^\W\d][-‑])
    (?P<sign>{_SIGN})?(?P<currency>(?:\\?[$€£¥₹]|USD|EUR|GBP|US\$)[ ]?)?(?P<inner_sign>[-−])?
    (?P<digits>(?>DIGITS))
    (?:e(?P<exponent>[-−+]?[0-9]{{1,3}})
      |[ ]?(?:[x×*·]|\\times|\\cdot)[ ]?10(?P<power>\^[{{(]?[-−+]?[0-9]{{1,3}}[}})]?|⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]{{1,3}}))?+
    (?:(?P<percent>\s?(?:\\?[%％]|per[ ]?cent\b))
      |(?P<scale>[ ]?(?:hundred|thousand|million|billion|trillion|bn)|k|(?(currency)[mb]|(?!)))(?!{LETTER}))?+
    (?!(?:st|nd|rd|th)\b)
"""
_ONE_NUMBER = re.compile(_NUMBER.replace("DIGITS", f"{_SPACED_DIGITS}|{_DIGITS}"), re.I | re.X)
_LISTED_NUMBER = re.compile(_NUMBER.replace("DIGITS", _DIGITS), re.I | re.X)
_RATING_SCALE = re.compile(
    r"\bout of \d+|\bscale (?:of |from )?\d+ ?(?:to|-|–) ?\d+|\b\d+[- ]point scale", re.I
)
_BESIDE_THE_POINT = re.compile(
    r"\bconfidence(?: is| of)?[*: ]+[\d.]+ ?%?|\b\d+ ?% (?:sure|confident|certain)"
    r"|\bas of (?:\w+ )?\d{4}|\b\d+-[a-z]{3}",
    re.I,
)
_DENOMINATOR = re.compile(r"(?<=\d) ?/ ?(?:5|10|100)\b")
_ARITHMETIC = re.compile(r"\^|[⁰¹²³⁴⁵⁶⁷⁸⁹½¼¾π]|\\pi|(?-i:[MB])\b|-\d\d-\d")

# A class with such a name, a single letter or a number is also met in sentences that are not about it.
_ORDINARY_WORDS = frozenset(
    """all am an any as at be both by can do down go good he high in is it left long low may me more new no none not
    of off on one or other out right same so some stop the to two up us we well will""".split()  # noqa: SIM905
)
_BEFORE_ANSWER = re.compile(
    r"(?:^|\.\s|[\n,;:!?=/&|–—：，。是为為]|\\boxed|\s-|['’]s"
    r"|\b(?:is|be|are|was|as|it|an?|the|or|and|nor|not|but|so|than|with|say|said|think|guess"
    r"|choose|pick|select|option|choice|letter|class|label|category|answer|of|probably|likely|definitely|clearly))"
    rf"(?:\s|{MARKUP}|text(?:bf)?{{)*$",
    re.I,
)
_AFTER_ANSWER = re.compile(
    rf"{MARKUP}*(?:[ \t]*(?:$|[\n,;:!?=/&|(–—：，。]|\.(?![a-z]\.)|-\s)"
    r"|\s+(?:it|this|they|is|isn['’]t|was|seems|looks|fits|would|or|and|nor|but|because|since|as"
    r"|stars?|out of)\b)|[*)\]}]",
    re.I,
)
# The article and the pronoun also stand before an aside: "a (rare) case", "I, personally, think".
_ASIDE = re.compile(r"(?<=[aAI]) ?\([^()\n]{1,40}\)|(?<=I), (?!because|since|as )[a-z' ]{1,30},")
_AFTER_PRONOUN = re.compile(r" (?:would|was)\b")


class Mention(NamedTuple):
    start: int
    end: int
    value: Any  # a class's place among the classes, or a number; None for a number that cannot be read


def loosely(name: object) -> str:
    return " ".join(re.split(r"[\s_]+|(?<=\w)-(?=\w)", str(name).strip())).casefold()


class ClassFinder:
    def __init__(self, classes: Sequence[ClassName]) -> None:
        self._index = ClassIndex(classes)
        times = Counter(map(loosely, classes))
        self._loose = {loosely(name): code for code, name in enumerate(classes) if times[loosely(name)] == 1}
        spellings = sorted({*map(str, classes), *map(loosely, classes)} - {""}, key=len, reverse=True)
        names = "|".join(r"[\s_-]+".join(map(re.escape, name.split(" "))) for name in spellings)
        # The longest name wins, and no name is found inside a word or a number, as in "non-spam" or "1.5".
        start = (
            rf"(?:(?<!{LETTER})(?<!{LETTER}[-'’_])(?<!\d[.,](?=\d{{3}}))(?<![-.](?=\d))|(?=[^\W\x00-\u0dff]))"
        )
        end = rf"(?:\.0+)?(?:(?<=[^\W\x00-\u0dff])|(?!{LETTER}|[-'’_]{LETTER}|[+#%]|(?<=\d)\.\d|(?<=\d),\d{{3}}))"
        self._pattern = re.compile(f"{start}(?:{names}){end}", re.I)

    def exactly(self, text: str) -> int | None:
        code = self._index.code(text.replace("−", "-"))
        return self._loose.get(loosely(text)) if code == UNKNOWN else code

    def mentions(self, text: str) -> list[Mention]:
        text = _blank(_DENOMINATOR, _blank(_RATING_SCALE, text.replace("−", "-")))
        found = []
        for match in self._pattern.finditer(text):
            name, (start, end) = match[0], match.span()
            is_ordinary = re.fullmatch(r"[a-z]|[-\d.]+", name, re.I) or name.lower() in _ORDINARY_WORDS
            after = aside.end() if len(name) == 1 and (aside := _ASIDE.match(text, end)) else end
            if name == "I" and _AFTER_PRONOUN.match(text, after):
                continue
            if is_ordinary and not (
                _BEFORE_ANSWER.search(text[max(0, start - 40) : start]) and _AFTER_ANSWER.match(text, after)
            ):
                continue
            if (code := self.exactly(name)) is not None:
                found.append(Mention(start, end, code))
        return found


class NumberFinder:
    def __init__(self, *, several: bool) -> None:
        self._several = several  # then "100 200" and "1,2,3" are lists

    def exactly(self, text: str) -> float | None:
        return _as_label(text)

    def mentions(self, text: str) -> list[Mention]:
        text = _blank(_BESIDE_THE_POINT, _blank(_RATING_SCALE, text))
        if self._several and not re.search(r"[\s;]", text.strip()):
            text = text.replace(",", ";")
        matches = (_LISTED_NUMBER if self._several else _ONE_NUMBER).finditer(text)
        return [Mention(*match.span(), _number(match)) for match in matches]


def _number(match: re.Match[str]) -> float | None:
    size = _as_label(match["digits"].replace("{,}", ","))
    before = match.string[max(0, match.start() - 8) : match.start()]
    if (
        size is None
        or _ARITHMETIC.match(match.string, match.end())
        or re.search(r"(?:√|sqrt[{(]|frac{)$", before)
    ):
        return None
    exponent = (match["exponent"] or match["power"] or "0").translate(_SUPERSCRIPTS).strip("^{}()")
    power = (
        int(exponent) + _POWERS.get((match["scale"] or "").strip().lower(), 0) - 2 * bool(match["percent"])
    )
    is_negative = match["sign"] not in (None, "+") or match["inner_sign"]
    number = float(Decimal(repr(size)).scaleb(power))
    return (-number if is_negative else number) if math.isfinite(number) else None


@functools.lru_cache(maxsize=4096)
def _as_label(text: str) -> float | None:
    """As a table's cell is read. Where the decimal mark is in doubt, as in 1,250, it is the point."""
    if len(text) > 60 or not re.search("[0-9]", text):
        return None
    if re.fullmatch(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?", text):
        return float(text)
    # Imported here, since most replies have no need of Polars.
    import polars as pl

    from meritnet.tables.numbers import read_each

    for mark in ".,":
        if (number := read_each(pl.Series([text]), mark, thousands=True)[0]) is not None:
            return float(number) if math.isfinite(number) else None
    return None


def _blank(pattern: re.Pattern[str], text: str) -> str:
    """Spaces keep every other character in its place."""
    return pattern.sub(lambda found: " " * len(found[0]), text)
