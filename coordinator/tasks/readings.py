"""Keeping in the ledger how a task's files are read, once the task has had a round."""

from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.tasks.earlier_ledgers import add_first_reading
from meritnet.coordinator.tasks.resolved import ResolvedTask


def store_reading(ledger: Ledger, task: ResolvedTask, before: ResolvedTask | None) -> None:
    """`before` is the task as it was last stored by this process."""
    if (known := ledger.fingerprints().get(task.name)) is None:
        return
    with ledger.transaction():
        stored = before.formats if before else ledger.formats(task.name)
        ledger.change_formats(task.name, stored, task.formats)
        if known.first_reading is None:
            add_first_reading(ledger, task, known)
