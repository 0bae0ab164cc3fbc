"""The keys of a configuration file, with their defaults and ranges."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from meritnet.coordinator.scoring.classes import class_key
from meritnet.coordinator.scoring.rules import Average, ClassName, Kind
from meritnet.protocol import limits
from meritnet.protocol.text import NAME_PATTERN

_UNITS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}


def parse_seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    parts = re.fullmatch(r"\s*(\d+\.?\d*)\s*([a-z]*)\s*", value)
    if not parts or parts[2] not in _UNITS:
        raise ValueError('must be seconds, or text such as "90s", "15m", "2h" or "7d"')
    return float(parts[1]) * _UNITS[parts[2]]


def _beside_the_file(value: Any, info: ValidationInfo) -> Path:
    if not isinstance(value, str | Path) or not str(value) or "\0" in str(value):
        raise ValueError("must be a path, in quotes")
    folder: Path = info.context["folder"] if info.context else Path()
    return folder / Path(value).expanduser()


def _name(value: str) -> str:
    if not re.fullmatch(NAME_PATTERN, value):
        raise ValueError("must be 1 to 64 letters, digits, _ or -")
    return value


def _row_count(value: Any) -> Any:
    if value != "all" and not (type(value) is int and 1 <= value <= limits.MAX_ROUND_ROWS):
        raise ValueError(f'must be a whole number from 1 to {limits.MAX_ROUND_ROWS:,}, or "all"')
    return value


def _distinct_classes(classes: list[ClassName]) -> list[ClassName]:
    keys = {class_key(name) for name in classes}
    if len(keys) != len(classes) or not 2 <= len(keys) <= limits.MAX_CLASSES:
        raise ValueError(
            f"must be 2 to {limits.MAX_CLASSES:,} different classes (letter case does not count)"
        )
    if any(not 0 < len(key) <= limits.MAX_CLASS_CHARS for key in keys):
        raise ValueError(f"must each have 1 to {limits.MAX_CLASS_CHARS} characters")
    return [name if isinstance(name, str) or abs(name) < 2**53 else str(name) for name in classes]


Seconds = Annotated[float, BeforeValidator(parse_seconds), Field(ge=0, le=10 * 365 * 86_400)]
Location = Annotated[Path, BeforeValidator(_beside_the_file)]
Name = Annotated[str, AfterValidator(_name)]
# A file without a header names its columns by number, and a missing value may be -999.
Word = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
Share = Annotated[float, Field(gt=0, le=1)]
Positive = Annotated[int, Field(ge=1, lt=2**53)]


class Section(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class TaskConfig(Section):
    name: Name
    data: Location
    label: Word | None = None
    description: Annotated[str, Field(max_length=2000)] | None = None
    id: Word | None = None
    share_ids: bool = False
    drop: list[Word] = []
    kind: Kind | None = None
    classes: Annotated[list[ClassName], AfterValidator(_distinct_classes)] | None = None
    positive: ClassName | None = None
    average: Average | None = None

    files: Word | None = None
    text: list[Word] = []
    missing: list[Word] | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None

    rows: Annotated[int | Literal["all"], BeforeValidator(_row_count)] = 500
    reuse: bool = False
    interval: Seconds = 60
    deadline: Annotated[Seconds, Field(gt=0)] = 30
    close_early: bool = True
    min_nodes: Annotated[int, Field(ge=0, le=limits.MAX_NODES)] = 1
    max_rounds: Positive | None = None

    reward: Annotated[int, Field(ge=0, lt=2**53)] = 1_000_000
    pay_by: dict[str, Annotated[float, Field(ge=0, le=1e9)]] | None = None
    skill: bool = True
    smoothing: Share = 0.2
    luck_sigmas: Annotated[float, Field(ge=0, le=100)] = 3
    power: Annotated[float, Field(ge=0, le=100)] = 1
    top: Positive | None = None
    max_weight: Share | None = None

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        if self.share_ids and self.id is None:
            raise ValueError("share_ids needs `id`, the column to share")
        return self


class Config(Section):
    network: Name = "default"
    broker: str | list[str] = Field(default="local", repr=False)
    ca_file: Location | None = None
    cert_file: Location | None = None
    key_file: Location | None = None
    max_packet: Annotated[int, Field(ge=limits.MIN_PACKET_BYTES, le=limits.MAX_PACKET_BYTES)] = (
        limits.DEFAULT_PACKET_BYTES
    )
    state: Location = Field(default="state", validate_default=True)
    members: Location | None = None
    task: Annotated[list[TaskConfig], Field(min_length=1, max_length=limits.MAX_TASKS)]

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        names = [task.name for task in self.task]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two tasks are named {name}; give each its own name")
        return self

    @property
    def key_path(self) -> Path:
        return self.state / "coordinator.key"

    @property
    def ledger_path(self) -> Path:
        return self.state / "ledger.sqlite"
