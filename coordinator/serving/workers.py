"""How long a node takes for a job, and what follows from that."""

import math
from collections import deque
from dataclasses import dataclass, field

from meritnet.coordinator.domain.serving_counts import NodeJobCounts

REMEMBERED_JOBS = 20
LATE_SECONDS, LATE_FACTOR = 0.5, 3  # a job is late after so long, plus so many times the node's usual time
FIRST_JOB_SECONDS = 1.0
JOB_SECONDS = 1.0  # jobs are cut to take about this long, unless a single row takes over half of it


@dataclass
class Worker:
    """One node in one task."""

    counts: NodeJobCounts = field(default_factory=NodeJobCounts)
    most_rows: float = math.inf  # in one job
    _times: deque[tuple[float, int]] = field(default_factory=lambda: deque(maxlen=REMEMBERED_JOBS))
    _quickest: float = math.inf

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

    def answered(self, rows: int, seconds: float) -> None:
        seconds = max(seconds, 1e-4)
        self._times.append((seconds, rows))
        self._quickest = min(self._quickest, seconds)
        # The best of the latest three counts, so that one stall does not cut the next jobs to single rows.
        recent = list(self._times)[-3:]
        rate = max(theirs / taken for taken, theirs in recent)
        aim = max(JOB_SECONDS, 2 * self._quickest)
        self.most_rows = max(1, rate * aim) if seconds > aim or 2 * rows >= self.most_rows else self.most_rows
        self.counts.add(rows, seconds)
