"""JSON Lines, or one JSON list of objects, as a table."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import fold, listed, quoted
from meritnet.tables.decoding import TextFile
from meritnet.tables.earlier_reader import MARKS_SINCE
from meritnet.tables.json_values import parse_json
from meritnet.tables.marked_cells import ENTITIES, TEXT, holds_marks, holds_spans
from meritnet.tables.table import Origin, ReadOptions, Table, Values
from meritnet.tables.type_inference import TypeInferrer
from meritnet.tables.typed_table import as_tensor, lists_as_text, normalize_type, unread

Record = tuple[str, int, Any]  # a row, after the unit and the number of its place


def read_json(file: TextFile, inferrer: TypeInferrer) -> Table:
    records = _logged(_records(file), file)
    if inferrer.options.version >= MARKS_SINCE:
        records = ((unit, number, _from_tools(row, inferrer.options)) for unit, number, row in records)
    return table_of_records(records, file.path, inferrer)


def table_of_records(
    records: Iterable[Record], path: Path, inferrer: TypeInferrer, skips_nested: bool = False
) -> Table:
    entries: dict[str, list[Any]] = {}
    names: dict[str, str] = {}  # each key's column; keys that differ only in letter case share one
    numbers: list[int] = []
    unit = "line"
    for unit, number, record in records:
        place = f"{path}, {unit} {number}"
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
    if not entries:
        raise UsageError(f"{path} is empty")
    if len(numbers) == 1 and all(isinstance(values[0], dict) for values in entries.values()):
        raise UsageError(f'{path} holds columns, not rows; in pandas, save it with orient="records"')
    origin = Origin(path, np.array(numbers), unit)
    options, columns, written = inferrer.options, dict[str, Values](), {}
    if options.version >= MARKS_SINCE and entries.keys() >= {"annotation_id", "annotator", "lead_time"}:
        _refuse_short_export(entries, path)
    labels = (values for name, values in entries.items() if options.is_label(name))
    skips_nested |= options.version >= MARKS_SINCE and (options.has_offsets or any(map(holds_spans, labels)))
    for name, values in entries.items():
        written[name.strip()] = values = values + [None] * (len(numbers) - len(values))
        is_nested = skips_nested and any(isinstance(value, list | dict) for value in values)
        is_needed = options.is_label(name) or options.is_text(name) or not options.is_used(name)
        if is_nested and options.truth and holds_marks(values):  # a model's, under any name
            columns[name.strip()] = lists_as_text(name, values)
        elif not is_nested or is_needed or _is_tensor(values, origin):
            columns[name.strip()] = _to_column(name, values, options, origin)
    if skipped := [name for name in written if name not in columns]:  # tokens, relations, comments
        inferrer.notes.append(f"its nested columns are left out: {listed(skipped)}")
    flat = {name: values for name, values in columns.items() if isinstance(values, pl.Series)}
    table = inferrer.infer_table(flat, origin)
    table.columns, table.written = columns | table.columns, written.__getitem__
    return table


def _records(file: TextFile) -> Iterator[tuple[str, int, Any]]:
    lines = enumerate(file.lines(), start=1)
    first = True
    for number, line in lines:
        if first and line.lstrip().startswith("[") and not line.lstrip()[1:].lstrip().startswith('"'):
            rows = parse_json("\n".join([line, *(rest for _, rest in lines)]), file, number)
            yield from (("row", place, record) for place, record in enumerate(rows, start=1))
        elif line.strip():
            first = False
            yield "line", number, parse_json(line, file, number)


def _logged(records: Iterable[Record], file: TextFile) -> Iterator[Record]:
    for count, record in enumerate(records, start=1):
        yield record
        if count % 50_000 == 0:
            file.log_progress(count)


def _from_tools(record: Any, options: ReadOptions) -> Any:
    """A row of spaCy or Prodigy as a plain one."""
    if _is_example(record):
        return {TEXT: record[0], **record[1]}
    if not (isinstance(record, dict) and record.keys() >= {"_input_hash", "answer"}) or not (
        options.is_label("spans") or options.has_offsets
    ):
        return record
    # Prodigy leaves out an empty list. Only what was accepted is a label.
    spans = record.get("spans", []) if record["answer"] == "accept" else None
    plain = {key: value for key, value in record.items() if key[:1] != "_" and key != "answer"}
    return dict(plain, spans=spans)


def _is_example(record: Any) -> bool:
    return isinstance(record, list) and list(map(type, record)) == [str, dict] and ENTITIES in record[1]


def _refuse_short_export(entries: dict[str, list[Any]], path: Path) -> None:
    """Its boxes are in percent, and its spans have lists of labels. With only choices, it is a plain table."""
    firsts = (cell[0] for cells in entries.values() for cell in cells if cell and isinstance(cell, list))
    if any(isinstance(first, dict) and {"labels", "rectanglelabels"} & first.keys() for first in firsts):
        raise UsageError(f"{path} is Label Studio's JSON-MIN; export the project as JSON")


def _is_tensor(values: list[Any], origin: Origin) -> bool:
    with suppress(UsageError):
        return as_tensor("", values, origin).size > 0
    return False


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
