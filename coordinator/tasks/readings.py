"""Keeping in the ledger how a task's files are read, once the task has had a round."""

import itertools

import numpy as np

from meritnet.coordinator.domain.keys import KeyIndex
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.protocol.errors import UsageError


def store_reading(ledger: Ledger, task: ResolvedTask, before: ResolvedTask | None) -> None:
    """`before` is the task as it was last stored by this process."""
    if (known := ledger.fingerprints().get(task.name)) is None:
        return
    dataset = task.dataset
    with ledger.transaction():
        ledger.change_formats(
            task.name, before.formats if before else ledger.formats(task.name), task.formats
        )
        if known.first_reading is not None:
            return
        # The ledger was of format 1, so what is read now counts as the first reading.
        first = {"first_reading": dataset.fingerprint.first_reading}
        ledger.set_fingerprint(task.name, known.model_copy(update=first))
        if dataset.ids is None:
            asked = np.concatenate([ledger.work.keys(task.name, finished=state) for state in (True, False)])
            rows = np.flatnonzero(KeyIndex(asked).find(dataset.keys) >= 0)
            ledger.work.take_numbers(task.name, dataset.numbers(rows), dataset.keys[rows])


def refuse_other_ids(ledger: Ledger, task: ResolvedTask) -> None:
    """A ledger of format 1 does not say which `id` its rounds had. Those that wait for labels still show it."""
    known = ledger.fingerprints().get(task.name)
    if known is None or known.first_reading is not None:
        return
    index = KeyIndex(task.dataset.keys)
    for stored in ledger.rounds.unsettled():
        if stored.task == task.name and (settings := ledger.rounds.settings(stored)).awaits_labels:
            rows = index.find(ledger.rounds.committed_truth(stored).row_keys)
            if task.dataset.names(rows[rows >= 0]) != list(itertools.compress(settings.ids, rows >= 0)):
                problem = f"round {stored.number} waits for labels under other ids than `id` now gives"
                raise UsageError(f"task {task.name}: {problem}; undo the change of `id`")
