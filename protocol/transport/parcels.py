"""Private messages between two parties: encrypted, and cut into as many packets as they need.

Nobody asks for a lost packet. The sender sends the same parcels again, and the reader keeps those that it has.
"""

from dataclasses import dataclass, field

from meritnet.protocol import limits
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.transport.chunks import stride_for
from meritnet.protocol.wire.encoding import pack, unpack
from meritnet.protocol.wire.messages import Parcel
from meritnet.protocol.wire.serving import PRIVATE_TYPES, Private

KEEP_SECONDS = 60.0  # after its latest packet, for a message that is not whole
PACKET_BYTES = 256  # what holding one costs, besides its data


def make_parcels(sender: Identity, to: str, message: Private, max_packet: int) -> list[Parcel]:
    content = sender.encrypt(to, pack({"type": message.tag, **message.fields()}))
    stride = stride_for(max_packet)
    starts = range(0, len(content), stride)
    return [
        Parcel(id=content[:16], index=index, count=len(starts), data=content[start : start + stride])
        for index, start in enumerate(starts)
    ]


@dataclass
class _Partial:
    heard_at: float
    size: int = 0
    pieces: dict[int, bytes] = field(default_factory=dict)


class ParcelReader:
    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        # The one that was heard of last comes last.
        self._partial: dict[tuple[str, bytes, int], _Partial] = {}
        self._size = 0

    def add(self, sender: str, parcel: Parcel, now: float) -> Private | None:
        """The message, once it is whole. Raises BadMessage."""
        content = parcel.data if parcel.count == 1 else self._join(sender, parcel, now)
        if content is None:
            return None
        fields = unpack(self._identity.decrypt(sender, content), len(content))
        if not isinstance(tag := fields.get("type"), str) or tag not in PRIVATE_TYPES:
            raise BadMessage("its parcel holds a message of an unknown type")
        return PRIVATE_TYPES[tag].parse(fields)

    def _join(self, sender: str, parcel: Parcel, now: float) -> bytes | None:
        while self._partial and (
            self._size > limits.MAX_PARTIAL_PARCELS_BYTES
            or next(iter(self._partial.values())).heard_at < now - KEEP_SECONDS
        ):
            self._size -= self._partial.pop(next(iter(self._partial))).size
        if parcel.index >= parcel.count:
            raise BadMessage("its parcel has the wrong place")
        key = sender, parcel.id, parcel.count
        partial = self._partial.pop(key, None) or _Partial(now)
        self._size -= partial.size
        if parcel.index not in partial.pieces:
            partial.pieces[parcel.index] = parcel.data
            partial.size += len(parcel.data) + PACKET_BYTES
        if partial.size > limits.MAX_PRIVATE_BYTES:
            raise BadMessage(
                f"its message is over the limit of {limits.MAX_PRIVATE_BYTES:,} bytes", "oversized"
            )
        if len(partial.pieces) == parcel.count:
            return b"".join(partial.pieces[index] for index in range(parcel.count))
        partial.heard_at, self._partial[key] = now, partial
        self._size += partial.size
        return None
