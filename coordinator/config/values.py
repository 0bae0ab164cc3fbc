"""The types of a configuration's values: times, paths, names and lists."""

import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, ValidationInfo

from meritnet.coordinator.ledger import URL_SCHEMES
from meritnet.coordinator.scoring.kinds import KINDS, NAMED_KINDS
from meritnet.protocol import limits
from meritnet.protocol.errors import is_url
from meritnet.protocol.text import NAME_PATTERN, fold
from meritnet.tables.source import Frame, Source, is_frame

_UNITS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}


def parse_seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    parts = re.fullmatch(r"\s*(\d+\.?\d*)\s*([a-z]*)\s*", value)
    if not parts or parts[2] not in _UNITS:
        raise ValueError('must be seconds, or text such as "90s", "15m", "2h" or "7d"')
    return float(parts[1]) * _UNITS[parts[2]]


def beside_the_file(value: Any, info: ValidationInfo) -> Path:
    if not isinstance(value, str | Path) or not str(value) or "\0" in str(value):
        raise ValueError("must be a path, in quotes")
    if is_url(value):
        raise ValueError("must be a path on this machine, and no URL")
    folder: Path = info.context["folder"] if info.context else Path()
    return folder / Path(value).expanduser()


def _path_or_frame(value: Any, info: ValidationInfo) -> Source:
    if isinstance(value, Frame):
        return value
    if not is_frame(value) or (info.context or {}).get("is_file"):
        return beside_the_file(value, info)
    # One frame is one source for all the tasks that use it, as one file is.
    frames = {} if info.context is None else info.context.setdefault("frames", {})
    task = f" of task {info.data['name']}" if "name" in info.data else ""
    frame: Frame = frames.setdefault(id(value), Frame(f"{info.field_name}{task}", value))
    return frame


def _moment(value: Any) -> datetime:
    with suppress(ValueError):
        moment = datetime.fromisoformat(value) if isinstance(value, str) else value
        if isinstance(moment, datetime) and moment.utcoffset() is not None and 1970 < moment.year < 9999:
            return moment
    raise ValueError("must be a date and time with an offset, such as 2030-01-31T18:00:00Z")


def anyone_or_table(value: Any, info: ValidationInfo) -> Any:
    if not (isinstance(value, str | Path) or is_frame(value)):
        raise ValueError('must be the path of a table with the column id, or "anyone"')
    return value if isinstance(value, str) and value == "anyone" else _path_or_frame(value, info)


def _name(value: str) -> str:
    if not re.fullmatch(NAME_PATTERN, value):
        raise ValueError("must be 1 to 64 letters, digits, _ or -")
    return value


def database_url(value: str) -> str:
    if not value.startswith(URL_SCHEMES):
        raise ValueError("must be a postgresql:// URL; without it, the ledger is a file in `state`")
    return value


def as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def known_kind(value: str) -> str:
    if value not in KINDS:
        raise ValueError(f"must be {' or '.join(repr(kind.name) for kind in NAMED_KINDS)}")
    return value


def row_count(value: Any) -> Any:
    if value != "all" and not (type(value) is int and 1 <= value <= limits.MAX_ROUND_ROWS):
        raise ValueError(f'must be a whole number from 1 to {limits.MAX_ROUND_ROWS:,}, or "all"')
    return value


def _low_and_high(bounds: list[float]) -> list[float]:
    if len(bounds) != 2 or not -1e50 < bounds[0] < bounds[1] - 1e-50 < 1e50:
        raise ValueError("must be [low, high], with low below high")
    return bounds


def _one_or_more(columns: list[str]) -> list[str]:
    if not columns or len(set(map(fold, columns))) < len(columns):
        raise ValueError("must be a column, or a list of different columns")
    return columns


def function_beside_the_file(value: Any, info: ValidationInfo) -> str:
    path, _, name = str(value).rpartition(":")
    if not (path.endswith(".py") and name.isidentifier()):
        raise ValueError('must name a file and its function, such as "costs.py:cost"')
    return f"{beside_the_file(path, info)}:{name}"


Seconds = Annotated[float, BeforeValidator(parse_seconds), Field(ge=0, le=10 * 365 * 86_400)]
Location = Annotated[Path, BeforeValidator(beside_the_file)]
TableSource = Annotated[Source, PlainValidator(_path_or_frame)]
DateTime = Annotated[datetime, BeforeValidator(_moment)]
Name = Annotated[str, AfterValidator(_name)]
# A file without a header names its columns by number, and a missing value may be -999.
Word = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
Columns = Annotated[list[Word], BeforeValidator(as_list), AfterValidator(_one_or_more)]
Bounds = Annotated[list[float], AfterValidator(_low_and_high)]
Share = Annotated[float, Field(gt=0, le=1)]
Positive = Annotated[int, Field(ge=1, lt=2**53)]
