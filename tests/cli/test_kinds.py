"""Labels and predictions of each kind, in the forms in which people save them."""

import json
import tomllib

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.support.data import TASK, write_config, write_csv, write_task

TAG_LISTS = [["a", "b"], ["b"], [], ["c", "a"]] * 10


@pytest.fixture
def score(meritnet, tmp_path):
    def score(truth, predictions, *options):
        if not truth.startswith("truth."):
            (tmp_path / "truth.csv").write_text(truth)
            truth = "truth.csv"
        (tmp_path / "p.csv").write_text(predictions)
        ran = meritnet(
            "score", truth, "p.csv", "--json", *(["--label", "y"] * ("--label" not in options)), *options
        )
        assert ran.out, ran.err
        [line] = ran.record["nodes"]
        return line["metrics"] or line["reason"]

    return score


@pytest.mark.parametrize(
    "predictions",
    [
        "0,1\n0.9,0.1\n0.3,0.7\n",
        "1,0\n0.1,0.9\n0.7,0.3\n",
        ",0,1\n0,0.9,0.1\n1,0.3,0.7\n",
        "0.9,0.1\n0.3,0.7\n",
        "id,1\nb,0.7\na,0.1\n",
        "id;fraud risk\nb;0,7\na;0,1\n",
        "prediction\n10%\n70%\n",
        "0.1\n0.7\n",
        'prediction\n"[0.9, 0.1]"\n"[0.3, 0.7]"\n',
        '{"prediction": [0.9, 0.1]}\n{"prediction": [0.3, 0.7]}\n',
    ],
)
def test_files_of_probabilities(score, predictions):
    assert score("id,y\na,0\nb,1\n", predictions, "--kind", "probability")["brier"] == pytest.approx(0.05)


@pytest.mark.parametrize("predictions", ["0.1,0.9\n0,2\n1,3\n", "0.90,0.10,id\n3,1,b\n2,0,a\n", "0,2\n1,3\n"])
def test_files_of_quantiles(score, predictions):
    metrics = score("id,y\na,1\nb,2\n", predictions, "--quantiles", "0.1,0.9")
    assert metrics == pytest.approx({"pinball": 0.1, "wis": 0.2, "coverage": 1, "coverage_80": 1})


def test_a_file_of_several_outputs(score):
    assert score("a,b\n1.5,10\n2.5,30\n", "B,A\n10,1.5\n30,2.5\n", "--label", "a", "--label", "b")["mae"] == 0


@pytest.mark.parametrize(
    "save",
    [
        lambda path: pd.DataFrame({"y": TAG_LISTS}).to_csv(path),
        lambda path: pd.DataFrame({"y": list(map(np.array, TAG_LISTS))}).to_csv(path),
        lambda path: pl.DataFrame({"y": TAG_LISTS}).write_ndjson(path),
        lambda path: pl.DataFrame({"y": TAG_LISTS}).write_parquet(path),
        lambda path: write_csv(path, ["x", "y"], [(1, "|".join(tags) or "[]") for tags in TAG_LISTS]),
    ],
)
@pytest.mark.parametrize(
    "predictions",
    ["n,prediction\n" + '1,"B, a"\n2,b\n3,\n4,a;c\n' * 10, "c,b,a\n" + "0,1,1\n0,1,0\n0,0,0\n1,0,1\n" * 10],
)
def test_files_of_tags(score, tmp_path, save, predictions):
    save(tmp_path / "truth.data")
    assert score("truth.data", predictions, "--kind", "multilabel")["exact_match"] == 1


def test_text_labels_are_kept_as_written(score):
    metrics = score("y\n007\n1.50\nNone\n", "y\n7\n1.5\nnone\n", "--kind", "text")
    assert metrics["exact_match"] == pytest.approx(2 / 3)


def test_texts_can_be_compared_as_squad_does(score):
    files = "y\n-5\n3.14\n", "y\n5\n314\n"
    assert score(*files, "--kind", "text")["exact_match"] == 0
    assert score(*files, "--kind", "text", "--normalize", "squad")["exact_match"] == 1


