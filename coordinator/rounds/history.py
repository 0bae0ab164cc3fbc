"""What a task's earlier rounds have left in the ledger, newest first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from meritnet.coordinator.domain.keys import Keys, load_keys
from meritnet.coordinator.ledger import Ledger, Part
from meritnet.coordinator.scoring.joint.labelled import LabelledRound, latest_rounds
from meritnet.coordinator.scoring.joint.panel import SettledPanels
from meritnet.coordinator.scoring.samples import AnswerSample, latest
from meritnet.coordinator.scoring.settlement import Settlement
from meritnet.coordinator.scoring.stacking import Stacking


@dataclass(frozen=True)
class History:
    """All that the next round is settled against, besides the standings."""

    samples: Sequence[AnswerSample] = ()
    stacking: Stacking | None = None
    labelled: Sequence[LabelledRound] = ()

    @classmethod
    def load(cls, ledger: Ledger, task: str) -> Self:
        sequence = ledger.results.latest() + 1
        samples = latest(samples_before(ledger, task))
        labelled = latest_rounds(map(LabelledRound.load, ledger.rounds.latest_parts(task, Part.LABELLED)))
        return cls(samples, stacking_before(ledger, task, sequence), labelled)

    @cached_property
    def panels(self) -> SettledPanels:
        return SettledPanels(self.labelled)

    def after(self, settlement: Settlement) -> "History":
        if settlement.sample is None:
            return self
        labelled = (
            latest_rounds([settlement.labelled, *self.labelled]) if settlement.labelled else self.labelled
        )
        return History(latest([settlement.sample, *self.samples]), settlement.stacking, labelled)


def last_judged_round(ledger: Ledger, task: str, sequence: int) -> int:
    """Before that result, or 0."""
    return next((number for _, number in ledger.results.judged(task, sequence)), 0)


def stacking_before(ledger: Ledger, task: str, sequence: int) -> Stacking | None:
    content = ledger.rounds.find_part(task, last_judged_round(ledger, task, sequence), Part.STACKING)
    return Stacking.load(content) if content else None


def samples_before(ledger: Ledger, task: str, sequence: int | None = None) -> Iterator[AnswerSample]:
    """As far back as they have been kept."""
    for _, number in ledger.results.judged(task, sequence):
        if (content := ledger.rounds.find_part(task, number, Part.SAMPLE)) is None:
            return
        yield AnswerSample.load(content)


def scored_rows_before(
    ledger: Ledger, task: str, sequence: int | None = None
) -> Iterator[tuple[Keys, float]]:
    """The keys and smoothing of each judged round."""
    for _, number in ledger.results.judged(task, sequence):
        keys = load_keys(ledger.rounds.part(task, number, Part.SCORED_KEYS))
        yield keys, ledger.rounds.rules(ledger.rounds.get(task, number)).smoothing
