"""JSON Lines, or one JSON list of objects, as a table."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import fold, quoted
from meritnet.tables.decoding import TextFile
from meritnet.tables.table import Origin, ReadOptions, Table, Values
from meritnet.tables.type_inference import TypeInferrer
from meritnet.tables.typed_table import as_tensor, lists_as_text, normalize_type, unread


def read_json(file: TextFile, inferrer: TypeInferrer) -> Table:
    entries: dict[str, list[Any]] = {}
    names: dict[str, str] = {}  # each key's column; keys that differ only in letter case share one
    numbers: list[int] = []
    unit = "line"
    for unit, number, record in _records(file):
        place = f"{file.path}, {unit} {number}"
        if not isinstance(record, dict):
            raise UsageError(f'{place}: a row must be an object, such as {{"x": 1}}')
        for key, value in record.items():
            if key not in names:
                same = (name for name in entries if fold(name) == fold(key) and name not in record)
                names[key] = next(same, key)
                if len(names) > limits.MAX_COLUMNS:
                    raise UsageError(f"{place}: over {limits.MAX_COLUMNS:,} different keys")
            column = entries.setdefault(names[key], [])
            column += [None] * (len(numbers) - len(column))
            if len(column) > len(numbers):
                raise UsageError(f"{place}: the key {quoted(key)} is there twice")
            column.append(value)
        numbers.append(number)
        if len(numbers) % 50_000 == 0:
            file.log_progress(len(numbers))
    if not entries:
        raise UsageError(f"{file.path} is empty")
    if len(numbers) == 1 and all(isinstance(values[0], dict) for values in entries.values()):
        raise UsageError(f'{file.path} holds columns, not rows; in pandas, save it with orient="records"')
    origin = Origin(file.path, np.array(numbers), unit)
    columns = {
        name.strip(): _to_column(
            name, values + [None] * (len(numbers) - len(values)), inferrer.options, origin
        )
        for name, values in entries.items()
    }
    flat = {name: values for name, values in columns.items() if isinstance(values, pl.Series)}
    table = inferrer.infer_table(flat, origin)
    table.columns = columns | table.columns
    return table


def _records(file: TextFile) -> Iterator[tuple[str, int, Any]]:
    lines = enumerate(file.lines(), start=1)
    first = True
    for number, line in lines:
        if first and line.lstrip().startswith("["):
            rows = _parse("\n".join([line, *(rest for _, rest in lines)]), file, number)
            yield from (("row", place, record) for place, record in enumerate(rows, start=1))
        elif line.strip():
            first = False
            yield "line", number, _parse(line, file, number)


def _parse(text: str, file: TextFile, line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise UsageError(
            f"{file.path}, line {line + error.lineno - 1}, column {error.colno}: not JSON ({error.msg})"
        ) from None
    except (ValueError, RecursionError):
        raise file.error(line, "nested too deeply, or a number is too long") from None


def _to_column(name: str, values: list[Any], options: ReadOptions, origin: Origin) -> Values:
    types = set(map(type, values)) - {type(None)}
    if types & {list, dict} and options.is_label(name):
        return lists_as_text(name, values)
    if types & {list, dict} and not options.is_text(name):
        if not options.is_used(name):
            return unread(name, len(values))
        return as_tensor(name, values, origin)
    if types == {float} or (types == {int, float} and all(abs(v) < 2**63 for v in values if type(v) is int)):
        return normalize_type(pl.Series(name, values, dtype=pl.Float64, strict=False), options, origin)
    cells = [
        None if value is None or value != value else str(value).encode(errors="replace").decode().strip()
        for value in values
    ]
    return pl.Series(name, cells, dtype=pl.String).replace("", None)
