"""A bad message is dropped or refused with its reason, and changes nobody else's result."""

import numpy as np
import pytest

from meritnet.protocol import limits
from meritnet.protocol.crypto.identity import Identity, seal
from meritnet.protocol.transport.packets import Packet
from meritnet.protocol.wire import messages as m
from meritnet.protocol.wire.columns import Column, encode_column
from meritnet.protocol.wire.encoding import digest, pack, unpack
from meritnet.protocol.wire.envelope import wrap
from tests.support.data import by_name, perfect, write_csv, wrong_on
from tests.support.network import message_of

STRANGER = Identity(bytes(32))


@pytest.fixture
def net(network):
    net = network(close_early=False, interval=30)
    net.honest = net.node("honest", wrong_on(10), delay=2)
    net.open_round()
    return net


def signed_answer(net, identity, predictions=None, network="default", **changes):
    stored = net.ledger.rounds.get("t", 1)
    fields = {"task": "t", "round": 1, "announcement": stored.hash, "nonce": b"n", "name": "other"}
    answer = m.Answer(**fields | changes, predictions=predictions or encode_column(np.zeros(100)))
    return wrap(identity, network, net.identity.id, answer)


def submission(net, signed, **changes):
    sealed = seal(net.identity.id, signed)
    return m.Submit(
        **{"task": "t", "round": 1, "hash": digest(sealed), "size": len(sealed), "sealed": sealed} | changes
    )


def assert_only_the_honest_node_is_listed_and_paid(net):
    net.run_until(lambda: net.results)
    assert [(line["name"], line["payout"]) for line in net.results[0]["nodes"]] == [("honest", 1_000_000)]


def altered(payload, **changes):
    return pack(unpack(payload) | changes)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda net, good: b"\xc1garbage", "not msgpack"),
        (lambda net, good: pack([1, 2]), "not a msgpack map"),
        (lambda net, good: b"\x91" * 5000, "not msgpack within the limits"),
        (lambda net, good: bytes(limits.MAX_PACKET_BYTES + 1), "over the limit"),
        (lambda net, good: altered(good, version=2), "protocol version is 2"),
        (lambda net, good: altered(good, sender=net.honest.id), "signature is wrong"),
        (
            lambda net, good: altered(good, sender=STRANGER.id[:-1] + chr(ord(STRANGER.id[-1]) + 1)),
            "signature is wrong",
        ),
        (lambda net, good: altered(good, body=unpack(good)["body"] + b" "), "signature is wrong"),
        (
            lambda net, good: wrap(STRANGER, "other", net.identity.id, m.CallRequest(task="t")),
            "another network",
        ),
        (
            lambda net, good: wrap(STRANGER, "default", STRANGER.id, m.CallRequest(task="t")),
            "another coordinator",
        ),
        (
            lambda net, good: wrap(STRANGER, "default", net.identity.id, m.Echo(run=b"", number=1)),
            "may not send",
        ),
    ],
)
def test_dropped(net, caplog, make, reason):
    good = wrap(STRANGER, "default", net.identity.id, submission(net, signed_answer(net, STRANGER)))
    net.publish([Packet(net.topics.up("node"), make(net, good))])
    assert_only_the_honest_node_is_listed_and_paid(net)
    assert reason in caplog.text


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda net: submission(net, signed_answer(net, net.honest.identity)), "signed by another node"),
        (lambda net: submission(net, signed_answer(net, STRANGER, announcement="0" * 64)), "another round"),
        (lambda net: submission(net, signed_answer(net, STRANGER, network="other")), "another network"),
        (
            lambda net: submission(net, signed_answer(net, STRANGER), sealed=b"x" * 100),
            "not sealed to this key",
        ),
        (lambda net: submission(net, signed_answer(net, STRANGER), round=9), "no such round"),
        (lambda net: submission(net, b"", sealed=None, size=10**9), "over this round's limit"),
    ],
)
def test_refused(net, make, reason):
    net.send_up(STRANGER, make(net))
    assert_only_the_honest_node_is_listed_and_paid(net)
    assert reason in net.messages(m.Refusal, to=STRANGER.id)[0].reason


