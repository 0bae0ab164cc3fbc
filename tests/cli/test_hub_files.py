"""A forecast hub's files, folders as models, and several forecasts of one row."""

from datetime import datetime

import polars as pl
import pytest

from meritnet.coordinator import score
from meritnet.coordinator.offline.loading import load
from meritnet.coordinator.offline.options import ScoreOptions, task_from_options
from meritnet.protocol import MeritnetError
from tests.support.reports import Page

DAYS = ["2030-01-12", "2030-01-19", "2030-01-26"]
TRUTH = {
    (day, place): 10 * week + size
    for week, day in enumerate(DAYS)
    for place, size in (("01", 20), ("US", 90))
}
IDS = ["date=target_end_date", "location"]


def forecasts(week, error=0, levels=(0.25, 0.5, 0.75), target="flu"):
    """Four of them. Every quantile is `error` above the label, which makes that the weighted interval score."""
    names = ["reference_date", "target", "horizon", "target_end_date", "location", "output_type_id", "value"]
    rows = [
        (DAYS[week], target, horizon, day, place, str(level), float(TRUTH[day, place] + error))
        for horizon, day in enumerate(DAYS[week : week + 2])
        for place in ("01", "US")
        for level in levels
    ]
    return pl.DataFrame(rows, names, orient="row").with_columns(output_type=pl.lit("quantile"))


@pytest.fixture
def hub(tmp_path):
    """Two good teams, and a third with these files."""
    truth = [(*key, value) for key, value in TRUTH.items()]
    pl.DataFrame(truth, ["date", "location", "value"], orient="row").write_csv(tmp_path / "truth.csv")

    def hub(*files, **keys):
        teams = {
            "a": [forecasts(0, 1), forecasts(1, 1)],
            "b.v2": [forecasts(0, 2), forecasts(1, 2)],
            "c": files,
        }
        for team, own in teams.items():
            (tmp_path / team).mkdir(exist_ok=True)
            (tmp_path / team / "README.txt").write_text("About us")
            for number, file in enumerate(own):
                if isinstance(file, str):
                    (tmp_path / team / f"{number}.csv").write_text(file)
                elif number:
                    file.write_parquet(tmp_path / team / f"{number}.parquet")
                else:
                    file.write_csv(tmp_path / team / f"{number}.csv")
        folders = [tmp_path / team for team in teams]
        (readme := tmp_path / "README.md").write_text("A folder for each team")
        return score(tmp_path / "truth.csv", [*folders, readme], **{"label": "value", "id": IDS} | keys)

    return hub


def figures(result):
    """By model: the rows that it answered, and its score on those."""
    return {
        line["name"]: (
            round(line.get("answered", 1) * result["rows"]),
            pytest.approx((line.get("answered_metrics") or line["metrics"])["wis"]),
        )
        for line in result["nodes"]
        if line["status"] == "scored"
    }


def test_teams_may_write_their_files_in_their_own_ways(hub):
    other = forecasts(0, 50, ["up"], "trend").with_columns(output_type=pl.lit("pmf"))
    first = pl.concat([forecasts(0, 3), other, forecasts(0, 3)[:2], forecasts(0, 9, target="rsv")]).reverse()
    first = first.with_columns(pl.col("location").replace("01", "1"), pl.col("horizon").cast(pl.Float64))
    second = forecasts(1, 3, (0.1, 0.25, 0.5000000000000001, 0.75)).with_columns(
        pl.col("^.*_date$").str.to_date(), pl.col("output_type_id").cast(pl.Float32)
    )
    result = hub(first.select(reversed(first.columns)), second, where={"target": "flu"})
    assert len(result["nodes"]) == 3
    assert result["rows"] == 8 and figures(result) == {"a": (8, 1), "b.v2": (8, 2), "c": (8, 3)}


