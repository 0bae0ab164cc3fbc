"""Which column of a file is scored, and against which row."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest

from meritnet.coordinator import score
from meritnet.protocol import MeritnetError
from meritnet.protocol.wire.answer_form import AnswerForm
from meritnet.tables.prediction_columns import Wanted
from meritnet.tables.predictions import read_predictions
from meritnet.tables.table import ReadOptions

CLASSES = "id,y\na,cat\nb,dog\nc,cat\nd,dog\n"
NUMBERS = "id,y\na,1\nb,2\n"
BINARY = "id,y\na,no\nb,yes\n"
TAGS = "id,y\na,sea;sun\nb,sun\nc,sea\n"
SALES = "shop,day,y\n01,1,5.5\n01,2,6\n02,1,7\n02,2,9\n"


@pytest.fixture
def line(tmp_path):
    def line(truth, predictions, **keys):
        (tmp_path / "t.csv").write_text(truth)
        if isinstance(predictions, str):
            (tmp_path / "p.csv").write_text(predictions)
            predictions = tmp_path / "p.csv"
        return score(tmp_path / "t.csv", {"p": predictions}, **{"label": "y"} | keys)["nodes"][0]

    return line


@pytest.fixture
def metric(line):
    def metric(name, *files, **keys):
        found = line(*files, **keys)
        assert found["status"] == "scored", found["reason"]
        return pytest.approx(found["metrics"][name])

    return metric


@pytest.mark.parametrize("other", ["output", "prediction", "y_pred"])
def test_a_file_that_may_hold_the_truth_is_refused_until_its_column_is_named(line, metric, other):
    file = f"id,y,{other}\na,cat,dog\nb,dog,dog\nc,cat,dog\nd,dog,cat\n"
    assert "--prediction" in line(CLASSES, file)["reason"]
    assert metric("accuracy", CLASSES, file, prediction=other) == 0.25


def test_the_truth_is_not_scored_against_itself(meritnet, tmp_path):
    (tmp_path / "all.csv").write_text("y,output\na,b\nb,b\n")
    command = ["score", "all.csv", "all.csv", "--label", "y", "--json"]
    assert "--prediction" in meritnet(*command).record["nodes"][0]["reason"]
    assert meritnet(*command, "--prediction", "output").record["nodes"][0]["metrics"]["accuracy"] == 0.5


def test_several_outputs_beside_their_truth(line, metric):
    truth, file = "u,v\n1.5,10\n2.5,30\n", "u,v,first,second\n1.5,10,2.5,11\n2.5,30,3.5,31\n"
    assert "--prediction" in line(truth, file, label=["u", "v"])["reason"]
    assert metric("mae", truth, file, label=["u", "v"], prediction=["first", "second"]) == 1


@pytest.mark.parametrize("name", ["y", "forecast"])
def test_the_truths_other_columns_and_the_confidence_are_no_rivals(metric, name):
    file = f"shop,day,{name},confidence\n01,1,6.5,1\n01,2,7,\n02,1,8,-3\n02,2,10,7\n"
    assert metric("mae", SALES, file) == 1


@pytest.mark.parametrize(
    "file",
    [
        "shop,day,prediction\n01,1,5.5\n02,1,7\n01,2,6\n02,2,9\n",
        "DAY,prediction\n1.0,5.5\n1.0,7\n2.0,6\n2.0,9\n",
        "shop,prediction\n1,5.5\n2,7\n1,6\n2,9\n",
    ],
)
def test_shared_columns_in_another_order_stop_a_join_by_position(line, file):
    assert "--id" in line(SALES, file)["reason"]


def test_a_copy_of_the_label_shows_the_order_too(line):
    assert "another order" in line("y\na\nb\nb\n", "y,out\nb,b\nb,b\na,a\n", prediction="out")["reason"]


def test_a_key_of_several_columns(meritnet, tmp_path, line):
    (tmp_path / "t.csv").write_text(SALES)
    (tmp_path / "p.csv").write_text("day,shop,prediction\n1,01,5.5\n1,02,7\n2.0,01,6\n2.0,02,9\n")
    ran = meritnet("score", "t.csv", "p.csv", "--label", "y", "--id", "shop", "--id", "day", "--json")
    assert ran.record["nodes"][0]["metrics"]["mae"] == 0
    key = {"id": ["shop", "day"]}
    assert "no column 'day'" in line(SALES, "shop,y\n01,1\n01,1\n02,1\n02,1\n", **key)["reason"]
    assert "'01|1' is also on line 2" in line(SALES, "shop,day,y\n01,1,1\n01,1,1\n", **key)["reason"]
    assert "'2|1' where '02|1'" in line(SALES, "shop,day,y\n01,1,1\n2,1,1\n", **key)["reason"]
    refused = meritnet("init", "t.csv", "--label", "y", "--id", "shop", "--id", "day")
    assert refused.status == 2 and "several --id" in refused.err


def test_a_day_is_the_same_id_with_a_time_of_midnight(metric):
    frame = pd.DataFrame({"id": pd.to_datetime(["2030-01-02", "2030-01-01"]), "y": [3.5, 1.5]})
    assert metric("mae", "id,y\n2030-01-01,1.5\n2030-01-02,3.5\n", frame) == 0


def test_ids_without_a_truth_are_passed_over_with_a_count(metric, caplog):
    others = "".join(f"x{n},9\n" for n in range(50))
    assert metric("mae", NUMBERS, f"id,y\nb,2\n{others}a,1\n", kind="regression") == 0
    assert "50 rows passed over" in caplog.text


@pytest.mark.parametrize(
    ("ids", "said"),
    [(range(99, 199), "only 1 of its 100 ids match"), (range(1, 101), "count from 1")],
)
def test_ids_that_mean_other_rows_are_refused(line, ids, said):
    truth, file = ("id,y\n" + "".join(f"{n},{n % 2}\n" for n in own) for own in (range(100), ids))
    assert said in line(truth, file)["reason"]


@pytest.mark.parametrize(("ours", "theirs"), [("01/09/2030", "1/9/2030"), ("r07", "r7"), ("Oslo", "OSLO")])
def test_an_id_in_another_spelling_is_not_taken_for_a_gap(line, ours, theirs):
    assert "in the same way" in line(f"id,y\nx,1\n{ours},2\n", f"id,y\nx,1\n{theirs},2\n")["reason"]


def test_a_copy_of_a_result_file_is_not_scored_on_its_truth(line):
    results = "id,y,output\na,cat,dog\nb,dog,dog\n"
    assert "--prediction" in line(results, results)["reason"]


def test_missing_is_about_the_truth(metric):
    assert metric("mae", "id,y\na,-1\nb,1.5\nc,2\n", "id,y\na,0\nb,-1\nc,2\n", missing=["-1"]) == 1.25


@pytest.mark.parametrize(
    "columns",
    [
        *({name: [0.9, 0.3]} for name in ("no", "prob_no", "P(no)", "no_probability", ".pred_No", "probNo")),
        *({name: [0.1, 0.7]} for name in ("prob_yes", "risk", "score")),
        {"proba_yes": [0.1, 0.7], "proba_no": [0.9, 0.3], "y": ["no", "yes"]},
    ],
)
def test_a_probability_is_about_the_class_that_its_column_names(metric, columns):
    assert metric("brier", BINARY, columns, kind="probability") == 0.05


@pytest.mark.parametrize("name", ["forest_no", "not_churned"])
def test_a_lone_probability_of_a_doubtful_class_is_refused(line, name):
    assert "name the column for its class" in line(BINARY, {name: [0.9, 0.3]}, kind="probability")["reason"]


@pytest.mark.parametrize("header", ["id,elk,cat,dog", "id,p_elk,p_cat,p_dog"])
@pytest.mark.parametrize("elk", [0.3, 0.005])
def test_a_class_that_is_no_rows_label_keeps_its_probability(metric, header, elk):
    file = f"{header}\na,{elk},0.6,{0.4 - elk}\nb,{elk},{0.4 - elk},0.6\n"
    assert metric("log_loss", "id,y\na,cat\nb,dog\n", file, kind="probability") == -math.log(0.6)


def test_a_class_may_lack_its_column_unless_it_may_be_misspelt(line, metric):
    truth = "y\ncat\ndog\nelk\n"
    assert metric("accuracy", truth, "cat,dog\n1,0\n0,1\n0,1\n", kind="probability") == 2 / 3
    assert (
        "needs the columns" in line(truth, "cat,dog,ekl\n1,0,0\n0,1,0\n0,0,1\n", kind="probability")["reason"]
    )
    assert "no column for elk" in line(truth, "cat,dog\n1,0\n0,1\n0,0\n", kind="probability")["reason"]


@pytest.mark.parametrize(
    "file",
    [
        *(
            f"id,{names}\nb,1,2,3\na,0,1,2\n"
            for names in (
                "0.10000000149011612,0.5,0.8999999999999999",
                "q0.1,q0.5,q0.9",
                "P10,P50,P90",
                "10%,50%,90%",
                "quantile_0.1,median,quantile_0.9",
                "X0.1,X0.5,X0.9",
                "q100,q500,q900",
            )
        ),
        "0.10000000149011612,0.50,0.9\n0,1,2\n1,2,3\n",
        "id;0,1;0,5;0,9\na;0,0;1,0;2,0\nb;1,0;2,0;3,0\n",
        "0,1;0,5;0,9\n0,0;1,0;2,0\n1,0;2,0;3,0\n",
        '"id\nof the row",0.1,0.5,0.9\na,0,1,2\nb,1,2,3\n',
        "id,quantile,value\nb,0.9,3\nb,0.5,2\nb,0.1,1\na,0.1,0\na,0.25,0.5\na,0.5,1\na,0.9,2\n",
        "id;level;load\na;0,1;0,0\na;0,5;1,0\na;0,9;2,0\nb;0,1;1,0\nb;0,5;2,0\nb;0,9;3,0\n",
    ],
)
def test_quantiles_as_tools_write_them(metric, file):
    assert metric("pinball", NUMBERS, file, kind="quantiles") == 0.2 / 3


@pytest.mark.parametrize(
    "file", ["id,0.25,0.5\na,0,1\nb,1,2\n", "id,q,value\na,0.25,0\na,0.5,1\nb,0.25,1\nb,0.5,2\n"]
)
def test_other_quantiles_are_refused_with_the_option_that_scores_them(line, file):
    assert "--quantiles 0.25,0.5" in line(NUMBERS, file, kind="quantiles")["reason"]


def test_a_long_file_of_probabilities_may_leave_out_zeros(metric):
    file = "id,class,p\na,no,1\nb,yes,0.8\nb,no,0.2\n"
    assert metric("brier", BINARY, file, kind="probability") == 0.02


@pytest.mark.parametrize(
    "cells",
    [
        ["('sun', 'sea')", "('sun',)", "()"],
        ["{'sun', 'sea'}", "{'sun'}", "set()"],
        ["frozenset({'sun', 'sea'})", "frozenset({'sun'})", "frozenset()"],
        ['{sun,"sea"}', "{sun}", "{}"],
        ['c("sun", "sea")', "sun", "character(0)"],
        ["[np.str_('sun'), np.str_('sea')]", "(np.str_('sun'),)", "[]"],
        [("sun", "sea"), {"sun"}, []],
    ],
)
def test_collections_of_tags(metric, cells):
    assert metric("exact_match", "y\nsea;sun\nsun\n[]\n", cells, kind="multilabel") == 1


def test_tags_with_spaces_between_them(line, metric):
    spaced = TAGS.replace(";", " ")
    with pytest.raises(MeritnetError, match="--separator"):
        line(spaced, TAGS, kind="multilabel")
    assert "--separator" in line(TAGS, spaced, kind="multilabel")["reason"]
    assert metric("micro_f1", spaced, spaced.replace("sea sun", "sun sea"), separator=" ") == 1


@pytest.mark.parametrize(
    "predictions",
    [
        "id,y\na,sea;sun;fog;ice\nb,sun;fog;Fog\nc,sea\n",
        "id,sea,sun,fog,ice\na,1,1,1,1\nb,0,1,1,0\nc,1,0,0,0\n",
        [["sea", "sun", "fog", "ice"], ["sun", "fog"], ["sea"]],
    ],
)
def test_a_tag_that_does_not_exist_is_a_false_one(line, predictions):
    assert line(TAGS, predictions, kind="multilabel")["metrics"] == pytest.approx(
        {"micro_f1": 8 / 11, "macro_f1": 4 / (4 + 3 / 2), "hamming": 3 / 6, "exact_match": 1 / 3}
    )


def test_a_surplus_column_is_not_taken_for_unknown_tags(line):
    assert "shape" in line(TAGS, np.ones((3, 3), int), kind="multilabel")["reason"]


GAP = [math.nan] * 2


@pytest.mark.parametrize(
    ("form", "cells", "values"),
    [
        ({}, "prediction\na,1.5\nb,\nc,NA", [1.5, *GAP, math.nan]),
        ({"classes": [1, "none"]}, "prediction\na,1\nb,none\nc,NA", ["1", "none", None, None]),
        ({"type": "text"}, "prediction\na,NA\nb,\nc,x", ["NA", "", "x", None]),
        ({"type": "tags", "classes": ["u", "v"]}, "prediction\na,v\nb,\nc,NaN", [[0, 1], [0, 0], GAP, GAP]),
        ({"quantiles": [0.1, 0.9]}, "0.1,0.9\na,1,2\nb,1,\nc,,", [[1, 2], GAP, GAP, GAP]),
        ({"quantiles": [0.1, 0.9]}, "prediction\na,[1 2]\nb,[nan nan]\nc,", [[1, 2], GAP, GAP, GAP]),
        ({"type": "probabilities", "classes": ["u", "v"]}, "v\na,1\nb,\nc,0", [[0, 1], GAP, [1, 0], GAP]),
    ],
)
def test_empty_cells_and_absent_rows_are_gaps(tmp_path, form, cells, values):
    (tmp_path / "p.csv").write_text(f"id,{cells}\n")
    file = read_predictions(tmp_path / "p.csv", ReadOptions(), Wanted(AnswerForm(**form), ["id"]))
    np.testing.assert_equal(file.at(np.array([0, 1, 2, -1])).values.tolist(), values)


def test_the_confidence_follows_its_row(tmp_path, line):
    pl.DataFrame({"id": [1, 2], "Confidence": [-4.5, None], "out": [1, 2]}).write_csv(tmp_path / "p.csv")
    file = read_predictions(tmp_path / "p.csv", ReadOptions(), Wanted(AnswerForm(), ["id"]))
    np.testing.assert_equal(file.at(np.array([1, -1, 0])).confidence, [*GAP, -4.5])
    assert "'confidence'" in line(NUMBERS, "id,y,confidence\na,1,high\nb,2,low\n")["reason"]
    assert "needs a column" in line(NUMBERS, "id,confidence\na,1\nb,2\n")["reason"]


@pytest.mark.parametrize(
    "predictions",
    [
        "id,y\nd,dog\nb,dog\na,cat\n",
        "id,y\na,cat\nb,dog\nc,\nd,dog\n",
        "prediction\ncat\ndog\n\ndog\n",
        'prediction\ncat\ndog\n""\ndog\n',
        ["cat", "dog", None, "dog"],
        pd.Series(["cat", "dog", math.nan, "dog"]),
    ],
)
def test_a_gap_is_a_wrong_class(line, predictions):
    found = line(CLASSES, predictions)
    assert (found["metrics"]["accuracy"], found["answered"], found["answered_metrics"]["accuracy"]) == (
        0.75,
        0.75,
        1,
    )


def test_an_empty_last_line_does_not_hide_a_lacking_row(line):
    assert "3 predictions for 4 rows" in line(CLASSES, "prediction\ncat\ncat\ndog\n\n")["reason"]


@pytest.mark.parametrize(
    ("truth", "kind", "predictions"),
    [
        (NUMBERS, "regression", [1, None]),
        (NUMBERS, "regression", np.ma.array([1, 2], mask=[False, True])),
        (NUMBERS, "quantiles", [[0, 1, 2], None]),
        (NUMBERS, "quantiles", [[0, 1, 2], [None] * 3]),
        (NUMBERS, "quantiles", "id,q,value\na,0.1,0\na,0.5,1\na,0.9,2\nb,0.5,2\n"),
        (BINARY, "probability", [0.2, None]),
        (BINARY, "text", ["", None]),
        (BINARY, "text", "id,y\na,\n"),
        (BINARY, "multilabel", [[], None]),
        (BINARY, "multilabel", [[0, 1], None]),
        (BINARY, "multilabel", np.array([[0, 1], GAP])),
        (BINARY, "multilabel", "id,y\na,no;fog\n"),
    ],
)
def test_every_kind_may_leave_a_row_out(line, truth, kind, predictions):
    assert line(truth, predictions, kind=kind)["answered"] == 0.5


def dated(column, dates, values=(1.5, 2.5, 3.5), name="y"):
    return f"{column},{name}\n" + "".join(
        f"{date},{value}\n" for date, value in zip(dates, values, strict=True)
    )


HOURS = [f"2030-01-05 0{hour}:00:00" for hour in range(3)]
DAYS = ["2030-01-02", "2030-02-01", "2030-01-13"]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (HOURS, [f"2030-01-05T0{hour}:00" for hour in range(3)]),
        (HOURS, [f"{hour}+00:00" for hour in HOURS]),
        ([f"{hour}Z" for hour in HOURS], [f"2030-01-05T0{hour}:00+01:00" for hour in (1, 2, 3)]),
        (DAYS, ["02.01.2030", "01.02.2030", "13.01.2030"]),
        (["01/02/2030", "02/01/2030", "01/13/2030"], ["02/01/2030", "01/02/2030", "13/01/2030"]),
    ],
)
def test_dates_go_by_their_values(line, metric, ours, theirs):
    assert metric("mae", dated("id", ours), dated("id", theirs[::-1], (3.5, 2.5, 1.5))) == 0
    assert metric("mae", dated("day", ours), dated("day", theirs, name="prediction")) == 0
    assert (
        "another order" in line(dated("day", ours), dated("day", theirs[::-1], name="prediction"))["reason"]
    )


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (DAYS, ["1/2/2030", "2/1/2030", "1/3/2030"]),
        (HOURS, [f"{hour}+01:00" for hour in HOURS]),
        (HOURS, ["2030-01-05T00:00", "2030-01-05T01:00", "total"]),
    ],
)
def test_dates_that_are_in_doubt_are_refused(line, ours, theirs):
    assert "in the same way" in line(dated("id", ours), dated("id", theirs))["reason"]


def test_one_result_file_as_the_truth_of_another(line, metric):
    truth, other = "id,y,response\na,cat,cat\nb,dog,cat\n", "id,y,response\nb,dog,cat\na,cat,dog\n"
    assert "--prediction" in line(truth, other)["reason"]
    assert metric("accuracy", truth, other, prediction="response") == 0
    assert metric("accuracy", truth, other.replace("b,dog", "b,cat")) == 0.5


@pytest.mark.parametrize(
    "unnamed",
    [
        np.array([[0.9, 0.1], [0.3, 0.7]]),
        'id,prediction\na,"[0.9, 0.1]"\nb,"[0.3, 0.7]"\n',
        "0.9,0.1\n0.3,0.7\n",
    ],
)
def test_unnamed_probabilities_need_an_order_where_it_is_in_doubt(line, metric, unnamed):
    truth = "id,y\na,Normal\nb,attack\n"
    assert "--classes" in line(truth, unnamed, kind="probability")["reason"]
    assert metric("brier", truth, unnamed, kind="probability", classes=["Normal", "attack"]) == 0.05
    assert metric("brier", BINARY, unnamed, kind="probability") == 0.05


@pytest.mark.parametrize(("name", "positive"), [("prob_0", "yes"), ("p0", "no"), ("proba_1", "no")])
def test_a_lone_probability_of_a_numbered_class_is_refused(line, metric, name, positive):
    assert (
        "for its class" in line(BINARY, {name: [0.9, 0.3]}, kind="probability", positive=positive)["reason"]
    )
    assert metric("brier", BINARY, {"prob_1": [0.1, 0.7]}, kind="probability") == 0.05


def test_a_long_file_may_have_point_forecasts_too(metric):
    rows = (
        "a,point,NA,9\na,quantile,0.1,0\na,quantile,0.9,2\nb,point,,9\nb,quantile,0.1,1\nb,quantile,0.9,3\n"
    )
    file = f"id,type,quantile,value\n{rows}"
    assert metric("pinball", NUMBERS, file, kind="quantiles", quantiles=[0.1, 0.9]) == 0.1
