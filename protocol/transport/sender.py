"""Publishing a session's packets at the pace that the broker and the link allow."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from meritnet.protocol.transport.failures import DisconnectTracker
from meritnet.protocol.transport.mqtt import MqttClient
from meritnet.protocol.transport.packets import Packet
from meritnet.protocol.transport.send_queue import SendQueue

PACKETS_IN_FLIGHT = 64
CHECK_SECONDS = 0.25


class SentBatch(NamedTuple):
    packets: list[Packet]
    ids: list[int]
    sent_at: float


class Sender:
    """Several batches may be on their way, since an acknowledgement waits behind whatever else is arriving."""

    def __init__(
        self,
        client: MqttClient,
        qos: int,
        rate: float,
        disconnects: DisconnectTracker,
        on_late: Callable[[float], None],
    ) -> None:
        """`on_late` is called again and again while a batch is taking long, with the time when it was sent."""
        self.drained = asyncio.Event()
        self.drained.set()
        self._client, self._qos, self._disconnects, self._on_late = client, qos, disconnects, on_late
        self._max_batch = int(max(1, min(PACKETS_IN_FLIGHT, rate / 20)))
        self._seconds_each = 1 / (0.95 * rate)  # one more batch must fit into any second
        self._queue, self._in_flight, self._room = SendQueue(), deque[SentBatch](), PACKETS_IN_FLIGHT
        self._ready_at, self._timer_at = 0.0, math.inf
        self._timer: asyncio.TimerHandle | None = None
        self._is_closed = False
        client.on_delivered = self._advance

    def send(self, packets: Iterable[Packet]) -> None:
        for packet in () if self._is_closed else packets:
            self._queue.add(packet)
        if self._queue:
            self._advance()

    def close(self) -> None:
        """What has not been sent is dropped, and so is all that follows."""
        self._queue, self._is_closed = SendQueue(), True
        self._in_flight.clear()
        self.drained.set()

    def _advance(self) -> None:
        now, in_flight = time.monotonic(), self._in_flight
        while in_flight and self._client.unacknowledged.isdisjoint(in_flight[0].ids):
            batch, _, sent_at = in_flight.popleft()
            self._queue.delivered(batch, now - sent_at)
            self._room += len(batch)
        while now >= self._ready_at and (batch := self._queue.take(min(self._max_batch, self._room))):
            self._room, self._ready_at = self._room - len(batch), now + len(batch) * self._seconds_each
            self._disconnects.sent(batch, now)
            ids = self._client.publish_all(batch, self._qos, self._disconnects.may_retain)
            in_flight.append(SentBatch(batch, ids, now))
        if not (in_flight or self._queue):
            self.drained.set()
            return
        self.drained.clear()
        wake_at = self._ready_at if self._queue and now < self._ready_at else now + CHECK_SECONDS
        if wake_at < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer_at = wake_at
            self._timer = asyncio.get_running_loop().call_later(wake_at - now, self._check)

    def _check(self) -> None:
        self._timer_at, self._timer = math.inf, None
        if self._in_flight and time.monotonic() - self._in_flight[0].sent_at > 2 * CHECK_SECONDS:
            self._on_late(self._in_flight[0].sent_at)
        self._advance()
