import asyncio

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meritnet.cli.output import result_table
from meritnet.protocol import limits
from meritnet.protocol.crypto.identity import Identity, seal
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.records.result import Result
from meritnet.protocol.transport.broker import Broker
from meritnet.protocol.transport.connection import Connection
from meritnet.protocol.transport.packets import Link, Packet
from meritnet.protocol.transport.topics import Topics
from meritnet.protocol.wire import messages as m
from meritnet.protocol.wire.encoding import digest, pack, unpack
from meritnet.protocol.wire.envelope import wrap
from tests.faults import fuzz
from tests.support.connections import received
from tests.support.data import by_name, perfect, write_task
from tests.support.network import Network, message_of

JUNK = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.sampled_from([0, 1, 2**53 - 1, "t", "rows/t/1", "result/1"])
    | st.floats()
    | st.text(max_size=5)
    | st.binary(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=4,
)


@settings(max_examples=5 * settings().max_examples)
@given(st.binary(max_size=200) | JUNK.map(pack))
def test_arbitrary_bytes(content):
    fuzz.decode(content)


@settings(max_examples=5 * settings().max_examples)
@given(st.lists(st.binary(min_size=4, max_size=4), max_size=30).map(b"".join))
def test_arbitrary_chunks(script):
    fuzz.assemble(script)


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """A network in which most kinds of message have been sent, and a round is open."""
    folder = tmp_path_factory.mktemp("busy")
    write_task(folder / "data.csv", 6000)
    with Network(
        folder, [{"rows": 3000, "close_early": False, "deadline": 3}], 0, {"max_packet": 16_384}
    ) as net:
        net.node("a", perfect)
        net.run_rounds(1)
        net.subscriber()
        net.run_for(1)
        kinds = {
            (type(signed.message), packet.topic): (packet, signed)
            for packet in net.sent
            if (signed := message_of(packet))
        }
        net.examples = list(kinds.values())
        yield net


@settings(max_examples=7 * settings().max_examples)
@given(data=st.data())
def test_a_signed_message_with_any_field_changed_crashes_no_party(busy, data):
    packet, signed = data.draw(st.sampled_from(busy.examples))
    body = unpack(unpack(packet.payload)["body"])
    body[data.draw(st.sampled_from(sorted(body)))] = data.draw(JUNK)
    key = busy.identity if signed.sender == busy.identity.id else busy.parties[1].identity
    content = pack(body)
    payload = pack(
        {
            "version": 1,
            "sender": key.id,
            "body": content,
            "signature": key.sign(b"meritnet/1/message\n" + content),
        }
    )
    for party in busy.parties:
        if party.hears(packet.topic):
            party.turn([Packet(packet.topic, payload)])
    assert busy.coordinator.tasks["t"].failure is None


@pytest.mark.parametrize(
    "bomb",
    [b"\xdd\x00\x0f\x00\x00" * 1000 + bytes(10**6), b"\x81\xa1x\xdd\x00\x0f\x00\x00" + b"\x80" * 0x0F0000],
    ids=["claimed", "tiny maps"],
)
def test_a_small_message_cannot_unpack_into_much_memory(bomb):
    with pytest.raises(BadMessage, match="within the limits"):
        unpack(bomb, limits.MAX_ROUND_ROWS)


def test_a_flood_of_new_keys_does_not_push_out_a_node_that_is_earning(network, monkeypatch):
    monkeypatch.setattr(limits, "MAX_NODES", 20)
    net = network(interval=20)
    earner = net.node("earner", perfect, delay=2)
    net.run_rounds(1)
    net.remove(earner)
    net.run_for(10)
    for number in range(40):
        net.node(f"flood{number}", lambda batch: np.zeros(len(batch)))
    net.run_for(1)
    net.node("earner", perfect, delay=2, identity=earner.identity)
    lines = by_name(net.run_rounds(1)[0])
    assert (
        len(net.coordinator.roster.nodes) <= 20 and sum(bool(line["answer"]) for line in lines.values()) <= 20
    )
    assert lines["earner"]["payout"] == 1_000_000
    assert any("network is full" in (welcome.refusal or "") for welcome in net.messages(m.Welcome))


