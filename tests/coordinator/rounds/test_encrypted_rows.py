"""With a table of members, nobody else can read a round's rows."""

import logging

import pytest

from meritnet.coordinator.ledger import Part
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.crypto.row_cipher import decrypt_rows
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.wire import messages as m
from meritnet.protocol.wire.columns import decode_column, unpack_rows
from meritnet.protocol.wire.encoding import digest
from tests.support.data import MEMBERS, by_name, perfect, write_csv
from tests.support.network import LATENCY, message_of
from tests.support.requests import ASKED, OPEN

KEYS = {name: Identity(name.encode() * 32) for name in "abc"}
SIZES = pytest.mark.parametrize("rows", [50, 600], ids=["in the call", "in chunks"])
SETTINGS = MEMBERS | {"max_packet": 16_384}
SECRET = b"confidential"


def list_members(folder, names):
    write_csv(folder / "members.csv", ["id"], [[KEYS[name].id] for name in names])


@pytest.fixture
def start(network, tmp_path):
    def start(members="ab", settings=SETTINGS, **task):
        rows = [(x, f"{SECRET.decode()} {x:060}", x % 2, 0) for x in range(2000)]
        write_csv(tmp_path / "data.csv", ["x", "note", "y", "z"], rows)
        list_members(tmp_path, members)
        return network(folder=tmp_path, settings=settings, **task)

    return start


def join(net, name, **options):
    return net.node(name, perfect, identity=KEYS[name], **options)


def statuses(result):
    return {name: line["status"] for name, line in by_name(result).items()}


def keys_given(net, name):
    """By round."""
    given = (one for one in net.messages(m.RoundKey, to=KEYS[name].id) if one.encrypted)
    return {one.round: KEYS[name].decrypt(net.identity.id, one.encrypted) for one in given}


def delay(net, kind, delays):
    def of(packet):
        signed = message_of(packet)
        return delays if signed and isinstance(signed.message, kind) else [LATENCY]

    net.delays = of


def is_on_the_broker(net, content):
    return any(content in packet.payload for packet in net.sent)


@SIZES
def test_live_members_read_the_rows_unasked_and_the_broker_does_not(start, rows):
    net = start(rows=rows, min_nodes=2)
    a, _ = join(net, "a", delay=0.1), join(net, "b")
    current = net.open_round()
    plain = current.plain_rows()
    [result] = net.run_rounds(1)
    assert statuses(result) == {"a": "scored", "b": "scored"}
    assert decode_column(unpack_rows(plain).columns[0]).tolist() == a.batches[0]["x"].tolist()
    assert SECRET in plain and not net.messages(m.KeyRequest)
    for secret in (SECRET, current.key, digest(plain).encode()):
        assert not is_on_the_broker(net, secret)
    chunks = [chunk.index for chunk in net.messages(m.Chunk) if chunk.resource == "rows/t/1"]
    assert sorted(chunks) == list(range(0 if rows == 50 else 4)), "each is sent once, for all"
    assert not net.ledger.rounds.has_part("t", 1, Part.ROWS_KEY)
    net.audit()


@pytest.mark.parametrize("settings", [{}, {"members": "anyone"}])
def test_an_open_network_has_plain_rows(start, settings):
    net = start(settings=settings)
    join(net, "c")
    assert statuses(net.run_rounds(1)[0]) == {"c": "scored"}
    assert is_on_the_broker(net, SECRET) and not net.messages(m.RoundKey)


@SIZES
@pytest.mark.parametrize(("kind", "delays"), [(m.Call, [0.2]), (m.RoundKey, [0.2, 0.3])])
def test_the_key_and_the_call_may_come_in_either_order(start, rows, kind, delays):
    net = start("a", rows=rows, max_rounds=2)
    delay(net, kind, delays)
    join(net, "a")
    assert [statuses(result) for result in net.run_rounds(2)] == [{"a": "scored"}] * 2
    assert not net.messages(m.KeyRequest)


@SIZES
def test_a_lost_key_is_asked_for_also_across_a_restart(start, rows):
    net = start("a", rows=rows)
    delay(net, m.RoundKey, [])
    node = join(net, "a")
    plain = net.open_round().plain_rows()
    net.run_for(5)
    assert not node.batches and 1 <= len(net.messages(m.KeyRequest)) <= 3
    net.restart()
    assert net.open_round().plain_rows() == plain
    delay(net, m.RoundKey, [LATENCY])
    [result] = net.run_rounds(1)
    assert (result["round"], statuses(result)) == (1, {"a": "scored"})
    assert not is_on_the_broker(net, SECRET)


@SIZES
def test_a_member_that_is_added_in_the_middle_reads_the_open_round(start, rows):
    net = start("a", rows=rows, deadline=60, close_early=False)
    join(net, "a")
    net.open_round()
    newcomer = join(net, "b")
    net.send_up(KEYS["b"], m.KeyRequest(task="t", round=1))
    net.run_for(5)
    assert not newcomer.batches and not keys_given(net, "b")
    assert "not a member" in net.messages(m.RoundKey, to=newcomer.id)[0].refusal
    list_members(net.folder, "ab")
    net.reload({"rows": rows}, **SETTINGS)
    assert statuses(net.run_rounds(1)[0]) == {"a": "scored", "b": "scored"}


