"""Generates the operator's labelled rows, a customer's rows, and three vendors' models with their predictions."""

import joblib
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

x, y = make_classification(
    16_000, 8, n_informative=6, n_classes=4, n_clusters_per_class=1, class_sep=2, flip_y=0, random_state=0
)
rows = pd.DataFrame(x.round(3)).add_prefix("sensor_")
faults = pd.Series(y).map(dict(enumerate(["bearing", "belt", "motor", "pump"]))).rename("fault")
labelled, trial, new, training = slice(9000), slice(3000), slice(9000, 10_000), slice(10_000, None)

rows[labelled].join(faults).to_csv("labelled.csv", index=False)
faults[trial].to_csv("truth.csv", index_label="id")
rows[new].to_csv("new.csv", index_label="id")
faults[new].to_csv("repairs.csv", index_label="id")  # what the customer finds out later

models = {
    "cheap": (LogisticRegression(max_iter=1000), 6000),
    "fair": (RandomForestClassifier(50, random_state=0), 3000),
    "dear": (SVC(C=10), 6000),
}
for name, (model, count) in models.items():
    joblib.dump(model.fit(rows[training][:count], faults[training][:count]), f"{name}.joblib")
    predictions = pd.DataFrame({"prediction": model.predict(rows[trial])})
    if hasattr(model, "predict_proba"):
        predictions["confidence"] = model.predict_proba(rows[trial]).max(axis=1)
    predictions.to_csv(f"{name}.csv", index_label="id")
