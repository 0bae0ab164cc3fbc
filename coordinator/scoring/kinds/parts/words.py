"""What of a text counts when texts are compared. A change here changes scores, so it needs new rules."""
# ruff: noqa: RUF001, RUF003

import itertools
import re
import string
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from typing import NamedTuple

from meritnet.protocol import limits


class Words(NamedTuple):
    tokens: list[str]  # without articles. Two texts are the same answer if these are equal
    spoken: list[str]  # for the word error rate
    characters: str  # for the character error rate


Normaliser = Callable[[str], Words]

# Scripts without spaces between words: Thai, Lao, Myanmar, Khmer, kana and Han.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff"
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
)
_LETTER = rf"[^\W\d_{_UNSPACED}]"
_CURRENCY = "$¢-¥฿\u20a0-\u20cf"
_SPELLINGS = {"'": "‘’ʼ`", "-": "‐‒–−", "/": "⁄∕", ".": "٫", ",": "٬", "%": "٪"}
# NFKC alone would read 10² as 102 and 1½ as 11/2, and split a word at ´ and a number at a thin space.
_BEFORE_NFKC = [
    (re.compile("[⁺⁻⁰¹²³⁴-⁹]+"), r"^\g<0>"),
    (re.compile(r"[¼-¾⅐-⅞](?<=\d.)"), r" \g<0>"),
    (re.compile("´"), "'"),
    (re.compile(r"[\u2009\u202f](?<=\d.)(?=\d{3}(?!\d))"), ","),
]
_SIGN_BEFORE_CURRENCY = re.compile(rf"-(?<![\w%{_CURRENCY}]-)([{_CURRENCY}])(?=\.?\d)")
_PADDING = re.compile(r" |^0(?=\d:)")
_INNER_MARK = re.compile(r"'|\.(?!\d)")
_MOST_ZEROS = 15  # to which an exponent is written out
_NEEDLESS_SPACE = re.compile(rf" (?:(?=[{_UNSPACED}])|(?<=[{_UNSPACED}] ))")


def standard_words(text: str) -> Words:
    """Words, numbers by their value, and symbols. Letter case and punctuation do not count."""
    folded = _fold(text)
    plain = folded.replace("`", "'") if folded.isascii() else folded.translate(_plain_forms())
    plain = _SIGN_BEFORE_CURRENCY.sub(r"\1-", plain) if "-" in plain else plain
    tokens, spoken = [], []
    for unspaced, article, word, sign, number, compound, symbol in _token().findall(plain):
        if number:
            token = _value(sign, number)
        elif compound:
            token = sign.strip("+") + _PADDING.sub("", compound)
        else:
            token = unspaced or article or symbol or (word if word.isalpha() else _INNER_MARK.sub("", word))
        spoken.append(token)
        if not article:
            tokens.append(token)
    spoken = spoken or folded.split() or text.split()
    characters = " ".join(spoken) if plain.isascii() else _NEEDLESS_SPACE.sub("", " ".join(spoken))
    return Words(tokens or spoken, spoken, characters)


def _fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    for pattern, replacement in _BEFORE_NFKC:
        text = pattern.sub(replacement, text)
    folded = unicodedata.normalize("NFKC", text).casefold().replace("i\u0307", "i")  # the Turkish İ
    # One ligature stands for 18 letters, and the time for edit distances grows with the length squared.
    return unicodedata.normalize("NFKC", folded)[: 3 * limits.MAX_TEXT_CHARS]


def _value(sign: str, number: str) -> str:
    """Leading zeros stay, since they make it a code."""
    digits, _, exponent = number.replace(",", "").replace("'", "").partition("e")
    if exponent and abs(int(exponent)) > _MOST_ZEROS:
        return f"{_value(sign, digits)}e{int(exponent)}"
    whole, _, fraction = (f"{Decimal(f'{digits}e{exponent}'):f}" if exponent else digits).partition(".")
    value = f"{whole or 0}.{fraction.rstrip('0')}".removesuffix(".")
    return f"-{value}" if sign == "-" and value != "0" else value


