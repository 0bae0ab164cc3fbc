"""Pausing a task whose rounds bring no valid answer, since every round uses up rows."""

from dataclasses import dataclass
from typing import Self

from meritnet.coordinator.domain.rounds import StoredRound
from meritnet.coordinator.ledger import Ledger, LedgerProxy
from meritnet.coordinator.rounds.answers import stored_submissions
from meritnet.coordinator.scoring.evaluation import Evaluations, valid_answers
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.protocol.text import duration, printable

EMPTY_ROUNDS = 3
FIRST_PAUSE_SECONDS = 120.0
MAX_PAUSE_SECONDS = 3600.0
LOOK_BACK_ROUNDS = 8  # enough to reach the longest pause


@dataclass
class Backoff:
    empty_rounds: int = 0  # in a row
    cause: str | None = None  # in the latest of them
    arrivals: int = 0  # the roster's count when the latest round opened

    @classmethod
    def restore(cls, ledger: Ledger, task: str) -> Self:
        causes = []
        for stored in ledger.rounds.latest_ordinary(task, LOOK_BACK_ROUNDS):
            sequence = ledger.results.sequence_of(task, stored.number)
            if stored.state == "open":
                continue
            is_pruned = sequence and sequence <= ledger.results.pruned_to()
            if is_pruned or not (cause := why_empty(ledger, stored)):
                break
            causes.append(cause)
        return cls(len(causes), next(iter(causes), None))

    @property
    def pause(self) -> float:
        """In seconds, before the next round."""
        if self.empty_rounds < EMPTY_ROUNDS:
            return 0.0
        return min(FIRST_PAUSE_SECONDS * 2.0 ** min(self.empty_rounds - EMPTY_ROUNDS, 10), MAX_PAUSE_SECONDS)

    def describe(self) -> str:
        problem = f"{self.empty_rounds:,} rounds in a row had no valid answer ({printable(self.cause, 120)})"
        return f"{problem}. To save rows, it waits {duration(self.pause)}, or until a node joins or restarts"

    def record(self, cause: str | None) -> None:
        """Take what `why_empty` says of a round that has closed."""
        self.empty_rounds, self.cause = self.empty_rounds + 1 if cause else 0, cause


def why_empty(ledger: Ledger, stored: StoredRound) -> str | None:
    """None if the round has a valid answer. That needs no labels, so it is known as soon as the round closes."""
    kind, evaluations = kind_of(ledger.rounds.rules(stored)), Evaluations()
    submissions = stored_submissions(LedgerProxy(ledger), stored).values()
    if next(valid_answers(kind, stored.announced.rows, submissions, evaluations), None):
        return None
    return next(
        (f"node {one.name}: {one.reason}" for one in evaluations.values()), "no node answered in time"
    )
