"""What the cells of each text column could be. `type_inference.py` decides what they are."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from meritnet.tables import dates, numbers
from meritnet.tables.column_batches import ColumnBatch, Flags, column_batches
from meritnet.tables.table import ReadOptions

_MISSING_SIGNS = {"", "?", "-", "--", "–", "—", ".", "\\n", "<na>", "#n/a", "#na"}
MISSING_WORDS = _MISSING_SIGNS | {"na", "n/a", "n.a.", "nan", "nat", "null", "none", "nil", "missing"}


@dataclass(frozen=True)
class ColumnProfile:
    present: pl.Series  # with null for every word that may mean "missing"
    missing_words: dict[str, int]  # the usual ones that were found, and how often
    numbers: dict[str, pl.Series]  # every way of reading all the cells as numbers, by decimal mark
    signs: set[str]  # those of ".,%" that these numbers have
    booleans: pl.Series | None
    is_words: bool  # true only if it is sure to be neither numbers nor dates, and so needs no closer look


def profile_columns(
    columns: Sequence[pl.Series], options: ReadOptions, classes: Collection[str] = ()
) -> Iterator[ColumnProfile]:
    """`classes` are values, even if they are usual words for "missing"."""
    for whole in column_batches(columns):
        batch, missing_words = split_missing(whole, options, classes)
        readings = numbers.read_formatted(batch, options.decimal)
        signs = {
            sign: batch.any(batch.cells.str.contains(sign, literal=True)) for sign in ".,%" if any(readings)
        }
        booleans = _booleans(batch)
        are_words = (
            _are_words(batch) if batch.width > 1 and not all(readings) else np.zeros(batch.width, bool)
        )
        for place, found in enumerate(readings):
            own_signs = {sign for sign, flags in signs.items() if flags[place]}
            yield ColumnProfile(
                batch.column(place), missing_words[place], found, own_signs, booleans[place], are_words[place]
            )


def split_missing(
    batch: ColumnBatch, options: ReadOptions, classes: Collection[str] = ()
) -> tuple[ColumnBatch, list[dict[str, int]]]:
    """The cells with null for every word that may mean "missing", and each column's usual words."""
    cells = with_nulls(batch.cells, options.missing or ())
    short = cells.filter(cells.str.len_bytes() <= 7).unique()
    candidates = short.filter(~short.str.contains("[0-9]")).to_list()
    usual = MISSING_WORDS.difference(classes)
    words = [word for word in candidates if word and word.casefold() in usual]
    found: list[dict[str, int]] = [{} for _ in range(batch.width)]
    for word in words:
        for own, times in zip(found, batch.matrix(cells == word).sum(axis=1).tolist(), strict=True):
            if times:
                own[word] = times
    return batch.of(with_nulls(cells, words)), found


def with_nulls(cells: pl.Series, words: Collection[str]) -> pl.Series:
    return cells.set(cells.is_in(list(words)).fill_null(False), None) if words else cells


def _booleans(batch: ColumnBatch) -> list[pl.Series | None]:
    def fit(part: ColumnBatch) -> Flags:
        return part.all(part.cells.str.to_lowercase().is_in(["true", "false"]))

    if not (fit(batch.head(20)).any() and (fits := fit(batch)).any()):
        return [None] * batch.width
    values = batch.of(batch.cells.str.to_lowercase() == "true")
    columns = map(values.column, range(batch.width))
    return [column if ok and column.count() else None for column, ok in zip(columns, fits, strict=True)]


def _are_words(batch: ColumnBatch) -> Flags:
    head = batch.head(20)
    if head.any(dates.may_be_dates(head.cells)).all():
        return np.zeros(batch.width, bool)
    if not batch.cells.unique().str.contains(r"(?i)\d|inf").any():
        return np.ones(batch.width, bool)
    filled = batch.matrix(batch.cells.is_not_null()).sum(axis=1)
    are_few_numbers = 2 * batch.matrix(numbers.looks_like_number(batch.cells)).sum(axis=1) <= filled
    return np.asarray(are_few_numbers & ~batch.any(dates.may_be_dates(batch.cells)))
