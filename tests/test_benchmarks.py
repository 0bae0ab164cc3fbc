"""`make bench` can pass, and can fail. No time is measured here."""

import sys

import pytest

from tests.support.processes import ROOT


@pytest.mark.parametrize(
    ("seconds", "status", "line"),
    [
        (1.2, 0, "ok     a round, over its floor: 1.2x (1.2 s against 600 ms of messages + 400 ms of disk;"),
        (1.3, 1, "MISSED a round, over its floor: 1.3x"),
        ("float('nan')", 1, "MISSED a round, over its floor: nanx"),
    ],
)
def test_a_benchmark_fails_only_if_a_figure_misses_its_target(processes, seconds, status, line):
    script = f"""
from benchmarks.floors import Floor
from benchmarks.measuring import finish, report_over_floor
report_over_floor("a round", {seconds}, Floor(0.6, 0, 0.4), most=1.25)
finish()
"""
    assert line in processes.start(sys.executable, "-c", script, cwd=ROOT).ends(status).out


def test_a_benchmark_that_breaks_fails_the_whole_run(processes, tmp_path):
    command = sys.executable, "-m", "benchmarks", "review"
    assert "skipped" in processes.start(*command, cwd=ROOT, MERITNET_REAL_DATA="").ends().out
    broken = processes.start(*command, cwd=ROOT, MERITNET_REAL_DATA=str(tmp_path)).ends(1)
    assert "missed a target, or broke: review" in broken.err
