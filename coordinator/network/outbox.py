"""The coordinator's outgoing packets. They wait here until what they report is on disk."""

from collections.abc import Callable

from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.records.signing import Record, fit_record
from meritnet.protocol.transport.chunks import Upload
from meritnet.protocol.transport.packets import Packet
from meritnet.protocol.transport.parcels import make_parcels
from meritnet.protocol.transport.topics import Role, Topics
from meritnet.protocol.wire.envelope import wrap
from meritnet.protocol.wire.messages import Chunk, Message
from meritnet.protocol.wire.serving import Private


class Outbox:
    def __init__(self, identity: Identity, network: str, max_packet: int) -> None:
        self.identity = identity
        self.network = network
        self.max_packet = max_packet
        self.topics = Topics(network, identity.id)
        self._packets: list[Packet] = []

    def sign(self, message: Message, to: str) -> bytes:
        return wrap(self.identity, self.network, self.identity.id, message, to)

    def broadcast(self, topic: str, message: Message, *, bulk: bool = False) -> None:
        payload = wrap(self.identity, self.network, self.identity.id, message)
        self._packets.append(Packet(topic, payload, bulk=bulk, subject=_subject(message), for_all=True))

    def direct(self, party: str, message: Message, role: Role = "node", *, bulk: bool = False) -> None:
        topic = self.topics.direct(role, party)
        self._packets.append(Packet(topic, self.sign(message, party), bulk=bulk, subject=_subject(message)))

    def private(self, party: str, message: Private, role: Role = "node") -> Callable[[], None]:
        """Encrypted, in as many packets as it needs. Returns a function that sends the same packets again."""
        parcels = make_parcels(self.identity, party, message, self.max_packet)
        topic = self.topics.direct(role, party)
        packets = [Packet(topic, self.sign(parcel, party), bulk=len(parcels) > 1) for parcel in parcels]
        self._packets += packets
        return lambda: self._packets.extend(packets)

    def record(self, record: Record, content: bytes) -> None:
        topic = self.topics.results(record["task"]) if "nodes" in record else self.topics.weights()
        payload = fit_record(self.identity, record, content, self.max_packet)
        self._packets.append(Packet(topic, payload, retain=True))

    def rest_of_result(self, sequence: int, content: bytes) -> None:
        """Broadcast a result that is too long for one packet, so that subscribers need not ask for it."""
        if len(content) > self.max_packet:
            upload = Upload(f"result/{sequence}", content, self.max_packet)
            for chunk in upload.chunks(list(range(len(content) // upload.stride + 1))):
                self.broadcast(self.topics.all_readers(), chunk)

    def collect(self) -> list[Packet]:
        packets, self._packets = self._packets, []
        return packets


def _subject(message: Message) -> str | None:
    return f"{message.resource}/{message.index}" if isinstance(message, Chunk) else None
