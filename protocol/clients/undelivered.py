"""The attempts whose caller got no answer, until the coordinator has noted that they are not to be billed."""

import math
from dataclasses import dataclass

from meritnet.protocol.wire.serving import Undelivered

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 1.0, 8.0
GATHER_SECONDS = 0.1  # between two looks at all reports, which may be many
REMEMBERED_REFUSALS = 4_096


@dataclass(slots=True)
class _Report:
    id: str
    send_at: float
    pause: float = 0.0  # 0 until it has been sent


class UndeliveredReports:
    def __init__(self) -> None:
        self.wake_at = math.inf
        self._reports: dict[bytes, _Report] = {}  # by attempt
        self._refused: dict[bytes, str] = {}  # ids by attempt, the latest last

    def __len__(self) -> int:
        return len(self._reports)

    @property
    def last_expiry(self) -> float:
        """By then, every report has been due."""
        return max((one.send_at for one in self._reports.values() if not one.pause), default=-math.inf)

    def add(self, request_id: str, attempt: bytes, send_at: float) -> None:
        """`send_at` is when the attempt can no longer be answered. An earlier report could be overtaken."""
        self._reports[attempt] = _Report(request_id, send_at)
        self.wake_at = min(self.wake_at, send_at)

    def on_refusal(self, request_id: str, attempt: bytes) -> None:
        """A broker may deliver a request twice, and the second copy may be answered."""
        self._refused[attempt] = request_id
        if len(self._refused) > REMEMBERED_REFUSALS:
            del self._refused[next(iter(self._refused))]

    def on_answer(self, attempt: bytes) -> None:
        """One that nobody waits for."""
        if (report := self._reports.get(attempt)) and not report.pause:
            report.send_at = self.wake_at = -math.inf
        elif request_id := self._refused.pop(attempt, None):
            self.add(request_id, attempt, -math.inf)

    def on_noted(self, attempt: bytes) -> None:
        self._reports.pop(attempt, None)

    def restart(self) -> None:
        """For a new run, to which nothing has been said."""
        for report in self._reports.values():
            if report.pause:
                report.pause, report.send_at, self.wake_at = 0.0, -math.inf, -math.inf

    def take_due(self, now: float) -> list[Undelivered]:
        if now < self.wake_at:
            return []
        due = []
        for attempt, report in self._reports.items():
            if now >= report.send_at:
                report.pause = next_pause(report.pause)
                report.send_at = now + report.pause
                due.append(Undelivered(id=report.id, attempt=attempt))
        next_at = min((report.send_at for report in self._reports.values()), default=math.inf)
        self.wake_at = max(next_at, now + GATHER_SECONDS)
        return due


def next_pause(pause: float) -> float:
    return min(2 * pause, LONGEST_PAUSE_SECONDS) or FIRST_PAUSE_SECONDS
