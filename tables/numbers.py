"""Numbers as people and spreadsheets write them."""

import math
import re

import numpy as np
import polars as pl

from meritnet.tables.column_batches import ColumnBatch, Flags

EITHER = ""  # in place of a decimal mark, if both marks give the same numbers
OTHER_MARK = {".": ",", ",": "."}
_THOUSANDS = {".": "[, '’\u00a0\u202f\u2009]", ",": "[. '’\u00a0\u202f\u2009]"}  # by decimal mark
_CURRENCY = r"^([-+]?)[$€£¥]\s*|\s*[$€£¥]$"
_IDENTIFIER = r"^[-+]?(?:0[0-9]|[0-9]{19,}$)"  # a leading zero, or more digits than a number keeps
_MAYBE_THOUSANDS = r"^[-+]?(?:\d{1,3}|[1-9]\d{0,2}\.\d{3})$"
_HAS_DIGIT = re.compile("(?i)[0-9]|inf").search


def _pattern(mark: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{_THOUSANDS[mark]}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})"
    number = rf"(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?"
    return f"(?i)^[-+]?(?:{number}|inf|infinity)$".replace(r"\d", "[0-9]")


_PATTERNS = {mark: _pattern(mark) for mark in ".,"}


def read_plain(batch: ColumnBatch) -> list[pl.Series | None]:
    """Each column's numbers, if they are written as a program writes them and can mean nothing else."""
    columns, head = _cast_columns(batch), batch.head(20)
    if all(values is None for values in columns):
        return columns
    are_ids = batch.any(batch.cells.str.contains(_IDENTIFIER))
    doubts = np.array([values is not None and values.dtype == pl.Float64 for values in columns])
    for part in (head, batch):
        if doubts.any():
            doubts &= part.all(part.cells.str.contains(_MAYBE_THOUSANDS))
    return [None if is_other else values for values, is_other in zip(columns, are_ids | doubts, strict=True)]


def read_formatted(batch: ColumnBatch, decimal: str | None) -> list[dict[str, pl.Series]]:
    """For each column, every way of reading all its cells as numbers, by decimal mark."""
    readings: list[dict[str, pl.Series]] = [{} for _ in range(batch.width)]
    head = batch.head(20)
    if not head.all(looks_like_number(head.cells)).any():
        return readings
    bare = _strip_symbols(batch.cells)
    may_be = batch.any(batch.cells.is_not_null()) & ~batch.any(bare.str.contains(_IDENTIFIER))
    for mark in decimal or ".,":
        if (fits := may_be & batch.all(bare.str.contains(_PATTERNS[mark]))).any():
            columns = _cast_columns(batch.of(_digits(bare, batch.cells, mark)))
            for own, values, ok in zip(readings, columns, fits, strict=True):
                if ok and values is not None:
                    own[mark] = values
    return [{EITHER: own["."]} if len(own) == 2 and not differences(own).any() else own for own in readings]


def differences(readings: dict[str, pl.Series]) -> Flags:
    """The rows in which the two decimal marks give different numbers."""
    point, comma = readings["."].to_numpy(), readings[","].to_numpy()
    return np.asarray((point != comma) & ~np.isnan(point))


def read_each(cells: pl.Series, mark: str, *, thousands: bool) -> pl.Series:
    """With null for each cell that is no number under this decimal mark.

    Without `thousands`, that includes a cell such as "2,500", which would be 2.5 under the other mark.
    """
    bare = _strip_symbols(cells)
    fits = bare.str.contains(_PATTERNS[mark]) & ~bare.str.contains(_IDENTIFIER)
    if not thousands:
        fits &= ~bare.str.contains(rf"^[-+]?[0-9]{{1,3}}[{OTHER_MARK[mark]}][0-9]{{3}}$")
    fitting = bare.set(~fits.fill_null(False), None)
    digits = _digits(fitting, cells, mark)
    [values] = _cast_columns(ColumnBatch(digits))
    return digits.cast(pl.Float64, strict=False) if values is None else values


def looks_like_number(cells: pl.Series) -> pl.Series:
    bare = _strip_symbols(cells)
    return bare.str.contains(_PATTERNS["."]) | bare.str.contains(_PATTERNS[","])


def are_words(cells: pl.Series) -> bool:
    """A quick test for a few cells: some are filled, and none can be a number."""
    return bool(cells.count()) and not _HAS_DIGIT("".join(filter(None, cells.to_list())))


def conflicting_rows(cells: pl.Series) -> tuple[int, int] | None:
    """Two rows that need different decimal marks, if there are any. The rarer mark comes second."""
    bare = _strip_symbols(cells)
    misfits = sorted(((~bare.str.contains(pattern)).arg_true() for pattern in _PATTERNS.values()), key=len)
    return (misfits[1][0], misfits[0][0]) if len(misfits[0]) else None


def _strip_symbols(cells: pl.Series) -> pl.Series:
    if not cells.str.contains("[−($€£¥%]").any():
        return cells
    signed = cells.str.replace_all("−", "-", literal=True).str.replace(r"^\((.*)\)$", "-${1}")
    return signed.str.replace(_CURRENCY, "${1}").str.replace(r"\s*%$", "")


def _digits(bare: pl.Series, cells: pl.Series, mark: str) -> pl.Series:
    """The numbers as a program would write them."""
    digits = bare.str.replace_all(_THOUSANDS[mark], "").str.replace(",", ".", literal=True)
    percent = cells.str.ends_with("%").fill_null(False)
    return (digits + "e-2").zip_with(percent, digits) if percent.any() else digits


def _cast_columns(batch: ColumnBatch) -> list[pl.Series | None]:
    """As whole numbers where they all are, else as floats."""
    columns: list[pl.Series | None] = [None] * batch.width
    head, left = batch.head(20), np.ones(batch.width, bool)
    for dtype in (pl.Int64, pl.Float64):
        if (left & head.kept_in(head.cells.cast(dtype, strict=False))).any():
            values = batch.cells.cast(dtype, strict=False)
            fits = left & batch.kept_in(values)
            typed = batch.of(values.fill_nan(None) if math.isnan(values.sum()) else values)
            for place in np.flatnonzero(fits).tolist():
                columns[place] = typed.column(place)
            left &= ~fits
    return columns
