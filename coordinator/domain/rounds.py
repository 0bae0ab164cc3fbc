"""A round as the ledger holds it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

from meritnet.protocol.records.schema import Stored, key
from meritnet.protocol.wire.encoding import digest, unpack
from meritnet.protocol.wire.messages import Announcement


@dataclass(frozen=True)
class Moment:
    now: float  # monotonic, for schedules
    wall: float  # for timestamps, and for waits that outlast a process


@dataclass(frozen=True)
class StoredRound:
    task: str
    number: int
    state: str  # open, closed or settled
    opened_at: float
    closed_at: float | None
    shuffles: int  # how often the task's rows had been reshuffled for reuse
    reused: bool
    announcement: bytes
    for_requests: bool = False  # whether it carried customers' rows, which only version 2 of the rules did

    @cached_property
    def announced(self) -> Announcement:
        return Announcement.parse(unpack(self.announcement))

    @cached_property
    def hash(self) -> str:
        return digest(self.announcement)


class RoundSettings(Stored):
    """Fixed when a round opens, like its rules, and kept until it settles. They are not announced."""

    deadline: float
    closes_at: float | None = None  # the task's closing time, by the wall clock
    close_early: bool
    expected: list[str]  # the nodes that it waits for
    live_nodes: Annotated[dict[str, str], key("served")]  # their names, by id
    epsilon_spent: float
    meter_account: str | None
    ids: list[str]  # of its rows, if it has work or awaits labels
    work: list[int]  # the rows whose consensus is wanted
    asks_again: bool  # for work that the nodes do not agree on
    writes_consensus: Annotated[bool, key("delivers")]
    awaits_labels: bool
    labels_timeout: float | None
    settle_after: float = 0.0
    forecasts: bool = False  # whether its joint answer is made when it closes, and judged when it settles
    # In a task with `known_at`: the round's time, and when each row's label is known. See `Moments`.
    moment: float | None = None
    known_at: list[float] = []
    # Unused. A round from the second release has them.
    requests: dict[str, list[int]] = {}
    candidates: list[str] = []

    @property
    def needs_vote(self) -> bool:
        return bool(self.work) or self.forecasts
