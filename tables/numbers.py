"""Numbers as people and spreadsheets write them."""

import math
import re

import polars as pl

EITHER = ""  # in place of a decimal mark, if both marks give the same numbers
OTHER_MARK = {".": ",", ",": "."}
_THOUSANDS = {".": "[, '’\u00a0\u202f\u2009]", ",": "[. '’\u00a0\u202f\u2009]"}  # by decimal mark
_CURRENCY = r"^([-+]?)[$€£¥]\s*|\s*[$€£¥]$"
_IDENTIFIER = r"^[-+]?(?:0[0-9]|[0-9]{19,}$)"  # a leading zero, or more digits than a number keeps
_MAYBE_THOUSANDS = r"^[-+]?(?:\d{1,3}|[1-9]\d{0,2}\.\d{3})$"
_IS_IDENTIFIER, _MAY_BE_THOUSANDS = re.compile(_IDENTIFIER).match, re.compile(_MAYBE_THOUSANDS).match
_HAS_DIGIT = re.compile("(?i)[0-9]|inf").search
# A Polars expression costs as much as this many cells do in Python, which matters with thousands of columns.
FEW_CELLS = 100


def _pattern(mark: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{_THOUSANDS[mark]}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})"
    number = rf"(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?"
    return f"(?i)^[-+]?(?:{number}|inf|infinity)$".replace(r"\d", "[0-9]")


_PATTERNS = {mark: _pattern(mark) for mark in ".,"}


def read_plain(cells: pl.Series) -> pl.Series | None:
    """The numbers, if they are written as a program writes them and can mean nothing else."""
    values = _cast(cells)
    if values is None:
        return None
    head, rest = list(filter(None, cells[:FEW_CELLS].to_list())), cells[FEW_CELLS:]
    if any(map(_IS_IDENTIFIER, head)) or (len(rest) and rest.str.contains(_IDENTIFIER).any()):
        return None
    is_doubtful = values.dtype == pl.Float64 and all(map(_MAY_BE_THOUSANDS, head))
    return None if is_doubtful and (not len(rest) or rest.str.contains(_MAYBE_THOUSANDS).all()) else values


def read_formatted(cells: pl.Series, decimal: str | None) -> dict[str, pl.Series]:
    """Every way of reading all the cells as numbers, by decimal mark."""
    if are_words(cells[:20]) or not looks_like_number(cells.drop_nulls()[:20]).all():
        return {}
    bare = _strip_symbols(cells)
    if bare.str.contains(_IDENTIFIER).any():
        return {}
    readings = {}
    for mark in decimal or ".,":
        fits = bare.str.contains(_PATTERNS[mark]).all()
        if fits and (values := _cast(_digits(bare, cells, mark))) is not None:
            readings[mark] = values
    if len(readings) == 2 and (readings["."] == readings[","]).all():
        return {EITHER: readings["."]}
    return readings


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
    values = _cast(digits)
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


def _cast(cells: pl.Series) -> pl.Series | None:
    for dtype in (pl.Int64, pl.Float64):
        if cells[:20].cast(dtype, strict=False).null_count() == cells[:20].null_count():
            values = cells.cast(dtype, strict=False)
            if values.null_count() == cells.null_count():
                return values.fill_nan(None) if math.isnan(values.sum()) else values
    return None
