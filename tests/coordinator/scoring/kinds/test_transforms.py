"""A transform scores as if the files had been transformed by hand, and answers on the natural scale."""

import numpy as np
import polars as pl
import pytest

from meritnet.coordinator import score
from meritnet.protocol.errors import UsageError

FUNCTIONS = {"log1p": (np.log1p, np.expm1), "log": (np.log, np.exp), "sqrt": (np.sqrt, np.square)}
LEVELS = [0.025, 0.25, 0.5, 0.75, 0.975]
SHAPES = {"number": (), "outputs": (2,), "quantiles": (), "outputs of quantiles": (2,)}


def field(shape, rows=150):
    random = np.random.default_rng(0)
    logs = random.normal(4, 1.5, (rows, *SHAPES[shape]))
    answers = {f"m{noise}": np.exp(random.normal(logs, noise / 10)) for noise in (3, 4, 6)}
    keys = {"label": ["y0", "y1"] if SHAPES[shape] else "y0", "kind": "regression"}
    if "quantiles" in shape:
        answers = {name: own[..., None] * [0.4, 0.8, 1, 1.25, 2.5] for name, own in answers.items()}
        keys |= {"kind": "quantiles", "quantiles": LEVELS}
    return np.exp(logs), answers, keys


def table(labels):
    return pl.DataFrame({f"y{at}": own for at, own in enumerate(labels.reshape(len(labels), -1).T)})


def lines(result):
    return {line["name"]: line for line in result["nodes"]}


@pytest.mark.parametrize(("shape", "name"), [*zip(SHAPES, [*FUNCTIONS, "log1p"], strict=True)])
def test_it_is_the_same_as_transforming_by_hand(shape, name, tmp_path):
    (labels, answers, keys), (there, back) = field(shape), FUNCTIONS[name]
    labels[-10:], answers["m4"][:20], answers["copy"] = np.nan, np.nan, answers["m3"]
    ours = score(table(labels), answers, transform=name, consensus=tmp_path / "a.csv", **keys)
    by_hand = {model: there(own) for model, own in answers.items()}
    theirs = score(table(there(labels)), by_hand, consensus=tmp_path / "b.csv", **keys)
    for model, line in lines(theirs).items():
        assert lines(ours)[model]["metrics"] == pytest.approx(line["metrics"])
        assert lines(ours)[model]["payout"] == pytest.approx(line["payout"], abs=1)
        assert lines(ours)[model]["group"] == line["group"]
    assert ours["ensemble"]["metrics"] == pytest.approx(theirs["ensemble"]["metrics"], rel=1e-3)
    natural, scaled = (pl.read_csv(tmp_path / file) for file in ("a.csv", "b.csv"))
    columns = [one for one in scaled.columns[4:] if one != "spread"]
    assert natural[columns].to_numpy() == pytest.approx(back(scaled[columns].to_numpy()), rel=1e-4)


def test_contribution_is_measured_on_the_transformed_scale():
    labels, answers, keys = field("outputs", 400)
    ours = score(table(labels), answers, transform="log", pay_for="contribution", **keys)
    by_hand = {model: np.log(own) for model, own in answers.items()}
    theirs = score(table(np.log(labels)), by_hand, pay_for="contribution", **keys)
    assert [one["payout"] for one in ours["nodes"]] == [one["payout"] for one in theirs["nodes"]]


def test_the_operators_loss_gets_natural_numbers(tmp_path):
    (tmp_path / "costs.py").write_text("def cost(labels, answers):\n    return abs(labels - answers)\n")
    labels, answers, keys = field("number")
    result = score(table(labels), answers, transform="log", loss=f"{tmp_path}/costs.py:cost", **keys)
    assert lines(result)["m3"]["metrics"]["loss"] == pytest.approx(np.abs(answers["m3"] - labels).mean())


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_negative_prediction_counts_as_zero(name):
    labels, answers, keys = field("number")
    given = {str(low): np.r_[low, answers["m3"][1:]] for low in (-5, 0, 0.001)}
    errors = {
        k: v["metrics"]["mae"] for k, v in lines(score(table(labels), given, transform=name, **keys)).items()
    }
    assert errors["-5"] == errors["0"] > errors["0.001"]


@pytest.mark.parametrize(("name", "label"), [("log1p", -0.5), ("log", 0), ("sqrt", -1)])
def test_a_label_outside_the_domain_is_named(name, label, tmp_path):
    (tmp_path / "truth.csv").write_text(f"y\n1\n{label}\n3\n")
    with pytest.raises(UsageError, match=f"line 3.*the transform {name} needs numbers .* not {label}"):
        score(tmp_path / "truth.csv", {"m": [1, 2, 3]}, label="y", transform=name)


def test_wis_is_the_weighted_interval_score_and_coverage_includes_both_ends():
    labels, levels = np.array([1.0, 2, 4, 5, 9]), [0.025, 0.25, 0.5, 0.75, float(np.float32(0.975))]
    answers = {"m": np.tile([1.0, 2, 3, 4, 5], (5, 1))}
    [line] = score(table(labels), answers, label="y0", quantiles=levels, pay_by={"wis": 1})["nodes"]

    def interval_score(alpha, low, high):
        return high - low + 2 / alpha * ((low - labels).clip(0) + (labels - high).clip(0))

    wis = (abs(labels - 3) / 2 + 0.25 * interval_score(0.5, 2, 4) + 0.025 * interval_score(0.05, 1, 5)) / 2.5
    expected = {"wis": wis.mean(), "pinball": wis.mean() / 2, "coverage": 0.8}
    assert line["metrics"] == pytest.approx(expected | {"coverage_50": 0.4, "coverage_95": 0.8}, rel=1e-5)
    assert list(line["skills"]) == ["wis"]


def test_private_scores_refuse_it(network):
    with pytest.raises(ValueError, match="`transform` cannot go with private scores"):
        network(label="z", transform="log1p", private_scores={"epsilon": 1.0, "bounds": [0.0, 20.0]})
