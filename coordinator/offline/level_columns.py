"""Tables with a column for each quantile's level."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import polars as pl

from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.datasets.dataset import read_options
from meritnet.coordinator.offline.forecasts import files_of, held_by_most, source_of
from meritnet.coordinator.offline.options import ScoreOptions
from meritnet.coordinator.scoring.kinds import KINDS
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, listed
from meritnet.protocol.wire.column_names import find_levels
from meritnet.tables.hub_files import LEVEL, MODEL, QUANTILE, TYPE, VALUE, column_names, is_hub_file
from meritnet.tables.reader import read_table
from meritnet.tables.source import Frame, Source, is_same_source
from meritnet.tables.table import ReadOptions, first_true

log = logging.getLogger("meritnet.score")

POSSIBLE_LEVELS = [step / 2000 for step in range(1, 2000)]
FILES_LOOKED_AT = 3  # of a folder
MODEL_COLUMNS = (MODEL, "model")


@lru_cache(maxsize=16)  # most files have the same names
def _levels_among(names: tuple[str, ...], outputs: tuple[str, ...] = ()) -> dict[float, str]:
    """The column of each level that all outputs have. Names such as q1, q2 and q3 are no levels."""
    places, count = find_levels(POSSIBLE_LEVELS, outputs, names), len(POSSIBLE_LEVELS)
    found = {
        level: names[place]
        for at, level in enumerate(POSSIBLE_LEVELS)
        if (place := places[at]) is not None and None not in places[at::count]
    }
    return found if found and min(found) < 0.5 < max(found) else {}


def _are_levels(cells: list[str]) -> bool:
    """A first line of numbers could as well be a forecast, but few of those are symmetric about 0.5."""
    levels = list(_levels_among(tuple(cells)))
    is_even = all(abs(low + high - 1) < 1e-9 for low, high in zip(levels, reversed(levels), strict=True))
    return bool(levels) and is_even


def _header(source: Source, known: Sequence[str]) -> tuple[str, ...]:
    with suppress(UsageError):  # it is reported when it is scored
        table = read_table(source, ReadOptions(expect=known, labels_only=True, is_header=_are_levels))
        return tuple(table.columns) if table.has_header else ()
    return ()


def with_levels_of_columns(task: TaskConfig, given: Mapping[str, Any], options: ScoreOptions) -> TaskConfig:
    """Unless levels are stated, they are those that most models have columns for."""
    if not task.kind or "quantiles" in task.kind_settings.keys or not KINDS[task.kind]().form.quantiles:
        return task
    models = [files_of(name, one)[:FILES_LOOKED_AT] for name, one in given.items()] or [[task.data]]
    if any(is_hub_file(file) for files in models for file in files):
        return task
    outputs = tuple(task.label) if task.label[1:] else ()
    known = [name for one in (*options.ids, "id", *options.describing) for name in one.split("=", 1)]
    found = [
        [_levels_among(tuple(options.columns) or _header(file, known), outputs) for file in files]
        for files in models
    ]
    if not (levels := sorted(held_by_most(own for own in found if any(own)))):
        return task
    if len(levels) > limits.MAX_QUANTILES:
        raise UsageError(f"the files have over {limits.MAX_QUANTILES} levels; choose some with --quantiles")
    scored = (
        f"{counted(len(levels), 'level')} scored, as the columns name them: {listed(levels, len(levels))}"
    )
    log.info("%s. To choose others, use --quantiles", scored)
    return task.model_copy(update={"quantiles": levels})


def unstacked(task: TaskConfig, given: Mapping[str, Any]) -> tuple[TaskConfig, Mapping[str, Any]]:
    """One table with a row for each model and forecast becomes a hub's files. It may hold the labels too."""
    sources = [source_of(name, one) for name, one in given.items()] or [task.data]
    if len(sources) > 1 or (source := sources[0]) is None or task.label[1:]:
        return task, given
    if not {*MODEL_COLUMNS} & {*column_names(source, "model")}:
        return task, given
    names = _header(source, MODEL_COLUMNS)
    if not (levels := _levels_among(names)) or (task.kind and not KINDS[task.kind]().form.quantiles):
        return task, given
    reading = read_options(task)
    about = [name for name in names if name not in levels.values() and not reading.is_label(name)]
    numbers = [*reading.labels, *levels.values()]
    table = read_table(source, replace(reading, text=about, labels=numbers, labels_only=True))
    model = next(filter(None, map(table.match, MODEL_COLUMNS)))
    unused = [model, table.index_column, *map(table.match, task.drop)]
    about = [name for name in about if name not in unused]
    frame = pl.DataFrame({name: table.series(name) for name in names})
    # Models forecast the same things. Otherwise the column is a feature, such as the model of a car.
    if not about or 2 * frame.select(pl.n_unique(model).over(about) > 1).to_series().sum() <= len(frame):
        if not given and not task.kind and frame[model].n_unique() > 1:
            problem = (
                f"few of its models' rows agree in the columns that say what they are about ({listed(about)})"
            )
            raise table.error(f"{problem}; name those that differ between the models with --drop")
        return task, given
    if frame[model].has_nulls():
        raise table.origin.error(first_true(frame[model].is_null()), model, "the model's name is empty")
    if is_same_source(source, task.data):
        truth = frame.select(*about, table.find(task.label[0], "label")).unique(maintain_order=True)
        if truth.select(about).is_duplicated().any():
            problem = f"its columns ({listed(about)}) do not tell which label a forecast is about"
            raise table.error(f"{problem}; rows that agree in all of them must have the same label")
        task = task.model_copy(update={"data": Frame(source.name, truth), "drop": []})
    parts = frame.partition_by(model, as_dict=True)
    return task, {
        str(name): Frame(f"{name} in {source}", _as_hub_file(part, about, levels))
        for (name,), part in parts.items()
    }


def _as_hub_file(frame: pl.DataFrame, about: Sequence[str], levels: Mapping[float, str]) -> pl.DataFrame:
    return pl.concat(
        (
            frame.select(*about, **{TYPE: pl.lit(QUANTILE), LEVEL: pl.lit(level), VALUE: pl.col(column)})
            for level, column in levels.items()
            if frame[column].count() or level == min(levels)  # a model need not give every level
        ),
        how="vertical_relaxed",
    )
