"""Writes that a socket takes only in part, over each kind of link."""

import asyncio
import socket
import ssl
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from meritnet.protocol.transport import connection as connections
from meritnet.protocol.transport.broker import Broker
from meritnet.protocol.transport.connection import Connection
from meritnet.protocol.transport.packets import Link, Packet
from tests.support.connections import received
from tests.support.processes import ROOT, Mosquitto, need

PACKETS = [Packet("t", bytes([number]) * (1 + number % 2 * 100_000)) for number in range(20)]


@pytest.fixture(autouse=True)
def small_socket_buffer(monkeypatch):
    """No large packet fits, as on a link that is slower than its sender."""

    class Cramped(connections.MqttClient):
        def __init__(self, *arguments, socket_options, **settings):
            small = (socket.SOL_SOCKET, socket.SO_SNDBUF, 32_000)
            super().__init__(*arguments, socket_options=[*socket_options, small], **settings)

    monkeypatch.setattr(connections, "MqttClient", Cramped)


@pytest.fixture
def certificates(processes):
    need("openssl")
    processes.start(ROOT / "deploy/mosquitto/setup.sh", "etc", "certificates", "127.0.0.1").ends()
    return [processes.folder / "etc" / name for name in ("ca.crt", "broker/server.crt", "broker/server.key")]


@asynccontextmanager
async def gateway(broker_port, tls, pings):
    """A WebSocket in front of a broker, as hosted ones have. With `pings`, it sends one for each message."""
    pongs = []

    async def carry(request):
        link = web.WebSocketResponse(protocols=["mqtt"], autoping=False)
        await link.prepare(request)
        reader, writer = await asyncio.open_connection("127.0.0.1", broker_port)

        async def down():
            while content := await reader.read(2**16):
                await link.send_bytes(content)

        task = asyncio.create_task(down())
        async for message in link:
            if message.type is web.WSMsgType.PONG:
                pongs.append(bytes(message.data))
            else:
                writer.write(message.data)
                await (link.ping(b"there?") if pings else writer.drain())
        task.cancel()
        writer.close()
        return link

    application = web.Application()
    application.router.add_get("/mqtt", carry)
    await (runner := web.AppRunner(application)).setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        yield runner.addresses[0][1], pongs
    finally:
        await runner.cleanup()


async def assert_all_arrive(broker):
    async with asyncio.timeout(30), Connection(broker, ["t"]) as connection:
        assert await received(connection, 1) == [Link.UP]
        connection.send(PACKETS)
        assert await received(connection, len(PACKETS)) == PACKETS


@pytest.mark.long
@pytest.mark.parametrize("pings", [False, True])
@pytest.mark.parametrize("scheme", ["ws", "wss"])
async def test_over_a_websocket_every_packet_arrives_whole_and_in_order(
    mosquitto, certificates, scheme, pings
):
    authority, *own = certificates
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(*own)
    async with gateway(mosquitto.port, tls if scheme == "wss" else None, pings) as (port, pongs):
        url = f"{scheme}://127.0.0.1:{port}"
        await assert_all_arrive(Broker.parse(url, authority if scheme == "wss" else None))
    assert set(pongs) == ({b"there?"} if pings else set())


@pytest.mark.long
async def test_over_tls_every_packet_arrives_whole_and_in_order(processes, certificates):
    authority, certificate, key = certificates
    broker = Mosquitto(processes, f"certfile {certificate}\nkeyfile {key}\nallow_anonymous true").start()
    await assert_all_arrive(Broker.parse(f"mqtts://127.0.0.1:{broker.port}", authority))
