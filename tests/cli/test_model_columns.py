"""One table with a column for each model."""

import pytest

from meritnet.coordinator import score
from meritnet.coordinator.offline.models import find_models
from meritnet.coordinator.offline.options import ScoreOptions, task_from_options
from meritnet.protocol import MeritnetError

TABLE = """n,topic,y,gold,small,small_confidence,large
1,law,A,A,A,0.9,A
2,law,B,B,A,0.2,B
3,art,A,A,,,A
4,art,B,B,B,0.7,A
"""
NUMBERS = {"x": [7.5, 1, 3], "y": [1.5, 2.5, 3.5], "a": [2.5, 3.5, 4.5], "b": [3.5, 4.5, 5.5]}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "wide.csv").write_text(TABLE)
    return tmp_path / "wide.csv"


def metric(name, result):
    return {line["name"]: line["metrics"][name] for line in result["nodes"]}


@pytest.mark.parametrize("times", [0, 1])
def test_models_are_found_and_listed_and_a_copy_of_the_truth_is_none(path, times, caplog):
    assert metric("accuracy", score(path, [path] * times, label="y", id="n")) == {"large": 0.75, "small": 0.5}
    assert "'gold' left out" in caplog.text and "taken for models: small, large, but not topic" in caplog.text


def test_filters_and_prices_apply_to_the_columns(path):
    result = score(path, label="y", where={"topic": "law"}, prices={"small": 1, "large": 5})
    assert metric("accuracy", result) == {"large": 1, "small": 0.5} and "routes" in result


@pytest.mark.parametrize("column", ["small_confidence", "Small Confidence", "small.confidence"])
def test_each_model_has_its_own_confidence_from_one_reading(path, column):
    path.write_text(TABLE.replace("small_confidence", column))
    small, large = find_models(task_from_options(path, label="y"), {}, ScoreOptions()).values()
    assert (small.confidence, large.confidence) == (column, None) and small.table is large.table


def test_numbers_are_models_only_if_they_are_named():
    with pytest.raises(MeritnetError, match="say which of x, a, b are models"):
        score(NUMBERS, label="y")
    with pytest.raises(MeritnetError, match="names the label"):
        score(NUMBERS, label="y", prediction=["a", "y"])
    result = score(NUMBERS, label="y", prediction=["a", "b"], baseline="b")
    assert metric("mae", result) == {"a": 1, "b": 2} and result["nodes"][0]["relative_loss"] == pytest.approx(
        0.5
    )


def test_the_table_may_be_apart_from_the_truth():
    given = {"key": [2, 1], "a": [2.5, 1.5], "b": [3.5, 2.5]}
    result = score(
        {"n": [1, 2], "y": [1.5, 2.5]}, {"all": given}, label="y", id="n=key", prediction=["a", "b"]
    )
    assert metric("mae", result) == {"a": 0, "b": 1}
