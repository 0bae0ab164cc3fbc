"""`score` with groups, clusters and a model as the baseline."""

import numpy as np
import polars as pl
import pytest

from meritnet.coordinator import score
from meritnet.protocol.errors import UsageError
from tests.support.data import by_name
from tests.support.scoring import with_gaps

ROWS = np.arange(400)
LABELS, NOISE, OTHER = np.random.default_rng(0).normal(size=(3, 400)) * [[10], [1], [1]]
TRUTH = pl.DataFrame(
    {
        "y": LABELS,
        "week": ROWS // 10,
        "size": [(2, 10, None, 10)[row % 4] for row in ROWS],
        "one": ["x"] * 400,
    }
)
MODELS = {
    "naive": LABELS + 4 * OTHER,
    "good": LABELS + NOISE,
    "skips": with_gaps(LABELS + OTHER / 2, ROWS < 200),
}


def scored(models=MODELS, truth=TRUTH, **options):
    return score(truth, models, label="y", **{"pay_by": {"mae": 1}} | options)


def test_a_baseline_model_earns_nothing_sets_the_skill_and_fills_the_gaps():
    lines = by_name(scored(baseline="Naive"))
    naive, filled = np.abs(4 * OTHER).mean(), np.abs(np.where(ROWS < 200, 4, 0.5) * OTHER).mean()
    assert (lines["naive"]["payout"], lines["naive"]["round_score"]) == (0, 0)
    assert lines["good"]["round_score"] == pytest.approx(1 - np.abs(NOISE).mean() / naive)
    assert lines["skips"]["metrics"]["mae"] == pytest.approx(filled)
    assert lines["skips"]["answered_metrics"]["mae"] == pytest.approx(np.abs(OTHER[200:]).mean() / 2)
    low, high = lines["skips"]["intervals"]["mae"]
    assert 0.8 * filled < low < filled < high < 1.2 * filled


def test_the_best_model_is_first_though_it_earns_nothing():
    result = scored(
        {name: MODELS[name] for name in ("naive", "good")}, baseline="good", skill=False, pay_by={"r2": 1}
    )
    assert [(line["name"], line["payout"] > 0) for line in result["nodes"][:2]] == [
        ("good", False),
        ("naive", True),
    ]
    assert result["comparison"]["models"] == ["good", "naive"]


def test_a_poor_baseline_of_probabilities_does_not_get_a_constant_paid():
    labels = ROWS % 2
    models = {"wrong": 0.9 - 0.8 * labels, "constant": np.full(400, 0.5), "good": 0.2 + 0.6 * labels}
    lines = by_name(scored(models, {"y": labels}, kind="probability", pay_by=None, baseline="wrong"))
    assert [lines[name]["payout"] for name in models] == [0, 0, 1_000_000]
    assert lines["constant"]["relative_loss"] == pytest.approx(0.25 / 0.81)


def test_groups_come_in_the_order_of_their_values_and_leave_out_rows_without_a_label():
    result = scored(
        truth=TRUTH.with_columns(y=pl.Series(with_gaps(LABELS, [0]), nan_to_null=True)), by="size"
    )
    assert list(result["comparison"]["group_rows"]["size"].items()) == [
        ("2", 99),
        ("10", 200),
        ("(empty)", 100),
    ]
    assert by_name(result)["good"]["groups"]["size"]["2"]["mae"] == pytest.approx(np.abs(NOISE[4::4]).mean())


@pytest.mark.parametrize(("gap", "answered"), [(0, 1), (3, 0.5)])
def test_a_filter_does_not_move_the_gaps_among_a_frames_texts(gap, answered):
    rows, texts = {"id": list("abcd"), "part": list("xxyy")}, ["one", "two", "three", "four"]
    model = rows | {"prediction": [None if row == gap else text for row, text in enumerate(texts)]}
    [line] = score(rows | {"y": texts}, {"m": model}, label="y", kind="text", where={"part": "y"})["nodes"]
    assert line["answered"] == line["metrics"]["exact_match"] == answered


