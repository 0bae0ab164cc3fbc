"""Writing columns as a file that reads back with the same values."""

import io
from collections.abc import Mapping

import polars as pl

from meritnet.tables.table import Values, family


def dump_csv(columns: Mapping[str, Values], date_formats: Mapping[str, str]) -> bytes:
    frame, content = pl.DataFrame(dict(columns)), io.BytesIO()
    spelt = [pl.col(name).dt.strftime(form) for name, form in date_formats.items() if name in columns]
    frame.with_columns(spelt).write_csv(content)
    return content.getvalue()


def dump_parquet(columns: Mapping[str, Values]) -> bytes:
    content = io.BytesIO()
    pl.DataFrame([pl.Series(name, values) for name, values in columns.items()]).write_parquet(content)
    return content.getvalue()


def fits_csv(columns: Mapping[str, Values]) -> bool:
    return not any(family(values) in ("tensors", "files") for values in columns.values())
