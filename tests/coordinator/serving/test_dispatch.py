"""Nodes that fail, are slow or are full."""

import numpy as np
import pytest

from meritnet.protocol.crypto.identity import Identity
from tests.support.data import perfect, write_csv, wrong_on
from tests.support.requests import ASKED, OPEN, billed, noisy, rows

THREE = {name: noisy(ord(name), 0.15) for name in "abc"}


def timed(net, customer, **columns):
    started = net.now
    return customer.ask(**columns), net.now - started


def test_requests_that_wait_for_a_node_share_one_job(ready):
    net = ready({"a": perfect})
    net.nodes[0].delay, customers = 0.1, [net.customer() for _ in range(2)]
    customers[0].ask(x=rows(1)), customers[1].ask(x=rows(1))
    requests = [customers[place % 2].send(x=rows(2, place)) for place in range(9)]
    net.run_until_done(*requests)
    assert [one.answer.answers for one in requests] == [[place % 2, 1 - place % 2] for place in range(9)]
    assert list(map(len, net.nodes[0].jobs[2:])) == [2, 16]


def test_a_node_works_on_as_many_jobs_as_its_capacity(network):
    net = network({"customers": "anyone", "interval": 10**6})
    node = net.node("a", perfect, capacity=3)
    net.run_rounds(1)
    customer, node.delay = net.customer(), 0.3
    customer.ask(x=rows(1))
    started, requests = net.now, [customer.send(x=rows(1, place)) for place in range(6)]
    net.run_until_done(*requests[:3])
    assert net.now - started < 0.35 and len(node.jobs) <= 7
    net.run_until_done(*requests)
    assert 0.6 < net.now - started < 0.7


@pytest.mark.parametrize(
    "models", [{"best": perfect, "next": wrong_on(5)}, THREE], ids=["alone", "one of three"]
)
@pytest.mark.parametrize("fault", ["killed", "hung"])
def test_when_a_node_of_the_route_fails_nothing_is_refused_and_few_requests_are_slow(ready, models, fault):
    net = ready(models, rows=1000)
    customer = net.customer()
    customer.ask(x=rows(1))
    if fault == "killed":
        net.remove(net.nodes[0])
    net.nodes[0].delay, times = 10**4, []
    for place in range(100):
        request, seconds = timed(net, customer, x=rows(1, place))
        assert request.answer.answers[0] in (0, 1)
        times.append(seconds)
        net.run_for(0.2)
    assert max(times) < 1 and sum(seconds > 0.1 for seconds in times) <= 4


def test_a_node_that_was_frozen_returns_to_the_route(ready):
    net = ready({"best": perfect, "next": wrong_on(5)})
    customer = net.customer()
    customer.ask(x=rows(1))
    net.nodes[0].online = False
    assert customer.ask(x=rows(10)).answer.answers != [0, 1] * 5
    net.nodes[0].connect()
    net.run_for(10)
    assert customer.ask(x=rows(10)).answer.answers == [0, 1] * 5


def test_a_node_off_the_route_is_not_missed(ready):
    net = ready({"best": perfect, "next": wrong_on(3)})
    customer = net.customer()
    customer.ask(x=rows(1))
    net.remove(net.nodes[1])
    assert timed(net, customer, x=rows(1))[1] < 0.03


def test_a_slow_model_is_waited_for_once_its_times_are_known(ready):
    net = ready({"best": perfect, "next": wrong_on(2)} | {"spare": wrong_on(5)})
    customer, net.nodes[0].delay = net.customer(), 20
    customer.ask(x=rows(10))
    net.run_for(30)
    request, seconds = timed(net, customer, x=rows(10))
    assert request.answer.answers == [0, 1] * 5 and 20 < seconds < 21


def test_the_only_node_is_sent_a_lost_job_again(ready):
    net = ready({"a": perfect})
    customer, lost = net.customer(), []
    customer.ask(x=rows(1))
    net.delays = lambda packet: (
        [0.005] if lost or net.nodes[0].id not in packet.topic else lost.append(1) or []
    )
    request, seconds = timed(net, customer, x=rows(2))
    assert request.answer.answers == [0, 1] and 0.5 < seconds < 0.7


