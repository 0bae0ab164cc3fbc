"""What one customer or node does must not harm the others."""

import numpy as np
import pytest

from meritnet.coordinator.scoring.kinds import KINDS
from meritnet.node.models.predictions import Predictions
from meritnet.protocol import limits
from meritnet.protocol.wire.columns import File
from meritnet.protocol.wire.messages import Failure
from tests.support.data import NUMBERS, perfect, write_csv, wrong_on
from tests.support.requests import OPEN, billed, rows, warmed_up

ODD_VALUES = [
    *(np.nan, np.inf, -1e149, 1e149, 1e-320, -1, 0, 2**64 - 1, True),
    *("", "x", "1e999", "[", "[[]]", None, File(b"", ".png"), np.datetime64("2030-01-01", "us")),
]


def replies_with(node, outcome):
    def serve(held, batch):
        node.session.jobs.finish(held, outcome(batch), node.network.now + node.clock_offset)
        node.turn([])

    node._serve = serve


@pytest.mark.parametrize("name", KINDS)
def test_no_answer_of_a_node_stops_the_coordinator_or_leaves_a_row_unanswered(of_kind, name):
    kind, net = KINDS[name], of_kind(name)

    def model(batch):
        return kind.example_answer(batch["x"], 0, np.random.default_rng(0))

    warmed_up(net, {"a": model, "b": model})
    customer, shape = net.customer(), net.setup.tasks["t"].dataset.kind.form.shape
    customer.ask(x=rows(1))
    node = max(net.nodes, key=lambda node: len(node.jobs))
    for value in ODD_VALUES:
        for own in [()] if isinstance(value, File) else dict.fromkeys([(), shape, (3, 1)]):
            odd = Predictions(np.full((2, *own), value), np.array([1e308, -1e308]))
            replies_with(node, lambda _, odd=odd: odd)
            answer = customer.ask(x=rows(2)).answer
            numbers = [answer.agreement, *answer.values.values(), *answer.uncertainty.values()]
            assert None not in answer.answers and np.isfinite(np.array(numbers, float)).all(), (value, own)


def test_no_value_of_a_customer_stops_the_coordinator(network, tmp_path):
    cells = [(x, f"w{x % 7}", f"2030-01-{x % 28 + 1:02}", x % 3 == 0, x % 2) for x in range(300)]
    write_csv(tmp_path / "data.csv", ["x", "word", "day", "flag", "y"], cells)
    net = warmed_up(network(OPEN | {"drop": []}, folder=tmp_path), {"a": perfect})
    customer, good = net.customer(), {"x": [10**6], "word": ["w1"], "day": ["2030-01-01"], "flag": [True]}
    causes = {
        customer.ask(**good | {name: np.full(shape, value)}).cause
        for name in good
        for value in ODD_VALUES
        for shape in ([1] if isinstance(value, File) else [1, 2, (1, 2)])
    }
    assert causes == {None, "bad_rows"}


def test_rows_that_are_too_large_only_in_the_tasks_types_reach_no_node(ready, monkeypatch):
    net = ready({"a": perfect})
    monkeypatch.setattr(limits, "MAX_REQUEST_BYTES", 1000)
    assert net.customer().ask(x=np.ones(1000, np.int8)).cause == "bad_rows" and not net.nodes[0].jobs


def test_a_request_may_not_have_more_rows_than_its_answer_has_room_for(ready, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PRIVATE_BYTES", 50_000)
    net = ready({"a": perfect})
    customer = net.customer()
    assert customer.ask(x=rows(5000)).cause == "bad_rows"
    most = customer.requester.offer.requests.rows
    assert customer.ask(x=rows(most)).answer and billed(net) == {customer.id: most}


def test_one_customers_large_requests_leave_room_for_another(ready, monkeypatch):
    net = ready({"a": perfect})
    monkeypatch.setattr(limits, "MAX_WAITING_REQUEST_BYTES", 1000)
    net.nodes[0].delay, greedy, modest = 0.3, net.customer(), net.customer()
    greedy.ask(x=rows(1)), modest.ask(x=rows(1))
    flood = [greedy.send(x=rows(20)) for _ in range(20)]
    assert modest.ask(x=rows(1)).answer and flood[-1].cause == "busy"


def test_a_request_that_is_let_in_without_the_rest_of_its_message_holds_only_its_own_rows(ready):
    net = ready({"a": perfect}, rows_per_day=10)
    net.nodes[0].delay, customer = 0.3, net.customer()
    customer.ask(x=rows(1))
    large, small = (customer.requester.add({"x": rows(size, 1)}, net.now, 60) for size in (500, 2))
    customer.turn([])
    net.run_until_done(large)
    [held] = net.coordinator.serving._tasks["t"].requests.values()
    net.run_until_done(small)
    assert len(held.columns["x"]) == 2 and small.answer.answers == [1, 0]


def test_a_nodes_reason_is_told_only_if_all_rows_of_its_job_were_that_customers(ready):
    net = ready({"a": perfect})
    net.nodes[0].delay, first, second = 0.1, net.customer(), net.customer()
    first.ask(x=rows(1)), second.ask(x=rows(1))
    replies_with(net.nodes[0], lambda batch: Failure(status="error", reason=f"not {batch['x'].tolist()}"))
    alone, *shared = first.send(x=[7001]), first.send(x=[7002]), second.send(x=[7003])
    net.run_until_done(alone, *shared)
    assert "7001" in alone.refusal and not any("700" in one.refusal for one in shared)


def test_a_node_that_hangs_in_one_task_does_not_hold_up_another(network):
    net = network(OPEN, NUMBERS | {"customers": "anyone", "interval": 10**6})
    best, _ = net.node("best", perfect), net.node("next", wrong_on(5))
    net.run_rounds(2), net.run_for(4)
    first, second = net.customer(), net.customer(task="n")
    first.ask(x=rows(1)), second.ask(x=rows(1))
    best.delay, started = 10**4, net.now
    assert first.ask(x=rows(1)).answer and second.ask(x=rows(1)).answer and net.now - started < 1


@pytest.mark.parametrize("again_after", [1, 1.79, 1.81, 1.9])
def test_a_repeat_that_waits_longer_than_the_first_caller_is_answered(ready, again_after):
    net = ready({"a": perfect})
    net.nodes[0].delay, customer = 3, net.customer()
    customer.send(x=rows(2), salt=b"key", wait=2)
    net.run_for(again_after)
    assert customer.ask(x=rows(2), salt=b"key").answer.answers == [0, 1] and billed(net) == {customer.id: 2}


def test_rows_that_nobody_waits_for_go_to_no_spare(ready):
    net = ready({"best": perfect, "next": wrong_on(5)})
    net.nodes[0].delay = 5
    net.customer().send(x=rows(2), wait=0.3)
    net.run_for(10)
    counts = net.coordinator.serving.counts("t")
    assert counts.outcomes == {"expired": 1} and not net.nodes[1].jobs