def test_accepted_texts_as_squad_has_them(score, tmp_path):
    answers = [{"text": ["Paris", "in Paris"], "answer_start": [3, 0]}, {"text": [], "answer_start": []}]
    pl.DataFrame({"id": [1, 2], "y": answers}).write_parquet(tmp_path / "truth.parquet")
    assert score("truth.parquet", "id,y\n1,In Paris\n2,\n", "--kind", "text")["exact_match"] == 1


def test_the_paid_metrics_can_be_chosen(meritnet, tmp_path):
    write_csv(tmp_path / "t.csv", ["y", "prediction"], [(0, 0.1), (1, 0.2)])
    write_csv(tmp_path / "p.csv", ["prediction"], [[0.1], [0.2]])
    ran = meritnet(
        "score",
        "t.csv",
        "p.csv",
        "--label",
        "y",
        "--kind",
        "probability",
        "--pay-by",
        "auc=3,brier=1",
        "--json",
    )
    assert ran.record["nodes"][0]["round_score"] == pytest.approx(0.75 + 0.25 * (1 - 0.325 / 0.25))


@pytest.mark.parametrize(
    ("labels", "kind", "said"),
    [
        ([f"answer {n}" for n in range(400)], "text", "sent to the nodes"),
        ([json.dumps([f"answer {n}", f"or {n}"]) for n in range(400)], "text", "sent to the nodes"),
        (list(map(json.dumps, TAG_LISTS)) * 10, "multilabel", "lists of tags"),
        (["a;b", "b", "a", "c;a"] * 100, "multilabel", "lists of tags"),
        (["fraud"] * 8 + ["ok"] * 392, "classification", "--kind probability"),
        (["tabby, tabby cat", "dog"] * 200, "classification", "2 classes"),
    ],
)
def test_init_suggests_a_kind(meritnet, tmp_path, labels, kind, said):
    write_csv(tmp_path / "d.csv", ["x", "y"], [(n * 7919 % 400, label) for n, label in enumerate(labels)])
    assert said in meritnet("init", "d.csv", "--label", "y").out
    assert tomllib.loads((tmp_path / "meritnet.toml").read_text())["task"][0]["kind"] == kind


def test_init_makes_the_rare_class_the_positive_one(meritnet, tmp_path):
    write_csv(tmp_path / "d.csv", ["x", "y"], [(n, "ok" if n % 20 else "fraud") for n in range(400)])
    meritnet("init", "d.csv", "--label", "y", "--kind", "probability")
    assert tomllib.loads((tmp_path / "meritnet.toml").read_text())["task"][0]["positive"] == "fraud"


PRIVATE = {"private_scores": {"epsilon": 5}}


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"kind": "text", **PRIVATE}, "private scores do not cover the kind text"),
        ({"kind": "multilabel", "classes": [0, 1], **PRIVATE}, "do not cover the kind multilabel"),
        ({"quantiles": [0.5], **PRIVATE}, "do not cover the kind quantiles"),
        ({"label": ["y", "z"], **PRIVATE}, "do not cover several labels"),
        ({"loss": "c.py:f", "classes": [0, 1], **PRIVATE}, "`loss` cannot go with private scores"),
        ({"kind": "probability", "classes": [0, 1], "pay_by": {"auc": 1}, **PRIVATE}, "measure only brier"),
        ({"kind": "text", "label": ["y", "z"]}, "takes one column"),
        ({"kind": "probability", "baseline": "z", "label": "y"}, "takes no `baseline`"),
        ({"kind": "text", "label": None}, "cannot score each other"),
        ({"quantiles": [0.9, 0.1]}, "rising numbers between 0 and 1"),
        ({"kind": "regression", "quantiles": [0.5]}, "is not for the kind regression"),
        ({"label": ["y", "Y"]}, "different columns"),
        ({"pay_by": {"loss": 1}}, "names 'loss'"),
    ],
)
def test_settings_that_cannot_work_are_refused_with_the_reason(meritnet, tmp_path, keys, said):
    write_task(tmp_path / "data.csv")
    write_config(tmp_path, TASK | keys)
    ran = meritnet("coordinator", "meritnet.toml", "--check")
    assert ran.status == 2 and said in ran.err
