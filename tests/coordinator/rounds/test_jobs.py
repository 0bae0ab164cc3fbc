"""What goes on while a job is under way."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from meritnet.coordinator.domain.jobs import Job, Pace
from meritnet.coordinator.runtime.job_threads import JOBS_AT_ONCE, JobThreads
from meritnet.protocol.wire.messages import Receipt
from tests.support.data import NUMBERS, TASK, perfect, wrong_on
from tests.support.processes import wait_for


@pytest.fixture
def slow_and_quick(network, tmp_path):
    """Task `t` takes 20 s to score a round, and `n` has a round every 2 s."""
    (tmp_path / "costs.py").write_text("def cost(labels, answers): return (labels != answers) * 1.0")
    net = network(TASK | {"loss": "costs.py:cost"}, NUMBERS | {"interval": 2}, folder=tmp_path)
    net.node("a", wrong_on(9))
    net.job_delay = lambda job: 10 if job.pace is Pace.MAY_HANG else 0
    return net


@pytest.mark.long
def test_another_task_overtakes_a_slow_one_and_the_chain_passes_an_audit(slow_and_quick):
    net = slow_and_quick
    net.run_until(lambda: any(result["task"] == "t" for result in net.results))
    *others, slow = net.results
    assert len(others) >= 9 and len(net.messages(Receipt)) >= 10
    scores = [result["nodes"][0]["task_score"] for result in (others[-1], slow)]
    assert slow["nodes"][0]["performance"] == pytest.approx(sum(scores) / 2)
    assert slow["previous"] == others[-1]["hash"] and net.ledger.rounds.latest("t").number == 1
    net.audit()


def test_a_restart_before_the_consensus_is_stored_votes_again(network, tmp_path):
    (tmp_path / "data.csv").write_text(
        "x,y,z\n" + "".join(f"{x},{x % 2 if x % 3 else ''},0\n" for x in range(300))
    )
    net = network(consensus_file="out.csv", max_rounds=1, folder=tmp_path)
    net.node("a", perfect)
    net.job_delay = lambda job: 1
    net.run_until(lambda: net.coordinator.tasks["t"].closed)
    net.restart()
    [result] = net.run_rounds(1)
    assert len((tmp_path / "out.csv").read_text().splitlines()) - 1 == result["consensus"]["rows"] > 0


@pytest.fixture
def threads():
    with ThreadPoolExecutor(1, "core") as core_thread:
        threads = JobThreads(core_thread, lambda: None)
        yield threads
        threads.close()


def result_of(threads, job):
    threads.start([job])
    wait_for(lambda: threads.hand_back() and job.is_done)
    return job.result()


def test_a_job_reaches_the_ledger_on_the_cores_thread_and_never_waits_behind_a_loss(threads):
    release = threading.Event()
    threads.start(Job(lambda _: release.wait(60), Pace.MAY_HANG) for _ in range(2 * JOBS_AT_ONCE))
    job = Job(lambda between_steps: between_steps(threading.current_thread), Pace.SLOW)
    assert result_of(threads, job).name == "core_0"
    release.set()


def test_a_job_of_a_term_that_has_ended_cannot_reach_the_ledger(threads):
    began, closed, ended, reached = threading.Event(), threading.Event(), threading.Event(), []

    def work(between_steps):
        began.set()
        closed.wait(60)
        try:
            between_steps(lambda: reached.append(True))
        finally:
            ended.set()

    threads.start([Job(work, Pace.SLOW)])
    assert began.wait(60)
    threads.close()
    closed.set()
    assert ended.wait(60) and not reached
