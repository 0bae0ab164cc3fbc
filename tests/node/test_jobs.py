"""A node's session, against a coordinator that the test plays."""

import logging

import numpy as np
import pytest

from meritnet.node.models.predictions import Predictions
from meritnet.node.session import Session
from meritnet.protocol import limits
from meritnet.protocol.clients.trust import Trust
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.transport.packets import Link
from meritnet.protocol.wire.columns import decode_column
from meritnet.protocol.wire.messages import Failure
from tests.support.jobs import PlayedCoordinator

OWN_CLOCK = 5_000.0  # when the coordinator's shows 0


class Bench:
    def __init__(self, capacity=1, **options):
        log = logging.getLogger("meritnet.node")
        self.session = Session(Identity(), "default", Trust(), log, name="n", capacity=capacity, **options)
        self.now, self.coordinators = 0.0, []
        self.step([Link.UP])
        self.coordinator = self.join()

    def join(self):
        self.coordinators.append(coordinator := PlayedCoordinator(self.session.identity.id))
        self.step([coordinator.status(self.now)])
        return coordinator

    def step(self, events):
        packets = self.session.step(events, OWN_CLOCK + self.now)
        for coordinator in self.coordinators:
            coordinator.hear(packets)
        return packets

    def send(self, x, **options):
        self.step(self.coordinator.job(x, **options))

    def work(self):
        """Doubles the rows of the jobs that are ready now, and returns those rows."""
        jobs, seen = self.session.jobs, []
        for held in [jobs.ready.popleft() for _ in range(len(jobs.ready))]:
            seen += (x := held.decode()["x"]).tolist()
            jobs.finish(held, Predictions(2 * x), OWN_CLOCK + self.now)
        self.sent = self.step([])
        return seen


def test_capacity_is_announced_and_holds_over_all_tasks_and_coordinators():
    bench = Bench(capacity=2)
    assert bench.coordinator.hellos[0].capacity == 2
    other = bench.join()
    bench.send([1], id=b"same")
    bench.send([2], task="u")
    bench.step(other.job([3], id=b"same"))
    assert [bench.work(), bench.work(), bench.work()] == [[1, 2], [3], []]
    assert (bench.coordinator.predictions, other.predictions) == ([[2], [4]], [[6]])


def test_the_queue_is_bounded_and_a_dropped_job_may_come_again():
    bench, held = Bench(), 2 + limits.WAITING_JOBS
    for number in range(held + 5):
        bench.send([number], id=bytes([number]))
    assert [row for _ in range(held + 5) for row in bench.work()] == list(range(held))
    bench.send([held], id=bytes([held]))
    assert bench.work() == [held]


def test_the_queue_is_bounded_in_bytes(monkeypatch):
    monkeypatch.setattr(limits, "WAITING_JOBS_BYTES", 20_000)
    bench = Bench()
    for _ in range(5):
        bench.send(np.zeros(1_000))
    assert len(bench.session.jobs) == 3


@pytest.mark.parametrize("options", [{"expires": 9.0}, {"run": b"earlier"}, {"task": "u"}, {"task": "none"}])
def test_a_job_that_is_not_wanted_is_dropped(options):
    bench = Bench(tasks=["t"])
    bench.now = 10.0
    bench.send([1], **options)
    assert (bench.work(), bench.coordinator.answers) == ([], [])


def test_a_node_without_capacity_takes_no_job():
    bench = Bench(capacity=0)
    bench.send([1])
    assert len(bench.session.jobs) == 0


def test_a_job_expires_while_it_waits_or_runs():
    bench = Bench()
    for x, expires in [(1, 1.0), (2, 1.0), (3, 3.0)]:
        bench.send([x], expires=expires)
    bench.now = 2.0
    assert [bench.work(), bench.work()] == [[1], [3]]
    assert bench.coordinator.predictions == [[6]]


def test_a_restart_of_the_coordinator_drops_its_jobs():
    bench = Bench()
    bench.send([1])
    bench.send([2])
    bench.coordinator.run = b"next"
    bench.step([bench.coordinator.status(0.0)])
    assert [bench.work(), bench.work(), bench.coordinator.answers] == [[1], [], []]


def test_a_job_that_waited_in_the_broker_with_its_heartbeats_is_dropped():
    bench = Bench()
    bench.now = 100.0
    late = bench.coordinator
    bench.step([*map(late.status, np.arange(2.0, 60, 2)), *late.job([1], expires=65.0), late.status(99.0)])
    assert bench.work() == []


def test_a_repeated_job_is_worked_on_once_and_gets_the_same_packets():
    bench = Bench()
    first, second = bench.coordinator.job([1]), bench.coordinator.job([2])
    for _ in range(2):
        bench.step(first + second)
    assert bench.work() == [1]
    answer = bench.sent
    assert bench.work() == [2]
    assert (bench.step(first), bench.work()) == (answer, [])


def test_only_the_latest_answers_are_kept(monkeypatch):
    monkeypatch.setattr(limits, "KEPT_JOB_ANSWERS", 2)
    bench = Bench(capacity=3)
    jobs = [packet for x in (1, 2, 3) for packet in bench.coordinator.job([x])]
    bench.step(jobs)
    assert bench.work() == [1, 2, 3]
    bench.step(jobs)
    assert bench.work() == [1]


def test_a_large_job_and_its_answer_travel_in_parts():
    bench, x = Bench(), np.arange(10_000.0)
    bench.send(x)
    bench.work()
    assert len(bench.sent) > 1 and all(packet.bulk for packet in bench.sent)
    assert max(len(packet.payload) for packet in bench.sent) <= limits.MIN_PACKET_BYTES
    np.testing.assert_array_equal(decode_column(bench.coordinator.answers[0].predictions), 2 * x)


def test_an_answer_that_the_coordinator_would_refuse_becomes_a_failure(monkeypatch):
    bench = Bench()
    bench.send(np.arange(10_000.0))
    monkeypatch.setattr(limits, "MAX_PRIVATE_BYTES", 50_000)
    bench.work()
    assert "the predictions take over" in bench.coordinator.answers[0].failure.reason


def test_a_job_that_crosses_the_goodbye_is_answered():
    bench = Bench()
    bench.coordinator.hear(bench.session.leave())
    bench.send([1])
    assert (bench.coordinator.hellos[-1].tasks, bench.work()) == ([], [1])


def test_the_log_gives_a_count_once_a_minute(caplog):
    bench = Bench()
    caplog.set_level(logging.INFO)
    for _ in range(50):
        bench.send([1, np.nan])
        bench.work()
    bench.send([1])
    failure = Failure(status="error", reason="the model's server failed")
    bench.session.jobs.finish(bench.session.jobs.ready.pop(), failure, OWN_CLOCK)
    bench.now = 61.0
    bench.step([bench.coordinator.status(61.0)])
    assert caplog.messages == [
        "customers: 1 job answered, with 2 rows; 1 row left out",
        "customers: 49 jobs answered, with 98 rows; 49 rows left out; 1 job failed; "
        "the latest problem: the model's server failed",
    ]