def test_a_late_answer_is_refused(net):
    assert_only_the_honest_node_is_listed_and_paid(net)
    net.send_up(STRANGER, submission(net, signed_answer(net, STRANGER)))
    net.run_for(1)
    assert "late" in net.messages(m.Refusal)[0].reason


def test_a_non_members_answer_is_refused(network, tmp_path):
    member = Identity()
    write_csv(tmp_path / "members.csv", ["id"], [[member.id]])
    net = network(folder=tmp_path, settings={"members": "members.csv"})
    net.node("honest", perfect, delay=1, identity=member)
    net.open_round()
    net.send_up(STRANGER, submission(net, signed_answer(net, STRANGER)))
    assert_only_the_honest_node_is_listed_and_paid(net)
    assert "not a member" in net.messages(m.Refusal)[0].reason


def test_the_first_answer_stands_and_always_gets_the_same_receipt(net):
    net.run_for(3)
    second = submission(net, signed_answer(net, net.honest.identity))
    net.send_up(net.honest.identity, second)
    assert_only_the_honest_node_is_listed_and_paid(net)
    net.restart()
    net.send_up(net.honest.identity, second)
    net.run_for(1)
    receipts = [packet.payload for packet in net.sent if b"receipt" in packet.payload]
    assert len(receipts) == 3 and len(set(receipts)) == 1
    assert net.messages(m.Receipt)[0].answer == net.results[0]["nodes"][0]["answer"]


def test_replaying_a_whole_round_into_the_next_changes_nothing(net):
    net.run_rounds(1)
    recorded = [packet for packet in net.sent if message_of(packet)]
    net.open_round()
    net.run_for(1)
    net.publish(recorded * 20)
    second = net.run_rounds(1)[0]
    assert (second["round"], second["nodes"][0]["status"], len(net.honest.batches)) == (2, "scored", 2)


def test_replayed_hellos_do_not_keep_a_dead_node_live(net):
    hellos = [packet for packet in net.sent if b"hello" in packet.payload]
    net.remove(net.honest)
    for _ in range(20):
        net.publish(hellos)
        net.run_for(1)
    assert hellos and not net.coordinator.roster.nodes


@pytest.mark.parametrize(
    "column",
    [
        Column(type="object", shape=[100], data=bytes(800)),
        Column(type="float64", shape=[100], data=bytes(7)),
        Column(type="float64", shape=[0, 2**60], data=b""),
        Column(type="date", shape=[100], data=bytes(800)),
        Column(type="text", shape=[100], values=["0"]),
    ],
)
def test_an_authentic_but_malformed_answer_is_invalid(network, column):
    net = network(interval=30)
    net.node("honest", wrong_on(10), delay=2)
    net.open_round()
    net.send_up(STRANGER, submission(net, signed_answer(net, STRANGER, column)))
    lines = by_name(net.run_rounds(1)[0])
    assert (lines["other"]["status"], lines["honest"]["payout"]) == ("invalid", 1_000_000)


def test_nobody_on_the_broker_sees_an_answer(net):
    net.run_rounds(1)
    answer = wrong_on(10)(net.honest.batches[0]).astype("int8").tobytes()
    assert answer in net.ledger.rounds.answer("t", 1, net.honest.id)[0]
    assert not any(answer in packet.payload for packet in net.sent)


def test_a_node_ignores_a_call_that_the_coordinator_did_not_sign(net, caplog):
    call = net.messages(m.Call)[0]
    forged = call.model_copy(update={"announcement": altered(call.announcement, round=2)})
    net.publish([Packet(net.topics.task("t"), wrap(STRANGER, "default", net.identity.id, forged))])
    assert_only_the_honest_node_is_listed_and_paid(net)
    assert len(net.honest.batches) == 1 and "made for someone else" in caplog.text
