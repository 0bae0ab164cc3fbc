"""What `init`, `score` and `node --try` make of files that need a setting or a note."""

import json
import tomllib

import pandas as pd
import pytest

from tests.support.data import TASK, write_config, write_csv


@pytest.fixture
def score(meritnet, tmp_path):
    def score(truth, predictions, *options):
        (tmp_path / "truth.csv").write_text(truth)
        (tmp_path / "p.csv").write_text(predictions)
        return meritnet("score", "truth.csv", "p.csv", "--label", "y", "--json", *options)

    return score


def metrics(ran):
    return ran.record["nodes"][0]["metrics"]


@pytest.mark.parametrize("names", [("1", "2", "3"), ("a", "b", "c"), ("17", "4", "9")])
def test_row_names_join_the_files(score, names):
    a, b, c = names
    ran = score(f",x,y\n{a},5,1.5\n{b},6,2.5\n{c},7,9.5\n", f",prediction\n{c},9.5\n{b},2.5\n{a},1.5\n")
    assert metrics(ran)["mae"] == 0


def test_a_new_frame_of_predictions_for_shuffled_rows_goes_by_position(score):
    ran = score(",x,y\n2,5,1.5\n0,6,2.5\n1,7,9.5\n", ",prediction\n0,1.5\n1,2.5\n2,9.5\n")
    assert metrics(ran)["mae"] == 0 and "joined by position" in ran.err


def test_ids_with_decimal_zeros_are_joined(score):
    assert metrics(score("id,y\n1461,1.5\n1462,2.5\n", "id,y\n1462.0,2.5\n1461.0,1.5\n"))["mae"] == 0


def test_classes_that_differ_only_in_case(score):
    files = "y\nhid\nhId\nhad\nhAd\n", "y\nhid\nhid\nhad\nhad\n"
    merged = score(*files)
    assert all(word in merged.err for word in ("'hid'", "'hId'", "'hAd'", "--classes"))
    assert metrics(score(*files, "--classes", "hid,hId,had,hAd"))["accuracy"] == 0.5


def test_classes_in_single_quotes_are_named_as_the_cause(score):
    ran = score("x,y\n1,'-1'\n2,'1'\n", "y\n-1\n1\n")
    assert "classes have quotes around them" in ran.record["nodes"][0]["reason"]


def test_class_indices_get_a_hint(score, meritnet, tmp_path):
    assert "class indices" in score("x,y\n0,1\n1,2\n2,3\n", "y\n0\n1\n2\n").err
    (tmp_path / "indices.py").write_text("def predict(batch):\n    return batch['x']\n")
    assert "class indices" in meritnet("node", "indices.py", "--try", "truth.csv", "--label", "y").err


def test_a_nested_column_can_be_dropped_and_does_not_matter_to_score(meritnet, tmp_path):
    rows = [{"x": x, "meta": {"a": [x]}, "y": "ab"[x % 2]} for x in range(50)]
    (tmp_path / "d.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert "drop" in meritnet("init", "d.jsonl", "--label", "y").err
    assert meritnet("init", "d.jsonl", "--label", "y", "--drop", "meta").status == 0
    assert meritnet("coordinator", "meritnet.toml", "--check").status == 0
    assert metrics(meritnet("score", "d.jsonl", "d.jsonl", "--label", "y", "--json"))["accuracy"] == 1


def test_serial_dates_in_the_time_column_get_a_note(meritnet, tmp_path):
    write_csv(tmp_path / "data.csv", ["day", "y", "z"], [(46400 + x // 40, x + 0.5, 0) for x in range(400)])
    write_config(tmp_path, TASK | {"time": "day", "rows": None})
    assert (
        "Excel's serial number for the date 2027-01-13"
        in meritnet("coordinator", "meritnet.toml", "--check").out
    )


@pytest.mark.parametrize("equal", [250, 450])
def test_the_holdout_has_the_share_that_was_asked_for(meritnet, tmp_path, equal):
    write_csv(tmp_path / "d.csv", ["x", "y"], [(max(x, equal), x % 2) for x in range(1000)])
    ran = meritnet("init", "d.csv", "--label", "y", "--holdout", 0.7)
    assert len(pd.read_csv(tmp_path / "d-holdout.csv")) == 700 and "and not 70%" not in ran.out


def test_a_holdout_of_another_share_says_why(meritnet, tmp_path):
    write_csv(tmp_path / "d.csv", ["x", "y"], [(x, x % 2 if x < 500 else "") for x in range(1000)])
    ran = meritnet("init", "d.csv", "--label", "y", "--holdout", 0.7)
    assert "85% and not 70%, because rows without a label are all held out" in ran.out


def test_the_training_file_is_offered_as_public_data_only_once_it_is_uncommented(meritnet, tmp_path):
    write_csv(tmp_path / "d.csv", ["x", "y"], [(x, x % 2) for x in range(1000)])
    meritnet("init", "d.csv", "--label", "y", "--holdout", 0.5)
    config = tmp_path / "meritnet.toml"
    assert "public_data" not in tomllib.loads(config.read_text())["task"][0]
    config.write_text(config.read_text().replace("# public_data", "public_data"))
    ran = meritnet("coordinator", config, "--check")
    assert ran.status == 0 and "d-train.csv" in ran.out
