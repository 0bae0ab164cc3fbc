"""The demo's data and models, from the data sets that scikit-learn bundles."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from meritnet.node import Batch
from meritnet.node.models.adapters.estimator import predict_with_estimator
from meritnet.node.models.caller import Predict

DESCRIPTIONS = {
    "digits": "Which digit does this 8 by 8 scan show?",
    "diabetes": "How far will this patient's diabetes have progressed in a year?",
    "cancer": "How likely is this tumour to be benign (1)?",
}
KEYS: dict[str, dict[str, Any]] = {"cancer": {"kind": "probability"}}


@dataclass(frozen=True)
class Demo:
    tasks: list[dict[str, Any]]  # their configuration
    models: dict[str, Predict]


def prepare(folder: Path) -> Demo:
    """Train on half of each data set, and write the other half to `folder` for the coordinator."""
    sets = {
        "digits": datasets.load_digits(),
        "diabetes": datasets.load_diabetes(),
        "cancer": datasets.load_breast_cancer(),
    }
    training, tasks = {}, []
    for name, bunch in sets.items():
        features, held_features, labels, held_labels = train_test_split(
            bunch.data, bunch.target, test_size=0.5, random_state=0
        )
        training[name] = (features, labels)
        with (folder / f"{name}.csv").open("w", newline="") as file:
            rows = np.column_stack([held_features.astype(object), held_labels.astype(object)]).tolist()
            csv.writer(file).writerows([[*bunch.feature_names, "target"], *rows])
        # These sets are too small for many fresh rounds, and nobody here is trying to learn the labels.
        shape = {"rows": 180 if name == "digits" else "all", "reuse": True}
        about, shape = DESCRIPTIONS[name], shape | KEYS.get(name, {})
        tasks.append({"name": name, "data": f"{name}.csv", "label": "target", "description": about, **shape})

    def trained(classifier: Any, regressor: Any) -> Predict:
        models = {"digits": classifier, "diabetes": regressor, "cancer": clone(classifier)}
        fitted = {name: model.fit(*training[name]) for name, model in models.items()}
        return lambda batch: predict_with_estimator(fitted[batch.task], batch)

    def guess(batch: Batch) -> Any:
        return np.random.default_rng().choice(training[batch.task][1], len(batch))

    forest = {"n_estimators": 50, "random_state": 0}
    return Demo(
        tasks,
        {
            "linear": trained(
                make_pipeline(StandardScaler(), LogisticRegression(max_iter=500)), Ridge(alpha=0.1)
            ),
            "forest": trained(
                RandomForestClassifier(**forest), RandomForestRegressor(min_samples_leaf=5, **forest)
            ),
            "neighbours": trained(KNeighborsClassifier(), KNeighborsRegressor(15)),
            "small-tree": trained(
                DecisionTreeClassifier(max_depth=4, random_state=0), DecisionTreeRegressor(max_depth=1)
            ),
            "guesser": guess,
            "broken": lambda batch: 1 / 0,
        },
    )
