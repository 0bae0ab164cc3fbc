"""Each kind of MODEL, through `node --try`."""

import asyncio
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from meritnet.node import try_model
from meritnet.node.models.adapters.table import PredictionTable
from meritnet.node.models.loading import ADAPTERS
from meritnet.tables.suffixes import TABLE_SUFFIXES

FRAME = pd.DataFrame({"body size": np.arange(40.0), "town": ["old", "new"] * 20})
LABELS = np.where((FRAME["body size"] > 9) & (FRAME["town"] == "old"), "yes", "no")


def pipeline():
    encoder = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    return make_pipeline(encoder, DecisionTreeClassifier()).fit(FRAME, LABELS)


@pytest.fixture
def attempt(meritnet, tmp_path):
    def attempt(model, frame=None, *more):
        # Other names' case, another order, and a column that the model does not know.
        shown = FRAME.assign(extra=1, y=LABELS).iloc[:, ::-1].rename(columns={"town": "Town"})
        (shown if frame is None else frame).to_csv(tmp_path / "d.csv", index=False)
        return meritnet("node", model, "--try", "d.csv", "--label", "y", *more)

    return attempt


def test_a_pipeline_gets_its_columns_by_name(attempt, tmp_path):
    joblib.dump(pipeline(), tmp_path / "m.joblib")
    assert "accuracy 1.000" in attempt("m.joblib").out
    lacking = attempt("m.joblib", FRAME[["town"]].assign(y=LABELS))
    assert (
        lacking.status == 1 and "the model needs body size" in lacking.err and "Traceback" not in lacking.err
    )


def test_an_estimator_fitted_on_an_array_as_a_pickle_and_as_onnx(attempt, tmp_path):
    x = np.random.default_rng(0).random((30, 2)).astype(np.float32)
    model = LinearRegression().fit(x, x @ [1, 2])
    (tmp_path / "m.pkl").write_bytes(pickle.dumps(model))
    (tmp_path / "m.onnx").write_bytes(to_onnx(model, x[:1]).SerializeToString())
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": x @ [1, 2]})
    for name in ("m.pkl", "m.onnx"):
        assert "r2 1.000" in attempt(name, frame).out
        assert "takes 2 unnamed features, and task d has 3" in attempt(name, frame.assign(c=1)).err


def test_an_onnx_pipeline_with_named_inputs(attempt, tmp_path):
    (tmp_path / "m.onnx").write_bytes(
        to_onnx(pipeline(), FRAME.astype({"town": object})[:1]).SerializeToString()
    )
    assert "accuracy 1.000" in attempt("m.onnx").out


def test_a_text_pipeline(attempt, tmp_path):
    frame = pd.DataFrame({"text": ["good stuff", "bad stuff"] * 5, "y": [1, 0] * 5})
    joblib.dump(
        make_pipeline(CountVectorizer(), LogisticRegression()).fit(frame["text"], frame["y"]),
        tmp_path / "m.joblib",
    )
    assert "accuracy 1.000" in attempt("m.joblib", frame).out


def test_ready_predictions_are_looked_up_by_id(attempt, tmp_path):
    frame = pd.DataFrame({"key": ["7", "07", "007"], "x": 1, "y": ["a", "b", "c"]})
    (tmp_path / "p.csv").write_text("id,prediction\n007,c\n8,a\n7,a\n07,b\n")
    assert "accuracy 1.000" in attempt("p.csv", frame, "--id", "key").out
    assert (
        "only 0 of its 4 ids match" in attempt("p.csv", frame.assign(key=["a", "b", "c"]), "--id", "key").err
    )


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("[0.5] * len(batch)", "probabilities"),
        ("['no']", "1 predictions for 40 rows"),
    ],
)
def test_a_trial_says_what_is_wrong(attempt, tmp_path, body, said):
    (tmp_path / "wrong.py").write_text(f"def predict(batch):\n    return {body}\n")
    ran = attempt("wrong.py")
    assert ran.status == 1 and said in ran.err


@pytest.mark.parametrize("name", ["m.pkl", "m.onnx", "m.csv"])
def test_a_file_that_is_no_model(attempt, tmp_path, name):
    (tmp_path / name).write_text("nothing")
    ran = attempt(name)
    assert ran.status == 2 and name in ran.err


def test_the_last_suffix_besides_a_compression_chooses_the_adapter(attempt, tmp_path):
    joblib.dump(pipeline(), tmp_path / "m.joblib.gz")
    assert "accuracy 1.000" in attempt("m.joblib.gz").out
    ready = pd.DataFrame({"id": range(40), "y": LABELS})
    ready.to_csv(tmp_path / "m.onnx.csv", index=False)
    assert "accuracy 1.000" in attempt("m.onnx.csv", ready.assign(x=1), "--id", "id").out


def test_no_adapter_takes_the_suffix_of_a_table():
    assert ADAPTERS.keys().isdisjoint(TABLE_SUFFIXES)


def test_ready_predictions_may_lack_rows_and_have_a_confidence(tmp_path):
    (tmp_path / "p.csv").write_text("id,x,guess,confidence\nc,1,no;fog,-2\na,1,yes,0.5\n")
    data = {"id": ["a", "b", "c"], "x": [1, 1, 1], "y": ["yes", "no", "no"]}
    model, said = PredictionTable(tmp_path / "p.csv", None, None, None, None), []

    def predict(batch):
        said.append(model.predict(batch))
        return said[-1]

    trial = asyncio.run(try_model(predict, data, label="y", id="id", kind="multilabel"))
    assert trial["metrics"]["micro_f1"] == pytest.approx(4 / 6)
    np.testing.assert_equal(said[0]["confidence"], [0.5, np.nan, -2])
