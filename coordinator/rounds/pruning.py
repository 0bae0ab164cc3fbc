"""Dropping old answers, which are nearly all of a ledger's bulk. Results are never dropped."""

import bisect
import itertools

from meritnet.coordinator.ledger import Ledger, Part
from meritnet.coordinator.rounds.earlier_requests import prune_pool
from meritnet.coordinator.rounds.history import last_judged_round, samples_before
from meritnet.coordinator.scoring.samples import latest
from meritnet.protocol.records.signing import timestamp

ROUNDS_AT_ONCE = 50


def prune(ledger: Ledger, wall: float, keep_seconds: float) -> bool:
    """One batch, so that no round waits long. True if there may be more."""
    start, last = ledger.results.pruned_to(), ledger.results.latest()
    cutoff = timestamp(max(0, wall - keep_seconds))

    def settled_at(sequence: int) -> str:
        """A time in the future was from a wrong clock. The time of a later result then stands in for it."""
        if (own := ledger.results.head(sequence).settled_at or "") <= timestamp(wall):
            return own
        later = range(sequence, last + 1)
        place = bisect.bisect(
            later, False, key=lambda n: (ledger.results.head(n).settled_at or "") <= timestamp(wall)
        )
        return ledger.results.head(later[min(place, len(later) - 1)]).settled_at or ""

    batch = range(start + 1, min(start + ROUNDS_AT_ONCE, last) + 1)
    heads = list(map(ledger.results.head, itertools.takewhile(lambda n: settled_at(n) <= cutoff, batch)))
    if not heads:
        return False
    end = start + len(heads)
    with ledger.transaction():
        for sequence, head in enumerate(heads, start + 1):
            if head.fees:
                continue
            ledger.rounds.drop_answers(head.task, head.round)
            if not head.void:
                earlier = last_judged_round(ledger, head.task, sequence)
                ledger.rounds.drop_part(head.task, earlier, Part.STACKING)
            prune_pool(ledger, head.task, head.round)
        for task in {head.task for head in heads}:
            # An audit of the first round that is kept needs the samples that it looked back on.
            needed = len(latest(samples_before(ledger, task, end + 1)))
            for age, (_, number) in enumerate(ledger.results.judged(task, end + 1)):
                if not ledger.rounds.has_part(task, number, Part.SAMPLE):
                    break
                if age >= needed:
                    ledger.rounds.drop_part(task, number, Part.SAMPLE)
        ledger.results.set_pruned_to(end)
    return len(heads) == ROUNDS_AT_ONCE
