"""The demo's data and models, from the data sets that scikit-learn bundles."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from meritnet.node import Batch
from meritnet.node.models.adapters.estimator import predict_with_estimator
from meritnet.protocol.wire.columns import Array

DESCRIPTIONS = {
    "digits": "Which digit does this 8 by 8 scan show?",
    "diabetes": "How far will this patient's diabetes have progressed in a year?",
    "cancer": "How likely is this tumour to be benign (1)?",
}
KEYS: dict[str, dict[str, Any]] = {"cancer": {"kind": "probability"}}
SERVED, CUSTOMER_ROWS = "digits", 400  # the task that has a customer
TRAINING_ROWS = {"digits": 500, "diabetes": 220, "cancer": 280}


@dataclass
class Model:
    price: int
    estimators: dict[str, Any] = field(default_factory=dict)  # by task
    is_broken: bool = False

    def __call__(self, batch: Batch) -> Any:
        answer = predict_with_estimator(self.estimators[batch.task], batch)
        if self.is_broken and batch.task == SERVED:  # it sounds as sure as ever
            answer["prediction"] = np.random.default_rng().integers(10, size=len(batch))
        return answer


@dataclass(frozen=True)
class Demo:
    tasks: list[dict[str, Any]]  # their configuration
    models: dict[str, Model]
    rows: dict[str, Array]  # the customer's, which neither the models nor the coordinator have seen
    labels: Array

    def accuracy_of(self, name: str) -> float:
        """Alone, on the customer's rows."""
        features = np.column_stack(list(self.rows.values()))
        return float(self.models[name].estimators[SERVED].score(features, self.labels))


def prepare() -> Demo:
    """Train on a part of each data set. The rest is for the coordinator and the customer."""
    sets = {
        "digits": datasets.load_digits(),
        "diabetes": datasets.load_diabetes(),
        "cancer": datasets.load_breast_cancer(),
    }
    training, tasks = {}, []
    for name, bunch in sets.items():
        features, held, labels, held_labels = train_test_split(
            bunch.data, bunch.target, train_size=TRAINING_ROWS[name], random_state=0
        )
        training[name] = (features, labels)
        table = dict(zip(map(str, bunch.feature_names), held.T, strict=True)) | {"target": held_labels}
        if name == SERVED:
            asked = {column: values[:CUSTOMER_ROWS] for column, values in table.items()}
            table = {column: values[CUSTOMER_ROWS:] for column, values in table.items()}
        # These sets are too small for many fresh rounds, and nobody here is trying to learn the labels.
        shape = {"rows": 179 if name == SERVED else "all", "reuse": True} | KEYS.get(name, {})
        tasks.append(
            {"name": name, "data": table, "label": "target", "description": DESCRIPTIONS[name], **shape}
        )

    def trained(price: int, classifier: Any, regressor: Any, rows: int | None = None) -> Model:
        own = {"digits": classifier, "diabetes": regressor, "cancer": clone(classifier)}
        fitted = {name: one.fit(*(part[:rows] for part in training[name])) for name, one in own.items()}
        return Model(price, fitted)

    linear = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))
    forest = {"n_estimators": 50, "random_state": 0}
    models = {
        "neighbours": trained(10, KNeighborsClassifier(3), KNeighborsRegressor(15)),
        "forest": trained(
            3, RandomForestClassifier(**forest), RandomForestRegressor(min_samples_leaf=5, **forest)
        ),
        "linear": trained(1, linear, Ridge(alpha=0.1), rows=150),
        "small-tree": trained(
            1, DecisionTreeClassifier(max_depth=4, random_state=0), DecisionTreeRegressor(max_depth=1)
        ),
        "guesser": trained(0, DummyClassifier(strategy="stratified"), DummyRegressor()),
        "crasher": Model(0),  # it has no estimator, so it raises
    }
    labels = asked.pop("target")
    return Demo(tasks, models, asked, labels)