@pytest.mark.parametrize("fault", ["raises", "infinite"])
def test_a_bad_row_fails_alone_and_changes_no_standing(ready, fault):
    def fussy(batch):
        is_bad = batch["x"] == ASKED + 2
        return 1 / 0 if fault == "raises" and is_bad.any() else np.where(is_bad, np.inf, perfect(batch))

    net = ready({"a": fussy}, label="z", drop=["y"])
    customer, before = net.customer(), net.coordinator.tasks["t"].standings
    answer = customer.ask(x=rows(5)).answer
    assert [one is None for one in answer.answers] == [one is None for one in answer.uncertainty["lower"]]
    assert answer.answers == [None if x == ASKED + 2 else x % 17 + 0.5 for x in rows(5)]
    assert {customer.ask(x=rows(1, 2)).cause for _ in range(40)} == {"unanswered"}
    assert billed(net) == {customer.id: 4} and net.coordinator.tasks["t"].standings is before
    assert customer.ask(x=rows(1)).answer


def test_a_refusal_says_that_the_model_gave_no_answer(ready):
    net = ready({"a": lambda batch: np.where(batch["x"] >= ASKED, np.nan, perfect(batch))})
    assert "the model failed on them, or left them out" in net.customer().ask(x=rows(3)).refusal


@pytest.mark.parametrize("change", ["the last node stops", "the customer is removed"])
def test_a_request_that_a_node_works_on_is_not_refused_when_it_is_sent_again(ready, tmp_path, change):
    key, task = Identity(), OPEN | {"customers": "customers.csv"}
    write_csv(tmp_path / "customers.csv", ["id"], [[key.id]])
    net = ready({"a": perfect}, folder=tmp_path, **task)
    customer, [node] = net.customer(key), net.nodes
    customer.ask(x=rows(1))
    node.delay, request = 3, customer.send(x=rows(2))
    net.run_for(0.3)
    if change == "the last node stops":
        net.publish(node.session.leave())
    else:
        write_csv(tmp_path / "customers.csv", ["id"], [[Identity().id]])
        net.reload(task)
    net.run_until_done(request)
    assert request.copies > 1 and request.refusal is None and billed(net) == {key.id: 3}
    assert customer.ask(x=rows(1)).cause in ("no_nodes", "not_a_customer")


def test_a_row_that_the_route_leaves_out_goes_to_the_next_best_node_alone(ready):
    net = ready(
        {"best": lambda batch: np.where(batch["x"] == ASKED + 2, np.nan, perfect(batch)), "next": wrong_on(5)}
    )
    assert None not in net.customer().ask(x=rows(5)).answer.answers
    assert [job["x"].tolist() for job in net.nodes[1].jobs] == [[ASKED + 2]]


def test_at_twice_its_capacity_it_serves_what_it_can_and_refuses_the_rest_at_once(ready):
    net = ready({"a": perfect})
    node, customer, waits, requests = net.nodes[0], net.customer(), [], []
    customer.ask(x=rows(1))
    serve = node._serve
    node._serve = lambda held, batch: net.later(
        0.05 * len(batch), lambda: serve(held, batch)
    )  # 20 rows a second
    for place in range(1200):
        requests.append(request := customer.send(x=rows(1, place)))
        net.run_for(0.025)
        waits.append(request.is_done)
    served_in_time = sum(one.answer is not None for one in requests)
    net.run_until_done(*requests)
    assert served_in_time > 0.9 * 600 and net.now < 4 + 30 + 5
    assert all(
        one.answer or (one.cause == "busy" and at_once) for one, at_once in zip(requests, waits, strict=True)
    )


def test_a_busy_customer_does_not_keep_another_out(ready):
    net = ready({"a": perfect})
    net.nodes[0].delay, greedy, modest = 1, net.customer(), net.customer()
    greedy.ask(x=rows(1000)), modest.ask(x=rows(1))
    flood = [greedy.send(x=rows(1000)) for _ in range(9)]
    assert modest.ask(x=rows(1)).answer and "busy" in [one.cause for one in flood]
