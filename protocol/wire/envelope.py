"""Signing a message and binding it to its network, coordinator and recipient; and checking all that."""

from dataclasses import dataclass

from meritnet.protocol import limits
from meritnet.protocol.crypto.identity import Identity, verify
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.text import printable
from meritnet.protocol.wire.encoding import Wire, pack, unpack
from meritnet.protocol.wire.messages import MESSAGE_TYPES, Id, Message

VERSION = 1
ANY = "any"  # in place of a coordinator's id, before one is known
_CONTEXT = b"meritnet/1/message\n"


@dataclass(frozen=True, slots=True)
class Signed:
    sender: str
    coordinator: str
    to: str | None
    message: Message


class Envelope(Wire):
    """As it arrived: `sender` is only a claim until `open` has returned."""

    sender: Id
    body: bytes
    signature: bytes

    @classmethod
    def read(cls, payload: bytes, max_bytes: int = limits.MAX_PACKET_BYTES) -> "Envelope":
        if len(payload) > max_bytes:
            raise BadMessage(f"it is over the limit of {max_bytes:,} bytes", "oversized")
        fields = unpack(payload)
        if fields.get("version") != VERSION:
            version = fields.get("version")
            shown = version if isinstance(version, int) else "unknown"
            raise BadMessage(f"its protocol version is {shown}, and this program speaks {VERSION}", "version")
        return cls.parse(fields)

    def open(self, network: str, max_items: int = limits.MAX_MESSAGE_ITEMS) -> Signed:
        verify(self.sender, _CONTEXT + self.body, self.signature)
        return self.reopen(network, max_items)

    def reopen(self, network: str, max_items: int) -> Signed:
        """For an envelope whose signature was checked before it was stored."""
        fields = unpack(self.body, max_items)
        if fields.get("network") != network:
            raise BadMessage("it was made for another network", "misdirected")
        kind, coordinator, to = fields.get("type"), fields.get("coordinator"), fields.get("to")
        if not (isinstance(kind, str) and isinstance(coordinator, str) and isinstance(to, str | None)):
            raise BadMessage("it lacks its type or coordinator")
        if kind not in MESSAGE_TYPES:
            raise BadMessage(f"its type {printable(kind, 32)!r} is unknown")
        return Signed(self.sender, coordinator, to, MESSAGE_TYPES[kind].parse(fields))


def wrap(
    identity: Identity, network: str, coordinator: str, message: Message, to: str | None = None
) -> bytes:
    binding = {"type": message.tag, "network": network, "coordinator": coordinator}
    if to is not None:
        binding["to"] = to
    body = pack(binding | message.fields())
    signature = identity.sign(_CONTEXT + body)
    return pack({"version": VERSION, "sender": identity.id, "body": body, "signature": signature})
