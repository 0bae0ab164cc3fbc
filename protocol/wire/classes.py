"""Which spellings are one class."""

import functools
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from decimal import Context, Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

ClassName = bool | int | float | str
UNKNOWN = -1
_NUMBER = re.compile(r"[+-]?(\d{1,100}\.?\d{0,100}|\.\d{1,100})(e[+-]?\d{1,3})?", re.ASCII)
_EXACT = Context(prec=200)
_BINARY_PAIRS = (("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"))
_LOOKUP_SPAN = 4096


def class_key(value: object) -> str:
    """Equal for 1, 1.0 and " 1 ", and for True and "true"."""
    text = str(value).strip().casefold()
    if not _NUMBER.fullmatch(text):
        return text
    number = Decimal(text).normalize(_EXACT)
    return format(number, "f") if number else "0"


def exact_key(value: object) -> str:
    """Like `class_key`, but the letter case of a word counts."""
    key = class_key(value)
    return key if key in ("true", "false") or _NUMBER.fullmatch(key) else str(value).strip()


class ClassIndex:
    """Turns values into positions in a task's list of classes."""

    def __init__(self, classes: Sequence[ClassName]) -> None:
        self.classes = list(classes)
        self._codes = {class_key(name): code for code, name in enumerate(classes)}
        # Where classes differ only in letter case, only the exact spelling will do.
        times = Counter(map(class_key, classes))
        self._exact = {
            str(name).strip(): code for code, name in enumerate(classes) if times[class_key(name)] > 1
        }
        self._codes = {key: code for key, code in self._codes.items() if times[key] == 1}
        self._lookup = functools.lru_cache(maxsize=16)(self._make_lookup)
        self.natural_positive: int | None = None
        for negative, positive in _BINARY_PAIRS:
            if len(classes) == 2 and {negative, positive} == self._codes.keys():
                no, yes = self._codes[negative], self._codes[positive]
                self.natural_positive = yes
                self._codes |= {"0": no, "1": yes} if positive == "true" else {"false": no, "true": yes}
                break

    def code(self, value: object) -> int:
        return self._codes.get(class_key(value), self._exact.get(str(value).strip(), UNKNOWN))

    def codes(self, values: NDArray[Any]) -> NDArray[np.intp]:
        """For an array with no missing value."""
        if values.dtype.kind in "OU":
            entries = values.tolist()
            known = {entry: self.code(entry) for entry in set(entries)}
            return np.fromiter(map(known.__getitem__, entries), np.intp, len(entries))
        if values.dtype.kind == "b":
            return np.where(values, self.code(True), self.code(False))
        if values.dtype == np.int8:  # as nodes send them
            return self._byte_codes.take(values.view(np.uint8))
        if len(values) and (whole := _small_whole_numbers(values)) is not None:
            offsets, low, span = whole
            return self._lookup(low, span)[offsets]
        distinct, places = np.unique(values, return_inverse=True)
        return np.array([self.code(value) for value in distinct], dtype=np.intp)[places]

    @functools.cached_property
    def _byte_codes(self) -> NDArray[np.intp]:
        codes = np.full(256, UNKNOWN, np.intp)
        for key in (*self._codes, *self._exact):
            if re.fullmatch(r"-?\d{1,3}", key, re.ASCII) and -128 <= int(key) < 128:
                codes[int(key)] = self.code(int(key))
        return codes

    def _make_lookup(self, low: int, span: int) -> NDArray[np.intp]:
        return np.array([self.code(low + offset) for offset in range(span)], dtype=np.intp)


def tag_key(value: object) -> str:
    """Tags are text, so 007 is not 7, and 1.10 is not 1.1."""
    return str(value).strip().casefold() if isinstance(value, str) else class_key(value)


class TagIndex:
    """Turns tags into positions in a task's list of them."""

    def __init__(self, classes: Sequence[ClassName]) -> None:
        self._by_value = ClassIndex(classes)
        times = Counter(map(tag_key, classes))
        self._codes = {key: code for code, key in enumerate(map(tag_key, classes)) if times[key] == 1}
        self._exact = {str(name).strip(): code for code, name in enumerate(classes)}

    def code(self, value: object) -> int:
        code = self._codes.get(tag_key(value), self._exact.get(str(value).strip(), UNKNOWN))
        # A number that a model returns has no spelling.
        return code if code != UNKNOWN or isinstance(value, str) else self._by_value.code(value)


def _small_whole_numbers(values: NDArray[Any]) -> tuple[NDArray[np.intp], int, int] | None:
    """The usual case, which a lookup table handles without sorting."""
    low, high = float(values.min()), float(values.max())
    if high - low > min(_LOOKUP_SPAN, len(values)) or max(-low, high) > 2**31:
        return None
    whole = values.astype(np.intp, copy=False)
    if values.dtype.kind == "f" and not np.array_equal(whole, values):
        return None
    return (whole - int(low) if low else whole), int(low), int(high - low) + 1


def sorted_classes(classes: Sequence[Any]) -> list[Any]:
    """As scikit-learn sorts what pandas has read: numbers by value, and text with capitals first."""
    with suppress(ValueError):
        return sorted(classes, key=float)
    return sorted(classes, key=str)


def rival_order(classes: Sequence[Any], *, are_tags: bool) -> list[Any] | None:
    """The order that scikit-learn would give to their columns, if that may be another."""
    usual = [sorted_classes(classes)]
    if are_tags:  # tags that were split from a text are sorted as text
        usual.append(sorted(classes, key=str))
    return next((order for order in usual if order != list(classes)), None)
