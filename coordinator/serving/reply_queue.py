"""The replies of one step, which leave in as few messages as fit."""

from collections import defaultdict

from meritnet.coordinator.network.outbox import Outbox
from meritnet.protocol import limits
from meritnet.protocol.transport.batching import batches
from meritnet.protocol.wire.serving import Replies, Reply, Undelivered


class ReplyQueue:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._replies = defaultdict[str, list[Reply]](list)  # by customer, as are the next
        self._noted = defaultdict[str, list[Undelivered]](list)

    def add(self, customer: str, reply: Reply) -> None:
        self._replies[customer].append(reply)

    def note(self, customer: str, claim: Undelivered) -> None:
        self._noted[customer].append(claim)

    def send(self) -> None:
        for customer in list(self._replies | self._noted):
            replies, noted = self._replies.pop(customer, []), self._noted.pop(customer, [])
            sized = ((one, 128 + len(one.answer or one.refusal or "")) for one in replies)
            room = self._outbox.max_packet - 2 * limits.ENVELOPE_BYTES
            # A large answer travels alone, so that a lost packet costs no other.
            for some in list(batches(sized, room, len(replies))) or [[]]:
                self._outbox.private(customer, Replies(replies=some, noted=noted), "reader")
                noted = []
