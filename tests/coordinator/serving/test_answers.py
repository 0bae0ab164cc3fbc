"""What a customer gets, and who sees its rows."""

import numpy as np
import pytest

from meritnet.coordinator.scoring.kinds import KINDS
from meritnet.coordinator.web.prometheus import render_metrics
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.transport.packets import Packet
from meritnet.protocol.wire import messages as m
from meritnet.protocol.wire.envelope import wrap
from tests.support.data import perfect, write_csv, write_task, wrong_on
from tests.support.requests import OPEN, billed, noisy, rows, spent, warmed_up


def test_a_request_is_answered_in_order_at_once_and_spends_nothing(ready):
    net = ready({"a": perfect, "b": wrong_on(3)})
    customer = net.customer()
    customer.ask(x=rows(1))
    started, request = net.now, customer.ask(x=(xs := np.random.default_rng(0).permutation(rows(15))))
    assert request.answer.answers == (xs % 2).tolist() and net.now - started < 0.03
    assert all(0.9 < one < 1 for one in request.answer.uncertainty["confidence"])
    assert billed(net) == {customer.id: 16} and spent(net) == 100 and len(net.results) == 1


def test_rows_are_encrypted_and_go_only_to_the_nodes_that_the_answer_needs(ready):
    net = ready({"best": perfect, "weak": wrong_on(3), "guesser": lambda batch: batch["x"] // 2 % 2})
    net.customer().ask(x=rows(5))
    assert [len(node.jobs) for node in net.nodes] == [1, 0, 0]
    assert rows(5).tobytes() not in b"".join(packet.payload for packet in net.sent)
    assert not any(
        rows(5).tobytes() in path.read_bytes() for path in net.config.state.rglob("*") if path.is_file()
    )


def test_nodes_that_are_better_together_are_all_asked(ready):
    net = ready({name: noisy(ord(name), 0.15) for name in "abc"}, rows=1000)
    answer = net.customer().ask(x=rows(900)).answer
    assert [len(node.jobs) for node in net.nodes] == [1, 1, 1]
    assert np.mean(answer.answers == rows(900) % 2) > 0.91 and set(answer.agreement) == {0.666667, 1}


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_is_served_with_its_columns(of_kind, name):
    kind, net = KINDS[name], of_kind(name)
    warmed_up(net, {"a": lambda batch: kind.example_answer(batch["x"], 0, np.random.default_rng(0))})
    answer, made = net.customer().ask(x=rows(3)).answer, net.setup.tasks["t"].dataset.kind
    right = made.answers.read(kind.example_answer(rows(3), 0, np.random.default_rng(0)), 3)
    given = answer.answers
    if name == "boxes":  # the joint answer gives each a score of its own, and has its own order
        assert all(0.9 < box.pop("score") <= 1 for row in given for box in row)
        given = [sorted(row, key=lambda box: box["label"]) for row in given]
    assert given == [made.answers.spell(one) for one in right.tolist()]
    assert list(answer.values) == ([] if name == "multilabel" else made.form.column_names)
    assert list(answer.uncertainty) == list(made.uncertainty.columns)
    assert all(None not in column for column in answer.uncertainty.values())


@pytest.mark.parametrize(
    "task",
    [
        {"rows": "all"},
        {"close_early": False},
        {"id": "id", "share_ids": True},
        {"time": "day"},
        {"id": "id", "labels_file": "labels.csv"},
        {"rows": 400, "interval": 0},
        {"max_rounds": 1},
    ],
    ids=str,
)
def test_customers_are_served_whatever_the_rounds_do(network, tmp_path, task):
    write_csv(tmp_path / "data.csv", ["id", "day", "x", "y"], [(x, x // 200, x, x % 2) for x in range(400)])
    write_csv(tmp_path / "labels.csv", ["id", "y"], [])
    drop = [name for name in ("id", "day") if name not in task.values()]
    net = warmed_up(network(OPEN | {"drop": drop} | task, folder=tmp_path), {"a": perfect})
    customer = net.customer()
    net.run_until(lambda: customer.requester.offer)
    columns = {one.name: rows(4) for one in customer.requester.offer.requests.columns}
    assert customer.ask(**columns).answer.answers == [0, 1, 0, 1]


def test_a_round_that_waits_for_a_dead_node_holds_up_no_request(ready):
    net = ready({"a": perfect, "b": wrong_on(3)}, interval=5, deadline=100)
    customer = net.customer()
    customer.ask(x=rows(1))
    net.remove(net.nodes[1])
    net.open_round()
    started = net.now
    assert customer.ask(x=rows(2)).answer and net.now - started < 0.03


def test_a_large_request_goes_in_several_packets_and_jobs_over_a_link_that_loses_some(ready):
    net = ready({"a": perfect}, settings={"max_packet": 16 * 1024})
    net.delays = lambda packet: [0.005] * (net.random.random() > 0.1)
    customer = net.customer()
    assert customer.ask(x=rows(10_000)).answer.answers == (rows(10_000) % 2).tolist()
    assert max(map(len, net.nodes[0].jobs)) <= 1000 and billed(net) == {customer.id: 10_000}


@pytest.mark.parametrize(
    ("task", "columns", "cause", "reason"),
    [
        ({"customers": None}, {"x": [1]}, "closed", "takes no customers"),
        ({"customers": "customers.csv"}, {"x": [1]}, "not_a_customer", "add its id"),
        ({}, {"q": [1]}, "bad_rows", "lack the column x"),
        ({}, {"x": [0.5]}, "bad_rows", "not a whole number"),
        ({}, {"x": rows(10_001)}, "bad_rows", "send the rows in parts"),
        ({"rows_per_day": 3}, {"x": rows(2), "more_rows": 2}, "quota", "3 of 3 are left"),
        ({"closes_at": "2027-01-15T08:00:03Z"}, {"x": [1]}, "closed", "it closed at"),
    ],
)
def test_a_request_is_refused_with_the_cause(ready, tmp_path, task, columns, cause, reason):
    write_csv(tmp_path / "customers.csv", ["id"], [[Identity().id]])
    net = ready(folder=tmp_path, **task)
    request = net.customer().ask(**columns)
    assert request.cause == cause and reason in request.refusal
    assert not billed(net) and not any(node.jobs for node in net.nodes)


def test_without_a_node_that_can_serve_the_customer_is_told_why(network, caplog):
    net = network(OPEN)
    customer = net.customer()
    assert "no node has shown skill" in customer.ask(x=rows(1)).refusal
    old = net.node("old", perfect, capacity=0)
    net.run_rounds(1), net.run_for(4)
    assert (
        "have to upgrade" in customer.ask(x=rows(1)).refusal and "old cannot serve customers" in caplog.text
    )
    net.remove(old)
    net.run_for(10)
    assert "is online" in customer.ask(x=rows(1)).refusal


def test_an_older_customer_is_told_to_upgrade(ready):
    net, identity = ready(), Identity()
    old = m.EarlierRequest(id="0" * 64, attempt=b"a")
    net.publish([Packet(net.topics.up("reader"), wrap(identity, "default", net.identity.id, old))])
    net.run_for(1)
    assert "upgrade meritnet" in net.messages(m.EarlierOutcome, identity.id)[0].refusal


def test_a_node_cannot_pass_the_open_rounds_rows_to_the_network_even_with_many_keys(ready, caplog):
    net = ready({"a": perfect, "slow": perfect}, interval=5, deadline=100, rows=500)
    net.nodes[1].delay = 50
    net.run_until(lambda: len(net.nodes[0].batches) == 2)
    own, customers = net.nodes[0].batches[1]["x"], [net.customer() for _ in range(8)]
    assert (
        customers[0].ask(x=np.append(own, rows(5000))).cause == "open_round" and "open round 2" in caplog.text
    )
    one_by_one = [customer.ask(x=own[[place]]).cause for place, customer in enumerate(customers)]
    assert one_by_one == [None] * 5 + ["open_round"] * 3
    assert customers[0].ask(x=rows(50)).answer


def test_honest_rows_that_are_like_the_open_rounds_by_chance_are_answered(network, tmp_path):
    random = np.random.default_rng(0)
    write_csv(tmp_path / "data.csv", ["x", "y"], [(x, x % 2) for x in random.integers(300, size=2000)])
    net = warmed_up(
        network(OPEN | {"drop": [], "interval": 5, "deadline": 100}, folder=tmp_path), {"a": perfect}
    )
    net.node("slow", perfect, delay=90)
    net.open_round()
    customer = net.customer()
    assert all(customer.ask(x=random.integers(300, size=size)).answer for size in [1] * 30 + [500])


def test_a_change_of_the_classes_leaves_no_route_that_means_the_old_ones(ready, tmp_path):
    write_task(tmp_path / "data.csv")
    net = ready({"a": perfect}, folder=tmp_path)
    customer = net.customer()
    customer.ask(x=rows(2))
    net.reload(OPEN | {"classes": [2, 1, 0]})
    assert customer.ask(x=rows(2)).answer.answers == [0, 1]


def test_the_metrics_count_requests_refusals_and_each_nodes_jobs(ready):
    net = ready({"a": perfect})
    customer = net.customer()
    customer.ask(x=rows(3)), customer.ask(x=[0.5])
    text, node = render_metrics(net.snapshot(), True).decode(), net.nodes[0].id
    for line in (
        'meritnet_requests_total{task="t"} 1.0',
        'meritnet_request_rows_total{task="t"} 3.0',
        'meritnet_request_refusals_total{cause="bad_rows",task="t"} 1.0',
        'meritnet_request_duration_seconds_bucket{le="0.025",task="t"} 1.0',
        f'meritnet_job_duration_seconds_count{{node="{node}",task="t"}} 1.0',
        f'meritnet_node_on_route{{node="{node}",task="t"}} 1.0',
    ):
        assert line in text
