"""Keeping `public_data` from giving away rows that are scored or private."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from meritnet.coordinator.datasets.dataset import Dataset, read_options
from meritnet.coordinator.datasets.public_data import PublicData
from meritnet.coordinator.datasets.repeats import RARE_SHARE
from meritnet.coordinator.datasets.row_keys import row_hashes
from meritnet.coordinator.domain.keys import KeyIndex, Keys
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.privacy.budget import Budget
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, fold, share_a_name
from meritnet.protocol.wire.encoding import digest
from meritnet.tables.reader import read_table
from meritnet.tables.table import Table, family

SIGMAS = 4


def refuse_published_rows(
    tasks: Collection[ResolvedTask], ledger: Ledger | None, changed: str | None = None
) -> None:
    """With `changed`, only that task's data is new."""
    for owner in tasks:
        if (public := owner.public) is None:
            continue
        for task in tasks:
            if changed in (None, task.name):
                _refuse_shared(public, task, task.dataset.table)
            if changed is None and task.training and (training_file := task.training.settings.training_file):
                options = replace(read_options(owner.config), labels=())
                _refuse_shared(public, task, read_table(training_file, options))
        if ledger and changed is None:
            budget = Budget(owner.config.model_copy(update={"private_scores": None}), public.dataset)
            budget.count_new_rounds(ledger)
            if budget.private_user:
                problem = f"it has labels that task {budget.private_user} has scored privately"
                raise UsageError(f"{public.dataset.table.path} cannot be public_data: {problem}")


def _refuse_shared(public: PublicData, task: ResolvedTask, table: Table) -> None:
    """`table` is the task's data or its training file."""
    config, dataset = task.config, task.dataset if table is task.dataset.table else None
    whose = f"task {task.name} {'keeps in its training_file' if dataset is None else 'may score'}"
    ours, way_out = public.dataset.table, "remove such rows from one of the two"
    if ours.path.resolve() == table.path.resolve():
        raise UsageError(f"{ours.path} cannot be public_data: it is the file that {whose}")
    labels = set(map(fold, [*public.dataset.fingerprint.labels, *config.label]))
    # A column of ids or one that is dropped tells equal rows apart, so all the shared columns are tried first.
    not_labels = [name for name in ours.columns if fold(name) not in labels and name != ours.index_column]
    shared = list(filter(table.match, not_labels))
    served = [name for name in shared if name in public.served]
    features = [name for name in public.served if fold(name) not in labels]
    # Unrelated tables may share a few columns, such as a date.
    is_related = (
        dataset is None
        or share_a_name(config.label, public.served)
        or len(served) == len(features)
        or all(map(ours.match, dataset.features))
    )
    for columns in (shared, served) if is_related and served else ():
        found = _shared_rows(_hashes(ours, public.dataset, columns), _hashes(table, dataset, columns))
        if found is not None:
            rows, first = found
            place = f"{ours.origin.of(rows[0])} is also {table.origin.of(first)}"
            raise UsageError(f"public_data has {counted(len(rows), 'row')} that {whose}: {place}; {way_out}")


def _shared_rows(public: Keys, secret: Keys) -> tuple[NDArray[np.intp], int] | None:
    """The public rows that are among the secret ones, and where the first is. None if chance explains them."""
    places = KeyIndex(secret).find(public)
    rows = np.flatnonzero(places >= 0)
    _, counts = np.unique(secret, return_counts=True)
    # A table with few possible values has equal rows. A new row equals one of them about as often as its own do.
    chance = float(counts[counts > 1].sum()) / max(1, len(secret))
    spread = math.sqrt(chance * (1 - chance) * (len(public) + len(public) ** 2 / max(1, len(secret)) * 2))
    allowed = 0 if chance <= 2 * RARE_SHARE else chance * len(public) + SIGMAS * spread + 1
    return (rows, int(places[rows[0]])) if len(rows) > allowed else None


def _hashes(table: Table, dataset: Dataset | None, names: list[str]) -> Keys:
    """Equal for equal rows, also if one table has a column as text or as paths and the other has not."""
    columns = {}
    for name in names:
        values = table.columns[own := table.find(name, "public data")]
        if dataset and own in dataset.attachments:
            values = dataset.attachments[own].content_hashes()
        elif family(values) == "files":
            contents = table.series(own).struct.field("bytes")
            values = pl.Series([data and digest(data) for data in contents], dtype=pl.String)
        elif family(values) == "text":
            numbers = table.series(own).cast(pl.Float64, strict=False)
            values = numbers if numbers.count() == table.series(own).count() else values
        columns[name] = values
    return row_hashes(Table(columns, table.origin), names)
