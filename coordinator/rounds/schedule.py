"""When a task's rounds open and close.

    idle ──Open──► open ──Close──► closed ──(settled or void, by the task)

1. A round opens when the last one has closed, `interval` has passed since that one opened, and enough
   nodes are live.
2. The expected nodes are fixed at the opening. Nothing shrinks that set.
3. A node's first answer stands, unless the task allows revisions.
4. A round closes at its deadline, or early once every expected node has answered.
5. Deadlines run on link time (see network/link_clock.py), and start afresh after an outage. A task's
   closing time is a date, which only an outage across it extends.

Nothing here has an effect of its own. The caller asks what is `due`, stores it in the ledger, reports it
here, and only then sends.
"""

from collections.abc import Set
from dataclasses import dataclass, field
from enum import Enum, auto

from meritnet.coordinator.domain.rounds import Moment, RoundSettings, StoredRound
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.rounds.early_scoring import EarlyScoring
from meritnet.protocol.crypto.row_cipher import decrypt_rows
from meritnet.protocol.transport.chunks import Upload
from meritnet.protocol.wire.messages import Call

FIRST_REMINDER_SECONDS = 2.0
REMINDERS_PER_SECOND = 200
STALL_GRACE_SECONDS = 10.0  # long enough for every node to resend
MAX_STALL_EXTENSIONS = 10  # a flood must not hold a round open for ever
CLOSING_GRACE_SECONDS = 30.0  # after an outage across the closing time


class Effect(Enum):
    OPEN = auto()
    REMIND = auto()
    CLOSE = auto()


@dataclass
class OpenRound:
    stored: StoredRound
    rules: Rules
    settings: RoundSettings
    rows: Upload
    key: bytes | None = field(repr=False)  # under which the rows are encrypted for members
    scoring: EarlyScoring
    answers: dict[str, str] = field(default_factory=dict)  # hashes by node
    revisions: dict[str, int] = field(default_factory=dict)  # by node, where it is above 0
    refusals: dict[str, str] = field(default_factory=dict)  # why a node's latest entry was of no use
    # These three are in link time.
    deadline_at: float = float("inf")
    closing_at: float = float("inf")  # the task's closing time
    open_until: float = 0.0  # at least, after an outage
    remind_at: float = float("inf")
    reminders: int = 0
    extensions: int = 0
    strangers: int = 0  # answers from nodes without a reserved place
    expected: frozenset[str] = field(init=False)
    awaited: set[str] = field(init=False)
    broadcast_chunks: set[int] = field(default_factory=set)  # of the rows

    def __post_init__(self) -> None:
        self.expected = frozenset(self.settings.expected)
        self.awaited = set(self.expected) - self.answers.keys()

    @property
    def number(self) -> int:
        return self.stored.number

    @property
    def closes_at(self) -> float:
        return max(self.open_until, min(self.deadline_at, self.closing_at))

    @property
    def reminder_pause(self) -> float:
        """A reminder goes to every node, so a large round is given longer to finish without one."""
        for_all = len(self.settings.expected) / REMINDERS_PER_SECOND
        return max(FIRST_REMINDER_SECONDS, min(for_all, self.settings.deadline / 3))

    def plain_rows(self) -> bytes:
        """Packed, as a node has them once it can read them."""
        return decrypt_rows(self.key, self.rows.content) if self.key else self.rows.content

    def remaining(self, link_time: float) -> float:
        return min(max(0.0, self.closes_at - link_time), self.settings.deadline)

    def call(self, link_time: float, max_packet: int, *, shared: bool = False) -> Call:
        """The message that invites nodes to answer. It holds the rows too, if they fit."""
        fits = len(self.rows.content) + len(self.stored.announcement) <= self.rows.stride
        return Call(
            announcement=self.stored.announcement,
            remaining=self.remaining(link_time),
            max_packet=max_packet,
            shared=shared,
            close_early=self.settings.close_early,
            revisions=self.rules.revisions or None,
            rows=self.rows.content if fits else None,
        )

    def start_clock(self, now: float, link_time: float) -> None:
        self.deadline_at = link_time + self.settings.deadline
        self.remind_at, self.reminders = now + self.reminder_pause, 0

    def follow_calendar(self, link_time: float, wall: float) -> None:
        if (date := self.settings.closes_at) is not None:
            self.closing_at = link_time + date - wall if wall < date else min(self.closing_at, link_time)

    def extend_after_outage(self, link_time: float, wall: float) -> None:
        if self.settings.closes_at is not None and wall >= self.settings.closes_at:
            self.open_until = link_time + CLOSING_GRACE_SECONDS

    def extend_after_stall(self, link_time: float, wall: float) -> None:
        self.follow_calendar(link_time, wall)
        if self.extensions < MAX_STALL_EXTENSIONS and self.closes_at < link_time + STALL_GRACE_SECONDS:
            self.extensions += 1
            self.open_until = link_time + STALL_GRACE_SECONDS
            self.extend_after_outage(link_time, wall)

    def has_place_for(self, node: str, reserved: Set[str], capacity: int) -> bool:
        return node in reserved or node in self.answers or self.strangers + len(reserved) < capacity

    def takes(self, node: str, revision: int | None) -> bool:
        return node not in self.answers or (revision or 0) > self.revisions.get(node, 0)

    def record(self, node: str, answer: str, reserved: Set[str], revision: int = 0) -> None:
        self.strangers += node not in reserved and node not in self.answers
        self.answers[node] = answer
        self.awaited.discard(node)
        if revision:
            self.revisions[node] = revision

    def is_over(self, link_time: float) -> bool:
        complete = self.settings.close_early and bool(self.answers) and not self.awaited
        return complete or link_time >= self.closes_at


@dataclass
class Schedule:
    latest: int = 0
    current: OpenRound | None = None
    answered_last: frozenset[str] = frozenset()
    opens_at: float = 0.0
    paused_until: float = 0.0  # see backoff.py

    def due(self, now: float, link_time: float, may_open: bool) -> Effect | None:
        if self.current is None:
            is_due = may_open and now >= max(self.opens_at, self.paused_until)
            return Effect.OPEN if is_due else None
        if self.current.is_over(link_time):
            return Effect.CLOSE
        return Effect.REMIND if now >= self.current.remind_at else None

    def wake_at(self, may_open: bool) -> float:
        if self.current is not None:
            return self.current.remind_at
        return max(self.opens_at, self.paused_until) if may_open else float("inf")

    def opened(self, current: OpenRound, now: float, link_time: float, interval: float) -> None:
        self.latest, self.current = current.number, current
        current.start_clock(now, link_time)
        self.opens_at, self.paused_until = now + interval, 0.0

    def reminded(self, now: float) -> None:
        if (current := self.current) is not None:
            current.reminders = min(current.reminders + 1, 10)
            current.remind_at = now + current.reminder_pause * 2**current.reminders

    def set_interval(self, interval: float, last_opened: float, moment: Moment) -> None:
        """`last_opened` is by the wall clock, which may have jumped."""
        self.opens_at = moment.now + min(interval, interval - (moment.wall - last_opened))

    def closed(self) -> None:
        if self.current is not None:
            self.answered_last = frozenset(self.current.answers)
        self.current = None
