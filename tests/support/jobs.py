"""The coordinator's side of jobs, played by a test."""

import secrets

import numpy as np

from meritnet.protocol import limits
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.transport.packets import Packet
from meritnet.protocol.transport.parcels import ParcelReader, make_parcels
from meritnet.protocol.transport.topics import Topics
from meritnet.protocol.wire.answer_form import AnswerForm
from meritnet.protocol.wire.columns import decode_column, pack_rows
from meritnet.protocol.wire.envelope import Envelope, wrap
from meritnet.protocol.wire.messages import Hello, Parcel, Status, TaskStatus
from meritnet.protocol.wire.serving import Job


class PlayedCoordinator:
    def __init__(self, node):
        self.node, self.identity, self.run = node, Identity(), b"run"
        self.topics = Topics("default", self.identity.id)
        self.hellos, self.answers = [], []
        self._reader = ParcelReader(self.identity)

    @property
    def predictions(self):
        return [decode_column(answer.predictions).tolist() for answer in self.answers]

    def status(self, uptime):
        tasks = dict.fromkeys("tu", TaskStatus(kind="regression", round=0, open=False))
        status = Status(
            run=self.run,
            nonce=b"n",
            beat=2.0,
            uptime=float(uptime),
            started_at_sequence=0,
            sequence=0,
            tasks=tasks,
        )
        return Packet(self.topics.status(), wrap(self.identity, "default", self.identity.id, status))

    def job(self, x, **fields):
        usual = {
            "id": secrets.token_bytes(16),
            "task": "t",
            "kind": "regression",
            "run": self.run,
            "expires": 60.0,
            "rows": pack_rows({"x": np.asarray(x, float)}, None, AnswerForm()),
            "row_count": len(x),
            "max_packet": limits.MIN_PACKET_BYTES,
        }
        return self.private(Job(**usual | fields))

    def private(self, message):
        return self.direct(*make_parcels(self.identity, self.node, message, limits.MIN_PACKET_BYTES))

    def direct(self, *messages):
        payloads = [wrap(self.identity, "default", self.identity.id, one, self.node) for one in messages]
        return [Packet(self.topics.direct("node", self.node), payload) for payload in payloads]

    def hear(self, packets):
        for packet in packets:
            if isinstance(packet, Packet) and packet.topic == self.topics.up("node"):
                message = Envelope.read(packet.payload).open("default").message
                if isinstance(message, Hello):
                    self.hellos.append(message)
                elif isinstance(message, Parcel) and (answer := self._reader.add(self.node, message, 0)):
                    self.answers.append(answer)
