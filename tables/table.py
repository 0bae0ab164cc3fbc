"""A table as it was read, whatever its file's format."""

import difflib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, fold, listed, quoted
from meritnet.tables import embedded_files
from meritnet.tables.formats import ColumnFormat, TableFormat
from meritnet.tables.source import Source

Values = pl.Series | NDArray[Any]  # an array only for a tensor
# Row keys are made from the values as read. So a rule that changes a value needs a new version of the reader,
# and a task keeps the version that it began with. See `earlier_reader.py`.
READER_VERSION = 3
MOSTLY = 0.8  # if this share of a column is numbers or dates, its other cells are taken to be mistakes


def first_true(mask: pl.Series) -> int:
    return int(mask.arg_true()[0])


def without_nulls(cells: pl.Series) -> pl.Series:
    return cells.drop_nulls() if cells.has_nulls() else cells  # the test is far quicker than the call


@dataclass(frozen=True)
class Catalog:
    """What a COCO file lists."""

    images: Sequence[str]  # their ids
    categories: Mapping[str, str]  # their names, by id
    ranks: Mapping[
        str, int
    ]  # of the images, by id. COCO's own tool sorts them, which decides between equal scores


@dataclass(frozen=True)
class AboutTruth:
    """What a file of predictions may leave unsaid."""

    labels: Sequence[str] = ()
    catalog: Catalog | None = None


@dataclass(frozen=True)
class ReadOptions:
    text: Collection[str] = ()  # columns to keep exactly as written, such as ids
    files: Collection[str] = ()  # those of `text` that hold files or their paths
    labels: Collection[str] = ()  # columns that may mix numbers and words
    expect: Collection[str] = ()  # more column names that help to find the header
    is_header: Callable[[list[str]], bool] | None = None  # knows a first record of numbers to be the header
    labels_only: bool = False  # only `labels` are used, so nothing in another column is an error
    # For a file that may grow, where a last line without a line end may be half written.
    # Such a line is read only if its `Table.last_line_hash` is listed here. With None, it is always read.
    complete_last_lines: Collection[str] | None = None
    missing: Sequence[str] | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    classes: Collection[str] = ()  # values of `labels`, even among numbers, and even a word such as "none"
    # How the file was read before; empty the first time. With None, no format is worked out.
    format: TableFormat | None = None
    is_new_file: bool = False  # whether `format` is that of other files
    version: int = READER_VERSION
    has_offsets: bool = False  # whether texts must stay as written, also if no label shows a span
    truth: AboutTruth | None = None  # set just if the file holds predictions

    titles_may_name_columns: ClassVar[bool] = True

    @cached_property
    def _texts(self) -> set[str]:
        return set(map(fold, self.text))

    def is_text(self, column: str) -> bool:
        return bool(self.text) and fold(column) in self._texts

    def is_label(self, column: str) -> bool:
        return fold(column) in map(fold, self.labels)

    def missing_in(self, column: str) -> Sequence[str]:
        """A column that is kept as written has no words for a missing value, unless it holds labels."""
        has_words = not self.is_text(column) or self.is_label(column)
        return self.missing or () if has_words else ()

    def classes_in(self, column: str) -> Collection[str]:
        return set(map(fold, self.classes)) if self.classes and self.is_label(column) else ()

    def may_hold_files(self, column: str, is_binary: bool) -> bool:
        """Plain bytes in a column of `text` may be ids."""
        return not (is_binary and self.is_text(column)) or fold(column) in map(fold, self.files)

    def is_used(self, column: str) -> bool:
        return not self.labels_only or self.is_label(column)

    def known_format(self, column: str) -> ColumnFormat | None:
        columns = self.format.columns if self.format else {}
        return columns.get(fold(column)) if columns and self.is_used(column) else None

    @property
    def known_names(self) -> frozenset[str]:
        names = (*self.text, *self.labels, *self.expect, *(self.format.columns if self.format else ()))
        return frozenset(fold(name) for name in names if not name.isdigit())


