"""Generates the operator's labelled rows, a customer's rows, and three nodes' models."""

import joblib
import pandas as pd
from sklearn.datasets import make_friedman1
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR

x, y = make_friedman1(21_000, 5, noise=1, random_state=0)
parts = pd.DataFrame(x.round(3), columns=["heat", "pressure", "speed", "alloy", "age"])
parts[:20_000].assign(strength=y[:20_000].round(2)).to_csv("tested.csv", index=False)
parts[20_900:].to_csv("untested.csv", index_label="part")

models = {
    "boosted": GradientBoostingRegressor(random_state=0),
    "nearest": KNeighborsRegressor(),
    "kernel": SVR(),
}
for number, (name, model) in enumerate(models.items()):
    own = slice(20_000 + 300 * number, 20_300 + 300 * number)
    joblib.dump(model.fit(parts[own], y[own]), f"{name}.joblib")
