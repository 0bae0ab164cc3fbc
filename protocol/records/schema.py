"""The base of the types that are stored or published as JSON.

A field's key in the JSON is its name. A field that was renamed in Python declares the key that it keeps:

    live_nodes: Annotated[dict[str, str], key("served")]

A field that version 1 of the scoring rules lacked also declares `Since(version)`. It is then left out of
everything that belongs to earlier rules: their hash, their results, and the audit of those results.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, Self, TypeVar

import pydantic

T = TypeVar("T")


def key(name: str) -> Any:
    return pydantic.Field(alias=name)


@dataclass(frozen=True)
class Since:
    version: int


class Stored(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", populate_by_name=True, defer_build=True)

    @classmethod
    def marked(cls, marker: type[T]) -> dict[str, T]:
        """By field, the marker of this type that the field declares."""
        fields = cls.model_fields.items()
        return {name: mark for name, field in fields for mark in field.metadata if isinstance(mark, marker)}

    @classmethod
    @cache
    def added_after(cls, version: int) -> set[str]:
        return {name for name, since in cls.marked(Since).items() if since.version > version}

    @classmethod
    def load(cls, content: bytes | str) -> Self:
        return cls.model_validate_json(content)

    def dump(self) -> bytes:
        return self.model_dump_json(by_alias=True).encode()
