"""Link time: a clock that runs only while messages are shown to get through.

The coordinator sends echoes to itself on the topic that answers use, and the clock advances as they
return. So a deadline cannot pass while the broker is frozen, the process is suspended, or answers
that were sent in time are still queued.
"""

from dataclasses import dataclass, field

BUSY_PERIOD = 0.5  # while a round is open
IDLE_PERIOD = 2.0
LATE_SECONDS = 2.0
MAX_CREDIT = 1.0  # that one echo adds
MAX_OUTSTANDING = 64


@dataclass
class LinkClock:
    time: float = 0.0
    _counted_to: float = 0.0
    _number: int = 0
    _outstanding: dict[int, float] = field(default_factory=dict)  # when each was sent
    _heard_at: float = 0.0
    _was_late: bool = False

    def restart(self, now: float) -> None:
        self._outstanding.clear()
        self._counted_to = self._heard_at = now
        self._was_late = False

    def estimate(self, now: float) -> float:
        """What the clock will show for `now`, if the link holds."""
        return self.time + min(now - self._counted_to, MAX_CREDIT)

    def silent_for(self, now: float) -> float:
        return now - self._heard_at

    def due_at(self, deadline: float | None) -> float:
        """When to send the next echo, given the nearest deadline in link time."""
        if self._outstanding:
            return self._outstanding[self._number] + LATE_SECONDS
        if deadline is None:
            return self._counted_to + IDLE_PERIOD
        return self._counted_to + max(0.01, min(BUSY_PERIOD, deadline - self.time))

    def send(self, now: float) -> int:
        self._number += 1
        self._outstanding[self._number] = now
        self._outstanding.pop(self._number - MAX_OUTSTANDING, None)
        return self._number

    def hear(self, number: int, now: float) -> bool:
        """Take a returned echo. True if it ends a stall, in which answers may have been lost."""
        if number not in self._outstanding:
            return False
        sent_at = self._outstanding[number]
        was_suspended = sent_at - self._counted_to > IDLE_PERIOD + LATE_SECONDS
        late = was_suspended or now - min(self._outstanding.values()) > LATE_SECONDS
        self._outstanding.clear()
        stalled = late and not self._was_late
        # If echoes stay late, the cause is load and not an outage. The clock then runs, but slowly.
        if not stalled:
            self.time += min(sent_at - self._counted_to, MAX_CREDIT) if not late else MAX_CREDIT
        self._counted_to, self._heard_at, self._was_late = now if late else sent_at, now, late
        return stalled
