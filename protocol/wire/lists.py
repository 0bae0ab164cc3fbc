"""Lists that are written as one text, by JSON, Python, numpy or a person."""

import ast
import json
import re
from contextlib import suppress

_QUOTED = r"'(?:[^'\\]|\\.)*+'" + r'|"(?:[^"\\]|\\.)*+"'
_ITEM = re.compile(rf"{_QUOTED}|-?\d[\d.e+-]*+", re.DOTALL)
_LIST = re.compile(rf"\[(?:[\s,]*+(?:{_ITEM.pattern}))*+[\s,]*\]", re.DOTALL)
_COLLECTION = re.compile(r"(?:frozenset\((?=\{)|c(?=\(\"))?([\[({])(.*?)(\}(?=\)$)|[])}]$)\)?", re.DOTALL)
_NUMPY_SCALAR = re.compile(rf"\bnp\.\w+\(({_ITEM.pattern})\)", re.DOTALL)
USUAL_SEPARATORS = ",;|"
OTHER_SEPARATORS = " \t\n/+&"  # which may as well be part of a tag


def parse_list(text: str) -> list[str] | None:
    """The items of a list in brackets, such as ["a", "b"] or [1 2]. None if the text is no such list."""
    if not text.startswith("[") or not _LIST.fullmatch(text):
        return None
    return [_unquote(item) if item[0] in "'\"" else item for item in _ITEM.findall(text)]


def split_tags(text: str, separator: str | None) -> list[str]:
    """Without a separator, any of the usual ones will do."""
    text = _in_square_brackets(text.strip())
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


def _in_square_brackets(text: str) -> str:
    """A tuple, a set, an array of PostgreSQL or a vector of R, as a list. The tag "(none)" keeps its brackets."""
    if text in ("()", "set()", "frozenset()", "character(0)"):
        return "[]"
    found = _COLLECTION.fullmatch(text)
    if not found or found[1] + found[3] not in ("[]", "()", "{}"):
        return text
    inner = _NUMPY_SCALAR.sub(r"\1", found[2])
    is_list = parse_list(f"[{inner}]") is not None
    if not is_list and re.search(r"[][(){}]", inner):
        return text
    if found[1] == "(" and "," not in inner and not (is_list and inner[0] in "'\""):
        return text
    if found[1] == "{" and not is_list and '"' in inner:  # PostgreSQL quotes only the items that need it
        return json.dumps(
            [bare or _unquote(item) for item, bare in re.findall(f"({_QUOTED})|([^,]+)", inner)]
        )
    return f"[{inner}]"


def _unquote(item: str) -> str:
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError):
            return str(read(item)).encode(errors="replace").decode()
    return item[1:-1]
