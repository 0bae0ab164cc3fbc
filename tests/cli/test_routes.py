"""`score --prices` and `routes`."""

import re
import time

import numpy as np
import polars as pl
import pytest

from meritnet.coordinator import score
from meritnet.coordinator.domain.requests import day_of
from meritnet.coordinator.domain.routes import NETWORK, Plan, PlannedStage, Quality, StoredRoute, Suspension
from meritnet.coordinator.scoring.kinds import KINDS
from meritnet.protocol.errors import UsageError
from tests.support.data import TASK, perfect, wrong_on
from tests.support.processes import ROOT

PRICES = {"small": 1, "large": 10}
FILES = ("truth.csv", "small.csv", "large.csv", "--label", "y")


def vendors(labelled=400, unlabelled=200):
    """The small one is unsure of a fifth of the labelled rows, and of most of the others."""
    random, rows = np.random.default_rng(0), np.arange(labelled + unlabelled)
    labels = random.choice(["cat", "dog"], len(rows))
    is_hard = random.random(len(rows)) < np.where(rows < labelled, 0.2, 0.8)
    small = {
        "prediction": np.where(is_hard, random.permutation(labels), labels),
        "confidence": random.random(len(rows)) - is_hard,
    }
    large = {"prediction": np.where(rows % 25, labels, "cat")}
    truth = pl.DataFrame({"id": rows, "y": [*labels[:labelled].tolist(), *[None] * unlabelled]})
    return truth, {"small": pl.DataFrame(small), "large": pl.DataFrame(large)}


@pytest.fixture
def files(tmp_path):
    truth, models = vendors(100, 20)
    for name, table in {"truth": truth, **models}.items():
        table.write_csv(tmp_path / f"{name}.csv")


def test_each_budget_is_shown_beside_each_model_and_the_saving_is_that_of_a_route():
    result = score(*vendors(), label="y", prices=PRICES, budget_per_row=4.2)
    routes, ranked = result["routes"], [line["metrics"] for line in result["nodes"]]
    assert [one["metrics"] for one in result["single_nodes"]] == ranked
    assert 4.2 in [one["budget"] for one in routes] and all(one["cost"] <= one["budget"] for one in routes)
    assert (routes[0]["cost"], routes[0]["stages"]) == (1, [{"nodes": ["small"], "share": 1}])
    percent = int(
        re.fullmatch(r"The same accuracy as large, for (\d+)% of its price.", result["conclusion"])[1]
    )
    as_good = [one["cost"] for one in routes if one["metrics"]["accuracy"] >= ranked[0]["accuracy"]]
    assert percent == np.ceil(round(10 * as_good[0], 6)) < 45


def test_if_no_route_matches_the_best_model_the_nearest_cheaper_one_is_named():
    rows = np.arange(400)
    labels = np.where(rows % 2, "cat", "dog")
    models = {"large": labels, "small": np.where(rows % 10 < 2, labels[::-1], labels)}
    result = score({"y": labels}, models, label="y", prices={"large": 10, "small": 1})
    nearest = max(one["metrics"]["accuracy"] for one in result["routes"] if one["cost"] < 9.5)
    assert result["conclusion"].startswith("No route has the accuracy of large")
    assert f"The nearest has {nearest:.3f} against 1.000, for " in result["conclusion"]


