"""Closing a round, with the consensus on its work; and the wait for its labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from meritnet.coordinator.domain.keys import Keys
from meritnet.coordinator.domain.labels import Truth, has_label
from meritnet.coordinator.domain.rounds import RoundSettings, StoredRound
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.ledger import Ledger, Part
from meritnet.coordinator.rounds.answers import stored_submissions
from meritnet.coordinator.rounds.consensus_file import consensus_lines
from meritnet.coordinator.rounds.history import History
from meritnet.coordinator.rounds.joint_errors import log_joint_error
from meritnet.coordinator.rounds.schedule import OpenRound
from meritnet.coordinator.rounds.work import record_work
from meritnet.coordinator.scoring.consensus import Consensus, find_consensus
from meritnet.coordinator.scoring.evaluation import Evaluations
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.panel import NUMERIC_ERRORS
from meritnet.coordinator.tasks.resolved import ResolvedTask


@dataclass
class ClosedRound:
    stored: StoredRound
    rules: Rules
    settings: RoundSettings
    has_labels: bool
    refusals: Mapping[str, str] = field(default_factory=dict)  # see `OpenRound`; a restart forgets them
    evaluated: Evaluations = field(default_factory=dict)  # see `EarlyScoring`

    @classmethod
    def load(cls, ledger: Ledger, stored: StoredRound) -> Self:
        settings = ledger.rounds.settings(stored)
        return cls(stored, ledger.rounds.rules(stored), settings, not settings.awaits_labels)

    def is_ready(self, wall: float) -> bool:
        timeout = self.settings.labels_timeout
        return self.has_labels or (timeout is not None and wall >= (self.stored.closed_at or 0) + timeout)

    def look_for_labels(self, ledger: Ledger, task: ResolvedTask | None) -> None:
        self.has_labels = self.has_labels or bool(has_label(self.truth(ledger, task).labels).all())

    def truth(self, ledger: Ledger, task: ResolvedTask | None) -> Truth:
        """The labels that were committed to stand, whatever the file says now. Later ones only fill gaps."""
        truth = ledger.rounds.committed_truth(self.stored)
        if task is None or task.delayed_labels is None or not self.rules.delayed_labels:
            return truth
        return truth.completed(task.delayed_labels.lookup(self.settings.ids, kind_of(self.rules)))


def close_round(
    ledger: Ledger, current: OpenRound, history: History, wall: float
) -> tuple[ClosedRound, Keys]:
    """Closes it and queues its consensus, in one transaction. Also returns the keys of the finished work."""
    stored = replace(current.stored, state="closed", closed_at=wall)
    rules, settings = current.rules, current.settings
    consensus, finished = None, np.empty(0, np.uint64)
    if settings.work:
        truth, disputed = ledger.rounds.committed_truth(stored), ledger.work.keys(stored.task, finished=False)
        answers, work = stored_submissions(ledger, stored), np.array(settings.work)
        try:
            consensus = find_consensus(
                rules, truth, work, answers, history.samples, disputed, history.stacking
            )
        except NUMERIC_ERRORS as error:
            log_joint_error(stored.task, stored.number, error)
            consensus = Consensus.blank(kind_of(rules), len(work))
    with ledger.transaction():
        ledger.rounds.update_state(stored)
        ledger.rounds.drop_part(stored.task, stored.number, Part.ROWS)
        if consensus:
            ledger.rounds.put_parts(stored, {Part.CONSENSUS: consensus.summary(stored.reused).dump()})
        if consensus and (consensus.voters or not settings.asks_again):
            ids = [settings.ids[row] for row in settings.work]
            lines = consensus_lines(consensus, ids, kind_of(rules), stored.number)
            final = (consensus.agreed | (not settings.asks_again)).tolist()
            keys = truth.row_keys[settings.work]
            finished = record_work(ledger, stored.task, keys, lines, final, settings.writes_consensus)
    evaluated = current.scoring.evaluations
    return ClosedRound(
        stored, rules, settings, not settings.awaits_labels, current.refusals, evaluated
    ), finished
