import asyncio
from itertools import pairwise

import aiomqtt
import pytest

from meritnet.protocol.limits import MAX_PACKET_BYTES
from meritnet.protocol.transport import frames
from meritnet.protocol.transport.broker import Broker
from meritnet.protocol.transport.connection import Connection
from meritnet.protocol.transport.packets import Link, Packet
from tests.support.connections import received

# With the topic "t" and an id, a frame's length grows by a byte between each pair of these.
EDGE_SIZES = [1, 122, 123, 16_378, 16_379, 2_097_146, 2_097_147]


def publish(topic, payload, packet_id=None):
    return frames.publish_head(topic, len(payload), packet_id, retain=False) + payload


def test_the_bytes_are_those_of_the_standard():
    assert frames.publish_head("a/b", 2, 10, retain=False) == b"\x32\x09\x00\x03a/b\x00\x0a"
    assert frames.publish_head("é", 317, None, retain=True) == b"\x31\xc1\x02\x00\x02\xc3\xa9"


@pytest.mark.parametrize(
    ("stream", "body"),
    [
        (b"..", None),
        (b"..\x30", None),
        (b"..\x30\x80", None),
        (b"..\x30\x00", (4, 4)),
        (b"..\x30\x80\x01", (5, 133)),
    ],
)
def test_a_body_is_found_once_its_length_has_arrived(stream, body):
    assert frames.find_body(memoryview(stream), 2) == body


def test_broken_frames_are_refused():
    with pytest.raises(ValueError, match="four bytes"):
        frames.find_body(memoryview(b"\x30\x80\x80\x80\x80\x01"), 0)
    for first_byte, body in [(0x34, b"\x00\x01t\x00\x01"), (0x30, b"\x00\x09t"), (0x32, b"\x00\x01t\x00")]:
        with pytest.raises(ValueError, match="no PUBLISH"):
            frames.read_publish(first_byte, memoryview(body))


async def test_another_client_reads_and_writes_the_same_messages_at_every_length(mosquitto):
    broker, payloads = Broker.parse(mosquitto.url), [b"x" * size for size in EDGE_SIZES]
    address = broker.addresses[0]
    async with Connection(broker, ["u"]) as ours, aiomqtt.Client(address.host, address.port) as theirs:
        await received(ours, 1)
        await theirs.subscribe("t", qos=1)
        for payload in payloads:
            ours.send([Packet("t", payload)])
            assert (await anext(theirs.messages)).payload == payload
            await theirs.publish("u", payload, qos=1)
            assert await received(ours, 1) == [Packet("u", payload[: MAX_PACKET_BYTES + 1])]


@pytest.mark.parametrize("step", [1, 7, 1000])
async def test_frames_are_read_and_acknowledged_however_the_stream_is_cut(step):
    packets = [
        Packet("t", b"x" * 200),
        Packet("t", b"y"),
        Packet("u", b"unacknowledged"),
        Packet("t", b"last"),
    ]
    ids = [1, 258, None, 3]
    stream = b"".join(publish(one.topic, one.payload, own) for one, own in zip(packets, ids, strict=True))
    acknowledged = asyncio.get_running_loop().create_future()

    async def serve(reader, writer):
        async def next_body():
            return await reader.readexactly((await reader.readexactly(2))[1])

        await next_body()
        writer.write(b"\x20\x02\x00\x00")
        writer.write(b"\x90\x03" + (await next_body())[:2] + b"\x01")
        for start, end in pairwise([*range(0, len(stream), step), len(stream)]):
            writer.write(stream[start:end])
            for _ in range(3):  # turns of the loop, in which the client reads this piece alone
                await asyncio.sleep(0)
        acknowledged.set_result(await reader.readexactly(12))
        await reader.read()
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        url = f"mqtt://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with Connection(Broker.parse(url), ["#"]) as connection:
            assert await received(connection, 5) == [Link.UP, *packets]
            assert await acknowledged == b"\x40\x02\x00\x01\x40\x02\x01\x02\x40\x02\x00\x03"
