"""What a task's earlier rounds have left in the ledger, newest first."""

from collections.abc import Iterator

from meritnet.coordinator.domain.keys import Keys, load_keys
from meritnet.coordinator.domain.samples import AnswerSample
from meritnet.coordinator.ledger import Ledger, Part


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
