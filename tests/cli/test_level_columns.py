"""Tables with a column for each quantile's level."""

import polars as pl
import pytest

from meritnet.coordinator import score
from meritnet.protocol.errors import UsageError

LEVELS = [0.025, 0.1, 0.5, 0.9, 0.975]
TRUTH = pl.DataFrame({"place": ["01", "02", "US"], "y": [10.5, 20.5, 90.5]})


def quantiles(error, name=str, levels=LEVELS):
    return pl.DataFrame({name(level): TRUTH["y"] + error + 8 * (level - 0.5) for level in levels})


def metrics(truth, models=(), **keys):
    return {line["name"]: line["metrics"] for line in score(truth, models, label="y", **keys)["nodes"]}


@pytest.mark.parametrize("name", [str, "q{}".format, lambda level: f"p{100 * level:g}"])
def test_all_levels_that_the_columns_name_are_scored(tmp_path, name):
    quantiles(1, name).write_csv(file := tmp_path / "a.csv")
    found = metrics(TRUTH, [file], kind="quantiles")
    assert found == metrics(TRUTH, [file], kind="quantiles", quantiles=LEVELS)
    assert found != metrics(TRUTH, [file], kind="quantiles", quantiles=[0.1, 0.5, 0.9])


def test_levels_need_not_be_symmetric(tmp_path):
    levels = [0.1, 0.5, 0.9, 0.99]
    quantiles(1, levels=levels).with_columns(TRUTH["place"]).write_csv(file := tmp_path / "a.csv")
    keys = {"kind": "quantiles", "id": "place"}
    assert metrics(TRUTH, [file], **keys) == metrics(TRUTH, [file], **keys, quantiles=levels)


def test_one_model_with_fewer_levels_changes_nothing_for_the_others():
    models = {"a": quantiles(1), "b": quantiles(2)}
    found = metrics(TRUTH, models | {"few": quantiles(0, levels=[0.1, 0.5, 0.9])}, kind="quantiles")
    assert found == metrics(TRUTH, models, kind="quantiles", quantiles=LEVELS) | {"few": None}


def test_the_levels_of_several_outputs():
    model = quantiles(1, "y_{}".format).hstack(quantiles(2, "z_{}".format))
    truth, keys = TRUTH.with_columns(z="y"), {"label": ["y", "z"], "kind": "multi_quantiles"}
    [found], [stated] = (score(truth, {"a": model}, **keys, quantiles=one)["nodes"] for one in (None, LEVELS))
    assert found["metrics"] and found["metrics"] == stated["metrics"]


def test_one_table_may_have_a_row_for_each_model_and_forecast(tmp_path):
    models = {"a": quantiles(1), "b": quantiles(2)}
    table = pl.concat(TRUTH.hstack(own).with_columns(model=pl.lit(name)) for name, own in models.items())
    table.reverse().write_csv(file := tmp_path / "all.csv")
    apart = {name: pytest.approx(own) for name, own in metrics(TRUTH, models, kind="quantiles").items()}
    assert metrics(file) == apart and metrics(TRUTH, {"all": table.drop("y")}) == apart
    table.write_csv(file, separator=";", decimal_comma=True)
    assert metrics(file) == apart and metrics(table.with_columns(n=pl.int_range(6)), drop=["n"]) == apart
    with pytest.raises(UsageError, match=r"\(place, n\).*--drop"):
        metrics(table.with_columns(n=pl.int_range(6)))
    with pytest.raises(UsageError, match="must have the same label"):
        metrics(table.with_columns(y=pl.int_range(6)))


def test_a_feature_that_is_called_model_splits_nothing():
    cars = quantiles(1).with_columns(TRUTH["place"], model=pl.Series(["van", "van", "bus"]))
    assert list(metrics(TRUTH, {"mine": cars}, kind="quantiles", id="place")) == ["mine"]
