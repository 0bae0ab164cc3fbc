"""A `Requester` whose coordinator says only what a test tells it to."""

import random

from meritnet.protocol import limits
from meritnet.protocol.clients.requester import Requester
from meritnet.protocol.clients.trust import Trust
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.transport.chunks import Upload
from meritnet.protocol.transport.packets import Link, Packet
from meritnet.protocol.transport.parcels import ParcelReader, make_parcels
from meritnet.protocol.transport.topics import Topics
from meritnet.protocol.wire import messages as m
from meritnet.protocol.wire.encoding import pack
from meritnet.protocol.wire.envelope import Envelope, wrap
from meritnet.protocol.wire.serving import Replies, Reply, RowAnswers, Undelivered

PACKET = limits.MIN_PACKET_BYTES


def answer_to(request, answers=None, **more):
    answers = answers or ["yes"] * request.rows
    packed = pack(RowAnswers(answers=answers, agreement=[1.0] * len(answers), **more).fields())
    return Reply(id=request.id, attempt=request.attempt, answer=packed)


class Script:
    UPTIME = 1000.0  # at the start

    def __init__(self, now=0.0, **terms):
        self.identity, self.now, self.packets, self.sent_at = Identity(bytes(32)), now, [], []
        self.requester = Requester(Identity(b"c" * 32), "default", Trust(), "t", random.Random(0).randbytes)
        self._reader = ParcelReader(self.identity)
        usual = {"columns": [m.ColumnType(name="x", type="int64")], "rows": 10_000, "max_packet": PACKET}
        offer = m.TaskOffer(
            name="t",
            kind="classification",
            columns=[],
            rows=10,
            interval=1,
            deadline=1,
            reward=1,
            pay_by={},
            share_ids=False,
            members_only=False,
            requests=m.RequestOffer(rows_per_day=10**6, anyone=True, **usual | terms),
        )
        [chunk] = Upload("tasks", pack(m.Catalogue(tasks=[offer]).fields()), PACKET).chunks([0])
        self.step(Link.UP, self.status())
        self.step(self._packet(chunk))

    def status(self, run=b"run", uptime=UPTIME):
        tasks = {"t": m.TaskStatus(kind="classification", round=1, open=False)}
        return self._packet(
            m.Status(
                run=run, nonce=b"", beat=100, uptime=uptime, started_at_sequence=0, sequence=0, tasks=tasks
            )
        )

    def replies(self, *replies, noted=()):
        return self.private(Replies(replies=list(replies), noted=list(noted)))

    def private(self, message):
        return list(
            map(self._packet, make_parcels(self.identity, self.requester.identity.id, message, PACKET))
        )

    def reply(self, *replies):
        return self.step(*self.replies(*replies))

    def note(self, request):
        return self.step(*self.replies(noted=[Undelivered(id=request.id, attempt=request.attempt)]))

    def step(self, *events):
        return self.read(self.requester.step(events, self.now))

    def read(self, packets):
        """The `Requests` among them."""
        messages = []
        for packet in packets:
            signed = Envelope.read(packet.payload).open("default")
            if isinstance(signed.message, m.Parcel):
                self.packets.append(packet)
                if whole := self._reader.add(signed.sender, signed.message, self.now):
                    messages.append(whole)
                    self.sent_at.append(self.now)
        return messages

    def run_for(self, seconds):
        end, messages = self.now + seconds, self.step()
        while self.requester.wake_at < end:
            assert self.requester.wake_at > self.now
            self.now = self.requester.wake_at
            messages += self.step()
        self.now = end
        return messages

    def _packet(self, message):
        topic = Topics("default", self.identity.id).direct("reader", self.requester.identity.id)
        return Packet(topic, wrap(self.identity, "default", self.identity.id, message))