def test_time_makes_stretches_unless_clusters_are_named():
    options = [{}, {"time": "week"}, {"time": "week", "cluster": "week"}]
    assert [scored(**one)["comparison"]["clusters"] for one in options] == [None, 6, 40]


def test_stretches_that_are_alike_prove_less_than_the_same_rows_as_clusters():
    truth = {"y": np.arange(50.0), "week": np.arange(5).repeat(10)}
    models = {"a": truth["y"] + 1, "b": truth["y"] + 2 + truth["week"]}
    in_time, clustered = (
        scored(truth=truth, models=models, **{option: "week"})["nodes"][1]["p_value"]
        for option in ("time", "cluster")
    )
    assert in_time > 2 * clustered


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cluster": "one"}, "needs two values or more"),
        ({"by": "n", "truth": {"y": np.arange(501.0), "n": np.arange(501)}}, "has 501 values"),
        ({"baseline": "short", "models": MODELS | {"short": [1.0]}}, "1 predictions for 400 rows"),
        ({"baseline": "naiv"}, "none of the models either"),
    ],
)
def test_refusals_name_the_cause(options, cause):
    with pytest.raises(UsageError, match=cause):
        scored(**options)


def test_the_tables_for_people(meritnet, tmp_path):
    TRUTH.write_csv(tmp_path / "truth.csv")
    for name, answer in (MODELS | {"twin": LABELS + 1.01 * NOISE[::-1]}).items():
        pl.DataFrame({"prediction": answer}, nan_to_null=True).write_parquet(tmp_path / f"{name}.parquet")
    files = [f"{name}.parquet" for name in (*MODELS, "twin", "gone")]
    ran = meritnet("score", "truth.csv", *files, "--label", "y", "--baseline", "naive", "--by", "size")
    ranking, beside, groups = ([line.split() for line in part.splitlines()] for part in ran.out.split("\n\n"))
    assert [(row[0], "*" in row) for row in ranking[2:7]] == [
        ("good", True),
        ("twin", True),
        ("skips", False),
        ("naive", False),
        ("gone", False),
    ]
    assert float(ranking[2][5]) < float(ranking[2][2]) < float(ranking[2][7])
    assert "good and twin may be equal" in ran.out and "more rows would separate them" in ran.out
    assert (beside[2][:2], beside[-1][:3]) == (["skips", "200"], ["naive", "400", "1.000"])
    assert groups[1:3] == [["model", "2", "10", "(empty)"], ["(rows)", "100", "200", "100"]]
    assert groups[3][:2] == ["good", f"{np.abs(NOISE[::4]).mean():.3f}"]


@pytest.mark.parametrize(("option", "wanted"), [("--time", "times as long"), ("--cluster", "more clusters")])
def test_the_tables_name_the_transform_and_what_more_is_needed(meritnet, tmp_path, option, wanted):
    pl.DataFrame({"y": LABELS + 100, "week": TRUTH["week"]}).write_csv(tmp_path / "truth.csv")
    for name, noise in {"a": NOISE, "b": 1.01 * NOISE[::-1]}.items():
        pl.DataFrame({"prediction": LABELS + 100 + noise}).write_csv(tmp_path / f"{name}.csv")
    ran = meritnet("score", "truth.csv", "a.csv", "b.csv", "--label=y", "--transform=log1p", option, "week")
    assert ran.out.startswith("truth: 2 models on 400 rows, compared after the transform log1p\n")
    assert wanted in ran.out


def test_a_name_that_is_no_unicode_can_have_a_price():
    models = {"a\udcff": MODELS["good"], "naive": MODELS["naive"]}
    result = scored(models=models, prices=dict.fromkeys(models, 1))
    assert result["routes"] and result["nodes"][0]["name"] == "a\\udcff"
