import pytest

from meritnet.protocol import ChainError
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.records.signing import dump_record, sign_record
from meritnet.protocol.transport.packets import Packet
from tests.support.data import perfect


@pytest.fixture
def net(network):
    net = network(rows=20, interval=1)
    net.node("a", perfect)
    return net


def sequences(subscriber):
    return [result["sequence"] for result in subscriber.results]


def test_each_result_comes_once_and_in_order_through_loss_repeats_and_reordering(net):
    subscriber = net.subscriber()
    usual = net.delays
    net.delays = lambda p: (
        [net.random.uniform(0, 5) for _ in range(net.random.choice([0, 0, 1, 3]))] if p.retain else usual(p)
    )
    net.run_until(lambda: len(subscriber.results) >= 20)
    assert subscriber.results == net.results[: len(subscriber.results)]


def test_where_a_subscriber_begins(net):
    waiting = net.subscriber(start=None)
    net.run_until(lambda: net.coordinator.finished)
    latest, from_start = net.subscriber(start=None), net.subscriber(start=3)
    resumed = net.subscriber(resume={net.identity.id: net.results[96]})
    net.run_for(5)
    assert sequences(waiting) == list(range(1, 101))
    assert (sequences(latest), sequences(resumed)) == ([100], [98, 99, 100])
    assert sequences(from_start) == list(range(3, 101))


def test_altered_and_foreign_results_are_dropped(net, caplog):
    subscriber = net.subscriber()
    first = net.run_rounds(1)[0]
    net.run_for(0.1)
    forged = first | {"sequence": 2, "previous": first["hash"], "reward": 7}
    for record in (
        forged,
        sign_record(Identity(), forged),
        sign_record(net.identity, forged | {"network": "x"}),
        [1],
    ):
        net.publish([Packet(net.topics.results("t"), dump_record(record))])
    net.run_until(lambda: len(subscriber.results) == 2)
    assert subscriber.results == net.results[:2]
    assert all(
        reason in caplog.text for reason in ("match its hash", "signature is wrong", "another network")
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"reward": 7}, "two different results numbered 1"), ({"sequence": 2}, "does not follow")],
)
def test_a_coordinator_that_contradicts_itself_stops_the_subscriber(net, changes, message):
    net.subscriber()
    first = net.run_rounds(1)[0]
    net.stop()
    net.run_for(0.1)
    second = sign_record(net.identity, first | changes)
    net.publish([Packet(net.topics.results("t"), dump_record(second))])
    with pytest.raises(ChainError, match=message) as caught:
        net.run_for(1)
    assert caught.value.records == (first, second)
