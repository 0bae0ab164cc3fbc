"""A coordinator's clock, as its heartbeats show it."""

from collections import deque

from meritnet.protocol.wire.messages import Status

REMEMBERED = 16


class RemoteClock:
    """It is never ahead of the coordinator's. A heartbeat that was held up on its way does not set it back."""

    def __init__(self) -> None:
        self.run = b""
        self._offsets: deque[float] = deque([0.0], REMEMBERED)

    def hear(self, status: Status, now: float) -> None:
        if status.run != self.run:
            self.run = status.run
            self._offsets.clear()
        self._offsets.append(status.uptime - now)

    @property
    def offset(self) -> float:
        """Add it to a time by one's own clock."""
        return max(self._offsets)
