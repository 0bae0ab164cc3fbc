"""What a node charges, and what its log says of its fees and its place on the route."""

import logging

import numpy as np
import pytest

from meritnet.protocol.wire.messages import Line, NodeLine, Welcome
from meritnet.protocol.wire.serving import Placement
from tests.node.test_jobs import Bench


@pytest.fixture
def bench(caplog):
    caplog.set_level("INFO")
    bench = Bench(price=3)
    bench.step(bench.coordinator.direct(Welcome(run=bench.coordinator.run)))
    return bench


def wait(bench, seconds):
    for _ in range(seconds // 5):
        bench.now += 5
        bench.step([bench.coordinator.status(bench.now)])


def serve(bench, x, price=3):
    bench.send(x, price=price, expires=bench.now + 30)
    return bench.work()


def publish(bench, sequence, units):
    line = NodeLine(status="fees", reason="some rows", task_score=0.5, weight=0.0, payout=units)
    bench.step(bench.coordinator.direct(Line(task="t", round=0, sequence=sequence, line=line)))


def warnings(caplog):
    return [record.message for record in caplog.records if record.levelno >= logging.WARNING]


def test_jobs_between_two_results_raise_no_alarm(bench, caplog):
    for minute in range(1, 8):
        for _ in range(6):
            serve(bench, [1, 2, np.nan])
            wait(bench, 10)
        publish(bench, minute, 30 if minute == 1 else 36)  # the latest job is always still on its way
        publish(bench, minute, 36)  # a repeat
    wait(bench, 60)
    publish(bench, 8, 6)
    wait(bench, 600)
    assert "6 units earned, by its own count; 1 row left out" in caplog.text
    assert "(result 8); 252 since this node started\n" in caplog.text
    assert not warnings(caplog) and "more than" not in caplog.text


def test_a_difference_is_logged_once(bench, caplog):
    publish(bench, 1, 100)
    assert "100 more than it has counted" in caplog.text
    serve(bench, [1, 2, 3])
    publish(bench, 2, 6)
    wait(bench, 600)
    [warning] = warnings(caplog)
    assert warning.startswith("t: fees of 3 units that this node has counted are in no result")
    publish(bench, 3, 3)
    assert "nothing is missing any more" in caplog.text


def test_a_lower_price_is_served_only_just_after_the_start(bench, caplog):
    assert serve(bench, [1], price=2) == [1]
    wait(bench, 15)
    assert (serve(bench, [2], price=2), serve(bench, [3]), serve(bench, [4], price=4)) == ([], [3], [4])
    assert bench.coordinator.answers[1].failure.reason == "a job offered 2 a row, and the price is 3"


def test_a_job_that_was_taken_at_the_old_price_is_not_refused_when_it_is_sent_again(bench):
    job = {"id": b"late", "price": 2, "expires": 60.0}
    bench.send([1], **job)
    wait(bench, 15)
    bench.send([1], **job)
    assert bench.work() == [1]
    bench.send([1], **job)
    assert [answer.failure for answer in bench.coordinator.answers] == [None, None]


def test_each_change_of_place_is_logged(bench, caplog):
    for on_route, reason in [
        (True, "it gets all rows"),
        (True, "it gets all rows"),
        (False, "it is suspended"),
    ]:
        placement = Placement(task="t", on_route=on_route, is_suspended=not on_route, reason=reason)
        bench.step(bench.coordinator.private(placement))
    assert caplog.text.count("t: this node is on the route: it gets all rows") == 1
    assert warnings(caplog) == ["t: this node is off the route: it is suspended"]
