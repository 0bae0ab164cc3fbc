"""A round that takes no more answers, and waits for its labels or for its turn to be settled."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from meritnet.coordinator.domain.labels import Truth, has_label
from meritnet.coordinator.domain.rounds import RoundSettings, StoredRound
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.ledger import Ledger, Part
from meritnet.coordinator.rounds.schedule import OpenRound
from meritnet.coordinator.scoring.evaluation import Evaluations
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.tasks.resolved import ResolvedTask


@dataclass
class ClosedRound:
    stored: StoredRound
    rules: Rules
    settings: RoundSettings
    has_labels: bool
    needs_consensus: bool  # on its work, which comes before all else
    refusals: Mapping[str, str] = field(default_factory=dict)  # see `OpenRound`; a restart forgets them
    evaluated: Evaluations = field(default_factory=dict)  # see `EarlyScoring`

    @classmethod
    def close(cls, ledger: Ledger, current: OpenRound, wall: float) -> Self:
        stored, settings = replace(current.stored, state="closed", closed_at=wall), current.settings
        with ledger.transaction():
            ledger.rounds.update_state(stored)
            for part in (Part.ROWS, Part.ROWS_KEY):
                ledger.rounds.drop_part(stored.task, stored.number, part)
        known = current.refusals, current.scoring.evaluations
        return cls(stored, current.rules, settings, not settings.awaits_labels, bool(settings.work), *known)

    @classmethod
    def load(cls, ledger: Ledger, stored: StoredRound) -> Self:
        rules, settings = ledger.rounds.rules(stored), ledger.rounds.settings(stored)
        needs_consensus = settings.work and not ledger.rounds.has_part(
            stored.task, stored.number, Part.CONSENSUS
        )
        return cls(stored, rules, settings, not settings.awaits_labels, bool(needs_consensus))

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
