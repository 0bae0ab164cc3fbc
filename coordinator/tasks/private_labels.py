"""Keeping a task from undoing another task's private scores."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.privacy.budget import Budget, LabelOverlap
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import quoted

# Shared rows below either limit are a chance overlap of two files, and are only left out.
REFUSED_SHARE = 0.2
REFUSED_ROWS = 20


def protect_private_labels(
    task: ResolvedTask, others: Iterable[ResolvedTask], ledger: Ledger | None
) -> ResolvedTask:
    """A private label must be neither sent as a feature nor scored exactly. Raises, or withholds those rows."""
    dataset = task.dataset
    private = {one.name: one.dataset for one in others if one.rules.private and one.name != task.name}
    stored = ledger.fingerprints() if ledger else {}
    for name, other in (stored | {name: other.fingerprint for name, other in private.items()}).items():
        label = dataset.table.match(other.label)
        if other.private and other.source == dataset.fingerprint.source and label in dataset.features:
            secret = f"{quoted(label)}, the private label of task {name}"
            raise UsageError(f"task {task.name} would send {secret}, as a feature; list it under `drop`")
    if task.rules.private:
        return task
    budget = Budget(task.config, dataset)
    if ledger:
        budget.count_new_rounds(ledger)
    withheld = np.flatnonzero(budget.spent)
    # The ledger grows with every round, so it may refuse only a task that it has not accepted before.
    if budget.private_user and (task.name not in stored or stored[task.name].private):
        _refuse_if_many(task, len(withheld), budget.private_user)
    for name, rival in private.items():
        rows = LabelOverlap(task.config, dataset, rival.fingerprint).shared_rows(rival.keys, rival.labels)
        _refuse_if_many(task, len(rows), name)
        withheld = np.union1d(withheld, rows)
    return replace(task, withheld=withheld)


def _refuse_if_many(task: ResolvedTask, rows: int, private_task: str) -> None:
    if rows >= max(REFUSED_ROWS, REFUSED_SHARE * task.labelled):
        raise UsageError(
            f"task {task.name} would publish exact scores on labels that task {private_task} keeps private; "
            "give it [task.private_scores] too, or other data"
        )
