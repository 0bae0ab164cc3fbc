import pandas as pd
import pytest

from tests.support.data import by_name, write_csv

TRUTH = [(f"{row:03}", "ab"[row % 2]) for row in range(100)]


@pytest.fixture(autouse=True)
def truth(tmp_path):
    write_csv(
        tmp_path / "truth.csv",
        ["key", "notes", "y"],
        [(key, "12x" if key == "005" else 1, y) for key, y in TRUTH],
    )


def test_files_are_joined_by_id_or_position_and_bad_ones_come_last(meritnet, tmp_path):
    files = {
        "shuffled": (["Y", "key"], [(y.upper(), key) for key, y in reversed(TRUTH)]),
        "in_order": (["prediction"], [["a" if row < 20 else y] for row, (_, y) in enumerate(TRUTH)]),
        "only": (["key", "guess"], [(key, "a") for key, _ in TRUTH]),
        "twice": (["key", "y"], [*TRUTH, TRUTH[3]]),
        "unpadded": (["key", "y"], [("7" if key == "007" else key, y) for key, y in TRUTH]),
        "short": (["y"], [["a"]] * 99),
        "wide": (["key", "p", "q"], [(key, 1, 2) for key, _ in TRUTH]),
    }
    paths = [write_csv(tmp_path / f"{name}.csv", *content).name for name, content in files.items()]
    ran = meritnet("score", "truth.csv", *paths, "gone.csv", "--label", "y", "--id", "key", "--json")
    result, lines = ran.record, by_name(ran.record)
    assert (
        ran.status == 1
        and [result[key] for key in ("network", "coordinator", "sequence", "hash")] == [None] * 4
    )
    assert [(line["name"], line["metrics"]["accuracy"]) for line in result["nodes"][:3]] == [
        ("shuffled", 1),
        ("in_order", 0.9),
        ("only", 0.5),
    ]
    merit = lines["in_order"]["round_score"] - 0.3
    assert lines["shuffled"]["payout"] == round(1e6 * 0.7 / (0.7 + merit))
    reasons = {
        "twice": "the id '003' is also on line 5",
        "unpadded": "the id '7' where '007' is wanted",
        "short": "99 predictions for 100 rows",
        "wide": "needs a column 'prediction' or 'y'",
        "gone": "cannot read",
    }
    for name, reason in reasons.items():
        assert lines[name]["status"] == "invalid" and reason in lines[name]["reason"]


def test_a_column_named_id_is_used_and_numbers_may_have_commas(meritnet, tmp_path):
    (tmp_path / "truth.csv").write_text("id,y\n1,1.5\n2,2.5\n3,\n4,4.5\n")
    (tmp_path / "p.csv").write_text("4;4,0\n1;1,5\n2;2,5\n")
    ran = meritnet("score", "truth.csv", "p.csv", "--label", "y", "--json")
    assert (ran.status, ran.record["rows"], ran.record["nodes"][0]["metrics"]["mae"]) == (
        0,
        3,
        pytest.approx(0.5 / 3),
    )


def test_positive_and_a_table_for_people(meritnet, tmp_path):
    write_csv(tmp_path / "all-a.csv", ["y"], [["a"]] * 100)
    row = meritnet("score", "truth.csv", "all-a.csv", "--label", "y", "--positive", "A").out.splitlines()[2]
    assert row.split()[:5] == ["all-a", "0.500", "0.500", "1.000", "0.667"]
    refused = meritnet("score", "truth.csv", "all-a.csv", "--label", "y", "--average", "mean")
    assert refused.status == 2 and "--average must be" in refused.err


def test_a_shuffled_file_is_never_joined_by_position(meritnet, tmp_path):
    write_csv(tmp_path / "p.csv", ["Key no.", "prediction"], reversed(TRUTH))
    ran = meritnet("score", "truth.csv", "p.csv", "--label", "y", "--json")
    assert "in another order" in ran.record["nodes"][0]["reason"]


@pytest.mark.parametrize("index", [True, False])
def test_pandas_default_headers(meritnet, tmp_path, index):
    write_csv(tmp_path / "truth.csv", ["y"], [[row % 2] for row in range(9)])
    pd.Series([row % 2 for row in range(9)]).to_csv(tmp_path / "p.csv", index=index)
    assert (
        meritnet("score", "truth.csv", "p.csv", "--label", "y", "--json").record["nodes"][0]["metrics"][
            "accuracy"
        ]
        == 1
    )


@pytest.mark.parametrize("names", [["a", "b", "c", "d", "none"], [1, 2, 3, 4, 99]])
def test_the_consensus_can_answer_a_class_that_the_few_labels_lack(meritnet, tmp_path, names):
    *_, unseen, none = names
    labels = names[:2] * 10 + names[2:3]
    write_csv(tmp_path / "truth.csv", ["id", "y"], enumerate([*labels, "", "", ""]))
    for name in ("one.csv", "two.csv"):
        write_csv(tmp_path / name, ["id", "y"], enumerate([none, *labels[1:], unseen, none, ""]))
    meritnet("score", "truth.csv", "one.csv", "two.csv", "--label", "y", "--consensus", "out.csv")
    lines = (tmp_path / "out.csv").read_text().split()
    assert [line.split(",")[1] for line in lines[1:]] == [str(unseen), "", ""]


def test_consensus_answers_the_unlabelled_rows(meritnet, tmp_path):
    write_csv(
        tmp_path / "truth.csv",
        ["id", "y"],
        [(key, y if row < 97 else "") for row, (key, y) in enumerate(TRUTH)],
    )
    write_csv(tmp_path / "good.csv", ["id", "y"], reversed(TRUTH))
    write_csv(tmp_path / "bad.csv", ["y"], [["=1+1"]] * 50 + [["a"]] * 50)
    ran = meritnet(
        "score", "truth.csv", "good.csv", "bad.csv", "--label", "y", "--consensus", "out.csv", "--json"
    )
    assert (ran.record["rows"], ran.record["consensus"]["voters"]) == (97, 1)
    assert (tmp_path / "out.csv").read_text().split() == [
        "id,answer,agreement,agreed,confidence",
        "097,b,1.0,true,0.989899",  # 97 right rows prove no more than 98 of 99
        "098,a,1.0,true,0.989899",
        "099,b,1.0,true,0.989899",
    ]
