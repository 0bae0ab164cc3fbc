"""What the ledger remembers of a task's data, so that the task keeps its meaning across restarts."""

from typing import Annotated

from meritnet.protocol.records.schema import Stored, key
from meritnet.protocol.text import listed, quoted

KeyColumns = dict[str, str]  # the columns that row keys are made from, in order, with their types


class FirstReading(Stored):
    """The settings that row keys and ids depend on, and what the data was like at that time."""

    id: Annotated[str | None, key("id")]
    missing: Annotated[list[str] | None, key("missing")]
    # The keys of the few rows that repeated another. None if there were many, so that repeats are normal.
    repeats: Annotated[list[int] | None, key("repeats")] = None
    has_repeated_runs: Annotated[bool, key("has_repeated_runs")] = False


class TaskFingerprint(Stored):
    kind: Annotated[str, key("kind")]
    label: Annotated[str, key("label")]
    more_labels: Annotated[list[str], key("more_labels")] = []  # if it has several columns of labels
    key_columns: Annotated[KeyColumns, key("scheme")]
    keyed_by_id: Annotated[bool, key("keyed_by_id")]
    features: Annotated[KeyColumns, key("features")]  # as they were in its first round
    source: Annotated[str, key("source")]  # the path that it was last read from
    # The hashes of last lines without a line end that its files had from the start. Those are whole.
    unended_lines: Annotated[list[str], key("open_ends")] = []
    private: Annotated[bool, key("private")]  # whether it has ever had private scores
    first_reading: Annotated[FirstReading | None, key("first_reading")] = None  # ledger format 1 has none
    reader_version: Annotated[int, key("reader_version")] = 1

    @property
    def labels(self) -> list[str]:
        return [self.label, *self.more_labels] if self.label else []

    @property
    def target(self) -> str:
        """What the task is about, for messages."""
        return listed(self.labels) if self.more_labels else quoted(self.label) if self.label else "the rows"
