"""What the ledger remembers of a task's data, so that the task keeps its meaning across restarts."""

from typing import Annotated

from meritnet.protocol.records.schema import Stored, key
from meritnet.protocol.text import listed, quoted

KeyColumns = dict[str, str]  # the columns that row keys are made from, in order, with their types


class FirstReading(Stored):
    """The settings that row keys and ids depend on, and what the data was like at that time."""

    id: str | None
    missing: list[str] | None
    # The keys of the few rows that repeated another. None if there were many, so that repeats are normal.
    repeats: list[int] | None = None
    has_repeated_runs: bool = False


class TaskFingerprint(Stored):
    kind: str
    label: str
    more_labels: list[str] = []  # if it has several columns of labels
    key_columns: Annotated[KeyColumns, key("scheme")]
    keyed_by_id: bool
    features: KeyColumns  # as they were in its first round
    source: str  # the path that it was last read from
    # The hashes of last lines without a line end that its files had from the start. Those are whole.
    unended_lines: Annotated[list[str], key("open_ends")] = []
    private: bool  # whether it has ever had private scores
    first_reading: FirstReading | None = None  # ledger format 1 has none
    reader_version: int = 1

    @property
    def labels(self) -> list[str]:
        return [self.label, *self.more_labels] if self.label else []

    @property
    def target(self) -> str:
        """What the task is about, for messages."""
        return listed(self.labels) if self.more_labels else quoted(self.label) if self.label else "the rows"
