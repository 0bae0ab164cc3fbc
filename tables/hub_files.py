"""The hubverse's long format: a row for each quantile, beside columns that say what the forecast is about."""

import csv
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import fold, quoted
from meritnet.protocol.wire.columns import Array
from meritnet.tables.column_profiles import MISSING_WORDS
from meritnet.tables.decoding import TextFile, check_size
from meritnet.tables.filters import Where, keep_where
from meritnet.tables.layout import MAX_TITLE_RECORDS
from meritnet.tables.long_tables import MAX_CELLS
from meritnet.tables.reader import read_table
from meritnet.tables.source import Frame, Source
from meritnet.tables.table import Origin, ReadOptions, Table, first_true

TYPE, LEVEL, VALUE = OUTPUT_COLUMNS = ("output_type", "output_type_id", "value")
MODEL, TARGET, QUANTILE = "model_id", "target", "quantile"
LEVEL_DIGITS = 6  # so that 0.15000000000000002 is 0.15, also in single precision
_HEADER_BYTES = 64 * limits.KB


@dataclass(frozen=True)
class HubFile:
    about: pl.DataFrame  # a row for each forecast, as text, under folded names
    levels: list[float]
    values: Array  # a row for each forecast. NaN if it lacks the level, or has two values for it

    def at_levels(self, levels: Sequence[float]) -> Array:
        places = {level: place for place, level in enumerate(self.levels)}
        padded = np.column_stack([self.values, np.full(len(self.values), np.nan)])
        return padded[:, [places.get(round(level, LEVEL_DIGITS), -1) for level in levels]]


def column_names(source: Source, word: str = LEVEL) -> list[str]:
    """Folded, from a quick look that never fails. There may be none, unless one of them has this word in it."""
    if not isinstance(source, Path):
        content = source.content
        return [fold(str(name)) for name in getattr(content, "columns", content)]
    with suppress(OSError, UsageError, csv.Error, pl.exceptions.PolarsError):
        if not source.is_file():
            return []
        with source.open("rb") as file:
            start = file.read(_HEADER_BYTES)
            if start.startswith(b"PAR1"):
                file.seek(0)
                return list(map(fold, pl.read_parquet_schema(file)))
        if word.encode() in start:
            lines = start.decode("utf-8-sig", "replace").splitlines()
        else:  # it may be packed, or in another encoding
            lines = list(islice(TextFile(source).lines(), MAX_TITLE_RECORDS))
        line = next((line for line in lines[:MAX_TITLE_RECORDS] if word in fold(line)), "")
        return [fold(name) for name in next(csv.reader([line], delimiter=max(",;\t|", key=line.count)), [])]
    return []


def is_hub_file(source: Source) -> bool:
    return set(OUTPUT_COLUMNS) <= set(column_names(source))


def read_hub_file(source: Source, where: Where) -> HubFile:
    """Only its quantiles."""
    table = _read_plain_csv(source) or _read_any(source)
    kind, level, value = (table.find(name, "hubverse's format") for name in OUTPUT_COLUMNS)
    if not len(table):
        raise UsageError(f"{source} has a header but no rows")
    if (is_cut := table.series(kind).is_null()).any():
        raise table.origin.error(first_true(is_cut), kind, "it is empty, so the line may be cut off")
    table = keep_where(table, {**where, TYPE: [QUANTILE]})
    values, levels = _numbers(table, value), _numbers(table, level).round(LEVEL_DIGITS)
    if (wrong := ~((levels > 0) & (levels < 1))).any():
        raise table.origin.error(int(wrong.argmax()), level, "a quantile's level must be between 0 and 1")
    if (model := table.match(MODEL)) and table.series(model).n_unique() > 1:
        raise table.error(f"it has several values of {MODEL}, or an empty one; name it outside any folder")
    names = [name for name in table.columns if name not in (kind, level, value, table.index_column)]
    if not names:
        raise table.error("no column says what its forecasts are about")
    about = pl.DataFrame({fold(name): table.series(name).cast(pl.String) for name in names})
    groups = about.with_row_index(VALUE).select(pl.first(VALUE).over(about.columns))[VALUE].to_numpy()
    firsts, rows = np.unique(groups, return_inverse=True)
    known, columns = np.unique(levels, return_inverse=True)
    if len(firsts) * len(known) > MAX_CELLS:
        raise table.error(f"with a column for each level, it would have over {MAX_CELLS:,} cells")
    wide = np.full((len(firsts), len(known)), np.nan)
    wide[rows, columns] = values
    differs = wide[rows, columns] != values
    wide[rows[differs], columns[differs]] = np.nan
    return HubFile(about[firsts], known.tolist(), wide)


def split_by_model(source: Source) -> dict[str, Frame]:
    """A hub's collected table has several models. Empty for any other."""
    if not {MODEL, *OUTPUT_COLUMNS} <= set(column_names(source)):
        return {}
    table = _read_plain_csv(source) or _read_any(source)
    frame = pl.DataFrame({name: table.series(name) for name in table.columns if name != table.index_column})
    if (names := table.series(model := table.find(MODEL, "models"))).has_nulls():
        raise table.origin.error(first_true(names.is_null()), model, "the model's name is empty")
    parts = frame.partition_by(model, as_dict=True, include_key=False)
    return {
        str(name): Frame(f"{name} in {source}", part) for (name,), part in parts.items() if len(parts) > 1
    }


def _read_plain_csv(source: Source) -> Table | None:
    """A season has a thousand files, and nearly all are plain. The careful reader takes the others."""
    if not isinstance(source, Path):
        return None
    with suppress(OSError, pl.exceptions.PolarsError):
        check_size(source, source.stat().st_size)
        content = source.read_bytes().removeprefix(b"\xef\xbb\xbf")
        header = content[:_HEADER_BYTES].partition(b"\n")[0].strip().replace(b'"', b"")
        names = header.split(b",")
        if all(name.replace(b"_", b"").isalnum() for name in names) and len(set(names)) == len(names) > 3:
            frame = pl.read_csv(content, infer_schema=False)
            is_even = content.count(b",") == (len(frame) + 1) * (len(names) - 1)
            has_blank_rows = all(frame.null_count().row(0))
            if is_even and not has_blank_rows and b", " not in content and b" ," not in content:
                return Table({**frame.to_dict()}, Origin(source, np.arange(2, len(frame) + 2)))
    return None


def _read_any(source: Source) -> Table:
    texts = [name for name in column_names(source) if name not in (LEVEL, VALUE)]
    options = ReadOptions(text=texts, labels=[LEVEL, VALUE], expect=OUTPUT_COLUMNS, labels_only=True)
    return read_table(source, options)


def _numbers(table: Table, name: str) -> Array:
    cells = table.series(name)
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() > cells.null_count():
        texts = cells.cast(pl.String).str.strip_chars().str.to_lowercase()
        numbers = texts.str.replace(r"^0,", "0.").cast(pl.Float64, strict=False)
        if (wrong := numbers.is_null() & ~texts.is_in(["", *MISSING_WORDS]).fill_null(True)).any():
            row = first_true(wrong)
            raise table.origin.error(row, name, f"{quoted(cells[row])} is text, and a number is wanted")
    return numbers.to_numpy()
