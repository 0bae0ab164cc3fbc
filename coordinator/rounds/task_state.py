"""Where a task stands at run time. `RoundRunner` and `Settler` move it along."""

import math
from dataclasses import dataclass, field
from itertools import takewhile

from meritnet.coordinator.domain.jobs import Job
from meritnet.coordinator.domain.keys import Keys
from meritnet.coordinator.domain.status import Blocker, Counts
from meritnet.coordinator.network.roster import Roster
from meritnet.coordinator.rounds.backoff import Backoff
from meritnet.coordinator.rounds.closing import ClosedRound
from meritnet.coordinator.rounds.consensus_file import ConsensusWriter
from meritnet.coordinator.rounds.history import History
from meritnet.coordinator.rounds.schedule import Schedule
from meritnet.coordinator.rounds.stragglers import Stragglers
from meritnet.coordinator.scoring.pay.standings import Standings
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.coordinator.tasks.samplers import RowSampler, Shortage
from meritnet.protocol import limits
from meritnet.protocol.records.signing import in_utc
from meritnet.protocol.text import counted, duration
from meritnet.protocol.wire.messages import TaskStatus

LOW_ROUNDS = 3


@dataclass
class TaskState:
    name: str
    kind: str
    stop_after: int | None = None  # a number of rounds, over all runs
    sampler: RowSampler | None = None  # None if the task has left the configuration
    wall: float = 0.0  # when the runner last looked at it
    # What the sampler said when it was last asked.
    shortage: Shortage | None = None
    rounds_left: int | None = None
    unused_rows: list[str] = field(default_factory=list)
    backoff: Backoff = field(default_factory=Backoff)
    stragglers: Stragglers = field(default_factory=Stragglers)
    schedule: Schedule = field(default_factory=Schedule)
    closed: list[ClosedRound] = field(default_factory=list)
    job: Job[object] | None = None  # on one of those
    waits_to_sign: bool = False
    owes_checks: bool = False  # see earlier_requests.py
    standings: Standings = field(default_factory=Standings)
    history: History = field(default_factory=History)
    writer: ConsensusWriter = field(default_factory=ConsensusWriter)
    counts: Counts = field(default_factory=Counts)
    failure: str | None = None
    retry_at: float = 0.0  # after a failure
    logged_wait: str | None = None
    logged_low: bool = False

    @property
    def resolved(self) -> ResolvedTask | None:
        return self.sampler.task if self.sampler else None

    def status(self, now: float) -> TaskStatus:
        is_open, rest = self.schedule.current is not None, self.schedule.opens_at - now
        ended = None if is_open else self.ended or self.pause
        waiting = f"the next round opens in {duration(math.ceil(rest))}" if rest > 0 else self.logged_wait
        return TaskStatus(
            kind=self.kind,
            round=self.schedule.latest,
            open=is_open,
            ended=ended,
            waiting=None if is_open or ended else waiting,
        )

    @property
    def has_run_max_rounds(self) -> bool:
        most = self.resolved.config.max_rounds if self.resolved else None
        return most is not None and self.schedule.latest >= most

    @property
    def has_closed(self) -> bool:
        date = self.resolved.config.closes_at if self.resolved else None
        return date is not None and self.wall >= date.timestamp()

    @property
    def opens_later(self) -> float | None:
        """Its opening time, while that is still to come."""
        date = self.resolved.config.opens_at if self.resolved else None
        return date.timestamp() if date and self.wall < date.timestamp() else None

    @property
    def outside_opening_times(self) -> str | None:
        if self.opens_later:
            return f"it opens at {in_utc(self.opens_later)}"
        date = self.resolved.config.closes_at if self.resolved else None
        return f"it closed at {in_utc(date.timestamp())}" if date and self.has_closed else None

    def next_round_in(self, now: float) -> float:
        """In seconds, if nothing else is in its way."""
        opening = (self.opens_later or 0.0) - self.wall
        return max(0.0, opening, self.schedule.opens_at - now, self.schedule.paused_until - now)

    @property
    def stopped(self) -> str | None:
        """Why no further round will open, whatever rows it has."""
        if self.resolved is None:
            return "it is no longer configured"
        if self.has_run_max_rounds:
            return f"it has run its {counted(self.resolved.config.max_rounds or 0, 'round')}"
        if self.has_closed:
            return self.outside_opening_times
        if len(self.closed) >= limits.MAX_WAITING_ROUNDS:
            return f"{len(self.closed):,} rounds are waiting for their labels"
        if self.stop_after is None or self.schedule.latest < self.stop_after:
            return None
        # A replay goes on until it has reached the labels of those rounds.
        asked = all(one.stored.number > self.stop_after for one in self.closed[len(self._reached()) :])
        return "it has run the rounds that were asked for" if asked else None

    @property
    def ended(self) -> str | None:
        """Why no further round will open, if none will until something changes."""
        return self.stopped or (self.shortage.text if self.shortage else None)

    @property
    def pause(self) -> str | None:
        return self.backoff.describe() if self.schedule.paused_until else None

    @property
    def blocked(self) -> Blocker | None:
        """Why it cannot go on, though the operator would want it to."""
        if self.failure:
            return "failed"
        if self.resolved is None or self.has_run_max_rounds or self.has_closed or self.schedule.current:
            return None
        if len(self.closed) >= limits.MAX_WAITING_ROUNDS:
            return "waiting_for_labels"
        if self.shortage:
            return self.shortage.cause
        return "no_valid_answers" if self.pause else None

    @property
    def running_low(self) -> str | None:
        """A warning for the last tenth of the rounds that the rows allow."""
        left, latest = self.rounds_left, self.schedule.latest
        most = self.resolved.config.max_rounds if self.resolved else None
        if self.shortage or not left or latest + left >= (most or math.inf):
            return None
        if left > max(LOW_ROUNDS, (latest + left) // 10):
            return None
        return f"its rows are enough for only {counted(left, 'more round')}; add rows to its data"

    def waiting_for(self, roster: Roster) -> str | None:
        """What keeps the next round from opening, other than the interval."""
        if self.resolved is None or self.ended:
            return f"no more rounds for now: {self.ended}"
        if self.opens_later:
            return self.outside_opening_times
        live, wanted = len(roster.serving(self.name)), self.resolved.config.min_nodes
        so_far = f" ({live} so far)" if 0 < live < 10 else ""
        return f"waiting for {counted(wanted, 'node')}{so_far}" if live < wanted else None

    @property
    def next_to_settle(self) -> ClosedRound | None:
        unvoted = (closed for closed in self.closed if closed.needs_consensus)
        return next(unvoted, None) or next((one for one in self._reached() if one.is_ready(self.wall)), None)

    def _reached(self) -> list[ClosedRound]:
        """The first closed rounds, as far as a replay has reached their labels' moments. At its end that is all."""
        has_no_rows = self.shortage and self.sampler and not self.sampler.doubts_rows
        if self.schedule.current is None and (has_no_rows or self.has_run_max_rounds or self.has_closed):
            return self.closed
        now = self.closed[-1].moment if self.closed else 0.0
        return list(takewhile(lambda one: one.last_known <= now, self.closed))

    @property
    def is_settling(self) -> bool:
        return self.job is not None or self.waits_to_sign

    @property
    def is_idle(self) -> bool:
        return self.schedule.current is None and not self.is_settling and not self.next_to_settle

    def may_open(self, roster: Roster) -> bool:
        return self.is_idle and not self.waiting_for(roster)

    @property
    def is_finished(self) -> bool:
        settled = self.schedule.latest - len(self.closed)
        settled_enough = self.stop_after is not None and settled >= self.stop_after
        has_ended = self.resolved is None or bool(self.ended and not self.closed)
        return self.is_idle and not self.owes_checks and (settled_enough or has_ended)

    def note_finished_work(self, keys: Keys) -> None:
        self.writer.due_at = 0
        if self.sampler:
            self.sampler.finish_work(keys)
            self.count_rows_left()

    def count_rows_left(self) -> None:
        if self.sampler:
            self.shortage, self.rounds_left = self.sampler.shortage(), self.sampler.rounds_left()
