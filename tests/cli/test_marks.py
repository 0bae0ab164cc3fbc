"""Spans and boxes, from a user's file to nodes and customers."""

import json
import tomllib

import polars as pl
import pytest

from meritnet.cli.customer_files import read_rows
from meritnet.cli.options import ReadingOptions
from tests.coordinator.scoring.kinds.test_mark_references import evaluate_with_coco
from tests.support.data import TASK, write_config, write_csv
from tests.support.marks import box
from tests.support.requests import OPEN, warmed_up

NAMES = ["Zoë", "Ada", "李雷", "Bo"]
STARTS = ["👩‍🔬 ", "  ", "Hi,\r\n", "🇸🇪\t", "So ", "\r\n😀 "]


def row(number):
    start, name = STARTS[number % 6] + "very " * (number % 11), NAMES[number % 4]
    return {"text": f"{start}{name} came at {number} ", "y": [[len(start), len(start + name), "person"]]}


def find_names(batch):
    found = ([(text.find(name), name) for name in NAMES if name in text] for text in batch["text"])
    return [[{"start": at, "end": at + len(name), "label": "PERSON"} for at, name in own] for own in found]


def write_rows(path, rows):
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(one) + "\n" for one in rows))
    else:
        frame = pl.DataFrame([one | {"y": json.dumps(one["y"])} for one in rows])
        (frame.write_parquet if path.suffix == ".parquet" else frame.write_csv)(path)


@pytest.mark.parametrize("file", ["d.csv", "d.jsonl", "d.parquet"])
def test_no_text_moves_under_its_offsets_in_a_round_or_a_request(network, tmp_path, file):
    write_rows(tmp_path / file, list(map(row, range(200))))
    net = warmed_up(
        network(OPEN | {"data": file, "drop": [], "rows": 100}, folder=tmp_path), {"a": find_names}
    )
    assert net.results[0]["nodes"][0]["metrics"]["micro_f1"] == 1
    text = " e\u0301\r\n👋 Ada"
    [[span]] = net.customer().ask(text=[text]).answer.answers
    assert span == {"start": 7, "end": 10, "label": "person"} and text[7:10] == "Ada"
    write_rows(tmp_path / f"asked-{file}", [{"text": text, "y": []}])
    wanted = net.setup.tasks["t"].requests.columns
    assert read_rows(tmp_path / f"asked-{file}", wanted, "t", ReadingOptions())[1]["text"].tolist() == [text]


def test_boxes_without_scores_rank_in_the_order_of_the_file(meritnet, tmp_path):
    labels = [[box(50 * x, 0, 30, 40)] for x in range(40)]
    answers = labels[:25] + labels[:15]
    write_csv(tmp_path / "truth.csv", ["id", "y"], enumerate(map(json.dumps, labels)))
    write_csv(tmp_path / "p.csv", ["id", "prediction"], enumerate(map(json.dumps, answers)))
    [line] = meritnet("score", "truth.csv", "p.csv", "--label", "y", "--json").record["nodes"]
    assert line["metrics"]["map"] == pytest.approx(evaluate_with_coco(labels, answers).stats[0], abs=1e-9)


def test_rows_whose_labels_come_later_keep_their_blanks(network, tmp_path):
    rows = [row(number) | {"key": number} for number in range(200)]
    pl.DataFrame([{"key": one["key"], "text": one["text"]} for one in rows]).write_csv(tmp_path / "d.csv")
    write_csv(tmp_path / "later.csv", ["key", "y"], [(one["key"], json.dumps(one["y"])) for one in rows])
    task = {
        "data": "d.csv",
        "drop": [],
        "id": "key",
        "labels_file": "later.csv",
        "kind": "spans",
        "rows": 100,
    }
    net = network(TASK | task, folder=tmp_path)
    net.node("a", find_names)
    assert net.run_rounds(1)[0]["nodes"][0]["metrics"]["micro_f1"] == 1


def test_init_knows_spans_of_one_class_and_its_starter_finds_them(meritnet, tmp_path):
    write_rows(tmp_path / "d.jsonl", list(map(row, range(200))))
    ran = meritnet("init", "d.jsonl", "--label", "y", "--holdout", 0.5)
    [task] = tomllib.loads((tmp_path / "meritnet.toml").read_text())["task"]
    assert (task["kind"], task["classes"]) == ("spans", ["person"]) and "offsets" not in ran.out + ran.err
    assert meritnet("coordinator", "meritnet.toml", "--check").status == 0
    assert "1.000" in meritnet("node", "model.py", "--try", "d-holdout.csv", "--label", "y").out


def test_offsets_in_utf_16_are_pointed_out(meritnet, tmp_path):
    write_rows(
        tmp_path / "d.jsonl",
        [{"text": f"{'😀' * x} Ada", "y": [[2 * x + 1, 2 * x + 4, "person"]]} for x in range(1, 10)],
    )
    ran = meritnet(
        "coordinator", write_config(tmp_path, TASK | {"data": "d.jsonl", "drop": [], "rows": 9}), "--check"
    )
    assert "9 of 9 spans pass the end of their text" in ran.out + ran.err and "'da'" in ran.out + ran.err


@pytest.mark.parametrize(
    ("label", "problem"),
    [
        ('[[3, 3, "a"]]', "is empty or negative"),
        ('[[0, 3, " "]]', "has no class"),
        ('[[0, 3, "z"]]', "'z' is not one of the classes"),
        ("[[0, 3]]", "has a span that is not"),
        ("Ada", "is not a JSON list of spans"),
    ],
)
def test_a_wrong_label_is_refused_with_its_line(meritnet, tmp_path, label, problem):
    write_csv(
        tmp_path / "data.csv", ["x", "y"], enumerate([*(f'[[0, {end}, "a"]]' for end in (1, 2, 3)), label])
    )
    ran = meritnet(
        "coordinator",
        write_config(tmp_path, TASK | {"drop": [], "kind": "spans", "classes": ["a"]}),
        "--check",
    )
    assert ran.status == 2 and "line 5" in ran.err and problem in ran.err


def test_a_column_that_repeats_the_boxes_is_refused(meritnet, tmp_path):
    labels = [[box(x, 2.5, 30, 40)] for x in range(60)]
    write_csv(
        tmp_path / "data.csv", ["x", "copy", "y"], [(x, one, json.dumps(one)) for x, one in enumerate(labels)]
    )
    ran = meritnet("coordinator", write_config(tmp_path, TASK | {"drop": []}), "--check")
    assert ran.status == 2 and "'copy' contains the label" in ran.err


def test_other_kinds_still_need_two_classes(meritnet, tmp_path):
    write_csv(tmp_path / "data.csv", ["x", "y"], [(x, "a") for x in range(60)])
    ran = meritnet("coordinator", write_config(tmp_path, TASK | {"drop": [], "classes": ["a"]}), "--check")
    assert ran.status == 2 and "must be 2 or more different classes" in ran.err
