"""Which of a model's outputs is the answer, and which class each column stands for."""

import logging

import numpy as np
import pytest
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from meritnet.node import Batch, try_model
from meritnet.node.models.adapters.onnx import OnnxModel
from meritnet.node.models.adapters.outputs import answer_from_rows
from meritnet.node.models.runner import ModelRunner
from meritnet.protocol.errors import MeritnetError
from meritnet.protocol.wire.answer_form import AnswerForm

NAN = float("nan")
NUMBER = AnswerForm()
CLASS = AnswerForm(classes=["no", "yes"], positive=1)
CHANCE = AnswerForm(type="probabilities", classes=["no", "yes"], positive=1)
ATTACK = AnswerForm(type="probabilities", classes=["attack", "Normal"], positive=0)
FRAUD = AnswerForm(type="probabilities", classes=["fraud", "ok"], positive=0)
TAGS = AnswerForm(type="tags", classes=[2, 7, 10])


async def read(rows, form, order=None):
    batch = Batch({"x": np.arange(len(rows))}, ids=list, task="t", kind="any", classes=form.classes)
    batch._form = form
    runner = ModelRunner(lambda batch: answer_from_rows(rows, batch), logging.getLogger("test"), order)
    return await runner.run(batch, "t", form.shape)


@pytest.mark.parametrize(
    ("form", "row", "expected", "confidence"),
    [
        (NUMBER, {"lower": 1, "yhat": 2, "upper": 3}, 2, None),
        (NUMBER, {"ds": "2030-01-31", "sales": 2.5}, 2.5, None),
        (NUMBER, {"confidence": 9, "sales": 2.5}, 2.5, 9),
        (AnswerForm(outputs=["a", "b"]), {"b": 2, "id": 0, "a": 1}, [1, 2], None),
        (AnswerForm(outputs=["a", "b"]), {"0": 1, "1": 2}, [1, 2], None),
        (AnswerForm(quantiles=[0.1, 0.9]), {"0.9": 2, "0.1": 1}, [1, 2], None),
        (AnswerForm(type="text"), {"score": 0.5, "answer": "Paris"}, "Paris", None),
        (CLASS, {"score": 0.75, "label": "no"}, "no", 0.75),
        (CLASS, {"yes": 0.75, "no": 0.25}, "yes", 0.75),
        (CLASS, {"yes": 0.25, "no": 0.75, "prediction": "no"}, "no", 0.75),
        (CLASS, [0.25, 0.75], "yes", 0.75),
        (CHANCE, {"yes": 0.75, "no": 0.25, "prediction": 1}, [0.25, 0.75], None),
        (CHANCE, {"prob_no": 0.25, "prob_yes": 0.75}, [0.25, 0.75], None),
        (CHANCE, {"P(no)": 0.25}, [0.25, 0.75], None),
        (CHANCE, {"0": 0.25, "1": 0.75}, [0.25, 0.75], None),
        (CHANCE, {"prob_0": 0.25, "prob_1": 0.75}, [0.25, 0.75], None),
        (CHANCE, {"prediction": "yes", "probabilities": [0.25, 0.75]}, [0.25, 0.75], None),
        (CHANCE, 0.75, 0.75, None),
        (ATTACK, {"Normal": 0.25, "attack": 0.75}, [0.75, 0.25], None),
        (ATTACK, {"predict": "attack", "predict_proba": [0.25, 0.75]}, [0.75, 0.25], None),
        (ATTACK, {"predict": "Normal", "predict_proba": [0.25, 0.75]}, [0.25, 0.75], None),
        (ATTACK, {"predict_proba": [0.25, 0.75]}, [0.75, 0.25], None),
        (ATTACK, 0.75, 0.75, None),
        (FRAUD, {"prob_fraud": 0.75}, [0.75, 0.25], None),
        (TAGS, {"10": 0.9, "2": 0.1, "7": 0.6}, [0, 1, 1], None),
        (TAGS, [10, 7], [0, 1, 1], None),
        (TAGS, [], [0, 0, 0], None),
        (AnswerForm(type="tags", classes=[0, 1, 2]), [1, 0], [1, 1, 0], None),
        (CHANCE, {"embedding": [0.5, 0.5], "prediction": 0.75}, 0.75, None),
        (TAGS, [10], [0, 0, 1], None),
        (TAGS, ["10"], [0, 0, 1], None),
    ],
)
async def test_outputs_go_by_their_names(form, row, expected, confidence):
    answer = await read([row, None], form)
    assert answer.values.tolist()[0] == expected and answer.gaps == 1
    np.testing.assert_equal(answer.confidence, confidence and [confidence, NAN])


@pytest.mark.parametrize(
    ("form", "row", "said"),
    [
        (NUMBER, {"lower": 1, "middle": 2, "upper": 3}, "name it `prediction`"),
        (CHANCE, {"a": 0.25, "b": 0.75}, "not clear which"),
        (CHANCE, {"label": "no", "score": 0.75}, "not clear which"),
        (CHANCE, {"label": "no", "probability": 0.75}, "not clear which"),
        (CHANCE, {"no": 0.25, "yse": 0.75}, "the task's classes are no, yes"),
        (CHANCE, "no", "PREDICT_PROBA"),
        (CHANCE, [0.25, 0.25, 0.5], "3 unnamed columns"),
        (ATTACK, [0.25, 0.75], "--class-order sorted if it is scikit-learn's: Normal, attack"),
        (FRAUD, 0.75, "--class-order ok,fraud if it means 'fraud'"),
        (FRAUD, 1, "--class-order sorted if it means 'ok'"),
        (FRAUD, {"score": 0.75}, "may mean either"),
        (ATTACK, {"0": 0.25, "1": 0.75}, "in doubt"),
        (AnswerForm(classes=["low", "high"]), [0.25, 0.75], "--class-order task if it is low, high"),
        (TAGS, [1, 0, 0], "--class-order 10,2,7"),
    ],
)
async def test_what_is_in_doubt_is_refused_with_the_way_out(form, row, said, caplog):
    assert (await read([row], form)).status == "error" and said in caplog.text


