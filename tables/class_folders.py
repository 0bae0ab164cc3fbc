"""A folder with one subfolder for each class, as a table of files and their labels."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.files import content_hash
from meritnet.protocol.text import quoted
from meritnet.tables.suffixes import TABLE_SUFFIXES
from meritnet.tables.table import Origin, Table

FILE, LABEL = "file", "label"
_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx"}
_ABOUT_THE_DATA = {"readme.txt", "license.txt", "licence.txt"}


def is_class_folder(path: Path) -> bool:
    """A folder that holds tables is not one, also if they are in subfolders. They would be sent with their labels."""
    try:
        entries = list(_visible(path))
        firsts = [next(_files_under(entry), None) for entry in entries if entry.is_dir()]
    except OSError:
        return False
    has_tables = any(map(_is_table_file, (entry for entry in entries if entry.is_file())))
    suffixes = [first.suffix.lower() for first in firsts if first]
    return len(suffixes) > 1 and not has_tables and not set(suffixes) & (set(TABLE_SUFFIXES) - {".txt"})


def _is_table_file(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and path.name.lower() not in _ABOUT_THE_DATA


def class_files(folder: Path) -> list[Path]:
    found = (path for entry in _visible(folder) if entry.is_dir() for path in _files_under(entry))
    # A table among the files may list their labels.
    examples = (path for path in found if path.suffix.lower() == ".txt" or not _is_table_file(path))
    paths = list(itertools.islice(examples, limits.MAX_CLASS_FOLDER_FILES + 1))
    if len(paths) > limits.MAX_CLASS_FOLDER_FILES:
        raise UsageError(f"{folder} holds over {limits.MAX_CLASS_FOLDER_FILES:,} files")
    return paths


def read_class_folder(folder: Path) -> Table:
    """Rows are known by their files' content, so a file stays used when it is renamed or moved to another class."""
    paths, own_name = class_files(folder), folder.resolve().name
    inside = [path.relative_to(folder) for path in paths]
    for path in inside:
        if str(path) != str(path).encode(errors="replace").decode():
            raise UsageError(f"{folder}: the name {quoted(path)} is not UTF-8; rename it")
    labels = pl.Series(LABEL, [path.parts[0] for path in inside], pl.String)
    names = pl.Series(FILE, [f"{own_name}/{path.as_posix()}" for path in inside], pl.String)
    origin = Origin(folder, np.arange(1, len(paths) + 1), "file")
    hashes = pl.Series(FILE, list(map(content_hash, paths)), pl.String)
    by_content = Table({FILE: hashes, LABEL: labels}, origin)
    return Table({FILE: names, LABEL: labels}, origin, for_keys=by_content, path_columns=[FILE])


def _visible(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name[0] not in ".~" and path.name.lower() not in _CLUTTER:
            yield path


def _files_under(folder: Path) -> Iterator[Path]:
    for path in _visible(folder):
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink():
            yield from _files_under(path)
