"""A task's rounds after their deadline: the consensus on their work, and the wait for their labels."""

import json
import logging
from collections.abc import Sequence

import numpy as np

from meritnet.coordinator.domain.rounds import Opening, Secret
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.ledger.ledger import Ledger
from meritnet.coordinator.ledger.rounds import StoredRound
from meritnet.coordinator.rounds.answers import stored_submissions
from meritnet.coordinator.rounds.consensus_file import answer_lines, deliver, header
from meritnet.coordinator.scoring.consensus import find_consensus
from meritnet.coordinator.scoring.evaluation import Truth, has_label
from meritnet.coordinator.scoring.pay.chance import Keys
from meritnet.coordinator.scoring.samples import Trace
from meritnet.coordinator.tasks.resolved import Plan
from meritnet.protocol.errors import UsageError

log = logging.getLogger("meritnet.coordinator")

DELIVERY_RETRY_SECONDS = 5.0


def close_round(
    ledger: Ledger, stored: StoredRound, rules: Rules, opening: Opening, history: Sequence[Trace], wall: float
) -> Keys:
    """Closes it and queues its consensus, in one transaction. Returns the keys of the work that is finished."""
    task, number = stored.task, stored.number
    if not opening.work:
        with ledger.transaction():
            ledger.rounds.close(task, number, wall)
        return np.empty(0, np.uint64)
    truth = Secret.load(ledger.rounds.part(task, number, "secret")).truth
    work = np.array(opening.work)
    disputed = ledger.work.keys(task, finished=False)
    consensus = find_consensus(
        rules, truth, work, lambda: stored_submissions(ledger, stored), history, disputed
    )
    keys, finished = truth.row_keys[work], [False] * len(work)
    with ledger.transaction():
        ledger.rounds.close(task, number, wall)
        ledger.rounds.put_part(
            task, number, "consensus", json.dumps(consensus.summary(stored.reused)).encode()
        )
        if consensus.voters or not opening.asks_again:
            lines = answer_lines(consensus, [opening.ids[row] for row in opening.work], rules, number)
            final = (consensus.agreed | (not opening.asks_again)).tolist()
            finished = ledger.work.record(task, keys, lines, final, opening.delivers)
    return np.compress(finished, keys)


class Courier:
    """A file that cannot be written holds up nothing but itself."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.due_at = 0.0
        self.problem: str | None = None

    def deliver(self, plan: Plan | None, now: float) -> None:
        if now < self.due_at:
            return
        self.due_at = float("inf")
        if plan is None or plan.config.consensus_file is None:
            return
        try:
            deliver(self._ledger, plan.name, plan.config.consensus_file, header(plan.rules, "round"))
            self.problem = None
        except UsageError as error:
            if self.problem is None:
                log.error("%s: %s", plan.name, error)
            self.problem, self.due_at = str(error), now + DELIVERY_RETRY_SECONDS


class ClosedRound:
    def __init__(self, ledger: Ledger, stored: StoredRound) -> None:
        self.stored = stored
        self._ledger = ledger
        self._rules = ledger.rounds.rules(stored.announced.rules_hash)
        opening = Opening.model_validate_json(ledger.rounds.part(stored.task, stored.number, "terms"))
        self._ids = opening.ids
        self.has_labels = not opening.awaits_labels
        timeout = opening.labels_timeout
        # By the wall clock.
        self.gives_up_at = float("inf") if timeout is None else (stored.closed_at or 0) + timeout

    def is_ready(self, wall: float) -> bool:
        return self.has_labels or wall >= self.gives_up_at

    def look_for_labels(self, plan: Plan | None) -> None:
        self.has_labels = self.has_labels or bool(has_label(self.truth(plan).labels).all())

    def truth(self, plan: Plan | None) -> Truth:
        """The labels that were committed to stand, whatever the file says now."""
        truth = Secret.load(self._ledger.rounds.part(self.stored.task, self.stored.number, "secret")).truth
        if plan is None or plan.outcomes is None or not self._rules.delayed_labels:
            return truth
        return truth.completed(plan.outcomes.lookup(self._ids, self._rules.classes))
