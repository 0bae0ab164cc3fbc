"""Packets on their way to the broker. On a slow link, small ones must not wait behind many chunks."""

from collections import deque

from meritnet.protocol import limits
from meritnet.protocol.transport.packets import Packet

# A batch of chunks that is quicker doubles the next, and one that takes twice as long halves it.
QUICK_SECONDS = 0.5


class SendQueue:
    def __init__(self) -> None:
        self._urgent: deque[Packet] = deque()
        self._bulk: deque[Packet] = deque()
        self._bulk_bytes = 0
        self._bulk_at_once = 1
        self._is_sending_bulk = False
        self._pending: set[Packet] = set()  # queued, or sent and not yet acknowledged
        self._subjects: set[str | None] = set()  # of those among them that are for all

    def __bool__(self) -> bool:
        return bool(self._urgent or self._bulk)

    def add(self, packet: Packet) -> None:
        """A resend is dropped while the first copy is still on its way. So is a packet that finds no room."""
        if packet in self._pending or packet.subject in self._subjects:
            return
        if packet.bulk and self._bulk_bytes < limits.OUTBOX_BULK_BYTES:
            self._bulk.append(packet)
            self._bulk_bytes += len(packet.payload)
        elif not packet.bulk and len(self._urgent) < limits.OUTBOX_PACKETS:
            self._urgent.append(packet)
        else:
            return
        self._pending.add(packet)
        if packet.for_all and packet.subject:
            self._subjects.add(packet.subject)

    def take(self, most: int) -> list[Packet]:
        batch = [self._urgent.popleft() for _ in range(min(most, len(self._urgent)))]
        room = 0 if self._is_sending_bulk else min(self._bulk_at_once, most - len(batch))
        for _ in range(min(room, len(self._bulk))):
            self._is_sending_bulk = True
            batch.append(self._bulk.popleft())
            self._bulk_bytes -= len(batch[-1].payload)
        return batch

    def delivered(self, batch: list[Packet], seconds: float) -> None:
        self._pending.difference_update(batch)
        self._subjects.difference_update(packet.subject for packet in batch if packet.for_all)
        if not batch[-1].bulk:
            return
        self._is_sending_bulk = False
        if seconds < QUICK_SECONDS:
            self._bulk_at_once = min(2 * self._bulk_at_once, limits.CHUNKS_PER_FETCH)
        elif seconds > 2 * QUICK_SECONDS:
            self._bulk_at_once = max(1, self._bulk_at_once // 2)
