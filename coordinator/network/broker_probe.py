"""Testing the broker. No round runs until the coordinator's own messages come back from it."""

import logging

from meritnet.coordinator.network.link_clock import LinkClock
from meritnet.coordinator.network.outbox import Outbox
from meritnet.protocol.transport.chunks import stride_for
from meritnet.protocol.wire.messages import Echo

log = logging.getLogger("meritnet.coordinator")

ROLL_CALL_SECONDS = 2.0  # longer than a node's wait between attempts to reconnect
WARN_AFTER_SECONDS = 5.0
LOSSES_BEFORE_WARNING = 2


class BrokerProbe:
    """The link is ready once a small echo and a full-size one have returned, and nodes have had time to say hello."""

    def __init__(self, outbox: Outbox) -> None:
        self.clock = LinkClock()
        self.run = b""
        self.up = False
        self.ready_at = float("inf")
        self._outbox = outbox
        self._small_returned = False
        self._large_returned = False
        self._large_number: int | None = None  # of the full-size echo that is on its way
        self._large_losses = 0
        self._connected_at = 0.0
        self._warned: set[str] = set()

    def connected(self, run: bytes, now: float) -> None:
        self.up, self.run, self._connected_at = True, run, now
        self._small_returned, self._large_number = False, None
        self.clock.restart(now)
        self._send(now)

    def lost(self) -> None:
        if self._small_returned and not self._large_returned:
            self._warn_of_size()  # some brokers hang up on a packet that is too large
        self.up, self.ready_at = False, float("inf")

    def hear(self, echo: Echo, now: float) -> bool:
        """True if it ends a stall."""
        if echo.run != self.run:
            return False
        stalled = self.clock.hear(echo.number, now)
        self._small_returned = True
        self._large_returned |= bool(echo.padding)
        if self._large_returned:
            self.ready_at = min(self.ready_at, max(now, self._connected_at + ROLL_CALL_SECONDS))
        elif self._large_number is None:
            self._send(now, padded=True)
        elif echo.number > self._large_number:  # packets keep their order, so it is lost and not merely slow
            self._large_losses += 1
            if self._large_losses >= LOSSES_BEFORE_WARNING:
                self._warn_of_size()
            self._send(now, padded=True)
        return stalled

    def tick(self, now: float, deadline: float | None) -> float:
        if now >= self.clock.due_at(deadline):
            self._send(now)
        if not self._small_returned and now - self._connected_at > WARN_AFTER_SECONDS:
            topic = self._outbox.topics.up("node")
            self._warn(f"the broker does not deliver {topic}; let this account read and write it")
        return min(self.clock.due_at(deadline), self.ready_at if now < self.ready_at else float("inf"))

    def _send(self, now: float, padded: bool = False) -> None:
        padding = bytes(stride_for(self._outbox.max_packet) + 512 if padded else 0)
        echo = Echo(run=self.run, number=self.clock.send(now), padding=padding)
        self._large_number = echo.number if padded else self._large_number
        self._outbox.broadcast(self._outbox.topics.up("node"), echo)

    def _warn_of_size(self) -> None:
        size = f"{self._outbox.max_packet:,} bytes"
        self._warn(f"the broker does not pass packets of {size}; raise its limit, or lower `max_packet`")

    def _warn(self, problem: str) -> None:
        if problem not in self._warned:
            self._warned.add(problem)
            log.error("no round can start: %s", problem)
