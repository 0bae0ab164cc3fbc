"""Makes up card payments, of which about 1% are fraud, and trains two vendors' models on earlier ones."""

import joblib
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

random, rows = np.random.default_rng(0), 250_000
payments = pd.DataFrame(
    {
        "amount": random.lognormal(3.5, 1, rows).round(2),
        "hour": random.integers(0, 24, rows),
        "abroad": random.random(rows) < 0.1,
    }
)
at_night = payments["hour"] < 5
risk = (
    -7.5
    + 1.5 * np.log(payments["amount"] / 30)
    + 2 * payments["abroad"]
    + at_night * (1 + 3 * payments["abroad"])
)
payments["fraud"] = (random.random(rows) < 1 / (1 + np.exp(-risk))).astype(int)

earlier, later = payments[:50_000], payments[50_000:]
later.to_csv("payments.csv", index=False)
models = {
    "linear": LogisticRegression(max_iter=1000),
    "boosted": HistGradientBoostingClassifier(max_depth=3, random_state=0),
}
for name, model in models.items():
    joblib.dump(model.fit(earlier.drop(columns="fraud"), earlier["fraud"]), f"{name}.joblib")
