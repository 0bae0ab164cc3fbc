"""A loss that hangs, crashes or prints."""

import gc
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from meritnet.coordinator.scoring.scorer import LossError
from meritnet.coordinator.tasks import loss_process
from meritnet.coordinator.tasks.loss import LossFunction
from meritnet.protocol import limits
from tests.support.data import TASK, write_config, write_csv, write_task
from tests.support.processes import wait_for

pytestmark = pytest.mark.long

# The fault comes only with an answer that is sometimes wrong, so the trial at the start passes.
SOURCE = """
import ctypes, os, re, subprocess, sys, time

def cost(labels, answers):
    if 0 < (labels != answers).mean() < 0.3:
        with open({calls!r}, "a") as calls:
            print(os.getpid(), file=calls)
        {fault}
    return (labels != answers) * 1.0
"""
HOLDS_THE_GIL = "re.match('(a*)*b', 'a' * 99)"
PRINTS = "print('{', flush=True); os.write(1, b'[\\xff\\n'); os.write(2, b'\\x1b[2J\\n'); sys.stdin.read()"
MODEL = "def predict(batch):\n    return batch['x'] % 2 ^ (batch['x'] % 9 == 0)"
LABELS = np.arange(10) % 2
FLAWED = np.r_[1, LABELS[1:]]


@pytest.fixture
def loss(tmp_path):
    def write(fault):
        (tmp_path / "costs.py").write_text(SOURCE.format(calls=str(tmp_path / "calls"), fault=fault))
        return LossFunction.read(f"{tmp_path}/costs.py:cost")

    return write


@pytest.fixture
def calls(tmp_path):
    """The process of each call that has come to the fault."""
    (tmp_path / "calls").touch()
    return lambda: [int(pid) for pid in (tmp_path / "calls").read_text().split()]


def group_has_ended(leader):
    def is_running(stat):
        try:
            state, _, group = stat.read_text().rpartition(")")[2].split()[:3]
        except OSError:
            return False
        return int(group) == leader and state != "Z"

    return not any(map(is_running, Path("/proc").glob("[0-9]*/stat")))


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("time.sleep(999)", "did not return within 2 s"),
        (HOLDS_THE_GIL, "did not return within 2 s"),
        ("subprocess.run(['sleep', '999'])", "did not return within 2 s"),
        ("ctypes.string_at(0)", "its process ended: Segmentation fault"),
        ("os._exit(3)", "its process ended: exit status 3"),
    ],
)
def test_a_call_that_hangs_or_crashes_fails_and_is_not_made_again(loss, calls, monkeypatch, fault, said):
    monkeypatch.setattr(limits, "LOSS_CALL_SECONDS", 2)
    for _ in range(3):
        with pytest.raises(LossError, match=f"costs.py:cost: .*{said}"):
            loss(fault)(LABELS, FLAWED)
        gc.collect()  # each try has a copy of its own, as a round's has
    [worker] = calls()
    wait_for(lambda: group_has_ended(worker))
    assert loss(fault)(LABELS, 1 - LABELS).tolist() == [1] * 10


def test_such_a_call_is_tried_again_after_a_pause(loss, calls, monkeypatch):
    monkeypatch.setattr(loss_process, "FIRST_PAUSE_SECONDS", 0)
    once = loss("os.path.getsize(calls.name) > len(f'{os.getpid()} ') + 1 or os._exit(1)")
    with pytest.raises(LossError):
        once(LABELS, FLAWED)
    assert once(LABELS, FLAWED).sum() == 1 and len(calls()) == 2


def test_a_file_that_hangs_as_it_loads_fails(monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "LOSS_LOAD_SECONDS", 1)
    with pytest.raises(LossError, match="did not load within 1 s"):
        LossFunction(str(tmp_path), "cost", "while True: pass")(LABELS, LABELS)


def test_copies_share_a_process_that_ends_with_the_last_of_them(loss, calls):
    first, second = loss("pass"), loss("pass")
    first(LABELS, FLAWED), second(LABELS, FLAWED)
    [worker] = set(calls())
    del first, second
    wait_for(lambda: group_has_ended(worker))


def test_a_signal_between_calls_is_no_failure(loss, calls):
    working = loss("pass")
    working(LABELS, FLAWED)
    [worker] = calls()
    os.kill(worker, signal.SIGTERM)
    working(LABELS, FLAWED)
    os.kill(worker, signal.SIGKILL)
    os.waitid(os.P_PID, worker, os.WEXITED | os.WNOWAIT)
    assert working(LABELS, FLAWED).sum() == 1 and calls()[1] == worker != calls()[2]


