"""A round that takes no more answers, and waits for its labels or for its turn to be settled."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from meritnet.coordinator.domain.labels import Truth, has_label
from meritnet.coordinator.domain.rounds import RoundSettings, StoredRound
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.ledger import Ledger, Part
from meritnet.coordinator.rounds.schedule import OpenRound
from meritnet.coordinator.scoring.evaluation import Evaluations
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.protocol.wire.columns import Array, from_fields, to_fields
from meritnet.protocol.wire.encoding import pack, unpack


class Arrived(NamedTuple):
    """A round's labels while it waits for revisions. They are stored, since one may leave the file again."""

    at: float  # when the last one first came, by the wall clock
    labels: Array

    def dump(self) -> bytes:
        return pack({"at": self.at, "labels": to_fields(self.labels)})

    @classmethod
    def load(cls, content: bytes) -> Self:
        fields = unpack(content, len(content))
        return cls(fields["at"], from_fields(fields["labels"]))


@dataclass
class ClosedRound:
    stored: StoredRound
    rules: Rules
    settings: RoundSettings
    has_labels: bool
    needs_consensus: bool  # on its work, which comes before all else
    refusals: Mapping[str, str] = field(default_factory=dict)  # see `OpenRound`; a restart forgets them
    evaluated: Evaluations = field(default_factory=dict)  # see `EarlyScoring`
    labelled_at: float = -math.inf  # with `settle_after`, when its last label came

    @classmethod
    def close(cls, ledger: Ledger, current: OpenRound, wall: float) -> Self:
        stored, settings = replace(current.stored, state="closed", closed_at=wall), current.settings
        with ledger.transaction():
            ledger.rounds.update_state(stored)
            for part in (Part.ROWS, Part.ROWS_KEY):
                ledger.rounds.drop_part(stored.task, stored.number, part)
        known = current.refusals, current.scoring.evaluations
        return cls(stored, current.rules, settings, not settings.awaits_labels, settings.needs_vote, *known)

    @classmethod
    def load(cls, ledger: Ledger, stored: StoredRound) -> Self:
        rules, settings = ledger.rounds.rules(stored), ledger.rounds.settings(stored)
        vote = Part.FORECAST if settings.forecasts else Part.CONSENSUS
        needs_consensus = settings.needs_vote and not ledger.rounds.has_part(stored.task, stored.number, vote)
        closed = cls(stored, rules, settings, not settings.awaits_labels, needs_consensus)
        if arrived := closed._arrived(ledger):
            closed.has_labels, closed.labelled_at = True, arrived.at
        return closed

    @cached_property
    def last_known(self) -> float:
        """The moment of its last label."""
        return max(self.settings.known_at, default=-math.inf)

    @property
    def moment(self) -> float:
        """A round without `known_at` looks at every label."""
        return math.inf if self.settings.moment is None else self.settings.moment

    @property
    def waits(self) -> bool:
        """Whether its result will not follow at once."""
        return not self.has_labels or bool(self.settings.settle_after) or self.last_known > self.moment

    def is_ready(self, wall: float) -> bool:
        if self.has_labels:
            return wall >= self.labelled_at + self.settings.settle_after
        timeout = self.settings.labels_timeout
        return timeout is not None and wall >= (self.stored.closed_at or 0) + timeout

    def look_for_labels(self, ledger: Ledger, task: ResolvedTask | None, wall: float) -> None:
        if self.has_labels and not self.settings.settle_after:
            return
        if not has_label(labels := self.truth(ledger, task).labels).all():
            return
        if self.settings.settle_after:
            before = self._arrived(ledger)
            arrived = Arrived(before.at if before else wall, labels)
            if before is None or not np.array_equal(before.labels, labels):
                with ledger.transaction():
                    ledger.rounds.drop_part(self.stored.task, self.stored.number, Part.ARRIVED_LABELS)
                    ledger.rounds.put_parts(self.stored, {Part.ARRIVED_LABELS: arrived.dump()})
            self.labelled_at = arrived.at
        self.has_labels = True

    def truth(self, ledger: Ledger, task: ResolvedTask | None) -> Truth:
        """The labels that were committed to stand, whatever the file says now. Later ones only fill gaps."""
        truth = ledger.rounds.committed_truth(self.stored)
        if task and task.delayed_labels and self.rules.delayed_labels:
            truth = truth.completed(task.delayed_labels.lookup(self.settings.ids, kind_of(self.rules)))
        arrived = self._arrived(ledger)
        return truth.completed(arrived.labels) if arrived else truth

    def known_before(self, moment: float, truth: Truth) -> Truth:
        """Its truth, without the labels that a round at that moment could not know."""
        if not self.settings.known_at:
            return truth
        labels, is_later = truth.labels.copy(), np.array(self.settings.known_at) >= moment
        labels[is_later] = kind_of(self.rules).labels.blank(int(is_later.sum()))
        return replace(truth, labels=labels)

    def _arrived(self, ledger: Ledger) -> Arrived | None:
        if not self.settings.settle_after:
            return None
        content = ledger.rounds.find_part(self.stored.task, self.stored.number, Part.ARRIVED_LABELS)
        return Arrived.load(content) if content else None
