"""Makes up a year of a shop's daily sales. Each row has the last seven days, and the next seven as its labels."""

import numpy as np
import polars as pl

random = np.random.default_rng(0)
dates = np.arange("2025-12-25", "2027-01-08", dtype="datetime64[D]")
weekly = np.resize([90, 110, 150, 70, 80, 80, 85], len(dates))
days = pl.DataFrame({"date": dates, "sales": random.normal(weekly, 12).round()})
past = {f"week_before_d{day}": pl.col("sales").shift(7 - day) for day in range(1, 8)}
future = {f"d{day}": pl.col("sales").shift(-day) for day in range(1, 8)}
days.select("date", last_day=pl.col("date") + pl.duration(days=7), **past, **future).drop_nulls().write_csv(
    "sales.csv"
)
