"""The rows to score when models come as folders, or forecast one row of the truth several times."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from meritnet.coordinator.datasets.row_keys import combine, hashes_and_repeats, key_columns_of
from meritnet.coordinator.offline.forecasts import (
    Forecasts,
    files_of,
    is_folder,
    is_table,
    read_each,
    usable_forecasts,
)
from meritnet.coordinator.offline.joining import Joiner
from meritnet.coordinator.offline.lining_up import line_up
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import fold, listed, quoted
from meritnet.tables.dates import date_readings
from meritnet.tables.filters import at_places, plain_spelling
from meritnet.tables.hub_files import TARGET, HubFile
from meritnet.tables.ids import spell_key
from meritnet.tables.source import Source

log = logging.getLogger("meritnet.score")

HORIZON = "horizon"
Hub = Mapping[str, Mapping[Source, HubFile] | UsageError]


def with_forecasts(
    joiner: Joiner,
    given: Mapping[str, Any],
    hub: Hub,
    others: Sequence[str],
    named: Sequence[str],
    baseline: str | None,
) -> Joiner:
    """`others` are the files' columns that tell a row's forecasts apart, and `named` those that the user knows of."""
    ids, every_row = list(map(fold, joiner.their_ids)), not (hub or others)
    if not ids:
        raise UsageError("a folder, or several forecasts of one row, need ids; name their columns with --id")

    def read(path: Source, file: HubFile | None) -> Forecasts:
        if file is None:
            found = joiner.read(path, others)
            if not found.key:
                raise found.table.error(f"it needs the columns {listed([*joiner.their_ids, *others])}")
            about = pl.DataFrame(dict(zip([*ids, *others], found.key, strict=True)))
            return Forecasts(about, found.at(np.arange(len(about))))
        if lacking := [name for name in (*ids, *others) if name not in file.about.columns]:
            raise UsageError(
                f"{path} has no column {quoted(lacking[0])}; it has {listed(file.about.columns)}"
            )
        return usable_forecasts(path, file, joiner.dataset.kind.answers)

    def read_model(name: str) -> Mapping[Source, Forecasts] | UsageError:
        if isinstance(given[name], UsageError):
            return UsageError(str(given[name]))
        if not is_table(given[name]):
            return UsageError(
                f"to be told apart by {listed(others)}, predictions need a table for each model"
            )
        if isinstance(files := hub.get(name, {}), UsageError):
            return files
        return read_each(files or files_of(name, given[name]), lambda path: read(path, files.get(path)))

    found = {
        name: read_model(name) for name, value in given.items() if not every_row or is_folder(name, value)
    }
    errors = {name: one for name, one in found.items() if isinstance(one, UsageError)}
    models = {name: one for name, one in found.items() if not isinstance(one, UsageError)}
    if not models:
        if every_row:
            return replace(joiner, placed=errors)
        raise next(iter(errors.values()))
    lineup = line_up(joiner.key, ids, others, models, every_row, baseline)
    joiner = replace(joiner, placed={**errors, **lineup.models})
    if every_row:
        return joiner
    _refuse_mixing(lineup.seen, named)
    dataset, rows = joiner.dataset, lineup.rows
    table = at_places(dataset.table, rows)
    table.columns |= {name: cells.alias(name) for name, cells in lineup.columns.items()}
    key = [*(cells.gather(rows) for cells in joiner.key), *map(table.series, others)]
    dataset = replace(
        dataset,
        table=table,
        labels=dataset.labels[rows],
        baseline=None if dataset.baseline is None else dataset.baseline[rows],
        ids=spell_key(key),
        keys=combine(*hashes_and_repeats(table, key_columns_of(table, [*joiner.ids, *others]))),
    )
    return replace(joiner, task=joiner.task.model_copy(update={"id": None}), dataset=dataset)


def _refuse_mixing(columns: Mapping[str, pl.Series], named: Sequence[str]) -> None:
    """Forecasts of one label may differ in when they were made. If they differ otherwise, one is of something else."""
    for name, cells in columns.items():
        values = cells.unique().sort()
        is_meant = name == HORIZON or name in map(fold, named) or date_readings(values)
        if plain_spelling(values).n_unique() > 1 and (name == TARGET or not is_meant):
            problem = f"the forecasts differ in {quoted(name)} ({listed(values)}), and the truth does not"
            keep = f"keep one, as with --where {quoted(f'{name}={values[0]}')}, or join by it with --id"
            both = "" if name == TARGET else f". If all are about the same label, add --by {name}"
            raise UsageError(f"{problem}; {keep}{both}")
