import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from meritnet.coordinator.scoring.kinds.parts.metrics import Metric
from meritnet.coordinator.scoring.kinds.regression import Regression
from meritnet.protocol.wire.classes import ClassIndex, class_key
from tests.support.scoring import class_rules, number_rules, score

NAN = float("nan")


def class_line(labels, predictions, average="macro", classes=None):
    classes = classes or sorted(set(labels))
    rules = class_rules(classes, average=average, positive=1 if average == "binary" else None)
    return score(rules, [classes.index(label) for label in labels], {"a": predictions})["nodes"][0]


def number_line(labels, predictions, dtype=float):
    return score(number_rules(), np.array(labels, dtype), {"a": np.array(predictions, dtype)})["nodes"][0]


@pytest.mark.parametrize(
    ("labels", "predictions", "average", "expected"),
    [
        pytest.param([1, 0, 1, 0, 0], [0] * 5, "binary", (0.6, 0, 0, 0), id="never positive"),
        pytest.param([1, 1, 0, 0], [0, 0, 1, 1], "binary", (0, 0, 0, 0), id="always wrong"),
        pytest.param(list("aabb"), list("aabz"), "macro", (0.75, 1, 0.75, 5 / 6), id="an invented class"),
        pytest.param([0, 5, 5, 9], [0, 5, 5, 9], "macro", (1, 1, 1, 1), id="classes with gaps"),
        pytest.param([0, 0, 0, 1, 2], [0, 0, 1, 1, 1], "weighted", (0.6, 2 / 3, 0.6, 0.58), id="weighted"),
        pytest.param([1, 0, 2], [1.0, 0.0, 2.0], "macro", (1, 1, 1, 1), id="whole floats"),
        pytest.param(
            ["NA", "None", "EU", "NA"], ["NA", "NA", "EU", "NA"], "macro", (0.75, 5 / 9, 2 / 3, 0.6), id="NA"
        ),
    ],
)
def test_classification_values(labels, predictions, average, expected):
    metrics = class_line(labels, predictions, average)["metrics"]
    assert [metrics[name] for name in ("accuracy", "precision", "recall", "f1")] == pytest.approx(
        expected, rel=1e-9
    )


@pytest.mark.parametrize(
    ("labels", "predictions", "dtype", "mae", "mse", "r2"),
    [
        pytest.param([4, 4, 4], [4, 4, 4], float, 0, 0, 1, id="constant and exact"),
        pytest.param(
            [0.1] * 3, [0.1, 0.1, 0.2], float, 0.1 / 3, 0.01 / 3, 0, id="constant, with an inexact mean"
        ),
        pytest.param([3], [5], float, 2, 4, None, id="one row"),
        pytest.param([1, 2, 3], [3, 2, 1], float, 4 / 3, 8 / 3, -3, id="worse than the mean"),
        pytest.param(
            [0, 1, 2, 3],
            [2**24, 2, 3, 4],
            "float32",
            4194304.75,
            70368744177664.75,
            -56294995342130.8,
            id="float32",
        ),
        pytest.param([10, 200], [30, 100], "uint8", 60, 5200, 0.42382271468144045, id="uint8"),
        pytest.param([1, 2, 4], [[1], [2], [4]], float, 0, 0, 1, id="a column"),
    ],
)
def test_regression_values(labels, predictions, dtype, mae, mse, r2):
    expected = {"mae": mae, "mse": mse, "rmse": mse**0.5, "r2": r2}
    close = {
        name: value if value is None else pytest.approx(value, rel=1e-9) for name, value in expected.items()
    }
    assert number_line(labels, predictions, dtype)["metrics"] == close


