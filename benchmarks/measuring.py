"""What the benchmarks share."""

import json
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from meritnet.coordinator.broker.supervisor import allow_many_connections
from tests.release.released import Release
from tests.support.processes import Mosquitto, Processes

_missed = []


def report(what, value, unit="", *, most=math.inf, least=-math.inf, beside=""):
    met = least <= value <= most
    bounds = {"at least": least, "at most": most}
    target = " and ".join(f"{words} {bound:g}" for words, bound in bounds.items() if math.isfinite(bound))
    notes = "; ".join(filter(None, [beside, target and f"target {target}{unit}"]))
    print(
        f"{'ok    ' if met else 'MISSED'} {what}: {value:.4g}{unit}" + (f" ({notes})" if notes else ""),
        flush=True,
    )
    if not met:
        _missed.append(what)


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
    return _memory_in(Path(f"/proc/{pid}/status").read_text(), field)


def _memory_in(status, field="VmHWM"):
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) / 1024


def cpu_in(stat):
    user, system = stat.rpartition(")")[2].split()[11:13]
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
def the_release(version="v1"):
    with scratch_folder() as folder:
        release = Release(folder, version)
        yield Version(release.python, release.env)


class Round(NamedTuple):
    seconds: float
    scored: int
    verified_at: float
    cpu_at_opening: float  # the coordinator's seconds so far
    cpu: float
    peak_mb: float


def run_load(version, broker, nodes, rows=1000, rounds=5, kind="classification", at_once=32, ledger=None):
    script = Path(__file__).with_name("load_script.py")
    lines = map(
        json.loads,
        version.run(
            script, broker.url, nodes, rows, rounds, kind, at_once, *filter(None, [ledger])
        ).splitlines(),
    )
    return [
        Round(
            one["seconds"],
            one["scored"],
            one["verified_at"],
            cpu_in(one["stat_at_opening"]),
            cpu_in(one["stat"]),
            _memory_in(one["status"]),
        )
        for one in lines
    ]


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