@pytest.mark.parametrize(
    ("order", "expected"),
    [("task", [0.25, 0.75]), ("sorted", [0.75, 0.25]), ("normal, attack", [0.75, 0.25])],
)
async def test_the_owner_may_state_the_order(order, expected):
    assert (await read([[0.25, 0.75]], ATTACK, order)).values.tolist() == [expected]


@pytest.mark.parametrize("form", [CLASS, CHANCE, AnswerForm(type="tags", classes=["a", "b"])])
async def test_null_scores_are_a_gap(form):
    assert (await read([[-1.0, 2.0], [None, None]], form)).gaps == 1


@pytest.mark.parametrize(
    ("tags", "order"), [(["Sport", "art", "News"], "sorted"), (["2", "7", "10"], "10,2,7")]
)
async def test_an_estimator_fitted_on_binarized_tags(tags, order):
    rows = [[tags[x % 3], tags[x // 3 % 3]] for x in range(36)]
    data = {"x": np.arange(36) % 9, "y": [";".join(row) for row in rows]}
    model = DecisionTreeClassifier().fit(data["x"][:, None], MultiLabelBinarizer().fit_transform(rows))
    with pytest.raises(MeritnetError, match="does not fit"):
        await try_model(model, data, label="y", kind="multilabel")
    trial = await try_model(model, data, label="y", kind="multilabel", class_order=order)
    assert trial["round_score"] == 1


X = np.arange(30, dtype="float32")[:, None] % 3


def converted(model, tmp_path, zipmap):
    (tmp_path / "m.onnx").write_bytes(to_onnx(model, X[:1], options={"zipmap": zipmap}).SerializeToString())
    return OnnxModel(tmp_path / "m.onnx")


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize(
    ("own", "tasks"), [("b C a", "b C a"), ("b C a", "b c a"), ("2 7 10", "2 7 10"), ("a b b", "a b c")]
)
async def test_an_onnx_model_shows_its_order_by_its_labels(tmp_path, own, tasks, zipmap):
    model = converted(DecisionTreeClassifier().fit(X, own.split() * 10), tmp_path, zipmap)
    trial = await try_model(model, {"x": X[:, 0], "y": tasks.split() * 10}, label="y", kind="probability")
    assert trial["metrics"]["accuracy"] == pytest.approx(2 / 3 if own == "a b b" else 1)


@pytest.mark.parametrize("kind", ["classification", "probability"])
@pytest.mark.parametrize("form", ["estimator", "zipmap", "tensor"])
async def test_numbered_classes_get_their_names(tmp_path, kind, form):
    model = DecisionTreeClassifier().fit(X, [0, 1, 2] * 10)
    model = model if form == "estimator" else converted(model, tmp_path, form == "zipmap")
    data = {"x": X[:, 0], "y": ["c", "a", "b"] * 10}
    assert (await try_model(model, data, label="y", kind=kind, class_order="c,a,b"))["round_score"] == 1


@pytest.mark.parametrize("form", ["estimator", "zipmap", "tensor"])
async def test_the_confidence_is_the_probability_of_the_predicted_class(tmp_path, form):
    fitted = LogisticRegression().fit(X, labels := ["b", "C", "a"] * 10)
    model = fitted if form == "estimator" else converted(fitted, tmp_path, form == "zipmap")
    trial = await try_model(model, {"x": X[:, 0], "y": labels}, label="y")
    assert trial["predictions"].tolist() == fitted.predict(X).tolist()
    assert trial["confidence"] == pytest.approx(fitted.predict_proba(X).max(axis=1), abs=1e-5)


async def test_an_estimator_without_probabilities_still_answers():
    trial = await try_model(LinearSVC().fit(X, y := ["a", "a", "b"] * 10), {"x": X[:, 0], "y": y}, label="y")
    assert (trial["round_score"], trial["confidence"]) == (1, None)


@pytest.mark.parametrize(
    ("form", "order", "expected"),
    [(FRAUD, "ok,fraud", 0.75), (FRAUD, "sorted", [0.25, 0.75]), (CHANCE, "yes,no", [0.75, 0.25])],
)
async def test_a_lone_probability_is_about_the_second_stated_class(form, order, expected):
    assert (await read([0.75], form, order)).values.tolist() == [expected]


@pytest.mark.parametrize("form", ["estimator", "zipmap", "tensor"])
@pytest.mark.parametrize(("codes", "order"), [([0, 1, 1], "sorted"), ([1, 0, 0], "ok,fraud")])
async def test_codes_are_refused_if_the_positive_class_sorts_first(tmp_path, form, codes, order):
    model = DecisionTreeClassifier().fit(X, codes * 10)
    model = model if form == "estimator" else converted(model, tmp_path, form == "zipmap")
    data = {"x": X[:, 0], "y": ["fraud", "ok", "ok"] * 10}
    keys = {"label": "y", "kind": "probability", "positive": "fraud"}
    with pytest.raises(MeritnetError, match="does not fit"):
        await try_model(model, data, **keys)
    assert (await try_model(model, data, **keys, class_order=order))["round_score"] == 1