@pytest.mark.parametrize(
    ("labels", "predictions", "reason"),
    [
        ([1, 0, 1], [0.9, 0.2, 0.7], "probabilities"),
        ([1, 0, 1], [1.0, 0.0, 0.7], "probabilities"),
        ([1, 0, 1], ["0.9", "0", "1"], "probabilities"),
        ([1, 0], [[0.1, 0.9], [0.8, 0.2]], "probabilities"),
        ([0, 1, 1], [0, np.inf, 1], "1 of 3 predictions are not finite"),
        (["a", "b"], np.array(["", None], dtype=object), "none of the 2 rows is answered"),
        (["no", "yes"], [0, 1], "class indices"),
        (["a", "b"], ["c", "d"], "no prediction is one of the task's classes"),
    ],
)
def test_invalid_classes(labels, predictions, reason):
    line = class_line(labels, predictions)
    assert (line["status"], line["metrics"]) == ("invalid", None)
    assert reason in line["reason"]


@pytest.mark.parametrize(
    ("predictions", "reason"),
    [
        ([2], "1 predictions for 3 rows"),
        ([1, NAN, -np.inf], "not finite"),
        ([1, 2, 1e200], "overflow"),
        ([1e308] * 3, "overflow"),
    ],
)
def test_invalid_numbers(predictions, reason):
    line = number_line([1, 2, 3], predictions)
    assert (line["status"], line["payout"]) == ("invalid", 0)
    assert reason in line["reason"]


@pytest.mark.parametrize(
    ("classes", "spellings"),
    [
        ([0, 1], [1, 1.0, "1", " 1.0 ", True, "TRUE", np.float32(1)]),
        (["no", "yes"], ["yes", " YES", True, "true"]),
        ([False, True], [True, "true", 1, 1.0]),
        ([-1, 1], [1, True, "+1"]),
        ([0.25, 0.1], [np.float32(0.1), "0.10", "1e-1"]),
    ],
)
def test_spellings_of_one_class(classes, spellings):
    index = ClassIndex(classes)
    assert [index.codes(np.array([spelling]))[0] for spelling in spellings] == [1] * len(spellings)


def test_long_whole_numbers_stay_apart():
    assert class_key(2**62) != class_key(2**62 + 1)


@given(st.data(), st.sampled_from([2, 3, 7, 100]), st.sampled_from(["binary", "macro", "micro", "weighted"]))
def test_class_metrics_equal_scikit_learns(data, count, average):
    count = 2 if average == "binary" else count
    pairs = data.draw(st.lists(st.tuples(*[st.integers(0, count - 1)] * 2), min_size=1, max_size=60))
    labels, predictions = map(list, zip(*pairs, strict=True))
    present = sorted(set(labels))
    among = {"labels": present} if average in ("macro", "weighted") else {}
    expected = sk.precision_recall_fscore_support(
        labels, predictions, average=average, zero_division=0, **among
    )[:3]
    expected += (
        sk.accuracy_score(labels, predictions),
        sk.f1_score(labels, predictions, average="macro", labels=present, zero_division=0),
    )
    metrics = class_line(labels, predictions, average, list(range(count)))["metrics"]
    found = [metrics[name] for name in ("precision", "recall", "f1", "accuracy", "macro_f1")]
    assert found == pytest.approx(expected, rel=1e-9)


NUMBER = st.integers(-(10**9), 10**9).map(lambda value: value / 1000)


@given(st.lists(st.tuples(NUMBER, NUMBER), min_size=2, max_size=60, unique_by=lambda pair: pair[0]))
def test_number_metrics_equal_scikit_learns(pairs):
    labels, predictions = zip(*pairs, strict=True)
    oracles = (sk.mean_absolute_error, sk.mean_squared_error, sk.root_mean_squared_error, sk.r2_score)
    metrics = number_line(labels, predictions)["metrics"]
    assert list(metrics.values()) == pytest.approx(
        [oracle(labels, predictions) for oracle in oracles], rel=1e-9
    )


def test_a_later_metric_stays_out_of_rounds_under_older_rules(monkeypatch):
    monkeypatch.setitem(Regression.metrics.table, "later", Metric(lambda sums: 1.0, since=2))
    for version, has_it in ((1, False), (2, True)):
        rules = number_rules().model_copy(update={"version": version})
        assert ("later" in score(rules, [1, 2], {"a": [1, 3]})["nodes"][0]["metrics"]) is has_it
