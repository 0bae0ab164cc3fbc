"""What the benchmarks share."""

import math
import re
import sys
import time
from pathlib import Path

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
