"""What the benchmarks share."""

import asyncio
import bisect
import math
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from meritnet.cli.commands.load import Load, measure
from meritnet.cli.options import ConnectionOptions
from meritnet.coordinator.broker.supervisor import allow_many_connections
from meritnet.node.session import Session
from tests.release.released import Release
from tests.support.processes import Mosquitto, Processes

_missed = []


def report(what, value, unit="", *, most=math.inf, least=-math.inf, beside=""):
    met = least <= value <= most
    bounds = {"at least": least, "at most": most}
    target = " and ".join(f"{words} {bound:g}" for words, bound in bounds.items() if math.isfinite(bound))
    notes = "; ".join(filter(None, [beside, target and f"target {target}{unit}"]))
    shown = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    print(
        f"{'ok    ' if met else 'MISSED'} {what}: {shown}{unit}" + (f" ({notes})" if notes else ""),
        flush=True,
    )
    if not met:
        _missed.append(what)


def report_over_floor(what, seconds, floor, *, most):
    """Unless it says otherwise, `most` guards today's ratio: it is about 1.5 times the one in docs/performance.md."""
    beside = f"{in_time(seconds)} against {floor}"
    report(f"{what}, over its floor", seconds / sum(floor), "x", most=most, beside=beside)


def in_time(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def finish():
    sys.exit(1 if _missed else 0)


def best_time(work, repeats=3, clock=time.perf_counter):
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def memory_mb(pid="self", field="VmHWM"):
    """The peak resident size, or with VmRSS the present one. Linux only."""
    return memory_in(Path(f"/proc/{pid}/status").read_text(), field)


def memory_in(status, field="VmHWM"):
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1024


def _cpu_of(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


class Version(NamedTuple):
    python: tuple
    env: dict

    def run(self, *arguments, **options):
        command = [*self.python, *map(str, arguments)]
        return subprocess.run(
            command, env=os.environ | self.env, check=True, stdout=subprocess.PIPE, **options
        ).stdout


TODAY = Version((sys.executable, "-P"), {})


@contextmanager
def the_release(version):
    with scratch_folder() as folder:
        release = Release(folder, version)
        yield Version(release.python, release.env)


class Round(NamedTuple):
    seconds: float
    scored: int
    end: float  # from the last answer's being sent to the verified result
    cpu_at_opening: float  # the coordinator's seconds so far
    cpu: float
    peak_mb: float


def interval_for(nodes):
    """Between the starts of two rounds, so that they do not overlap. The bare exchange keeps the same pace."""
    return 0.3 + nodes / 500


def run_load(
    broker, nodes, rows=1000, rounds=5, kind="classification", at_once=32, ledger=None, members=False
):
    """In a new process, since the clients of an earlier run leave a large heap behind."""
    load = Load(nodes, rows, rounds, kind, at_once or None, ledger, members)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_run_load, load, broker.url).result()


def _run_load(load, url):
    history, submit, answered_at = [], Session.submit, 0.0

    def submit_and_note(*arguments):
        nonlocal answered_at
        submit(*arguments)
        answered_at = time.time()

    def note_processor_time():
        """That of the coordinator, which is the only child of this process."""
        while True:
            for child in Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
                with suppress(OSError):  # it has just ended
                    history.append((time.time(), _cpu_of(child)))
            time.sleep(0.25)

    def noted(one):
        now, pid = one.verified_at, one.coordinator_pid
        _, at_opening = history[bisect.bisect(history, (now - one.seconds,)) - 1]
        return Round(one.seconds, one.scored, now - answered_at, at_opening, _cpu_of(pid), memory_mb(pid))

    async def run():
        pause = (
            interval_for(load.nodes) if load.at_once else 0
        )  # in a burst, rounds follow each other at once
        return [noted(one) async for one in measure(load, ConnectionOptions(urls=[url]), pause)]

    threading.Thread(target=note_processor_time, daemon=True).start()
    with patch.object(Session, "submit", submit_and_note):
        return asyncio.run(run())


@contextmanager
def scratch_folder():
    with tempfile.TemporaryDirectory() as parent:
        (folder := Path(parent, "run")).mkdir()
        yield folder


@contextmanager
def mosquitto(tuned=True):
    allow_many_connections()
    with scratch_folder() as folder, Processes(folder) as processes:
        tuning = "max_queued_messages 100000\nmax_inflight_messages 200" if tuned else "set_tcp_nodelay false"
        yield Mosquitto(processes, f"allow_anonymous true\nconnection_messages false\n{tuning}").start()
