"""Choosing the reader for a file. Its content decides the format, not its name."""

import re
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from meritnet.protocol.errors import UsageError, file_errors
from meritnet.protocol.text import fold
from meritnet.tables import earlier_reader
from meritnet.tables.class_folders import is_class_folder, read_class_folder
from meritnet.tables.decoding import UTF_8, TextFile, check_size
from meritnet.tables.delimited import DelimitedFile
from meritnet.tables.formats import ColumnFormat, TableFormat
from meritnet.tables.frames import read_frame
from meritnet.tables.ids import keyed_by_plain_ids
from meritnet.tables.json_table import read_json
from meritnet.tables.known_columns import examples_of
from meritnet.tables.labelled_files import read_labelled
from meritnet.tables.marked_cells import with_plain_marks
from meritnet.tables.source import Frame, Source
from meritnet.tables.table import BadRows, Origin, ReadOptions, Table, family
from meritnet.tables.text_table import read_delimited
from meritnet.tables.type_inference import TypeInferrer
from meritnet.tables.typed_table import read_npz, read_parquet
from meritnet.tables.workbook import read_workbook

_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*("|$)|\s*\[\s*$')
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_NO_FORMAT = ColumnFormat(type="")
_STEPS = earlier_reader.Steps(
    lambda options: options, TextFile, DelimitedFile, TypeInferrer, keyed_by_plain_ids
)
_EARLIER_STEPS = {1: earlier_reader.STEPS, 2: _STEPS._replace(options=earlier_reader.SecondOptions.like)}


def read_table(path: Source, options: ReadOptions | None = None) -> Table:
    options = options or ReadOptions()
    steps = _steps_for(options)
    options = steps.options(options)
    try:
        with file_errors(f"cannot read {path}"):
            table = read_frame(path, options) if isinstance(path, Frame) else _read(path, options)
    except MemoryError:
        raise UsageError(f"{path} does not fit in this machine's memory; use fewer rows or columns") from None
    if table.for_keys is None:
        table.for_keys = steps.table_for_keys(table, options)
    table.format = options.format and _updated_format(table, options, options.format)
    if options.version < earlier_reader.MARKS_SINCE:
        return replace(table, written=None)
    with file_errors(f"cannot read {path}"):
        return with_plain_marks(table, options)


def infer_type(name: str, cells: pl.Series, options: ReadOptions, origin: Origin) -> pl.Series:
    """One text column as numbers, booleans or dates, if its cells are that. "1.234" has a decimal point."""
    steps = _steps_for(options)
    return steps.inferrer(steps.options(options)).infer_table({name: cells}, origin).series(name)


def _steps_for(options: ReadOptions) -> earlier_reader.Steps:
    return _EARLIER_STEPS.get(options.version, _STEPS)


def _updated_format(table: Table, options: ReadOptions, known: TableFormat) -> TableFormat:
    """What was known, with what this reading has added. An empty or missing column changes nothing."""
    found, columns = table.format or TableFormat(), dict(known.columns)
    is_same_dialect = found.separator == known.separator
    for name, values in table.columns.items():
        kind, column = family(values), found.columns.get(key := fold(name))
        is_typed = kind in ("numbers", "booleans", "dates")
        if not (column or is_typed) or kind == "empty" or options.is_text(name) or not options.is_used(name):
            continue
        if column and kind == "text" and key not in columns:  # there is nothing to add to it
            columns[key] = column
            continue
        point = "." if isinstance(values, pl.Series) and values.dtype.is_float() else None
        new, old = column or _NO_FORMAT, columns.get(key, _NO_FORMAT)
        earlier = old.convention if is_same_dialect and old.type == kind else None
        columns[key] = ColumnFormat(
            type=new.type or kind,
            convention=(column.convention if column else point) or earlier,
            has_thousands_mark=new.has_thousands_mark or old.has_thousands_mark,
            examples=(examples_of(values) if kind in ("numbers", "dates") else []) or old.examples,
            missing_words=new.missing_words,
        )
    return TableFormat(
        columns=columns,
        separator=found.separator if len(table) else known.separator,
        encoding=found.encoding or known.encoding,
        index_column=table.index_column or known.index_column,
    )


def _read(path: Path, options: ReadOptions) -> Table:
    if path.is_dir():
        if not is_class_folder(path):
            raise UsageError(
                f"{path} is not a regular file, nor a folder that has only one subfolder of files for each class"
            )
        return read_class_folder(path)
    if path.exists() and not path.is_file():
        raise UsageError(f"{path} is not a regular file")
    with path.open("rb") as raw:
        start = raw.read(4)
    check_size(path, path.stat().st_size)
    if start == b"PAR1":
        return read_parquet(path, options)
    if start == b"\x93NUM":
        way_out = "save it under a column's name, with numpy.savez(path, name=array)"
        raise UsageError(f"{path} is a lone array; {way_out}")
    if start == _OLD_WORKBOOK:
        return read_workbook(path, _steps_for(options).inferrer(options))
    if start in (b"PK\x03\x04", b"PK\x05\x06"):
        return _read_archive(path, options)
    return _read_text(path, options)


def _read_text(path: Path, options: ReadOptions) -> Table:
    known, steps = options.format, _steps_for(options)
    encoding = (known.encoding or UTF_8) if known and known.columns else None
    file = steps.text_file(path, options.complete_last_lines, encoding)
    inferrer = steps.inferrer(options)
    if (
        options.version >= earlier_reader.MARKS_SINCE
        and (labelled := read_labelled(file, inferrer)) is not None
    ):
        return labelled
    first = next((line for line in file.lines() if line.strip()), "")
    is_json = _JSON_START.match(first) or {".jsonl", ".ndjson", ".json"} & set(path.suffixes)
    table = (
        read_json(file, inferrer)
        if is_json
        else read_delimited(steps.delimited_file(file, options), inferrer)
    )
    table.last_line_hash, table.skipped_last_line = file.last_line_hash, file.skipped_last_line
    if table.format and not file.is_ascii:
        table.format = table.format.model_copy(update={"encoding": file.encoding})
    if lines := sorted(file.foreign_lines):
        problem = "it is in another encoding than the rest of the file; save the whole file as UTF-8"
        if table.origin.unit != "line" or not len(table) or lines[0] < table.origin.numbers[0]:
            raise file.error(lines[0], problem)
        rows = np.unique(np.searchsorted(table.origin.numbers, lines, side="right") - 1)
        table.bad_rows.append(BadRows(rows, None, problem))
    return table


def _read_archive(path: Path, options: ReadOptions) -> Table:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except zipfile.BadZipFile:
        raise UsageError(f"{path} is a damaged or incomplete workbook or npz file") from None
    check_size(path, sum(member.file_size for member in members))
    if all(member.filename.endswith(".npy") for member in members):
        return read_npz(path, options)
    if not any(member.filename.startswith(("xl/", "content.xml")) for member in members):
        raise UsageError(f"{path} is a zip archive; unpack it, and name the table inside")
    return read_workbook(path, _steps_for(options).inferrer(options))
