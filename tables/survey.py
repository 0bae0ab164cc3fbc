"""What the cells of each text column could be. `cells.py` decides what they are."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from meritnet.tables import dates, numbers
from meritnet.tables.grid import Flags, Grid, grids
from meritnet.tables.table import ReadOptions

_MISSING_SIGNS = {"", "?", "-", "--", "–", "—", ".", "\\n", "<na>", "#n/a", "#na"}
MISSING_WORDS = _MISSING_SIGNS | {"na", "n/a", "n.a.", "nan", "nat", "null", "none", "nil", "missing"}


@dataclass(frozen=True)
class Survey:
    present: pl.Series  # with null for every word that may mean "missing"
    missing_words: dict[str, int]  # the usual ones that were found, and how often
    numbers: dict[str, pl.Series]  # every way of reading all the cells as numbers, by decimal mark
    signs: set[str]  # those of ".,%" that these numbers have
    booleans: pl.Series | None
    is_words: bool  # true only if it is sure to be neither numbers nor dates, and so needs no closer look


def survey_columns(columns: Sequence[pl.Series], options: ReadOptions) -> Iterator[Survey]:
    for whole in grids(columns):
        grid, missing_words = split_missing(whole, options)
        readings = numbers.read_formatted(grid, options.decimal)
        signs = {
            sign: grid.any(grid.cells.str.contains(sign, literal=True)) for sign in ".,%" if any(readings)
        }
        booleans = _booleans(grid)
        are_words = _are_words(grid) if grid.width > 1 and not all(readings) else np.zeros(grid.width, bool)
        for place, found in enumerate(readings):
            own_signs = {sign for sign, flags in signs.items() if flags[place]}
            yield Survey(
                grid.column(place), missing_words[place], found, own_signs, booleans[place], are_words[place]
            )


def split_missing(grid: Grid, options: ReadOptions) -> tuple[Grid, list[dict[str, int]]]:
    """The cells with null for every word that may mean "missing", and each column's usual words."""
    cells = with_nulls(grid.cells, options.missing or ())
    short = cells.filter(cells.str.len_bytes() <= 7).unique()
    candidates = short.filter(~short.str.contains("[0-9]")).to_list()
    words = [word for word in candidates if word and word.casefold() in MISSING_WORDS]
    found: list[dict[str, int]] = [{} for _ in range(grid.width)]
    for word in words:
        for own, times in zip(found, grid.matrix(cells == word).sum(axis=1).tolist(), strict=True):
            if times:
                own[word] = times
    return grid.of(with_nulls(cells, words)), found


def with_nulls(cells: pl.Series, words: Collection[str]) -> pl.Series:
    return cells.set(cells.is_in(list(words)).fill_null(False), None) if words else cells


def _booleans(grid: Grid) -> list[pl.Series | None]:
    def fit(part: Grid) -> Flags:
        return part.all(part.cells.str.to_lowercase().is_in(["true", "false"]))

    if not (fit(grid.head(20)).any() and (fits := fit(grid)).any()):
        return [None] * grid.width
    values = grid.of(grid.cells.str.to_lowercase() == "true")
    columns = map(values.column, range(grid.width))
    return [column if ok and column.count() else None for column, ok in zip(columns, fits, strict=True)]


def _are_words(grid: Grid) -> Flags:
    head = grid.head(20)
    if head.any(dates.may_be_dates(head.cells)).all():
        return np.zeros(grid.width, bool)
    if not grid.cells.unique().str.contains(r"(?i)\d|inf").any():
        return np.ones(grid.width, bool)
    filled = grid.matrix(grid.cells.is_not_null()).sum(axis=1)
    are_few_numbers = 2 * grid.matrix(numbers.looks_like_number(grid.cells)).sum(axis=1) <= filled
    return np.asarray(are_few_numbers & ~grid.any(dates.may_be_dates(grid.cells)))
