"""Lists that are written as one text, by JSON, Python, numpy or a person."""

import ast
import json
import re
from contextlib import suppress

_QUOTED = r"'(?:[^'\\]|\\.)*+'" + r'|"(?:[^"\\]|\\.)*+"'
_ITEM = re.compile(rf"{_QUOTED}|-?\d[\d.e+-]*+", re.DOTALL)
_LIST = re.compile(rf"\[(?:[\s,]*+(?:{_ITEM.pattern}))*+[\s,]*\]", re.DOTALL)
USUAL_SEPARATORS = ",;|"


def parse_list(text: str) -> list[str] | None:
    """The items of a list in brackets, such as ["a", "b"] or [1 2]. None if the text is no such list."""
    if not text.startswith("[") or not _LIST.fullmatch(text):
        return None
    return [_unquote(item) if item[0] in "'\"" else item for item in _ITEM.findall(text)]


def split_tags(text: str, separator: str | None) -> list[str]:
    """Without a separator, any of the usual ones will do."""
    text = text.strip()
    if (items := parse_list(text)) is None:
        bare = text[1:-1] if re.fullmatch(r"\[[^][]*\]", text) else text
        items = bare.split(separator) if separator else re.split(f"[{USUAL_SEPARATORS}]", bare)
    return [item.strip() for item in items if item.strip()]


def split_texts(text: str, separator: str | None) -> list[str]:
    """A text such as [1] or [music] is no list, and an ordinary text is split only if there is a separator."""
    items = parse_list(text.strip())
    if items is not None and (not items or text.strip()[1:].lstrip()[0] in "'\""):
        return items
    return [item.strip() for item in text.split(separator)] if separator else [text]


def _unquote(item: str) -> str:
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError):
            return str(read(item)).encode(errors="replace").decode()
    return item[1:-1]
