"""When a row without a label is finished. Until then, its latest answer is held in the ledger."""

from collections.abc import Iterable

from meritnet.coordinator.domain.keys import Keys
from meritnet.coordinator.ledger import Ledger, WorkRow

MAX_ASKS = 3


def record_work(
    ledger: Ledger, task: str, keys: Keys, lines: Iterable[str], final: Iterable[bool], write: bool
) -> Keys:
    """Take a round's answers, each as a line of CSV. Returns the keys of the rows that are now finished."""
    rows, ready = [], []
    for before, line, is_final in zip(ledger.work.find(task, keys), lines, final, strict=True):
        asks, was_finished = (before.asks + 1, before.held is None) if before else (1, False)
        is_finished = was_finished or is_final or asks >= MAX_ASKS
        rows.append(WorkRow(asks, None if is_finished else line))
        if is_finished and not was_finished:
            ready.append(line)
    ledger.work.put(task, keys, rows)
    if ready and write:
        ledger.work.add_delivery(task, "".join(ready).encode())
    return keys[[row.held is None for row in rows]]


def finish_held_work(ledger: Ledger, task: str, write: bool) -> Keys:
    """Let every row that reached no agreement keep its latest answer. Returns their keys."""
    keys = ledger.work.keys(task, finished=False)
    rows = list(filter(None, ledger.work.find(task, keys)))
    ledger.work.put(task, keys, [WorkRow(row.asks, None) for row in rows])
    if rows and write:
        ledger.work.add_delivery(task, "".join(row.held or "" for row in rows).encode())
    return keys