@dataclass(frozen=True)
class Origin:
    """Where each row is in its file, for error messages."""

    path: Source
    numbers: NDArray[np.integer[Any]]
    unit: str = "line"
    parts: tuple[tuple["Origin", int], ...] = ()  # for a folder: each file's origin and number of rows
    kept: NDArray[np.intp] | None = None  # if rows were left out: each remaining row's place among all

    def places(self, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        return rows if self.kept is None else self.kept[rows]

    def file_places(self) -> NDArray[np.intp]:
        """For each row, the place of its file among `parts`."""
        ends = np.cumsum([rows for _, rows in self.parts])
        return np.searchsorted(ends, self.places(np.arange(len(self.numbers))), side="right")

    def of(self, row: int, column: str | None = None) -> str:
        among_all = row if self.kept is None else self.kept[row]
        for origin, rows in self.parts:
            if among_all < rows:
                return origin.of(among_all, column)
            among_all -= rows
        place = f"{self.path}, {self.unit} {self.numbers[row]}"
        return f"{place}, column {quoted(column)}" if column else place

    def error(self, row: int, column: str | None, problem: str) -> UsageError:
        return UsageError(f"{self.of(row, column)}: {problem}")


@dataclass(frozen=True)
class BadRows:
    """Rows that cannot be used, though the rest of their table can."""

    rows: NDArray[np.intp]
    column: str | None
    problem: str  # of the first of them

    def describe(self, origin: Origin) -> str:
        first = f"{origin.of(self.rows[0], self.column)}: {self.problem}. That row is left out"
        others = [origin.of(row).removeprefix(f"{origin.path}, ") for row in self.rows[1:4]]
        more = "; ".join(others) + "; …" * (len(self.rows) > 4)
        return f"{first}, with {counted(len(self.rows) - 1, 'other')} ({more})" if others else first


@dataclass
class Table:
    columns: dict[str, Values]
    origin: Origin
    index_column: str | None = None  # unnamed row numbers, which are no feature
    has_header: bool = True
    notes: list[str] = field(default_factory=list)  # every reading that the user might not expect
    kept_missing_words: bool = False  # whether a word such as "NA" was read as a value, for lack of `missing`
    last_line_hash: str | None = None  # set if the file's last line has no line end
    skipped_last_line: bool = False  # whether that line was left out, because it may be half written
    format: TableFormat | None = None  # if the options asked for it
    bad_rows: list[BadRows] = field(default_factory=list)  # that contradict the known format
    warnings: list[str] = field(default_factory=list)  # about rows that have been left out
    # The same rows as row keys see them, if that differs: under an earlier `missing`, or with files by content.
    for_keys: "Table | None" = None
    path_columns: list[str] = field(default_factory=list)  # that the format itself says are paths of files
    date_formats: dict[str, str] = field(default_factory=dict)  # how columns of dates are spelt, for strftime
    answer_column: str | None = None  # that the format itself says holds the labels or the predictions
    annotators: list[str] = field(default_factory=list)  # further columns that can be asked for
    catalog: Catalog | None = None
    written: Callable[[str], list[Any]] | None = (
        None  # a column's cells before trimming; only inside the reader
    )

    def __len__(self) -> int:
        return len(self.origin.numbers)

    @property
    def path(self) -> Source:
        return self.origin.path

    @property
    def keyed(self) -> "Table":
        """The table that row keys are made from."""
        return self.for_keys or self

    @property
    def folder(self) -> Path:
        """Where the paths in a `files` column start."""
        if self.origin.parts and isinstance(self.path, Path):
            return self.path
        return self.path.resolve().parent if self.path.is_dir() else self.path.parent

    def error(self, problem: str) -> UsageError:
        return UsageError(f"{self.path}: {problem}")

    def subset(self, rows: NDArray[np.intp], path: Source) -> "Table":
        """These rows, as if they had been read from a clean file at `path`."""
        columns = {name: values[rows] for name, values in self.columns.items() if name != self.index_column}
        return Table(columns, Origin(path, np.arange(2, len(rows) + 2)), date_formats=self.date_formats)

    def without(self, bad_rows: Sequence[BadRows]) -> "Table":
        if not bad_rows:
            return self
        kept = np.delete(np.arange(len(self)), np.concatenate([bad.rows for bad in bad_rows]))
        return replace(
            self,
            columns={name: values[kept] for name, values in self.columns.items()},
            origin=replace(self.origin, numbers=self.origin.numbers[kept], kept=self.origin.places(kept)),
            bad_rows=[],
            warnings=[*self.warnings, *(bad.describe(self.origin) for bad in bad_rows)],
            for_keys=None if self.for_keys is None else self.for_keys.without(bad_rows),
        )

    def match(self, name: str) -> str | None:
        """The column that `name` means, in whatever letter case."""
        if name in self.columns:
            return name
        matches = [column for column in self.columns if fold(column) == fold(name)]
        if len(matches) > 1:
            raise self.error(f"{quoted(name)} could mean {listed(matches)}; match the letter case")
        return matches[0] if matches else None

    def find(self, name: str, role: str) -> str:
        if (column := self.match(name)) is not None:
            return column
        close = difflib.get_close_matches(name, self.columns, 1)
        hint = f"did you mean {quoted(close[0])}?" if close else f"its columns are {listed(self.columns, 15)}"
        if "," in name and all(self.match(part.strip()) for part in name.split(",")):
            hint = "name each column by itself: repeat the option, or write a list"
        raise UsageError(f"{self.path} has no column {quoted(name)} for the {role}; {hint}")

    def series(self, column: str) -> pl.Series:
        values = self.columns[column]
        if not isinstance(values, pl.Series):
            raise self.error(f"column {quoted(column)} must hold one value a row, not {values.shape[1:]}")
        return values

    def take(self, column: str, rows: NDArray[np.intp]) -> NDArray[Any]:
        """Some rows of a column. Their type follows from the whole column, so it is the same in every round."""
        values = self.columns[column]
        if not isinstance(values, pl.Series):
            return values[rows]
        if values.dtype.is_numeric() and values.n_chunks() == 1 and not values.has_nulls():
            return values.to_numpy()[rows]  # a view, and much quicker to call than `gather`
        part = values[rows]
        if values.dtype == embedded_files.DTYPE:
            return embedded_files.to_array(part)
        if values.dtype.is_temporal():
            return part.cast(pl.Datetime("us")).to_numpy()
        if values.dtype.is_integer() and values.has_nulls():
            return part.cast(pl.Float64).to_numpy()
        if values.dtype == pl.String or (values.dtype == pl.Boolean and values.has_nulls()):
            return np.array(part.to_list(), dtype=object)
        return part.to_numpy()


def family(values: Values) -> str:
    if not isinstance(values, pl.Series):
        return "tensors"
    if not values.count():
        return "empty"
    dtype = values.dtype
    if isinstance(dtype, pl.Struct) and dtype == embedded_files.DTYPE:
        return "files"
    return _family_of(type(dtype))


@cache
def _family_of(dtype: type[pl.DataType]) -> str:
    if dtype.is_numeric():
        return "numbers"
    if dtype.is_temporal():
        return "dates"
    return "booleans" if dtype is pl.Boolean else "text"
