"""A model that is perfect on `pandas.read_csv` of a file is perfect as a node."""

import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier


@pytest.fixture
def saved(tmp_path):
    def saved(**columns):
        pd.DataFrame(columns).to_csv(tmp_path / "d.csv", index=False)
        frame = pd.read_csv(tmp_path / "d.csv")
        return frame.drop(columns="y"), frame["y"]

    return saved


@pytest.fixture
def trial(meritnet, tmp_path):
    def trial(model, *options):
        if not isinstance(model, str):
            joblib.dump(model, tmp_path / (model_file := "m.joblib"))
            model = model_file
        ran = meritnet("node", model, "--try", "d.csv", "--label", "y", *options)
        return ran.out + ran.err

    return trial


def encoded(*before):
    return make_pipeline(*before, OneHotEncoder(handle_unknown="ignore"), DecisionTreeClassifier())


@pytest.mark.parametrize("gap", [None, "NA", "None"])
@pytest.mark.parametrize("as_array", [True, False])
def test_an_imputer_gets_nan(saved, trial, gap, as_array):
    x, y = saved(town=["old", gap, "new", gap] * 10, size=1.5, y=[0, 1, 0, 1] * 10)
    model = encoded(SimpleImputer(strategy="constant", fill_value="gap"))
    assert "accuracy 1.000" in trial(model.fit(x.to_numpy() if as_array else x, y))


@pytest.mark.parametrize("booster", [LGBMClassifier(verbose=-1), XGBClassifier(enable_categorical=True)])
@pytest.mark.parametrize("values", [["a", "b", "c", "d"], [10, 20, 30, 40]])
def test_boosters_get_their_categories(saved, trial, booster, values):
    x, y = saved(size=np.arange(800) % 7, **{"home town": values * 200}, y=[0, 1, 0, 1] * 200)
    model = booster.fit(x.astype({"home town": "category"}), y)
    assert "accuracy 1.000" in trial(model)
    saved(size=1, **{"home town": values[1:3] * 5}, y=[1, 0] * 5)  # so the codes of a new frame would differ
    assert "accuracy 1.000" in trial(model)


@pytest.mark.parametrize(
    "days", [["2027-01-25", "2027-01-26"], ["1/25/2027", "1/26/2027"], ["5 Jan 2027", "26 Jan 2027"]]
)
def test_dates_come_as_the_file_spells_them(saved, trial, days):
    x, y = saved(day=days * 10, size=1, y=[0, 1] * 10)
    assert "accuracy 1.000" in trial(encoded().fit(x, y))


@pytest.mark.parametrize(
    "days", [["2027-01-25", "2027-01-26"], ["2027-01-25 08:00:00", "2027-01-25 09:30:00"]]
)
def test_dates_of_a_typed_file_come_as_pandas_would_write_them(saved, meritnet, tmp_path, days):
    x, y = saved(day=days * 10, size=1, y=[0, 1] * 10)
    joblib.dump(encoded().fit(x, y), tmp_path / "m.joblib")
    x.assign(day=pd.to_datetime(x["day"]), y=y).to_parquet(tmp_path / "d.parquet")
    assert "accuracy 1.000" in meritnet("node", "m.joblib", "--try", "d.parquet", "--label", "y").out


def test_codes_with_leading_zeros_come_as_the_numbers_that_pandas_made(saved, trial):
    x, y = saved(code=["007", "012"] * 10, size=1, y=[0, 1] * 10)
    assert "accuracy 1.000" in trial(encoded().fit(x, y))


TRANSFORMER = """
from sklearn.base import BaseEstimator, TransformerMixin
MODULUS = 2
class Parity(TransformerMixin, BaseEstimator):
    def fit(self, x, y=None):
        self.feature_names_in_ = x.columns.to_numpy()
        return self
    def transform(self, x):
        return x % MODULUS
"""
TRAINING = """
import joblib, pandas
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
frame = pandas.read_csv("../d.csv")
print("training")
joblib.dump(make_pipeline(Parity(), DecisionTreeClassifier()).fit(frame[["x"]], frame["y"]), "m.pkl")
"""


@pytest.mark.parametrize("start", ["from parts import Parity", TRANSFORMER])
def test_a_pickle_finds_its_transformer_beside_it(saved, processes, tmp_path, start):
    saved(x=range(20), y=[0, 1] * 10)
    (folder := tmp_path / "saved").mkdir()
    (folder / "train.py").write_text(start + TRAINING)
    if start != TRANSFORMER:
        (folder / "parts.py").write_text(TRANSFORMER)
    subprocess.run([sys.executable, "train.py"], cwd=folder, check=True)
    out = processes.meritnet("node", "saved/m.pkl", "--try", "d.csv", "--label", "y").ends().out
    assert "accuracy 1.000" in out and "training" not in out


def test_onnx_names_that_the_converter_changed(saved, trial, tmp_path):
    x, y = saved(**{"1stFlrSF": [1.0, 2.0] * 5, "lot area": 3.0}, y=[0, 1] * 5)
    model = make_pipeline(make_column_transformer(("passthrough", list(x))), DecisionTreeClassifier())
    (tmp_path / "m.onnx").write_bytes(to_onnx(model.fit(x, y), x.astype("float32")[:1]).SerializeToString())
    assert "accuracy 1.000" in trial("m.onnx")


def test_the_onnx_input_x_is_the_whole_matrix(saved, trial, tmp_path):
    x, y = saved(x=1.0, w=[1.0, 2.0] * 5, y=[0, 1] * 5)
    matrix = x.to_numpy("float32")
    model = to_onnx(DecisionTreeClassifier().fit(matrix, y), matrix[:1])
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    assert "accuracy 1.000" in trial("m.onnx")


@pytest.mark.parametrize("form", ["pickle", "zipmap", "tensor"])
def test_probabilities_come_in_the_tasks_order(saved, trial, tmp_path, form):
    x, y = saved(x=[0.0, 1, 2] * 5, y=["a", "b", "c"] * 5)
    model = DecisionTreeClassifier().fit(matrix := x.to_numpy("float32"), y)
    converted = to_onnx(model, matrix[:1], options={"zipmap": form == "zipmap"})
    (tmp_path / "m.onnx").write_bytes(converted.SerializeToString())
    said = trial(model if form == "pickle" else "m.onnx", "--kind", "probability", "--classes", "c,a,b")
    assert "brier 0.000" in said


def test_a_class_that_the_estimator_never_saw_gets_no_probability(saved, trial):
    x, y = saved(x=[0, 1] * 5, y=["a", "c"] * 5)
    assert "brier 0.000" in trial(
        DecisionTreeClassifier().fit(x, y), "--kind", "probability", "--classes", "a,b,c"
    )


def test_an_estimator_with_class_indices_is_told_so(saved, trial):
    x, y = saved(x=[0, 1, 2] * 5, y=[1, 2, 3] * 5)
    said = trial(DecisionTreeClassifier().fit(x, y - 1), "--kind", "probability")
    assert "the model's classes are 0, 1, 2, and task d has 1, 2, 3" in said
