"""A first look at a user's data, for `meritnet init`."""

import os
from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meritnet.coordinator.datasets.dataset import Dataset
from meritnet.coordinator.datasets.row_keys import row_hashes
from meritnet.coordinator.domain.labels import has_label
from meritnet.tables.table import Table

LEAK_SKILL = 0.95
SAMPLE_ROWS = 20_000


def find_files_column(table: Table, candidates: Iterable[str]) -> str | None:
    for name in candidates:
        values = table.columns[name]
        if isinstance(values, pl.Series) and values.dtype == pl.String and values.count():
            paths = (table.folder / cell.replace("\\", "/") for cell in values.drop_nulls()[:10])
            if all(map(os.path.isfile, paths)):
                return name
    return None


def leaking_columns(dataset: Dataset) -> list[str]:
    """Features that give the label away: when the rows are sorted by one, neighbours have the same label."""
    random = np.random.default_rng(0)
    rows = random.permutation(np.flatnonzero(has_label(dataset.labels)))[:SAMPLE_ROWS]
    labels = dataset.labels[rows]

    def roughness(order: NDArray[np.intp]) -> float:
        return float(dataset.kind.row_losses(labels[order[1:]], labels[order[:-1]]).mean())

    if len(rows) < 10 or not (shuffled := roughness(np.arange(len(rows)))):
        return []
    # Even when sorted by the label, some neighbours differ, and in a small table that matters.
    least = roughness(np.argsort(labels))
    found = []
    for name in dataset.features:
        values = dataset.table.columns[name]
        if isinstance(values, pl.Series) and not (dataset.attachments and name == dataset.attachments.column):
            order = np.argsort(values.gather(rows).rank("dense").fill_null(0).to_numpy(), kind="stable")
            if roughness(order) - least <= (1 - LEAK_SKILL) * (shuffled - least):
                found.append(name)
    return found


def choose_holdout(dataset: Dataset, share: float, random: np.random.Generator) -> NDArray[np.bool_]:
    """Rows with equal features stay together, or a model would have seen what it is scored on."""
    _, groups = np.unique(row_hashes(dataset.table, dataset.features), return_inverse=True)
    if groups.max() < len(dataset) // 2:  # few distinct rows: repeats are then the nature of the data
        groups = np.arange(len(dataset))
    count = int(groups.max()) + 1
    held = np.zeros(count, bool)
    held[random.choice(count, round(share * count), replace=False)] = True
    return held[groups] | ~has_label(dataset.labels)