def test_the_rows_that_the_best_model_leaves_out_are_no_saving():
    rows = np.arange(200)
    labels = np.where(rows % 2, "cat", "dog")
    models = {"large": np.where(rows % 7, labels, None), "dearer": labels[rows // 2]}
    result = score({"y": labels}, models, label="y", prices={"large": 10, "dearer": 20})
    assert result["routes"][0]["cost"] == pytest.approx(10 * 171 / 200)
    assert result["conclusion"] == "No route has the accuracy of large for much less than its price."


@pytest.mark.parametrize(("rows", "most"), [(200, 0.18), (6000, 0.14)])
def test_routes_are_judged_on_rows_that_did_not_choose_them(rows, most):
    random = np.random.default_rng(0)
    labels, *guesses = random.integers(8, size=(3, rows))
    result = score(
        {"y": labels},
        dict(zip(PRICES, guesses, strict=True)),
        label="y",
        kind="classification",
        prices=PRICES,
    )
    assert max(one["metrics"]["accuracy"] for one in result["routes"]) < most


def test_harder_rows_stay_within_the_budget_and_use_only_the_models_that_they_paid_for(tmp_path):
    truth, models = vendors(200)

    def answers(name):
        score(truth, models, label="y", prices=PRICES, budget_per_row=4, consensus=tmp_path / name)
        return pl.read_csv(tmp_path / name)

    first = answers("first.csv")
    assert first.columns[-2:] == ["confidence", "cost"] and set(first["cost"]) == {1, 11}
    assert 3.9 < first["cost"].mean() <= 4
    told = models["large"]["prediction"].to_numpy().copy()
    unpaid = first.filter(cost=1)["id"].to_numpy()
    told[unpaid] = np.where(told[unpaid] == "cat", "dog", "cat")
    models["large"] = pl.DataFrame({"prediction": told})
    assert answers("second.csv").equals(first)


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_has_a_curve_and_costs(name, tmp_path):
    kind, x, random = KINDS[name], np.arange(80), np.random.default_rng(0)
    columns = kind.example_columns(x)
    truth = {key: [*own[:60].tolist(), *[None] * 20] for key, own in columns.items()}
    models = {"small": kind.example_answer(x, 0.3, random), "large": kind.example_answer(x, 0, random)}
    keys = {"label": list(columns), "kind": name, "consensus": tmp_path / "out.csv"}
    result = score(truth, models, **keys, prices=PRICES)
    assert [one["node"] for one in result["single_nodes"]] == ["large", "small"]
    assert "large" in result["conclusion"] and result["routes"][0]["cost"] == 1
    assert pl.read_csv(tmp_path / "out.csv")["cost"].max() >= 10


def test_too_few_labels_give_no_curve_but_still_answers(tmp_path):
    result = score(
        *vendors(20, 5), label="y", prices=PRICES, budget_per_row=2, consensus=tmp_path / "out.csv"
    )
    assert result["routes"] == [] and "50 labelled rows" in result["conclusion"]
    assert pl.read_csv(tmp_path / "out.csv")["cost"].to_list() == [1] * 5


def test_a_budget_of_nothing_asks_only_the_free_model(meritnet, files, tmp_path):
    ran = meritnet(
        "score", *FILES, "--prices", "small=0,large=2.5", "--budget-per-row", 0, "--consensus", "out.csv"
    )
    assert re.search(r"yours +0 +0 +0\.\d+ +small\n", ran.out) and re.search(r"2\.5 .* large alone", ran.out)
    assert set(pl.read_csv(tmp_path / "out.csv")["cost"]) == {0}


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("--prices small=1", "lacks a price for large"),
        ("--prices small=1,large=2,huge=3", "no model named 'huge'; there are small, large"),
        ("--prices small=1,small=2", "names 'small' twice"),
        ("--prices small=0,5,large=2", "'5' where NAME=PRICE belongs"),
        ("--prices small=$1,large=2", "'$1' where a number belongs"),
        ("--prices small=-1,large=2", "of 'small' must be a number from 0"),
        ("--prices small=1,large=nan", "of 'large' must be a number from 0"),
        ("--prices small=1,large=2 --budget-per-row inf", "--budget-per-row must be a number from 0"),
        ("--prices small=1,large=2 --budget-per-row 0.5", "the cheapest model, 'small', costs 1"),
        ("--budget-per-row 0", "no effect without the prices"),
    ],
)
def test_bad_prices_are_refused(meritnet, files, arguments, problem):
    ran = meritnet("score", *FILES, *arguments.split())
    assert ran.status == 2 and problem in ran.err


def test_an_invalid_file_is_on_no_route():
    truth, models = vendors(60, 0)
    models["small"] = models["small"][:5]
    assert [one["cost"] for one in score(truth, models, label="y", prices=PRICES)["routes"]] == [10]
    with pytest.raises(UsageError, match="with a valid answer, 'large', costs 10"):
        score(truth, models, label="y", prices=PRICES, budget_per_row=5)


def test_the_example_of_the_manual_ends_as_it_says(meritnet):
    page = (ROOT / "docs/routes.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    command = re.search(r"```sh\nmeritnet (score .*)", page)[1]
    lines = meritnet(*command.split()).out.splitlines()
    assert lines[-1] in page and next(line for line in lines if line.startswith("What a budget")) in page


def test_routes_shows_todays_route_its_quality_and_the_suspended_nodes(
    either_ledger, network, meritnet, tmp_path
):
    net = network(folder=tmp_path, customers="anyone", rows=100)
    task = "\n".join(f"{key} = {value!r}" for key, value in TASK.items())
    (tmp_path / "net.toml").write_text(f"[[task]]\n{task}\ncustomers = 'anyone'")
    assert "no route yet" in meritnet("routes", "net.toml").out
    assert "no task 'u'" in meritnet("routes", "net.toml", "--task", "u").err
    models = {"small": wrong_on(4), "large": perfect, "broken": wrong_on(9)}
    small, large, broken = (net.node(name, model).identity.id for name, model in models.items())
    net.run_rounds(2)
    stages = [PlannedStage(nodes=[small], share=1), PlannedStage(nodes=[large], share=0)]
    route = StoredRoute(
        plan=Plan(stages=stages, cost=1),
        budget=3,
        prices={large: 10, broken: 2, small: 1},
        names={small: "small", large: "large\x1b[2J"},
        in_rounds={small: Quality(200, 50), NETWORK: Quality(200, 40)},
    )
    with net.ledger.transaction():
        net.ledger.routes.put("t", route)
        for days, loss in ((0, 1), (5, 3), (8, 10)):
            day = day_of(time.time() - days * 86_400)
            net.ledger.routes.add_quality("t", "feedback", day, {NETWORK: Quality(10, loss)})
        suspension = Suspension(
            name="broken", since=0, until=3600, times=1, evidence="it missed 9 of 10 checks"
        )
        net.ledger.routes.put_suspension("t", broken, suspension)

    report = meritnet("routes", "net.toml", "--json").record
    assert report["network"] == {
        "rounds": {"rows": 200, "value": 0.8},
        "feedback": {"rows": 20, "value": 0.8},
    }
    assert report["nodes"][small] == {"rounds": {"rows": 200, "value": 0.75}}
    assert [one["node"] for one in report["single_nodes"]] == [large, small]
    assert report["routes"][-1]["metrics"]["accuracy"] == 1 and report["routes"][-1]["cost"] <= 10
    text = meritnet("routes", "net.toml", "--task", "t").out
    assert re.search(r"broken .*since 1970-01-01.*it missed 9 of 10 checks", text)
    assert "second opinions only" in text and "harder rows" in text and "\x1b" not in text
