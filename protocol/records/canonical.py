"""JSON in the canonical form of RFC 8785, which is what gets hashed.

orjson writes it many times faster than `rfc8785`. That library is still the authority: it writes the numbers that
orjson spells differently, and any value that orjson would get wrong.
"""

import json
import re
from typing import Any

import orjson
import rfc8785

# Outside strings: the end of a number with an exponent, and an integer that may be too large to be exact.
_EXPONENT = re.compile(rb"e[-+]?\d+")
_LONG_INTEGER = re.compile(rb"[-:,\[]\d{16}")
_ASTRAL = (b"\xf0", b"\xf1", b"\xf2", b"\xf3", b"\xf4")  # begin the characters that UTF-16 sorts differently


def canonical_json(value: Any) -> bytes:
    text = _sorted([value])
    if text is None or any(byte in text for byte in _ASTRAL):
        return _exact(value)
    # JSON has no raw control characters, so two of them can stand for the escapes that would hide a string's end.
    parts = text.replace(b"\\\\", b"\1").replace(b'\\"', b"\2").split(b'"')
    outside = b'"'.join(parts[::2])
    if _LONG_INTEGER.search(outside):
        return _exact(value)
    parts[::2] = _respell_numbers(outside).split(b'"')
    return b'"'.join(parts)[1:-1].replace(b"\1", b"\\\\").replace(b"\2", b'\\"')


def _sorted(value: Any) -> bytes | None:
    try:
        text = orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    except TypeError:
        return None
    # It writes NaN and infinity as null, and they must be refused.
    return text if b"null" not in text or orjson.loads(text) == value else None


def _respell_numbers(text: bytes) -> bytes:
    for end in (b",", b"]", b"}"):
        text = text.replace(b"-0.0" + end, b"0" + end).replace(b".0" + end, end)
    pieces, done = [], 0
    for found in _EXPONENT.finditer(text):
        start = done + len(text[done : found.start()].rstrip(b"-.0123456789"))
        pieces += [text[done:start], rfc8785.dumps(float(text[start : found.end()]))]
        done = found.end()
    return b"".join([*pieces, text[done:]])


def _exact(value: Any) -> bytes:
    try:
        return rfc8785.dumps(value)
    except rfc8785.IntegerDomainError:
        # The canonical form writes 2.5e16 without a point, and Python reads that back as an integer.
        return rfc8785.dumps(json.loads(json.dumps(value), parse_int=_as_double))


def _as_double(digits: str) -> float:
    """Refuses digits that are not the double's own, since two different texts must not share one hash."""
    number = float(digits)
    if rfc8785.dumps(number) != digits.encode():
        raise ValueError("an integer is too large to be exact")
    return number
