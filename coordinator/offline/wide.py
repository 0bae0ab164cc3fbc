"""One table with a column for each model."""

import logging

import polars as pl

from meritnet.coordinator.offline.joining import Joiner
from meritnet.coordinator.offline.options import ScoreOptions
from meritnet.protocol.text import counted, listed, quoted
from meritnet.tables.ids import roughly
from meritnet.tables.prediction_columns import OF_A_MODEL
from meritnet.tables.predictions import confidence_of
from meritnet.tables.table import family

log = logging.getLogger("meritnet.score")

FEWEST_CLASSES = 0.5  # the share of a model's answers that must be classes


def model_columns(joiner: Joiner, options: ScoreOptions, fewest: int) -> list[str]:
    """The truth's columns that hold answers, if there are enough. Numbers or texts could as well be features."""
    table, task, form = joiner.dataset.table, joiner.task, joiner.dataset.kind.form
    used = [
        *(one.partition("=")[0] for one in options.ids),
        *task.label,
        *task.drop,
        *options.describing,
        *options.where,
        "id",
    ]
    taken = {
        *map(table.match, used),
        table.index_column,
        *(confidence_of(table, name) for name in table.columns),
    }
    labels = roughly(table.series(joiner.dataset.fingerprint.label))
    models, copies, others = list[str](), list[str](), list[str]()
    for name, cells in table.columns.items():
        if name in taken or not isinstance(cells, pl.Series) or family(cells) in ("files", "empty"):
            continue
        spelt = roughly(cells)
        is_named = bool(confidence_of(table, name) or OF_A_MODEL.search(name))
        if form.classes:
            share = spelt.drop_nulls().is_in(labels.implode()).sum() / spelt.count()
            fits = share >= FEWEST_CLASSES or (is_named and share > 0)
        else:
            fits = is_named and joiner.may_be_answers(name)
        is_copy = fits and (spelt.eq_missing(labels) | labels.is_null()).all()
        (copies if is_copy else models if fits else others).append(name)
    if len(models) < fewest:
        return []
    if copies:
        log.warning("%s: %s left out, as a copy of the truth", table.path, listed(map(quoted, copies)))
    rest = f", but not {listed(others)}" * bool(others)
    taken_for = f"{counted(len(models), 'column')} taken for models: {listed(models, len(models))}{rest}"
    log.warning("%s: %s. To choose them yourself, repeat --prediction", table.path, taken_for)
    return models
