"""A first look at a user's data, for `meritnet init`."""

import os
from collections.abc import Iterable

import numpy as np
import polars as pl

from meritnet.coordinator.datasets.dataset import Dataset
from meritnet.coordinator.datasets.labels import MAX_WHOLE_CLASSES
from meritnet.coordinator.datasets.row_keys import row_hashes
from meritnet.coordinator.scoring.evaluation import has_label
from meritnet.tables.table import Table

GIVEAWAY_SKILL = 0.95
SAMPLE_ROWS = 20_000


def kind_is_a_close_call(labels: pl.Series) -> bool:
    """Grades and small counts can be either. Codes that run from 0 without a gap are classes."""
    if not labels.dtype.is_numeric():
        return False
    distinct = labels.drop_nulls().unique().sort().to_numpy()
    count = len(distinct)
    if count <= 2 and np.all(distinct == np.rint(distinct)):
        return False
    if np.any(distinct != np.rint(distinct)):
        return count <= 10 and labels.count() >= 5 * count
    coded = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == count - 1
    if count <= MAX_WHOLE_CLASSES:
        return not (coded and distinct[0] == 0)
    return bool(coded and labels.count() >= 5 * count)


def find_files_column(table: Table, candidates: Iterable[str]) -> str | None:
    for name in candidates:
        values = table.columns[name]
        if isinstance(values, pl.Series) and values.dtype == pl.String and values.count():
            paths = (table.folder / cell.replace("\\", "/") for cell in values.drop_nulls()[:10])
            if all(map(os.path.isfile, paths)):
                return name
    return None


def giveaways(dataset: Dataset) -> list[str]:
    """Features by which alone the label can be read off: sorted by one, neighbours share their label."""
    random = np.random.default_rng(0)
    rows = random.permutation(np.flatnonzero(has_label(dataset.labels)))[:SAMPLE_ROWS]
    labels = dataset.labels[rows]

    def roughness(order: np.ndarray[tuple[int], np.dtype[np.intp]]) -> float:
        steps = np.diff(labels[order])
        return float(np.mean(np.abs(steps) if dataset.classes is None else steps != 0))

    if len(rows) < 10 or not (shuffled := roughness(np.arange(len(rows)))):
        return []
    # Even the label itself has steps, which in a small table count.
    least = roughness(np.argsort(labels))
    found = []
    for name in dataset.features:
        values = dataset.table.columns[name]
        if isinstance(values, pl.Series) and not (dataset.attachments and name == dataset.attachments.column):
            order = np.argsort(values.gather(rows).rank("dense").fill_null(0).to_numpy(), kind="stable")
            if roughness(order) - least <= (1 - GIVEAWAY_SKILL) * (shuffled - least):
                found.append(name)
    return found


def choose_holdout(
    dataset: Dataset, share: float, random: np.random.Generator
) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
    """Rows with equal features stay together, or a model would have seen what it is scored on."""
    _, groups = np.unique(row_hashes(dataset.table, dataset.features), return_inverse=True)
    if groups.max() < len(dataset) // 2:  # few distinct rows: repeats are then the nature of the data
        groups = np.arange(len(dataset))
    count = int(groups.max()) + 1
    held = np.zeros(count, bool)
    held[random.choice(count, round(share * count), replace=False)] = True
    return held[groups] | ~has_label(dataset.labels)
