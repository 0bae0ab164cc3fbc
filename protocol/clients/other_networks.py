"""Listening for the other networks on a broker, for a party that hears no coordinator on its own."""

import re
from collections.abc import AsyncGenerator
from contextlib import suppress

from meritnet.protocol import limits
from meritnet.protocol.errors import BadMessage, UsageError
from meritnet.protocol.text import NAME_PATTERN
from meritnet.protocol.transport.broker import Broker
from meritnet.protocol.transport.connection import Connection
from meritnet.protocol.transport.packets import Packet
from meritnet.protocol.transport.topics import Topics
from meritnet.protocol.wire.envelope import Envelope
from meritnet.protocol.wire.messages import Status


async def other_networks(broker: Broker, own: str) -> AsyncGenerator[str, None]:
    """Each name once, when its heartbeat is heard.

    This has a connection of its own, because some brokers hang up on a subscription that they deny.
    """
    heard = {own}
    with suppress(UsageError):
        async with Connection(broker, [Topics("+", "+").status()], silent=True) as connection:
            while len(heard) <= limits.MAX_COORDINATORS:
                for event in await connection.receive():
                    if not isinstance(event, Packet):
                        continue
                    network = event.topic.split("/")[1]
                    if network not in heard and _is_heartbeat(event, network):
                        heard.add(network)
                        yield network


def _is_heartbeat(packet: Packet, network: str) -> bool:
    try:
        signed = Envelope.read(packet.payload).open(network)
    except BadMessage:
        return False
    return isinstance(signed.message, Status) and bool(re.fullmatch(NAME_PATTERN, network))
