"""`meritnet score` on a made-up season of a forecast hub: 35 teams, 1,000 files, 400 MB of CSV.

A season with a tenth of the places shows how the cost grows. With `--large`, so does one of 4 GB.
"""

import json
import os
import subprocess
import sys
import time
from datetime import date, timedelta

import numpy as np
import polars as pl
from scipy.special import ndtri

from benchmarks.measuring import finish, report, scratch_folder

TEAMS, WEEKS, FILES, PLACES, HORIZONS = 35, 30, 1000, 50, range(-1, 4)
LEVELS = np.array([0.01, 0.025, *np.arange(5, 100, 5) / 100, 0.975, 0.99])
TARGET = "wk inc flu hosp"
OPTIONS = [
    *("--label", "value", "--id", "date=target_end_date", "--id", "location", "--where", f"target={TARGET}"),
    *("--where", "horizon=0,1,2,3", "--transform", "log1p", "--baseline", "team-0", "--by", "horizon"),
    *("--time", "reference_date", "--known-at", "target_end_date", "--json"),
]
READ_ONLY = (
    "import glob, polars\nfor path in glob.glob('team-*/*.csv'): polars.read_csv(path, infer_schema=False)"
)


def write_season(folder, places):
    random = np.random.default_rng(0)
    days = np.array([str(date(2030, 10, 5) + timedelta(weeks=week)) for week in range(WEEKS + 4)])
    names = np.array([f"{place:02}" for place in range(1, places)] + ["US"])
    logs = random.uniform(3, 7, places) + np.sin(np.arange(len(days)) / 10)[:, None]
    truth = {"date": days.repeat(places), "location": np.tile(names, len(days))}
    counts = np.exp(logs + random.normal(0, 0.2, logs.shape)).round()
    pl.DataFrame(truth | {"value": counts.ravel()}).write_csv(folder / "truth.csv")
    horizon, place = (one.ravel() for one in np.meshgrid(HORIZONS, range(places)))
    skipped = random.choice(np.arange(WEEKS, TEAMS * WEEKS), TEAMS * WEEKS - FILES, replace=False)
    for number in np.setdiff1d(np.arange(TEAMS * WEEKS), skipped):
        team, week = divmod(number, WEEKS)
        spread = (0.4 - team / 120) * (1 + horizon / 4)
        middle = logs[week + 1 + horizon, place] + random.normal(0, spread)
        forecasts = {
            "reference_date": days[week + 1],
            "target": TARGET,
            "horizon": horizon,
            "target_end_date": days[week + 1 + horizon],
            "location": names[place],
            "output_type": "quantile",
        }
        values = np.exp(middle[:, None] + np.hypot(spread, 0.2)[:, None] * ndtri(LEVELS))
        rows = pl.DataFrame(forecasts)[np.arange(len(place)).repeat(len(LEVELS))].with_columns(
            output_type_id=np.tile(LEVELS, len(place)), value=values.ravel()
        )
        (own := folder / f"team-{team}").mkdir(exist_ok=True)
        rows.select(sorted(rows.columns, reverse=bool(team % 2))).write_csv(own / f"{days[week + 1]}.csv")
    return sum(path.stat().st_size for path in folder.glob("*/*.csv")) / 1e6


def run(folder, *arguments):
    """Its seconds, its peak memory in MB, and what it printed."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-P", *arguments], cwd=folder, stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1024, printed


def score_season(places):
    with scratch_folder() as folder:
        size = write_season(folder, places)
        reading, *_ = run(folder, "-c", READ_ONLY)
        command = ["-c", "from meritnet.cli.main import main; main()", "score", "truth.csv"]
        teams = [f"team-{team}" for team in range(TEAMS)]
        seconds, peak, printed = run(folder, *command, *teams, *OPTIONS, "--report", "season.html")
    result = json.loads(printed)
    assert result["rows"] == WEEKS * 4 * places and len(result["nodes"]) == TEAMS
    return seconds, peak, f"{size:,.0f} MB, which Polars only reads in {reading:.1f} s"


if __name__ == "__main__":
    small, _, of_small = score_season(PLACES // 10)
    seconds, peak, beside = score_season(PLACES)
    report("a whole season", seconds, " s", most=30, beside=beside)
    report("its memory", peak, " MB", most=2000)
    report("against a tenth of the rows", seconds / small, " times", most=12, beside=of_small)
    if "--large" in sys.argv:
        large, peak, beside = score_season(PLACES * 10)
        report(
            "ten times the rows",
            large / seconds,
            " times",
            most=12,
            beside=f"{beside}; {peak:,.0f} MB of memory",
        )
    finish()
