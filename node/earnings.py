"""A node's own count of its fees in one task, beside what the coordinator has published."""

import logging
import math
from collections import deque

from meritnet.protocol import limits
from meritnet.protocol.text import counted
from meritnet.protocol.wire.messages import NodeLine

# After a job has expired: its row may still wait for other nodes, and then for the next result.
GRACE_SECONDS = 3 * limits.FEE_RESULT_SECONDS
STEP_SECONDS = 30  # jobs that fall due so close together are counted as one


class Earnings:
    def __init__(self, task: str, log: logging.Logger) -> None:
        self._task, self._log = task, log
        self._counted = self._published = 0
        self._recent: deque[tuple[float, int]] = deque()  # when each is due, and the count up to it
        self._missing = 0  # as it was last logged
        self._sequence = 0

    def add(self, units: int, expires_at: float) -> None:
        self._counted += units
        due_at = math.ceil((expires_at + GRACE_SECONDS) / STEP_SECONDS) * float(STEP_SECONDS)
        if self._recent and self._recent[-1][0] >= due_at:
            due_at, _ = self._recent.pop()
        self._recent.append((due_at, self._counted))

    def hear(self, sequence: int, line: NodeLine) -> None:
        if sequence <= self._sequence:
            return
        self._sequence = sequence
        self._published += line.payout
        news = f"earned {counted(line.payout, 'unit')} in fees, for {line.reason} (result {sequence})"
        news += f"; {self._published:,} since this node started"
        if (more := self._published - self._counted) > 0:
            news += f"; that is {more:,} more than it has counted, probably for jobs from before it started"
            self._counted += more
            self._recent.clear()
        if self._published == self._counted and self._missing:
            news += "; nothing is missing any more"
            self._missing = 0
        self._log.info("%s: %s", self._task, news)

    def advance(self, now: float) -> None:
        due = 0
        while self._recent and self._recent[0][0] <= now:
            _, due = self._recent.popleft()
        if due - self._published > self._missing:
            self._missing = due - self._published
            self._log.warning(
                "%s: fees of %s that this node has counted are in no result that it has heard. "
                "A job earns nothing if its answer was late or invalid, or if the coordinator stopped",
                self._task,
                counted(self._missing, "unit"),
            )
