"""What versions 1 and 2 of the reader did differently. A task that began with one keeps it.

So its rows keep their keys, and its labels their meaning.
"""

import dataclasses
import math
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

import polars as pl

from meritnet.tables.dates import SHAPES, DateParser, Readings, mostly_have_shapes, read_shapes
from meritnet.tables.decoding import TextFile
from meritnet.tables.delimited import DelimitedFile
from meritnet.tables.table import ReadOptions, Table
from meritnet.tables.type_inference import TypeInferrer

EXACT_TAGS_SINCE = 3  # before it, tags that spell the same number were one
MARKS_SINCE = 3  # before it, spans and boxes were text like any other, and their formats were unknown


class Steps(NamedTuple):
    """Those parts of reading that differ between versions."""

    options: Callable[[ReadOptions], ReadOptions]
    text_file: type[TextFile]
    delimited_file: type[DelimitedFile]
    inferrer: type[TypeInferrer]
    table_for_keys: Callable[[Table, ReadOptions], Table | None]


class SecondOptions(ReadOptions):
    @classmethod
    def like(cls, options: ReadOptions) -> ReadOptions:
        return cls(**{field.name: getattr(options, field.name) for field in dataclasses.fields(options)})

    def classes_in(self, column: str) -> Collection[str]:
        """A word such as "none" could be missing even if it was listed as a class."""
        return ()


class _Options(SecondOptions):
    titles_may_name_columns = False

    def missing_in(self, column: str) -> Sequence[str]:
        return () if self.is_text(column) else super().missing_in(column)

    def may_hold_files(self, column: str, is_binary: bool) -> bool:
        return not self.is_text(column)


class _TextFile(TextFile):
    max_gzip_ratio = math.inf


class _DelimitedFile(DelimitedFile):
    def has_aligned_columns(self, head: list[str], known_names: frozenset[str]) -> bool:
        return False

    def are_whole_rows(self, lines: list[str]) -> bool:
        return False

    def without_padding(self, line: str, is_inside_cell: bool) -> str:
        """It also took the spaces from after a doubled quote inside a cell."""
        return re.sub(f'"((?:[^"]|"")*)" +(?={re.escape(self.separator)}|$)', r'"\1"', line)


class _DateParser(DateParser):
    def shapes_in(self, head: list[str]) -> tuple[str, ...]:
        """A new column had only one."""
        return next(((shape,) for shape in SHAPES if mostly_have_shapes(head, [shape])), ())

    def read(self, cells: pl.Series, shapes: Iterable[str], is_month_first: bool) -> Readings:
        """The word "Sept" was no month, and 01.02.2027 always had the day first."""
        return read_shapes(cells, shapes, is_month_first=False)


class _Inferrer(TypeInferrer):
    date_parser = _DateParser

    def without_missing_numbers(self, values: pl.Series) -> pl.Series:
        """A number under `missing` counted only as it was spelt there."""
        return values


# Row keys were made from the ids as they are written, so 1461.0 was not 1461.
STEPS = Steps(_Options.like, _TextFile, _DelimitedFile, _Inferrer, lambda table, options: None)
