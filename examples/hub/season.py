"""Plays a made-up influenza season. With the argument `start`, it writes only the first week's files."""

import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

WEEKS, HORIZONS, REGIONS = 20, 3, ["north", "east", "south", "west", "coast", "hills"]
FIRST_REPORT = 0.7  # the share of a week's admissions that is reported at once

random = np.random.default_rng(0)
weeks = np.arange(-2, WEEKS + HORIZONS)
wave = np.exp(5 - ((weeks[:, None] - random.uniform(11, 15, len(REGIONS))) / 8) ** 2)
counts = dict(zip(weeks, random.poisson(wave * random.uniform(20, 60, len(REGIONS))), strict=True))


def date(week):
    return str(np.datetime64("2026-10-10") + 7 * week)


def write(name, table):
    """In one step, so that the coordinator never reads half a file."""
    table.write_csv("next.csv")
    Path("next.csv").replace(name)


def publish(now):
    """The questions up to this week, and what is known of the weeks before it."""
    questions, truth = [], []
    for week, horizon, place in np.ndindex(min(now + 1, WEEKS), HORIZONS, len(REGIONS)):
        name, target = f"{date(week)}/{REGIONS[place]}/{horizon}", week + horizon
        past = counts[week - 1][place], counts[week - 2][place]
        questions.append((name, date(week), date(target), REGIONS[place], horizon, *past))
        if target < now:
            truth.append((name, round(counts[target][place] * (FIRST_REPORT if target == now - 1 else 1))))
    columns = ["id", "reference_date", "target_end_date", "region", "horizon", "latest", "before"]
    write("truth.csv", pl.DataFrame(truth, ["id", "admissions"], orient="row"))
    write("questions.csv", pl.DataFrame(questions, columns, orient="row"))


def is_forecast(week):
    return Path("forecasts.csv").exists() and f"{date(week)}/" in Path("forecasts.csv").read_text()


if sys.argv[1:] == ["start"]:
    publish(0)
else:
    for now in range(1, WEEKS + HORIZONS + 1):
        while not is_forecast(min(now, WEEKS) - 1):
            time.sleep(0.1)
        time.sleep(0.5)
        publish(now)
        print(f"it is now {date(now)}", flush=True)
