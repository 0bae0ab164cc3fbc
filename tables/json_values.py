"""Parsing JSON from a user's file, and taking values out of it with errors that say where."""

import json
import math
from typing import Any

from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import quoted
from meritnet.tables.decoding import TextFile


def parse_json(text: str, file: TextFile, line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise UsageError(
            f"{file.path}, line {line + error.lineno - 1}, column {error.colno}: not JSON ({error.msg})"
        ) from None
    except (ValueError, RecursionError):
        raise file.error(line, "nested too deeply, or a number is too long") from None


def json_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str).encode(errors="replace").decode()


def objects(value: Any, what: str) -> list[dict[str, Any]]:
    """`what` names the value, with its place."""
    if not isinstance(value, list) or not all(isinstance(entry, dict) for entry in value):
        raise UsageError(f"{what} must be a list of objects")
    return value


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e100 and math.isfinite(value)


def number_at(record: dict[str, Any], key: str, place: str) -> float:
    if not is_number(value := record.get(key)):
        problem = "is missing" if value is None else f"must be a number, not {quoted(value)}"
        raise UsageError(f"{place}: {quoted(key)} {problem}")
    return float(record[key])
