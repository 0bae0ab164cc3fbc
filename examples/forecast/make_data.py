"""Makes up a year of daily temperatures: the seasons, and weather that lingers for a few days."""

import numpy as np
import polars as pl

random = np.random.default_rng(0)
dates = np.arange("2025-12-31", "2027-01-01", dtype="datetime64[D]")
weather = np.zeros(len(dates))
for day in range(1, len(dates)):
    weather[day] = 0.5 * weather[day - 1] + random.normal(0, 2.5)
temperature = (10 - 9 * np.cos(2 * np.pi * np.arange(len(dates)) / 365) + weather).round(1)
pl.DataFrame({"date": dates[1:], "yesterday": temperature[:-1], "temperature": temperature[1:]}).write_csv(
    "days.csv"
)
