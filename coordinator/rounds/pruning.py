"""Dropping old answers, which are nearly all of a ledger's bulk. Results are never dropped."""

from meritnet.coordinator.ledger.ledger import Ledger
from meritnet.coordinator.rounds.settler import traces_before
from meritnet.coordinator.scoring.samples import latest
from meritnet.protocol.records.signing import timestamp

ROUNDS_AT_ONCE = 50


def prune(ledger: Ledger, settled_before: float) -> bool:
    """One batch, so that no round waits long. True if there may be more."""
    start = ledger.results.pruned_to()
    heads = []
    for sequence in range(start + 1, start + 1 + ROUNDS_AT_ONCE):
        head = ledger.results.head(sequence)
        if head is None or head["settled_at"] > timestamp(max(0, settled_before)):
            break
        heads.append(head)
    if not heads:
        return False
    end = heads[-1]["sequence"]
    with ledger.transaction():
        for head in heads:
            ledger.rounds.drop_answers(head["task"], head["round"])
        for task in {head["task"] for head in heads}:
            # The first round that is kept must still be auditable, and it looked back this far.
            needed = len(latest(traces_before(ledger, task, end + 1)))
            for age, (_, number) in enumerate(ledger.results.judged(task, end + 1)):
                if age >= needed and not ledger.rounds.drop_part(task, number, "trace"):
                    break
        ledger.results.set_pruned_to(end)
    return len(heads) == ROUNDS_AT_ONCE
