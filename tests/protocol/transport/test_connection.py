import asyncio

import pytest

from meritnet.protocol.transport.broker import Broker
from meritnet.protocol.transport.connection import Connection
from meritnet.protocol.transport.packets import Link, Packet
from tests.support.connections import received


async def test_more_than_the_socket_holds_arrives_whole_and_in_order(mosquitto):
    packets = [Packet("t", bytes([number]) * 2**20) for number in range(40)]
    async with Connection(Broker.parse(mosquitto.url), ["t"]) as connection:
        assert await received(connection, 1) == [Link.UP]
        connection.send(packets)
        assert await received(connection, 40) == packets


async def test_sending_just_as_the_broker_dies_prints_no_traceback(mosquitto):
    troubles = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: troubles.append(context))
    async with Connection(Broker.parse(mosquitto.url), ["t"]) as connection:
        await received(connection, 1)
        connection.send([Packet("t", b"first")])
        await received(connection, 1)
        await connection.flush()
        mosquitto.process.kill()
        connection.send([Packet("t", b"second")])
        assert await received(connection, 1) == [Link.DOWN]
    assert not troubles


@pytest.mark.parametrize(("count", "size", "most"), [(700, 10, 500), (8, 2**20, 2)])
async def test_a_backlog_is_handed_over_in_parts(mosquitto, count, size, most):
    packets = [Packet("t", number.to_bytes(size)) for number in range(count)]
    async with Connection(Broker.parse(mosquitto.url), ["t"]) as connection:
        await received(connection, 1)
        connection.send(packets)
        await connection.flush()
        parts = []
        while sum(map(len, parts)) < count:
            parts.append([event for event in await connection.receive() if event is not Link.BUSY])
    assert max(map(len, parts)) <= most
    assert [packet for part in parts for packet in part] == packets
