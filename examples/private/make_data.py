"""Makes up patients: a table to train on and a table to be scored on, both private."""

import numpy as np
import polars as pl

random = np.random.default_rng(0)
for name, count in {"train.csv": 2_000, "patients.csv": 20_000}.items():
    ill = random.random(count) < 0.5
    patients = {
        "age": random.normal(np.where(ill, 62, 48), 12).round(),
        "pressure": random.normal(np.where(ill, 145, 122), 15).round(),
        "smoker": np.where(random.random(count) < np.where(ill, 0.55, 0.2), "yes", "no"),
        "ill": np.where(ill, "yes", "no"),
    }
    pl.DataFrame(patients).write_csv(name)
