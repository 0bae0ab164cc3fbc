"""The coordinator's view of its broker: nothing happens until messages are shown to go round."""

import logging

from meritnet.coordinator.network.link_clock import Pulse
from meritnet.coordinator.network.outbox import Post
from meritnet.protocol.transport.chunks import stride_for
from meritnet.protocol.wire.messages import Echo

log = logging.getLogger("meritnet.coordinator")

ROLL_CALL_SECONDS = 2.0  # longer than a node's wait between attempts to reconnect
WARN_AFTER_SECONDS = 5.0


class LinkWatch:
    """First a small echo must return, then one of full size; then the roll call has its time."""

    def __init__(self, post: Post) -> None:
        self.pulse = Pulse()
        self.run = b""
        self.up = False
        self.ready_at = float("inf")
        self._post = post
        self._small_returned = False
        self._large_returned = False
        self._connected_at = 0.0
        self._warned: set[str] = set()

    def connected(self, run: bytes, now: float) -> None:
        self.up, self.run, self._connected_at = True, run, now
        self._small_returned = False
        self.pulse.restart(now)
        self._send(now)

    def lost(self) -> None:
        if self._small_returned and not self._large_returned:
            self._warn_of_size()  # some brokers hang up on a packet that is too large
        self.up, self.ready_at = False, float("inf")

    def hear(self, echo: Echo, now: float) -> bool:
        """True if it ends a stall."""
        if echo.run != self.run:
            return False
        stalled = self.pulse.hear(echo.number, now)
        first, self._small_returned = not self._small_returned, True
        self._large_returned |= bool(echo.padding)
        if self._large_returned:
            self.ready_at = min(self.ready_at, max(now, self._connected_at + ROLL_CALL_SECONDS))
        elif first:
            self._send(now)
        return stalled

    def tick(self, now: float, deadline: float | None) -> float:
        if now >= self.pulse.due_at(deadline):
            self._send(now)
        if self.ready_at == float("inf") and now - self._connected_at > WARN_AFTER_SECONDS:
            if self._small_returned:
                self._warn_of_size()
            else:
                self._warn(
                    f"the broker does not deliver {self._post.topics.up('node')}; "
                    "let this account read and write it"
                )
        return min(self.pulse.due_at(deadline), self.ready_at if now < self.ready_at else float("inf"))

    def _send(self, now: float) -> None:
        padded = self._small_returned and not self._large_returned
        padding = bytes(stride_for(self._post.max_packet) + 512) if padded else b""
        self._post.broadcast(
            self._post.topics.up("node"), Echo(run=self.run, number=self.pulse.send(now), padding=padding)
        )

    def _warn_of_size(self) -> None:
        self._warn(
            f"the broker does not pass packets of {self._post.max_packet:,} bytes; "
            "raise its limit, or lower `max_packet`"
        )

    def _warn(self, problem: str) -> None:
        if problem not in self._warned:
            self._warned.add(problem)
            log.error("no round can start: %s", problem)
