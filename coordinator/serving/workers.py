"""The nodes as takers of jobs: which have room, and how long each takes."""

import math
from collections import deque
from dataclasses import dataclass, field

from meritnet.coordinator.domain.status import NodeJobCounts
from meritnet.coordinator.network.roster import Presence

REMEMBERED_JOBS = 20
LATE_SECONDS, LATE_FACTOR = 0.5, 3  # a job is late after so long, plus so many times the node's usual time
FIRST_JOB_SECONDS = 1.0
JOB_SECONDS = 1.0  # jobs are cut to take about this long, unless a single row takes over half of it
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 2.0, 60.0


@dataclass
class Worker:
    """One node in one task."""

    counts: NodeJobCounts = field(default_factory=NodeJobCounts)
    most_rows: float = math.inf  # in one job
    _times: deque[tuple[float, int]] = field(default_factory=lambda: deque(maxlen=REMEMBERED_JOBS))
    _quickest: float = math.inf
    # After a late job: until when it gets no other, and the hello after which it must have been heard again.
    _paused: tuple[float, tuple[int, int] | None] | None = None
    _pause: float = FIRST_PAUSE_SECONDS

    @property
    def is_known(self) -> bool:
        return bool(self._times)

    @property
    def rows_per_second(self) -> float:
        return max((rows / seconds for seconds, rows in self._times), default=math.inf)

    def late_after(self, rows: int) -> float:
        if not self._times:
            return FIRST_JOB_SECONDS
        usual = sorted(self._times)[int(0.8 * (len(self._times) - 1) + 0.5)][0]
        for_these = min(seconds * max(1, rows / theirs) for seconds, theirs in self._times)
        return LATE_SECONDS + LATE_FACTOR * max(usual, for_these)

    def answered(self, rows: int, seconds: float, was_late: bool) -> None:
        seconds = max(seconds, 1e-4)
        self._times.append((seconds, rows))
        self._quickest, self._paused = min(self._quickest, seconds), None
        self._pause = self._pause if was_late else FIRST_PAUSE_SECONDS
        # The best of the latest three counts, so that one stall does not cut the next jobs to single rows.
        recent = list(self._times)[-3:]
        rate = max(theirs / taken for taken, theirs in recent)
        aim = max(JOB_SECONDS, 2 * self._quickest)
        self.most_rows = max(1, rate * aim) if seconds > aim or 2 * rows >= self.most_rows else self.most_rows
        self.counts.add(rows, seconds)

    def was_late(self, presence: Presence | None, now: float) -> None:
        self.counts.late += 1
        if self._paused is None:
            self._paused = now + self._pause, presence.order if presence else None
            self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)

    def is_paused(self, presence: Presence, now: float) -> bool:
        if self._paused and now >= self._paused[0] and presence.order != self._paused[1]:
            self._paused = None
        return self._paused is not None