@cache
def _characters() -> dict[str, list[str]]:
    """Those beyond ASCII that are no letters, by their Unicode category."""
    found: dict[str, list[str]] = {}
    for sign in map(chr, itertools.chain(range(0x80, 0x20000), range(0xE0000, 0xE01F0))):
        if (category := unicodedata.category(sign))[0] in "MP" or category in ("Cf", "Nd"):
            found.setdefault(category[0] if category[0] in "MP" else category, []).append(sign)
    return found


@cache
def _plain_forms() -> dict[int, str]:
    """The digits and punctuation of every script as those of ASCII, and nothing for what is only layout."""
    known = _characters()
    selectors = [mark for mark in known["M"] if "VARIATION SELECTOR" in unicodedata.name(mark, "")]
    forms = {sign: ";" for sign in known["P"] if sign not in "‰‱"}
    forms |= {digit: str(unicodedata.decimal(digit)) for digit in known["Nd"]}
    forms |= dict.fromkeys([*known["Cf"], *selectors, "\N{ARABIC TATWEEL}"], "")
    forms |= {sign: plain for plain, signs in _SPELLINGS.items() for sign in signs}
    return {ord(sign): plain for sign, plain in forms.items()}


def _as_ranges(signs: list[str]) -> str:
    """For a character class, which is far slower with single characters."""
    runs = (list(run) for _, run in itertools.groupby(enumerate(signs), lambda one: ord(one[1]) - one[0]))
    return "".join(f"{run[0][1]}-{run[-1][1]}" for run in runs)


@cache
def _token() -> re.Pattern[str]:
    mark = rf"(?=[^\x00-\x7f])[{_as_ranges(_characters()['M'])}]"  # such as a vowel of Hindi, which \w lacks
    inside = rf"[^\W_{_UNSPACED}]"
    decimal = r"\d++(?:\.\d++)?+"
    return re.compile(
        rf"""
        (?=\S) (?:
            # A character of a script without spaces.
            ( [{_UNSPACED}] (?:(?!\w){mark})*+ )
            # An article. In "vitamin A", "A+" and "A, B", the A is none.
          | ( (?:the|an) (?!{inside}|{mark}|['.]{_LETTER}) | a (?=\s++[^\s.,;:!?)]) )
            # A word, also B-, O'Neill, U.S.A, v1.10, C++ and C#.
          | ( [a-z]{{1,2}}-(?![^\s.,;)])
            | {_LETTER} (?:{inside}++|{mark}|['.](?={_LETTER})|(?<=\d)\.(?=\d))*+ (?:\+\+|[+\#](?!\w))? )
            # A dash that follows a word or a number is a hyphen or a range, and no sign.
          | ( (?<!{inside})(?<![-+%°)\]])(?<!\d[{_CURRENCY}])(?<!{mark}) [-+] )?
            (?: (?! {decimal} (?:[.:]|\ ?[/*]\ ?)\d )
                ( (?: [1-9]\d{{0,2}} (?:[,']\d{{2,3}}(?!\d)){{0,20}} [,']\d{{3}}(?!\d) (?:\.\d++)?
                    | {decimal} | (?<![\w.])\.\d++ )
                  (?:e[-+]?\d{{1,3}}(?!\w))? )
                # A fraction, a time or a version, which stays as it is written.
              | ( \d++ (?:(?:[.:]|\ ?[/*]\ ?)\d++)++ ) )
            # A flag, the sign in -x, or a symbol.
          | ( [\U0001f1e6-\U0001f1ff]{{2}} | (?<![^\s(=])-(?=[^\s-])
            | [^\s!"\#&'()*,\-./:;?@\[\\\]_{{}}] )
        )""",
        re.VERBOSE,
    )


_ASCII_PUNCTUATION = str.maketrans("", "", string.punctuation)
_SQUAD_ARTICLES = re.compile(r"\b(a|an|the)\b")
_NOT_A_LETTER = re.compile(r"[^\w\s]|_")


def squad_words(text: str) -> Words:
    """Tokens as SQuAD's script has them. The error rates lose letter case and the punctuation of any script."""
    tokens = _SQUAD_ARTICLES.sub(" ", text.lower().translate(_ASCII_PUNCTUATION)).split()
    marks = {
        ord(sign): None for sign in set(_NOT_A_LETTER.findall(text)) if unicodedata.category(sign)[0] == "P"
    }
    spoken = text.lower().translate(marks).split()
    return Words(tokens, spoken, " ".join(spoken))
