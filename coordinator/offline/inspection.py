"""A first look at a user's data, for `meritnet init`."""

import os
from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meritnet.coordinator.datasets.dataset import Dataset
from meritnet.coordinator.datasets.row_keys import row_hashes
from meritnet.coordinator.domain.labels import has_label, label_order
from meritnet.protocol.wire.columns import Array
from meritnet.tables.table import Table, family, without_nulls

LEAK_SKILL = 0.95
SAMPLE_ROWS = 20_000


def find_files_columns(table: Table, candidates: Iterable[str]) -> list[str]:
    def holds_paths(name: str) -> bool:
        if family(table.columns[name]) != "text" or name in table.path_columns:
            return False
        head = without_nulls(table.series(name))[:10].to_list()
        return all(os.path.isfile(table.folder / cell.replace("\\", "/")) for cell in head)  # noqa: PTH113

    return list(filter(holds_paths, candidates))


def leaking_columns(dataset: Dataset) -> list[str]:
    """Features that give the label away: when the rows are sorted by one, neighbours have the same label."""
    random = np.random.default_rng(0)
    rows = random.permutation(np.flatnonzero(has_label(dataset.labels)))[:SAMPLE_ROWS]
    labels = dataset.labels[rows]
    answers = dataset.kind.answers.perfect(labels)

    def roughness(order: NDArray[np.intp]) -> float:
        return float(dataset.kind.metrics.row_losses(answers[order[1:]], labels[order[:-1]]).mean())

    if len(rows) < 10 or not (shuffled := roughness(np.arange(len(rows)))):
        return []
    # Even when sorted by the label, some neighbours differ, and in a small table that matters.
    least = roughness(label_order(labels))
    if least > shuffled / 2 and labels.dtype == object:  # texts that all differ have no neighbours
        return [name for name in dataset.features if _equals(dataset.table, name, rows, answers)]
    found = []
    for name in dataset.features:
        values = dataset.table.columns[name]
        if isinstance(values, pl.Series) and not dataset.holds_files(name):
            order = np.argsort(values.gather(rows).rank("dense").fill_null(0).to_numpy(), kind="stable")
            if roughness(order) - least <= (1 - LEAK_SKILL) * (shuffled - least):
                found.append(name)
    return found


def _equals(table: Table, name: str, rows: NDArray[np.intp], texts: Array) -> bool:
    is_text = family(table.columns[name]) == "text"
    return is_text and bool((table.take(name, rows) == texts).mean() >= LEAK_SKILL)


def choose_holdout(dataset: Dataset, share: float, random: np.random.Generator) -> NDArray[np.bool_]:
    """Rows with equal features stay together, or a model would have seen what it is scored on.

    `share` is of the labelled rows. The others are all held out, since nothing can be learnt from them.
    """
    labelled = has_label(dataset.labels)
    hashes = row_hashes(dataset.table.keyed, dataset.features)[labelled]
    _, groups, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
    if len(sizes) <= len(hashes) // 2:  # few distinct rows: repeats are then the nature of the data
        groups, sizes = np.arange(len(hashes)), np.ones(len(hashes), np.intp)
    order, held = random.permutation(len(sizes)), np.zeros(len(sizes), bool)
    order = order[np.argsort(-sizes[order], kind="stable")]
    wanted, left = round(share * len(hashes)), len(hashes)
    for group in order[sizes[order] > 1]:  # the largest first, while both sides still have room
        size, room = int(sizes[group]), left - wanted
        held[group] = random.random() < wanted / left if size <= min(wanted, room) else wanted > room
        wanted, left = wanted - size * int(held[group]), left - size
    held[order[sizes[order] == 1][: max(0, wanted)]] = True
    chosen = ~labelled
    chosen[labelled] = held[groups]
    return chosen
