"""Numbers as people and spreadsheets write them."""

import polars as pl

EITHER = ""  # the reading of a column for which the decimal mark makes no difference
_GAPS = " '’\u00a0\u202f\u2009"
_CURRENCY = r"^([-+]?)[$€£¥]\s*|\s*[$€£¥]$"
_CODE = r"^[-+]?(?:0[0-9]|[0-9]{19,}$)"  # a leading zero, or more digits than a number keeps
_GROUPED_BY_POINTS = r"^[-+]?(?:\d{1,3}|[1-9]\d{0,2}\.\d{3})$"


def _pattern(mark: str) -> str:
    gap = f"[{_GAPS}{',' if mark == '.' else '.'}]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{gap}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})"
    return rf"(?i)^[-+]?(?:(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?|inf|infinity)$".replace(
        r"\d", "[0-9]"
    )


_PATTERNS = {mark: _pattern(mark) for mark in ".,"}


def read_plain(cells: pl.Series) -> pl.Series | None:
    """The numbers, if they are written as a program writes them and can mean nothing else."""
    values = _cast(cells)
    if values is None or cells.str.contains(_CODE).any():
        return None
    if values.dtype == pl.Float64 and all(
        part.str.contains(_GROUPED_BY_POINTS).all() for part in (cells[:20], cells)
    ):
        return None
    return values


def read_formatted(cells: pl.Series, decimal: str | None) -> dict[str, pl.Series]:
    """Every way of reading all the cells as numbers, by decimal mark."""
    if not looks_like_number(cells.drop_nulls()[:20]).all():
        return {}
    bare = _bare(cells)
    if bare.str.contains(_CODE).any():
        return {}
    readings = {}
    for mark in decimal or ".,":
        if bare.str.contains(_PATTERNS[mark]).all():
            digits = bare.str.replace_all(f"[{_GAPS}{',' if mark == '.' else '.'}]", "").str.replace(
                ",", ".", literal=True
            )
            if (values := _cast(_scale_percentages(digits, cells))) is not None:
                readings[mark] = values
    if len(readings) == 2 and (readings["."] == readings[","]).all():
        return {EITHER: readings["."]}
    return readings


def looks_like_number(cells: pl.Series) -> pl.Series:
    bare = _bare(cells)
    return bare.str.contains(_PATTERNS["."]) | bare.str.contains(_PATTERNS[","])


def conflicting_rows(cells: pl.Series) -> tuple[int, int] | None:
    """A row that only a decimal point fits and one that only a comma fits, the rarer kind last."""
    bare = _bare(cells)
    misfits = sorted(((~bare.str.contains(pattern)).arg_true() for pattern in _PATTERNS.values()), key=len)
    return (misfits[1][0], misfits[0][0]) if len(misfits[0]) else None


def _bare(cells: pl.Series) -> pl.Series:
    if not cells.str.contains("[−($€£¥%]").any():
        return cells
    signed = cells.str.replace_all("−", "-", literal=True).str.replace(r"^\((.*)\)$", "-${1}")
    return signed.str.replace(_CURRENCY, "${1}").str.replace(r"\s*%$", "")


def _scale_percentages(digits: pl.Series, cells: pl.Series) -> pl.Series:
    percent = cells.str.ends_with("%").fill_null(False)
    return (digits + "e-2").zip_with(percent, digits) if percent.any() else digits


def _cast(cells: pl.Series) -> pl.Series | None:
    for dtype in (pl.Int64, pl.Float64):
        if cells[:20].cast(dtype, strict=False).null_count() == cells[:20].null_count():
            values = cells.cast(dtype, strict=False)
            if values.null_count() == cells.null_count():
                return values.fill_nan(None) if dtype == pl.Float64 else values
    return None
