"""What the benchmarks share."""

import math
import os
import re
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from meritnet.coordinator.broker.supervisor import allow_many_connections
from tests.support.processes import Mosquitto, Processes

_missed = []


def report(what, value, unit="", *, most=math.inf, least=-math.inf, beside=""):
    met = least <= value <= most
    target = f"at most {most:g}" if most < math.inf else f"at least {least:g}" if least > -math.inf else ""
    notes = "; ".join(filter(None, [beside, target and f"target {target}{unit}"]))
    print(
        f"{'ok    ' if met else 'MISSED'} {what}: {value:.4g}{unit}" + (f" ({notes})" if notes else ""),
        flush=True,
    )
    if not met:
        _missed.append(what)


def finish():
    sys.exit(1 if _missed else 0)


def best_time(work, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def memory_mb(pid="self", field="VmHWM"):
    """The peak resident size, or with VmRSS the present one. Linux only."""
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def cpu_seconds(pid):
    """Linux only."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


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
