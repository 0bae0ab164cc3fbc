"""msgpack in and out, and the base of everything that is validated on arrival."""

import contextlib
import hashlib
from typing import Any, Self, TypeVar

import msgpack
import pydantic

from meritnet.protocol import limits
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.text import printable

Model = TypeVar("Model", bound=pydantic.BaseModel)
_FAILURES = (ValueError, TypeError, msgpack.UnpackException)
_TRYING = contextlib.suppress(*_FAILURES)


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def pack(value: object) -> bytes:
    packed: bytes = msgpack.packb(value, buf_size=1024)  # by default it would allocate 256 KB each time
    return packed


def unpack(
    content: bytes, max_items: int = limits.MAX_MESSAGE_ITEMS, max_keys: int = limits.MAX_MESSAGE_ITEMS
) -> dict[str, Any]:
    """Decode one map. `max_items` bounds its lists, which take far more room in memory than in bytes."""
    value = None
    if len(content) <= limits.MAX_PACKET_BYTES:
        with _TRYING:
            value = _unpack(content, limits.MAX_MESSAGE_ITEMS, limits.MAX_MESSAGE_ITEMS)
    try:
        if value is None:
            value = _unpack_long(content, max_items, max_keys)
    except _FAILURES:
        raise BadMessage("it is not msgpack within the limits") from None
    if not isinstance(value, dict):
        raise BadMessage("it is not a msgpack map")
    return value


def _unpack(content: bytes, max_items: int, max_keys: int, **hooks: object) -> object:
    return msgpack.unpackb(content, max_array_len=max_items, max_map_len=max_keys, max_ext_len=0, **hooks)


def _unpack_long(content: bytes, max_items: int, max_keys: int) -> object:
    room = max_items + 32 * limits.MAX_COLUMNS

    def spend(container: list[object] | dict[str, object]) -> object:
        nonlocal room
        room -= 8 + len(container)
        if room < 0:
            raise ValueError("too many items")
        return container

    # Room for a list is made before its items are read, so first see that they are there.
    scanner = msgpack.Unpacker(max_buffer_size=len(content) + 1)
    scanner.feed(content)
    scanner.skip()
    del scanner
    return _unpack(content, max_items, max_keys, list_hook=spend, object_hook=spend)


def validate(model: type[Model], fields: object) -> Model:
    try:
        valid: Model = model.__pydantic_validator__.validate_python(fields)
        return valid
    except pydantic.ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join(map(str, first["loc"]))
        raise BadMessage(printable(f"its field {place!r} is wrong: {first['msg']}")) from None


class Wire(pydantic.BaseModel):
    """Exact types, and unknown fields ignored so that later versions can add some."""

    model_config = pydantic.ConfigDict(strict=True, frozen=True, extra="ignore", defer_build=True)

    @classmethod
    def parse(cls, fields: object) -> Self:
        return validate(cls, fields)

    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = self.__pydantic_serializer__.to_python(self, exclude_none=True)
        return fields
