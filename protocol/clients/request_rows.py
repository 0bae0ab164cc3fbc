"""A customer's rows as requests: how large they are, how they are cut and joined, and the id that they get."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.columns import Array, Column, File, encode_column, type_of
from meritnet.protocol.wire.encoding import digest, pack

Columns = Mapping[str, Array]

PART_BYTES = limits.MAX_REQUEST_BYTES - limits.MB  # the rest is for the columns' names and types
CELL_BYTES = 32  # the most that a text or a file takes besides its content
COLUMN_BYTES = 128  # the same for a column, besides its name


def row_count(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def size_of(columns: Columns) -> int:
    """The most that their values take in a message."""
    return sum(
        sum(map(_cell_bytes, values.flat)) if values.dtype.kind in "OU" else values.nbytes
        for values in columns.values()
    )


def header_size(columns: Columns) -> int:
    return COLUMN_BYTES * len(columns) + len("".join(columns).encode())


def layout_of(columns: Columns) -> Hashable:
    """Rows can be joined if this is equal."""
    return tuple(
        (name, type_of(values) if values.dtype.hasobject else values.dtype, values.shape[1:])
        for name, values in columns.items()
    )


def join(parts: Sequence[Columns]) -> list[Column]:
    if len(parts) == 1:
        return [encode_column(values, name) for name, values in parts[0].items()]
    return [encode_column(np.concatenate([part[name] for part in parts]), name) for name in parts[0]]


def split(columns: Columns, most_rows: int) -> list[slice]:
    if (count := row_count(columns)) <= most_rows and size_of(columns) <= PART_BYTES:
        return [slice(0, count)] if count else []
    sizes = np.cumsum(sum(map(_row_bytes, columns.values()), np.zeros(count, int)))
    parts, start = [], 0
    while start < count:
        fitting = int(np.searchsorted(sizes, PART_BYTES + (sizes[start - 1] if start else 0), side="right"))
        if fitting == start:
            raise UsageError(f"row {start + 1:,} is over the limit of {PART_BYTES // limits.MB} MB")
        parts.append(slice(start, start := min(fitting, start + most_rows)))
    return parts


def salt_for(request_id: str, first_row: int) -> bytes:
    """Ledgers hold the ids that follow from this and from `id_of`. A change to either would bill a repeat twice."""
    return bytes.fromhex(digest(pack([request_id.encode(errors="replace"), first_row])))


def id_of(columns: Columns, salt: bytes, customer: str, task: str) -> str:
    encoded = [column.fields() for column in join([columns])]
    return digest(pack({"salt": salt, "customer": customer, "task": task, "columns": encoded}))


def _row_bytes(values: Array) -> Array:
    if values.dtype != object:
        return np.full(len(values), values[:1].nbytes)
    return np.array(list(map(_cell_bytes, values)), int)


def _cell_bytes(cell: object) -> int:
    return CELL_BYTES + len(cell.data if isinstance(cell, File) else str(cell).encode())