def test_rates_are_limited_by_key_and_for_all_strangers(network, monkeypatch, caplog):
    monkeypatch.setattr(limits, "STRANGER_MESSAGES_BURST", 1500)
    net = network(interval=5)
    net.node("earner", perfect, delay=0.1)
    net.run_rounds(1)
    net.open_round()
    key = Identity()
    net.publish(
        [Packet(net.topics.up("node"), wrap(key, "default", net.identity.id, m.CallRequest(task="t")))] * 3000
    )
    assert net.run_rounds(1)[0]["nodes"][0]["payout"] == 1_000_000
    assert len(net.messages(m.Call, to=key.id)) == limits.KEY_REQUESTS_BURST
    assert caplog.text.count("asking too often") == caplog.text.count("sending too much") == 1


def test_transfers_that_never_finish_do_not_keep_an_earning_node_out(network, tmp_path):
    write_task(tmp_path / "data.csv", 10_000)
    net = network(folder=tmp_path, rows=5000, interval=5, settings={"max_packet": 16_384})
    net.node("earner", perfect, delay=0.5)
    net.run_rounds(1)
    net.open_round()
    before = len(net.messages(m.Fetch))
    for _ in range(200):
        net.send_up(Identity(), m.Submit(task="t", round=2, hash="0" * 64, size=100_000))
    net.run_for(0.2)
    assert (
        sum(fetch.resource == "answer/t/2" for fetch in net.messages(m.Fetch)[before:]) == limits.MAX_UPLOADS
    )
    assert net.run_rounds(1)[0]["nodes"][0]["status"] == "scored"


def test_a_crowd_of_coordinators_does_not_displace_a_live_one(network):
    net = network()
    node, subscriber = net.node("a", perfect), net.subscriber()
    net.run_for(1)
    for key in (Identity() for _ in range(100)):
        net.publish(
            [
                Packet(
                    Topics("default", key.id).status(),
                    wrap(key, "default", key.id, net.messages(m.Status)[0]),
                )
            ]
        )
    net.run_until(lambda: subscriber.results)
    assert len(node.session.live_until) == len(subscriber.follower.live_until) == limits.MAX_COORDINATORS


@pytest.mark.parametrize(
    ("limit", "value", "size", "kept_size"),
    [
        ("INBOX_PACKETS", 3, 10, 10),
        ("INBOX_BYTES", 3000, 1000, 1000),
        ("INBOX_BYTES", 3 * limits.MB, 2 * limits.MB, limits.MAX_PACKET_BYTES + 1),
    ],
    ids=["packets", "bytes", "oversized"],
)
async def test_the_inbox_is_bounded(mosquitto, monkeypatch, caplog, limit, value, size, kept_size):
    monkeypatch.setattr(limits, limit, value)
    dropped = "dropped a message: more is arriving than this process can keep up with"
    async with asyncio.timeout(20), Connection(Broker.parse(mosquitto.url), ["t"]) as connection:
        assert await connection.receive() == [Link.UP]
        connection.send(Packet("t", bytes([number]) * size) for number in range(4))
        while dropped not in caplog.messages:
            await asyncio.sleep(0.01)
        kept = [(packet.payload[0], len(packet.payload)) for packet in await received(connection, 3)]
        assert kept == [(0, kept_size), (1, kept_size), (2, kept_size)]
        connection.send([Packet("t", b"reading made room")])
        assert await connection.receive() == [Packet("t", b"reading made room")]


def test_a_nodes_words_stay_inert(network, caplog):
    net, key, nasty = network(), Identity(), "\x1b[2J\r\n12:00:00 error: \u202efake\x9b" + "x" * 500
    net.node("a", perfect, delay=1)
    net.open_round()
    failure = m.Failure.model_construct(status="error", reason=nasty)
    answer = m.Answer.model_construct(
        task="t",
        round=1,
        announcement=net.ledger.rounds.get("t", 1).hash,
        nonce=b"",
        name=nasty,
        failure=failure,
    )
    sealed = seal(net.identity.id, wrap(key, "default", net.identity.id, answer))
    net.send_up(key, m.Submit(task="t", round=1, hash=digest(sealed), size=len(sealed), sealed=sealed))
    result = net.run_rounds(1)[0]
    line = result["nodes"][1]
    assert (len(line["name"]), len(line["reason"])) == (limits.MAX_NAME_CHARS, limits.MAX_REASON_CHARS)
    assert all(
        text.isprintable()
        for text in (line["name"], line["reason"], *result_table(Result.parse(result)), *caplog.messages)
    )
