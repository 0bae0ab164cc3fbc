"""The replies of one step, which leave in as few messages as fit."""

from collections import defaultdict

from meritnet.coordinator.network.outbox import Outbox
from meritnet.protocol import limits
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
            for some in _in_messages(replies, self._outbox.max_packet):
                self._outbox.private(customer, Replies(replies=some, noted=noted), "reader")
                noted = []


def _in_messages(replies: list[Reply], most_bytes: int) -> list[list[Reply]]:
    """A large answer travels alone, so that a lost packet costs no other."""
    groups: list[list[Reply]] = [[]]
    size = 0
    for reply in replies:
        own = 128 + len(reply.answer or reply.refusal or "")
        if groups[-1] and size + own > most_bytes - 2 * limits.ENVELOPE_BYTES:
            groups.append([])
            size = 0
        groups[-1].append(reply)
        size += own
    return groups