def test_the_columns_that_describe_the_rows_are_typed(hub, tmp_path):
    hub(forecasts(0))
    options = ScoreOptions(IDS, by=["Horizon", "location"], time="reference_date", known_at="target_end_date")
    table = load(
        task_from_options(tmp_path / "truth.csv", label="value"), {"c": tmp_path / "c"}, options
    ).dataset.table
    assert sorted(pl.DataFrame([table.series(name) for name in options.describing]).rows()) == [
        (horizon, place, datetime(2030, 1, 12), datetime(2030, 1, 12 + 7 * horizon))
        for horizon in (0, 1)
        for place in ("01", "US")
    ]


def changed(column, value):
    return forecasts(0, 3).with_columns(forecasts(0, 3)[column].scatter(0, value))


@pytest.mark.parametrize(
    ("file", "answered", "cause"),
    [
        (changed("value", 999.0), 7, "cross"),
        (changed("value", float("inf")), 7, "no finite value"),
        (changed("value", None).write_csv(null_value="NA"), 7, "no finite value"),
        (pl.concat([forecasts(0, 3), changed("value", 1.0)]), 7, "two values"),
        (forecasts(0, 3, [0.5]), 4, "no values for the levels 0.25, 0.75"),
        (forecasts(0, 3).drop("horizon"), 4, "no column 'horizon'"),
        (forecasts(0, 3).with_columns(horizon=pl.lit("soon")), 4, "'soon' is not like"),
        (forecasts(0, 3).write_csv().replace("23.0", "many", 1), 4, "line 2, column 'value'"),
        (forecasts(0, 3).write_csv()[:-20], 4, "line 13"),
        ("<html>Not found</html>", 4, "has no column"),
        ("", 4, "empty"),
        (forecasts(0, 3).with_columns(location=pl.col("location") + "x"), 4, "none of its forecasts"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_flaw_costs_only_its_forecast_or_its_file(hub, caplog, file, answered, cause):
    assert figures(hub(file, forecasts(1, 3))) == {"a": (8, 1), "b.v2": (8, 2), "c": (answered, 3)}
    assert any("0.csv" in message and cause in message for message in caplog.messages), caplog.messages


@pytest.mark.parametrize("baseline", [None, "b.v2"])
@pytest.mark.parametrize("wrong", [pl.lit("2030-01-09").alias("reference_date"), pl.col("horizon") + 1])
def test_a_misdated_file_is_named_and_counts_as_missing(hub, caplog, baseline, wrong):
    def lines(first):
        result = hub(first, forecasts(1, 3), baseline=baseline)
        return result["rows"], [(line["name"], line["metrics"], line["payout"]) for line in result["nodes"]]

    assert lines(forecasts(0, 0).with_columns(wrong)) == lines("")
    assert "0.csv: 4 forecasts left out, since " in caplog.text


def test_a_misdated_file_of_the_baseline_adds_no_rows_and_takes_none(hub, caplog):
    result = hub(forecasts(0, 3).with_columns(pl.col("horizon") + 1), forecasts(1, 3), baseline="c")
    assert result["rows"] == 8 and figures(result) == {"a": (8, 1), "b.v2": (8, 2), "c": (4, 3)}
    assert "0.csv: 4 forecasts left out" in caplog.text


def test_the_report_tells_own_figures_from_filled_ones_and_lists_what_was_left_out(hub, tmp_path):
    hub("", forecasts(1, 4), baseline="b.v2", by="horizon", report=tmp_path / "out.html")
    page = Page(tmp_path / "out.html")
    header, *_, last = page.rows("ranking")
    assert (last[header.index("pinball, all rows")], last[header.index("On its own rows")]) == (
        "1.500",
        "2.000",
    )
    assert [page.rows(f"breakdown-{place}")[3][-2:] for place in (1, 2)] == [["1.500"] * 2, ["2.000"] * 2]
    assert page.rows("pairs")[1][-2:] == ["−0.500", "−1.000"]
    assert "Left out c/0.csv is empty" in page.text and str(tmp_path) not in page.html


def test_of_two_models_neither_can_take_rows_from_the_other(caplog):
    truth = pl.DataFrame([(*key, y) for key, y in TRUTH.items()], ["date", "location", "y"], orient="row")
    models = {"all": pl.concat([forecasts(0, 1), forecasts(1, 1)]), "half": forecasts(0, 2)}
    assert figures(score(truth, models, label="y", id=IDS)) == {"all": (8, 1), "half": (4, 2)}
    assert "<all>: 4 forecasts scored as gaps of the other model" in caplog.text


@pytest.mark.parametrize("text", ["Our forecasts\n\n{}", "{},,,,,,,\n"])
def test_a_title_or_an_empty_row_does_no_harm(hub, text):
    assert figures(hub(text.format(forecasts(0, 3).write_csv())))["c"] == (4, 3)


def test_two_files_that_disagree_cost_the_forecasts_in_both(hub, caplog):
    assert figures(hub(forecasts(0, 0), forecasts(0, 3), forecasts(1, 3)))["c"] == (4, 3)
    assert "1.parquet" in caplog.text


def test_a_team_with_fewer_levels_changes_nothing_for_the_others(hub):
    result = hub(forecasts(0, 3, [0.5]))
    assert figures(result) == {"a": (8, 1), "b.v2": (8, 2)} and "--quantiles" in result["nodes"][-1]["reason"]
    assert figures(hub(forecasts(0, 3, [0.5]), quantiles=[0.5]))["c"] == (4, 3)


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({}, "differ in 'target'.*--where 'target=flu'"),
        ({"by": "target"}, "differ in 'target'"),
        ({"where": {"target": "flue"}}, "no row has 'flue'.*there are flu"),
        ({"where": {"targt": "flu"}}, "have a column 'targt'"),
    ],
)
def test_targets_are_never_mixed(hub, keys, problem):
    with pytest.raises(MeritnetError, match=problem):
        hub(forecasts(0, target="rsv"), **keys)


def test_a_column_that_the_truth_has_too_is_joined_by(hub):
    result = hub(forecasts(0, 3), id=IDS[0], where={"location": "US", "horizon": 1})
    assert figures(result) == {"a": (2, 1), "b.v2": (2, 2), "c": (1, 3)}


def test_a_collected_table_holds_several_models():
    both = pl.concat(forecasts(0, error).with_columns(model_id=pl.lit(f"m{error}")) for error in (1, 2))
    truth = {"target_end_date": DAYS[:2], "location": ["01", "01"], "value": [20, 30]}
    assert figures(score(truth, {"all": both}, label="value")) == {"m1": (2, 1), "m2": (2, 2)}


def test_plain_files_may_forecast_a_row_several_times():
    truth = {"day": [1, 2, 3], "y": [1.5, 2.5, 3.5]}
    given = {"for": [2, 2, 3, 9], "ahead": [1, 2, 1, 1], "prediction": [3.5, 5.5, 5.5, 0]}
    result = score(truth, {"m": given}, label="y", id="day=for", by="ahead")
    assert (result["rows"], result["nodes"][0]["metrics"]["mae"]) == (3, 2)
    [line] = score(truth, {"m": given}, label="y", id="day=for", where={"ahead": 2})["nodes"]
    assert line["answered_metrics"]["mae"] == 3


def test_a_folder_of_classes_is_scored_on_every_row(tmp_path):
    (tmp_path / "1.csv").write_text("id,prediction\na,1\n")
    (tmp_path / "2.csv").write_text("id,prediction\nb,2\nc,\n")
    [line] = score({"id": [*"abcd"], "y": [1, 2, 1, 2]}, {"m": tmp_path}, label="y")["nodes"]
    assert (line["answered"], line["metrics"]["accuracy"]) == (0.5, 0.5)


@pytest.mark.parametrize("given", [[9, 2, 9, 5], [2, 5], {"prediction": [9, 2, 9, 5]}])
def test_a_filter_keeps_predictions_without_ids_in_line(given):
    truth = {"part": [*"abab"], "y": [0.5, 1.5, 2.5, 4.5]}
    assert score(truth, {"m": given}, label="y", where={"part": "b"})["nodes"][0]["metrics"]["mae"] == 0.5
