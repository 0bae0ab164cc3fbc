"""Which row each forecast is scored on. A row of the truth is repeated for each forecast that was asked of it."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from meritnet.coordinator.offline.forecasts import Forecasts
from meritnet.coordinator.offline.left_out import note_left_out
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, listed, quoted
from meritnet.protocol.wire.columns import Array
from meritnet.tables.dates import date_readings
from meritnet.tables.filters import plain_spelling
from meritnet.tables.ids import Key, spell_key
from meritnet.tables.prediction_values import at_rows
from meritnet.tables.predictions import Predictions
from meritnet.tables.source import Source
from meritnet.tables.table import MOSTLY

log = logging.getLogger("meritnet.score")

_ISO_DATE = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}"
_ANY_DATE = r"^[0-9]{1,4}[/.-][0-9]{1,2}[/.-][0-9]{2}"
_ROW = "row"


@dataclass(frozen=True)
class Placed:
    answers: Predictions
    places: Array  # for each scored row, its place among the answers, or -1

    def at(self, rows: Array) -> Predictions:
        values, sure = self.answers
        places = self.places[rows]
        return Predictions(at_rows(values, places), None if sure is None else at_rows(sure, places))


@dataclass(frozen=True)
class Lineup:
    rows: Array  # for each scored row, that of the truth
    columns: dict[str, pl.Series]  # what else tells the scored rows apart, as text
    models: dict[str, Placed | UsageError]
    seen: dict[str, pl.Series]  # the values of `columns`, also in the forecasts that were not asked


def line_up(
    key: Key,
    ids: Sequence[str],
    others: Sequence[str],
    models: Mapping[str, Mapping[Source, Forecasts]],
    every_row: bool,
    baseline: str | None = None,
) -> Lineup:
    """`ids` are the forecasts' columns for the truth's `key`. With `every_row`, there are no `others`."""
    files = [(path, one) for own in models.values() for path, one in own.items()]
    about = pl.concat(one.about.select(*ids, *others) for _, one in files).rechunk()
    paths, lengths = [path for path, _ in files], [len(one.about) for _, one in files]
    file_of = np.repeat(np.arange(len(files)), lengths)
    found = _truth_rows(key, [about[name] for name in ids], file_of)
    codes, spellings = [found], {}
    for name in others:
        code, spellings[name] = _coded(about[name], file_of)
        for place in np.unique(file_of[is_odd := (code < 0) & (found >= 0)]):
            odd = about[name].filter(pl.Series(is_odd & (file_of == place))).fill_null("")
            problem = f"since {quoted(odd[0])} is not like the other files' {quoted(name)}"
            note_left_out(f"{paths[place]}: {counted(len(odd), 'forecast')} left out, {problem}")
        codes.append(code)
    usable = np.flatnonzero(np.min(codes, axis=0) >= 0)
    slots, is_stray = np.full(len(about), -1), np.zeros(len(about), bool)
    seen = {
        name: spellings[name].gather(np.unique(code[usable]))
        for name, code in zip(others, codes[1:], strict=True)
    }
    if every_row:
        rows, firsts, slots = np.arange(len(key[0])), usable, found
    else:
        ranks = pl.DataFrame([code[usable] for code in codes]).to_struct().rank("dense").to_numpy()
        model_of = np.repeat(np.arange(len(models)), list(map(len, models.values())))[file_of]
        made = np.zeros((len(models), int(ranks.max(initial=0)) + 1), bool)
        made[model_of[usable], ranks] = True
        asked, why = _asked(made, list(models), baseline)
        is_stray[usable] = ~asked[ranks]
        for some, first in _by_file(about, usable[~asked[ranks]], file_of, paths):
            note_left_out(f"{some} left out, since {why}. {first}")
        if len(models) == 2 and baseline not in models:
            for some, first in _by_file(about, usable[made.sum(axis=0)[ranks] == 1], file_of, paths):
                log.warning("%s scored as gaps of the other model, which lacks them. %s", some, first)
        usable, ranks = usable[asked[ranks]], ranks[asked[ranks]]
        _, first_places, slots[usable] = np.unique(ranks, return_index=True, return_inverse=True)
        firsts = usable[first_places]
        rows = found[firsts]
    placed: dict[str, Placed | UsageError] = {}
    start = 0
    for name, own in models.items():
        end = start + sum(len(one.about) for one in own.values())
        if (slots[start:end] >= 0).any():
            placed[name] = _place(name, own, slots[start:end], len(rows))
        elif is_stray[start:end].any():
            placed[name] = UsageError(f"all its forecasts are left out, since {why}")
        else:
            theirs = spell_key([about[column][start : start + 1].fill_null("") for column in ids])[0]
            examples = f"It has ids such as {theirs}, and the truth such as {spell_key(key)[0]}"
            placed[name] = UsageError(f"none of its forecasts is about a row of the truth. {examples}")
        start = end
    if not len(rows):
        raise UsageError(next(f"{name}: {error}" for name, error in placed.items()))
    for place in np.setdiff1d(np.arange(len(files)), file_of[found >= 0]):
        note_left_out(f"{paths[place]}: none of its forecasts is about a row of the truth")
    if lost := int((found < 0).sum()):
        first = spell_key([about[name].gather([int(found.argmin())]).fill_null("") for name in ids])[0]
        log.warning("%s passed over, since the truth has no such id, as %s", counted(lost, "forecast"), first)
    columns = {
        name: spellings[name].gather(code[firsts]) for name, code in zip(others, codes[1:], strict=True)
    }
    return Lineup(rows, columns, placed, seen)


def _asked(made: Array, names: Sequence[str], baseline: str | None) -> tuple[Array, str]:
    """Which forecasts are scored, and why the others are not. `made` has a row for each model.

    A misdated file holds forecasts that nobody else made. Scored, they would be gaps of all the other models.
    """
    makers = made.sum(axis=0)
    if baseline not in names:  # of two models, either may be the one that is wrong
        return makers >= (2 if len(names) > 2 else 1), "no other model made them"
    own, by_most = made[names.index(baseline)], 2 * makers > len(names)
    if (by_most & ~own).any():  # the baseline's own files may be wrong
        return by_most | (own & (makers > 1)), "too few of the other models made them"
    return own, f"the baseline {baseline} did not make them"


def _by_file(
    about: pl.DataFrame, rows: Array, file_of: Array, paths: Sequence[Source]
) -> Iterator[tuple[str, str]]:
    """In words: how many of these forecasts each file has, and what its first one is about."""
    for place, first, count in zip(
        *np.unique(file_of[rows], return_index=True, return_counts=True), strict=True
    ):
        cells = (f"{name} {cell}" for name, cell in about.row(int(rows[first]), named=True).items())
        yield f"{paths[place]}: {counted(int(count), 'forecast')}", f"The first has {listed(cells)}"


def _truth_rows(key: Key, theirs: Key, file_of: Array) -> Array:
    """For each forecast its row of the truth, or -1."""
    ours, given = {}, {}
    for place, (one, other) in enumerate(zip(key, theirs, strict=True)):
        plain = plain_spelling(one)
        is_exact = plain.n_unique() < one.n_unique()  # the truth has both 01 and 1
        ours[str(place)] = one if is_exact else plain
        given[str(place)] = other if is_exact else plain_spelling(_with_iso_dates(other, file_of))
    known = pl.DataFrame(ours).with_row_index(_ROW)
    joined = pl.DataFrame(given).join(known, on=list(ours), how="left", maintain_order="left")
    return joined[_ROW].cast(pl.Int64).fill_null(-1).to_numpy()


def _with_iso_dates(cells: pl.Series, file_of: Array) -> pl.Series:
    """Each file may spell its dates in its own way."""
    spelt = cells.drop_nulls().unique()
    odd = spelt.filter(spelt.str.contains(_ANY_DATE) & ~spelt.str.contains(_ISO_DATE + "$")).to_list()
    for place in np.unique(file_of[cells.is_in(odd).fill_null(False).to_numpy()]) if odd else ():
        rows = np.flatnonzero(file_of == place)
        if len(readings := date_readings(cells.gather(rows))) == 1:
            cells = cells.clone().scatter(rows, readings[0])
    return cells


def _coded(cells: pl.Series, file_of: Array) -> tuple[Array, pl.Series]:
    """A number for each cell, and the commonest spelling of each number. Among dates or numbers, other cells are -1."""
    cells = _with_iso_dates(cells, file_of).fill_null("")
    spelt = cells.alias("text").value_counts().sort("count", "text", descending=[True, False])
    texts = spelt["text"]
    for fits in (texts.str.contains(_ISO_DATE), texts.cast(pl.Float64, strict=False).is_not_null()):
        if spelt.filter(fits)["count"].sum() >= MOSTLY * len(cells):
            texts = spelt.filter(fits)["text"]
    numbers = plain_spelling(texts).rank("dense").cast(pl.Int64) - 1
    codes = cells.replace_strict(texts, numbers, default=-1, return_dtype=pl.Int64)
    return codes.to_numpy(), texts.gather(np.unique(numbers.to_numpy(), return_index=True)[1])


def _place(name: str, files: Mapping[Source, Forecasts], slots: Array, count: int) -> Placed | UsageError:
    """A forecast that comes twice counts if it is the same both times."""
    parts = [one.answers for one in files.values()]
    if len({part.values.shape[1:] for part in parts}) > 1:
        return UsageError("its files hold answers of different shapes; give all of them the same columns")
    is_mixed = len({part.values.dtype.kind for part in parts}) > 1
    values = np.concatenate(
        [part.values.astype(object) if is_mixed and part.values.ndim == 1 else part.values for part in parts]
    )
    sure = [
        np.full(len(part.values), np.nan) if part.confidence is None else part.confidence for part in parts
    ]
    has_confidence = any(part.confidence is not None for part in parts)
    places, own = np.full(count, -1), np.flatnonzero(slots >= 0)
    places[slots[own]] = own
    again = own[places[slots[own]] != own]
    first, last = values[again], values[places[slots[again]]]
    differs = ((first != last) & ((first == first) | (last == last))).any(axis=tuple(range(1, values.ndim)))
    if len(clashes := np.unique(slots[again[differs]])):
        places[clashes] = -1
        file_of = np.repeat(np.arange(len(parts)), [len(part.values) for part in parts])
        paths = [list(files)[place] for place in np.unique(file_of[np.isin(slots, clashes)])]
        problem = f"since they differ between their copies in {listed((path.name for path in paths), 4)}"
        note_left_out(f"{name}: {counted(len(clashes), 'forecast')} left out, {problem}")
    return Placed(Predictions(values, np.concatenate(sure) if has_confidence else None), places)