def test_a_removed_member_is_given_no_further_key_and_its_old_ones_open_nothing(start):
    net = start(min_nodes=2)
    join(net, "a", delay=1), join(net, "b", delay=1)
    net.open_round()
    net.run_for(0.5)
    list_members(net.folder, "a")
    net.reload({}, **SETTINGS)
    net.send_up(KEYS["b"], m.KeyRequest(task="t", round=1))
    assert statuses(net.run_rounds(1)[0]) == {"a": "scored", "b": "scored"}
    later = net.open_round()
    net.send_up(KEYS["b"], m.KeyRequest(task="t", round=2))
    net.run_rounds(1)
    replies = net.messages(m.RoundKey, to=KEYS["b"].id)
    assert [(one.round, "removed" in (one.refusal or "")) for one in replies] == [
        (1, False),
        (1, True),
        (2, True),
    ]
    with pytest.raises(BadMessage):
        decrypt_rows(keys_given(net, "b")[1], later.rows.content)
    with pytest.raises(BadMessage):
        KEYS["b"].decrypt(net.identity.id, net.messages(m.RoundKey, to=KEYS["a"].id)[1].encrypted)


def test_a_new_member_is_given_no_key_to_an_earlier_round(start):
    net = start()
    join(net, "a", delay=1)
    net.run_rounds(1)
    assert net.open_round().number == 2
    net.send_up(KEYS["b"], m.KeyRequest(task="t", round=1))
    net.run_for(0.5)
    assert not keys_given(net, "b")


@pytest.mark.parametrize(("before", "after"), [({}, SETTINGS), (SETTINGS, {"members": "anyone"})])
def test_a_round_stays_as_it_opened_when_the_table_comes_or_goes(start, before, after):
    net = start(settings=before, deadline=20, close_early=False)
    join(net, "a")
    first = net.open_round()
    net.restart({}, **after)
    join(net, "b")
    assert statuses(net.run_rounds(1)[0]) == {"a": "scored", "b": "scored"}
    assert (bool(first.key), bool(net.open_round().key)) == (bool(before), not before)


def join_as_older(net, name):
    """Its hello lacks the field, as that of a release does."""
    node = join(net, name)
    send = node.session.send
    node.session.send = lambda to, message, **how: send(
        to, message.model_copy(update={"decrypts": None}) if isinstance(message, m.Hello) else message, **how
    )
    return node


def test_an_older_member_is_told_to_upgrade_and_holds_up_no_round(start, caplog):
    net = start(interval=1, deadline=60)
    old = join_as_older(net, "b")
    net.run_for(1)
    join(net, "a")
    with caplog.at_level(logging.WARNING):
        assert [statuses(result) for result in net.run_rounds(3)] == [{"a": "scored"}] * 3
    assert net.now < 10 and "refuses this node: it is too old" in caplog.text and not old.batches
    net.remove(old)
    join(net, "b")
    assert statuses(net.run_rounds(2)[-1]) == {"a": "scored", "b": "scored"}


def test_an_older_node_takes_part_until_there_is_a_table(start, caplog):
    net = start(settings={}, interval=5)
    join_as_older(net, "b"), join(net, "a")
    assert statuses(net.run_rounds(2)[-1]) == {"a": "scored", "b": "scored"}
    net.reload({"interval": 5}, **MEMBERS)
    net.run_for(0.1)
    assert "refuses this node: it is too old" in caplog.text
    assert statuses(net.run_rounds(2)[-1]) == {"a": "scored", "b": "absent"}


def test_an_older_member_that_joins_an_open_round_can_still_answer_it_after_upgrading(start):
    net = start(deadline=60)
    join(net, "a")
    net.open_round()
    delay(net, m.Welcome, [1])  # so it takes up the call first
    old = join_as_older(net, "b")
    old.model = lambda batch: 1 / 0
    net.run_until(lambda: net.messages(m.Refusal))
    net.remove(old)
    join(net, "b")
    assert statuses(net.run_rounds(1)[0]) == {"a": "scored", "b": "scored"}


def test_a_members_round_cannot_be_relayed_and_a_removed_member_gets_no_job(network, tmp_path):
    list_members(tmp_path, "ab")
    task = OPEN | {"interval": 5, "deadline": 100, "rows": 500, "min_nodes": 2}
    net = network(task, folder=tmp_path, settings=MEMBERS)
    a, b, customer = join(net, "a"), join(net, "b"), net.customer()
    net.run_rounds(1)
    a.delay = b.delay = 50
    net.run_until(lambda: len(a.batches) == 2)
    a.delay = b.delay = 0
    assert customer.ask(x=a.batches[1]["x"]).cause == "open_round"
    assert customer.ask(x=[ASKED]).answer
    [removed] = [name for name, node in (("a", a), ("b", b)) if node.jobs]
    list_members(tmp_path, set("ab") - {removed})
    net.reload(task, **MEMBERS)
    net.sent.clear()
    assert customer.ask(x=[ASKED + 1]).answer and not net.messages(m.Parcel, to=KEYS[removed].id)
