"""Which file names stand for tables. It imports no reader, so a node can ask without loading Polars."""

from pathlib import Path

CONLL_SUFFIXES = (".conll", ".iob", ".iob2", ".bio")
TABLE_SUFFIXES: tuple[str, ...] = (
    ".csv",
    ".tsv",
    ".txt",
    ".gz",
    ".parquet",
    ".jsonl",
    ".ndjson",
    ".json",
    ".xlsx",
    ".npz",
    *CONLL_SUFFIXES,
)


def is_other_than_csv(path: Path) -> bool:
    """Whether the name promises another format, so that CSV must not be written to it."""
    return path.suffix.lower() in set(TABLE_SUFFIXES) - {".csv", ".txt"}
