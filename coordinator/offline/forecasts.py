"""Models that come in several files, or that have several forecasts for one row of the truth."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl

from meritnet.coordinator.offline.left_out import note_left_out
from meritnet.coordinator.scoring.kinds.parts.answers import Answers, InvalidAnswer
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.files import as_path
from meritnet.protocol.text import counted, listed
from meritnet.protocol.wire.columns import Array
from meritnet.tables.filters import Where
from meritnet.tables.folders import data_files
from meritnet.tables.hub_files import HubFile, is_hub_file, read_hub_file
from meritnet.tables.predictions import Predictions
from meritnet.tables.source import Frame, Source, as_source, is_frame

T = TypeVar("T")


@dataclass(frozen=True)
class Forecasts:
    """Those of one file."""

    about: pl.DataFrame  # what each is about, as text, under folded names
    answers: Predictions


def is_table(value: Any) -> bool:
    return isinstance(value, str | os.PathLike | Frame) or is_frame(value)


def source_of(name: str, value: Any) -> Source | None:
    """None for an array, and for a path that will be reported as invalid."""
    with suppress(UsageError):
        return as_source(value, name)
    return None


def is_folder(name: str, value: Any) -> bool:
    with suppress(OSError):
        return isinstance(source := source_of(name, value), Path) and source.is_dir()
    return False


def files_of(name: str, value: Any) -> list[Source]:
    """A model's tables."""
    if not is_folder(name, value):
        return list(filter(None, [source_of(name, value)]))
    try:
        files = data_files(as_path(value), ())
    except UsageError:
        return []
    return [path for path in files if not path.name.lower().startswith(("readme", "licen"))]


def read_each(files: Iterable[Source], read: Callable[[Source], T]) -> dict[Source, T] | UsageError:
    """A broken file is named and left out. If none is left, the first one's error is the model's."""
    found, errors = {}, []
    for file in files:
        try:
            found[file] = read(file)
        except UsageError as error:
            errors.append(error)
    if not errors and not found:
        return UsageError("it is no table, nor a folder with a table in it")
    if not found:
        return (
            UsageError(f"none of its {len(errors):,} files can be used. {errors[0]}")
            if errors[1:]
            else errors[0]
        )
    for problem in errors:
        note_left_out(f"{problem}. That file is left out")
    return found


def read_hub(given: Mapping[str, Any], where: Where) -> dict[str, dict[Source, HubFile] | UsageError]:
    """The models that are in the hubverse's format."""
    files = {name: files_of(name, value) for name, value in given.items()}
    return {
        name: read_each(own, lambda file: read_hub_file(file, where))
        for name, own in files.items()
        if any(map(is_hub_file, own))
    }


def held_by_most(models: Iterable[Sequence[Iterable[T]]]) -> list[T]:
    """What over half of the models have, each in half of its files. So one odd team changes nothing for the others."""
    votes, count = Counter[T](), 0
    for files in models:
        times = Counter(one for file in files for one in file)
        votes.update(one for one in times if 2 * times[one] >= len(files))
        count += 1
    return [one for one in votes if 2 * votes[one] > count] or list(votes)


def usual_levels(hub: Iterable[Mapping[Source, HubFile]]) -> list[float]:
    levels = sorted(held_by_most([file.levels for file in files.values()] for files in hub))
    if len(levels) > limits.MAX_QUANTILES:
        raise UsageError(f"the files have over {limits.MAX_QUANTILES} levels; choose some with --quantiles")
    return levels


def usable_forecasts(path: Source, file: HubFile, answers: Answers) -> Forecasts:
    """A flawed forecast becomes a gap."""
    levels = answers.form.quantiles or ()
    values = file.at_levels(levels)
    if lacking := [level for level, own in zip(levels, values.T, strict=True) if np.isnan(own).all()]:
        way_out = "to score all models on fewer levels, list those with --quantiles"
        raise UsageError(f"{path} has no values for the levels {listed(lacking)}; {way_out}")
    is_partial = ~np.isfinite(values).all(axis=1)
    _log_flaw(path, file.about, np.flatnonzero(is_partial), "a level has no finite value, or two values")
    values[is_partial] = np.nan
    if refused := _refused(answers, values, np.flatnonzero(~is_partial)):
        _log_flaw(path, file.about, list(refused), next(iter(refused.values())))
        values[list(refused)] = np.nan
    return Forecasts(file.about, Predictions(values))


def _refused(answers: Answers, values: Array, rows: Array) -> dict[int, str]:
    """The rows that would make a whole answer invalid, as crossing quantiles do, each with the reason."""
    try:
        answers.read(values[rows], len(rows))
    except InvalidAnswer as error:
        if len(rows) < 2:
            return dict.fromkeys(rows.tolist(), str(error))
        first, second = np.array_split(rows, 2)
        return _refused(answers, values, first) | _refused(answers, values, second)
    return {}


def _log_flaw(path: Source, about: pl.DataFrame, rows: Array | list[int], flaw: str) -> None:
    if len(rows):
        first = listed(filter(None, about.row(int(rows[0]))))
        note_left_out(f"{path}: {counted(len(rows), 'forecast')} left out. In the first ({first}), {flaw}")
