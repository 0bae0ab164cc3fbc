"""Typed columns on the wire: a round's rows going out, and predictions coming back."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from meritnet.protocol import limits
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.wire.answer_form import AnswerForm
from meritnet.protocol.wire.classes import ClassName as ClassName
from meritnet.protocol.wire.encoding import Wire, pack, unpack

Array = NDArray[Any]

NUMBER_TYPES = frozenset(
    [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)] + ["float16", "float32", "float64"]
)


@dataclass(frozen=True)
class File:
    """An entry of a task's `files` column."""

    data: bytes
    suffix: str

    def __repr__(self) -> str:
        return f"File({len(self.data)} bytes, suffix={self.suffix!r})"


class Column(Wire):
    name: str = ""
    type: str
    shape: Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1, max_length=limits.MAX_DIMENSIONS)]
    data: bytes = b""
    values: list[str | None] | None = None
    files: list[bytes | None] | None = None


class Rows(Wire):
    columns: Annotated[list[Column], Field(max_length=limits.MAX_COLUMNS)]
    ids: list[str] | None = None
    classes: Annotated[list[ClassName], Field(max_length=limits.MAX_CLASSES)] | None = None
    answer: AnswerForm | None = None  # without its classes; absent for a single class or number

    @property
    def form(self) -> AnswerForm:
        return (self.answer or AnswerForm()).model_copy(update={"classes": self.classes})


def pack_rows(
    columns: dict[str, Array],
    ids: list[str] | None,
    form: AnswerForm,
    date_texts: Mapping[str, list[str | None]] | None = None,
) -> bytes:
    """`date_texts` has columns of dates as text, for models that were trained on that."""
    encoded = {name: encode_column(values, name) for name, values in columns.items()}
    for name, texts in (date_texts or {}).items():
        encoded[name] = encoded[name].model_copy(update={"values": texts})
    answer = form.model_copy(update={"classes": None})
    stated = None if answer == AnswerForm() else answer
    return pack(Rows(columns=list(encoded.values()), ids=ids, classes=form.classes, answer=stated).fields())


def unpack_rows(content: bytes) -> Rows:
    return Rows.parse(unpack(content, max_items=len(content)))


def type_of(values: Array) -> str:
    """The wire type of an array. Objects are booleans, files or text, with None for a missing one."""
    if values.dtype.kind == "O":
        first = next((value for value in values if value is not None), "")
        return "boolean" if isinstance(first, bool) else "file" if isinstance(first, File) else "text"
    return _type_for(values.dtype)


@lru_cache(maxsize=64)  # numpy takes long to work out a name
def _type_for(dtype: np.dtype[Any]) -> str:
    return {"b": "boolean", "M": "date", "U": "text"}.get(dtype.kind, dtype.name)


def encode_column(values: Array, name: str = "") -> Column:
    content: dict[str, Any]
    match kind := type_of(values):
        case "text":
            content = {"values": values.ravel().tolist()}
        case "file":
            content = {"values": [f and f.suffix for f in values], "files": [f and f.data for f in values]}
        case "boolean" if values.dtype.kind == "O":
            content = {"data": bytes(2 if value is None else value for value in values)}
        case "date":
            content = {"data": values.astype("<M8[us]").tobytes()}
        case _:
            content = {"data": values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()}
    return Column(name=name, type=kind, shape=list(values.shape), **content)


def downcast_integers(column: Column) -> Column:
    """Whole numbers in the smallest type that holds them all. Models give classes as int64, which is mostly zeros."""
    if column.type not in ("int32", "int64") or not column.data:
        return column
    values = decode_column(column)
    largest = max(~int(values.min()), int(values.max()))
    return encode_column(values.astype(np.min_scalar_type(~largest)), column.name)


def decode_column(column: Column) -> Array:
    """A read-only view of the bytes where that is possible."""
    if column.type in NUMBER_TYPES:
        return _raw(column, np.dtype(column.type).newbyteorder("<"))
    if column.type == "date":
        return _raw(column, np.dtype("<M8[us]"))
    if column.type == "boolean":
        flags = _raw(column, np.dtype(np.uint8))
        if flags.max(initial=0) <= 1:
            return flags.view(np.bool_)
        return np.array([False, True, None], dtype=object)[np.minimum(flags, 2)]
    if column.type == "text":
        return _objects(column, column.values)
    if column.type == "file" and column.files is not None and len(column.files) == len(column.values or ()):
        pairs = zip(column.files, column.values or (), strict=True)
        files = [None if data is None else File(data, suffix or "") for data, suffix in pairs]
        return _objects(column, files)
    raise BadMessage("it holds a column of an unknown type")


def to_fields(values: Array) -> dict[str, Any]:
    """An array in a form that msgpack can store."""
    return encode_column(values).fields()


def from_fields(fields: object) -> Array:
    return decode_column(Column.parse(fields))


def _raw(column: Column, dtype: np.dtype[Any]) -> Array:
    _check_size(column, len(column.data) / dtype.itemsize)
    return np.frombuffer(column.data, dtype).reshape(column.shape)


def _objects(column: Column, entries: list[Any] | None) -> Array:
    _check_size(column, len(entries or ()))
    return np.array(entries or [], dtype=object).reshape(column.shape)


def _check_size(column: Column, entries: float) -> None:
    # A zero in the shape must not excuse absurd sizes beside it.
    if math.prod(column.shape) != entries or math.prod(filter(None, column.shape)) > limits.MAX_ROWS_BYTES:
        raise BadMessage("it holds a column whose shape does not match its content")
