"""Taking over a task from a ledger of format 1, which does not say how the task's data was first read."""

import itertools

import numpy as np

from meritnet.coordinator.domain.fingerprint import TaskFingerprint
from meritnet.coordinator.domain.keys import KeyIndex, are_among
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import fold, listed


def add_first_reading(ledger: Ledger, task: ResolvedTask, known: TaskFingerprint) -> None:
    """What is read now counts as the first reading. The caller holds a transaction."""
    dataset = task.dataset
    first = {"first_reading": dataset.fingerprint.first_reading}
    ledger.set_fingerprint(task.name, known.model_copy(update=first))
    if dataset.ids is None:
        asked = np.concatenate([ledger.work.keys(task.name, finished=state) for state in (True, False)])
        rows = np.flatnonzero(are_among(dataset.keys, asked))
        ledger.work.take_numbers(task.name, dataset.numbers(rows), dataset.keys[rows])


def refuse_other_ids(ledger: Ledger, task: ResolvedTask) -> None:
    """Only the rounds that wait for labels still show which `id` the task had."""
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


def id_warnings(task: ResolvedTask) -> list[str]:
    """Under format 1, a task could get an `id` after its first round."""
    known_by = task.dataset.fingerprint.key_columns
    if task.config.id and [fold(task.config.id)] != list(map(fold, known_by)):
        return [f"`id` was set after the first round, so used rows are known by {listed(known_by)}"]
    return []
