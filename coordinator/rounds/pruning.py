"""Dropping old answers, which are nearly all of a ledger's bulk. Results are never dropped."""

import itertools

from meritnet.coordinator.ledger import Ledger, Part
from meritnet.coordinator.rounds.history import samples_before
from meritnet.coordinator.scoring.samples import latest
from meritnet.protocol.records.signing import timestamp

ROUNDS_AT_ONCE = 50


def prune(ledger: Ledger, settled_before: float) -> bool:
    """One batch, so that no round waits long. True if there may be more."""
    start, cutoff = ledger.results.pruned_to(), timestamp(max(0, settled_before))
    batch = range(start + 1, min(start + ROUNDS_AT_ONCE, ledger.results.latest()) + 1)
    stored = map(ledger.results.head, batch)
    heads = list(itertools.takewhile(lambda head: (head.settled_at or "") <= cutoff, stored))
    if not heads:
        return False
    end = start + len(heads)
    with ledger.transaction():
        for head in heads:
            ledger.rounds.drop_answers(head.task, head.round)
        for task in {head.task for head in heads}:
            # An audit of the first round that is kept needs the samples that it looked back on.
            needed = len(latest(samples_before(ledger, task, end + 1)))
            for age, (_, number) in enumerate(ledger.results.judged(task, end + 1)):
                if age >= needed and not ledger.rounds.drop_part(task, number, Part.SAMPLE):
                    break
        ledger.results.set_pruned_to(end)
    return len(heads) == ROUNDS_AT_ONCE
