"""Choosing the reader for a file. Its content decides the format, not its name."""

import re
import zipfile
from pathlib import Path

from meritnet.protocol.errors import UsageError, file_errors
from meritnet.tables.decoding import TextFile, check_size
from meritnet.tables.json_table import read_json
from meritnet.tables.table import ReadOptions, Table
from meritnet.tables.text_table import read_delimited
from meritnet.tables.typed_table import read_npz, read_parquet
from meritnet.tables.workbook import read_workbook

_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*("|$)|\s*\[\s*$')
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"


def read_table(path: Path, options: ReadOptions | None = None) -> Table:
    with file_errors(f"cannot read {path}"):
        return _read(path, options or ReadOptions())


def _read(path: Path, options: ReadOptions) -> Table:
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
        return read_workbook(path, options)
    if start in (b"PK\x03\x04", b"PK\x05\x06"):
        return _read_archive(path, options)
    file = TextFile(path, options.complete_last_lines)
    first = next((line for line in file.lines() if line.strip()), "")
    is_json = _JSON_START.match(first) or {".jsonl", ".ndjson", ".json"} & set(path.suffixes)
    table = read_json(file, options) if is_json else read_delimited(file, options)
    table.last_line_hash, table.skipped_last_line = file.last_line_hash, file.skipped_last_line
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
    return read_workbook(path, options)