def test_threads_get_their_own_replies():
    double = LossFunction("costs.py", "cost", "def cost(labels, answers): return labels + answers")
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda n: double(*[np.full(20_000, n)] * 2), range(200))
        assert [set(reply) for reply in replies] == [{2 * n} for n in range(200)]


def test_a_call_does_not_wait_for_another_threads(loss, calls, tmp_path):
    waits = loss(f"while not os.path.exists({str(tmp_path / 'go')!r}): time.sleep(0.01)")
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(waits, LABELS, FLAWED)
        wait_for(calls)
        assert waits(LABELS, LABELS).sum() == 0
        (tmp_path / "go").touch()
        assert first.result().sum() == 1


def test_it_imports_what_its_caller_could(tmp_path, monkeypatch):
    (tmp_path / "prices.py").write_text("MISS = 7")
    monkeypatch.syspath_prepend(tmp_path)
    source = "import prices\ndef cost(labels, answers): return labels * prices.MISS"
    assert LossFunction("costs.py", "cost", source)(LABELS, LABELS).max() == 7


def test_what_it_prints_is_logged_as_text_up_to_a_limit(loss, processes, tmp_path):
    loss(f"{PRINTS}; print('more\\n' * 100_000)")
    write_csv(tmp_path / "truth.csv", ["y"], LABELS[:, None])
    write_csv(tmp_path / "p.csv", ["y"], FLAWED[:, None])
    command = ("score", "truth.csv", "p.csv", "--label", "y", "--loss", "costs.py:cost", "--json")
    scored = processes.meritnet("--log-json", *command).ends()
    assert scored.records[0]["nodes"][0]["metrics"]["loss"] == 0.1
    assert limits.LOSS_PRINTED_LINES < len(list(map(json.loads, scored.err.splitlines()))) < 110
    assert "costs.py:cost printed: {" in scored.err and "\x1b" not in scored.err


def test_a_trial_of_a_model_names_a_crash_of_the_loss(loss, processes, tmp_path):
    loss("ctypes.string_at(0)")
    write_task(tmp_path / "data.csv", 200)
    (tmp_path / "model.py").write_text(MODEL)
    trial = ("node", "model.py", "--try", "data.csv", "--label", "y", "--loss", "costs.py:cost")
    assert "its process ended: Segmentation fault" in processes.refuses(*trial, status=1)


@pytest.fixture
def hanging(loss, calls, processes, mosquitto, tmp_path):
    """A coordinator whose task `t` is in the middle of a call that never returns."""
    loss(HOLDS_THE_GIL)
    write_task(tmp_path / "data.csv", 20_000)
    (tmp_path / "model.py").write_text(MODEL)
    tasks = TASK | {"loss": "costs.py:cost"}, TASK | {"name": "other", "interval": 0.5}
    write_config(tmp_path, *tasks, broker=mosquitto.url)
    coordinator = processes.meritnet("coordinator", "meritnet.toml", "--json")
    processes.meritnet("node", "model.py", "--broker", mosquitto.url)
    wait_for(calls, lambda: coordinator.err)
    return coordinator


def test_other_tasks_and_reload_go_on_and_a_mended_loss_settles_the_round(hanging, loss, calls, processes):
    hanging.results(len(hanging.records) + 2)
    assert "did not return" not in hanging.err, "the other task waited for the call to end"
    assert "nothing has changed" in processes.meritnet("reload", "meritnet.toml").ends().out
    hanging.says("did not return within 10 s")
    assert {result["task"] for result in hanging.results(len(hanging.records) + 3)} == {"other"}
    hanging.says("trying again", times=2)
    assert len(calls()) == 1
    loss("pass")
    [first, *_] = wait_for(lambda: [one for one in hanging.records if one["task"] == "t"])
    assert first["round"] == 1 and first["nodes"][0]["payout"] > 0


def test_sigterm_does_not_wait_for_the_loss_or_blame_it(hanging, calls):
    assert "loss failed" not in hanging.stop().err and "Traceback" not in hanging.err
    wait_for(lambda: group_has_ended(calls()[0]))


def test_the_loss_ends_when_its_coordinator_is_killed(hanging, calls):
    assert not group_has_ended(calls()[0])
    hanging.kill()
    wait_for(lambda: group_has_ended(calls()[0]))
