import asyncio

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
