"""Makes up flats and their rents, trains a pipeline on some, and leaves the rest for the coordinator."""

import joblib
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

random, count = np.random.default_rng(0), 4000
flats = pd.DataFrame(
    {
        "district": random.choice(["centre", "harbour", "suburb"], count),
        "area": random.uniform(25, 140, count).round(1),
        "floor": random.integers(0, 9, count),
    }
)
rate = flats["district"].map({"centre": 19, "harbour": 15, "suburb": 11})
flats["rent"] = (flats["area"] * rate + 12 * flats["floor"] + random.normal(0, 90, count)).round()

training, held_out = flats[:1000], flats[1000:]
encoder = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore"), ["district"]), remainder="passthrough"
)
pipeline = make_pipeline(encoder, HistGradientBoostingRegressor())
joblib.dump(pipeline.fit(training.drop(columns="rent"), training["rent"]), "pipeline.joblib")
held_out.to_csv("flats.csv", index=False)
