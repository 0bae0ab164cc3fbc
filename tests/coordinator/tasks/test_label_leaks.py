"""Labels reach nodes neither as the names of classes nor inside a feature."""

import json
import tomllib

import numpy as np
import pytest

from meritnet.coordinator.tasks import label_leaks
from meritnet.protocol.errors import UsageError
from tests.support.data import append, write_config, write_csv

TASK = {"name": "t", "data": "data.csv", "label": "y"}
SECRETS = {
    "sentences": lambda x: f"the secret answer is number {x}",
    "words": lambda x: f"secret{x}",
    "each twice": lambda x: f"secret{x // 2}",
    "mostly none": lambda x: "none" if x % 5 else f"secret{x}",
    "spans": lambda x: json.dumps([[x % 7, x % 7 + 3, "secret"], [x % 5, 12, "LOC"]]),
    "tuples": lambda x: repr([(x % 7, x % 9 + 7, "secret")]),
    "objects": lambda x: json.dumps([{"start": x % 9, "end": x % 8 + 9, "label": "secret"}]),
    "JSON": lambda x: json.dumps({"secret": x, "b": 1}),
    "names": lambda x: json.dumps([f"secret{x}", "Paris"]),
}


def check(meritnet, tmp_path, **keys):
    return meritnet("coordinator", write_config(tmp_path, TASK | keys), "--check")


@pytest.mark.parametrize("label", SECRETS.values(), ids=SECRETS)
def test_single_rows_labels_never_become_classes(meritnet, tmp_path, label):
    write_csv(tmp_path / "data.csv", ["x", "y"], [(x, label(x)) for x in range(80)])
    are_spans = label in map(SECRETS.get, ("spans", "tuples", "objects"))  # and are known as such
    for kind in [None] * (not are_spans) + ["classification", "probability", "multilabel"]:
        ran = check(meritnet, tmp_path, kind=kind, separator="," if kind == "multilabel" else None)
        assert ran.status == 2 and "would be sent to the nodes" in ran.err
    assert meritnet("init", "data.csv", "--label", "y", "--kind", "multilabel", "--holdout", 0.5).status == 2
    ran = meritnet("init", "data.csv", "--label", "y", "--out", "own.toml")
    own = "spans" if are_spans else "text"
    assert ran.status == 2 or tomllib.loads((tmp_path / "own.toml").read_text())["task"][0]["kind"] == own
    assert check(meritnet, tmp_path, kind="text").status == 0


def test_sentences_that_repeat_are_classes_only_on_purpose(meritnet, tmp_path):
    write_csv(tmp_path / "data.csv", ["x", "y"], [(x, SECRETS["sentences"](x % 40)) for x in range(400)])
    assert check(meritnet, tmp_path).status == 2
    assert check(meritnet, tmp_path, kind="classification").status == 0


def test_listed_classes_and_a_long_tail_are_allowed(meritnet, tmp_path):
    write_csv(tmp_path / "data.csv", ["x", "y"], [(x, f"c{x}") for x in range(20)])
    assert check(meritnet, tmp_path, classes=[f"c{x}" for x in range(20)]).status == 0
    tail = np.random.default_rng(0).zipf(2, 5000)
    write_csv(tmp_path / "data.csv", ["x", "y"], [(x, f"c{one}") for x, one in enumerate(tail)])
    assert check(meritnet, tmp_path).status == 0


@pytest.mark.parametrize("file", ["data.csv", "later.csv"])
def test_free_text_that_comes_later_is_not_published(network, tmp_path, file, caplog):
    write_csv(tmp_path / "data.csv", ["x", "f", "y"], [(x, x, "ab"[x % 2]) for x in range(2000)])
    write_csv(tmp_path / "later.csv", ["x", "f", "y"], [])
    net = network(folder=tmp_path, drop=[], id="x", labels_file="later.csv", interval=5)
    net.node("a", lambda batch: ["a"] * len(batch))
    net.run_rounds(1)
    append(tmp_path / file, "".join(f"{x},1,{SECRETS['sentences'](x)}\n" for x in range(2000, 2010)))
    net.refresh()
    net.run_rounds(2)
    assert "correct the new labels" in caplog.text
    assert not any(b"secret answer" in packet.payload for packet in net.sent)


def test_a_task_goes_on_with_the_classes_that_a_release_has_sent(network, tmp_path, monkeypatch):
    write_csv(tmp_path / "data.csv", ["x", "y"], [(x, f"secret{x}") for x in range(40)])
    with monkeypatch.context() as patch:
        patch.setattr(label_leaks, "refuse_revealing_classes", lambda *_: None)
        net = network(folder=tmp_path, drop=[], rows=10, interval=5)
        net.node("a", lambda batch: ["secret1"] * len(batch))
        net.run_rounds(1)
    net.restart()
    assert net.run_rounds(1)[0]["round"] == 2
    append(tmp_path / "data.csv", "40,secret40\n")
    with pytest.raises(UsageError, match="would be sent to the nodes"):
        net.restart()


LEAKS = {
    "in some rows": ("text", lambda x: (f"Looking it up gives word{x} here" * (x % 5 < 2), f"word{x}")),
    "words": ("text", lambda x: (f"Looking it up gives word{x} here", f"word{x}")),
    "other case": ("text", lambda x: (f"So: **NEW  YORK{x}**.", f"New York{x}")),
    "a copy": ("text", lambda x: (f"word{x}", f"word{x}")),
    "most rows": ("text", lambda x: (f"It is word{x}" if x % 3 else "No idea", f"word{x}")),
    "one accepted text": ("text", lambda x: (f"It is word{x}", json.dumps(["other", f"word{x}"]))),
    "no spaces": ("text", lambda x: (f"答案是{chr(0x4E00 + x)}山了", f"{chr(0x4E00 + x)}山")),
    "classes": ("classification", lambda x: (f"So the answer is ({'ABCD'[x % 4]})", "ABCD"[x % 4])),
    "probabilities": ("probability", lambda x: (f"I would say {['no', 'yes'][x % 2]}", ["no", "yes"][x % 2])),
    "numbers": ("regression", lambda x: (f"Add them up. #### {x * 100:,}", x * 100)),
}


@pytest.mark.parametrize(("kind", "row"), LEAKS.values(), ids=LEAKS)
def test_text_that_contains_the_label_must_be_named(meritnet, tmp_path, kind, row):
    write_csv(tmp_path / "data.csv", ["x", "solution", "y"], [(x, *row(x)) for x in range(100)])
    init = ("init", "data.csv", "--label", "y", "--kind", kind, "--holdout", 0.7, "--out", "run/own.toml")
    for ran in (meritnet(*init), check(meritnet, tmp_path, kind=kind)):
        assert ran.status == 2 and "column 'solution' contains the label" in ran.err
    assert check(meritnet, tmp_path, kind=kind, drop=["solution"]).status == 0
    assert meritnet(*init, "--contains-label", "Solution").status == 0
    assert meritnet("coordinator", "run/own.toml", "--check").status == 0


@pytest.mark.parametrize(
    "row",
    [
        lambda x: (f"Say yes or no to question {x}", ["no", "yes"][x % 2]),
        lambda x: (f"Question {x}? A) this B) that C) both D) none", "ABCD"[x % 4]),
        lambda x: (f"It is word{x}0", f"word{x}"),
    ],
)
def test_a_label_that_is_in_a_text_by_chance_is_allowed(meritnet, tmp_path, row):
    write_csv(tmp_path / "data.csv", ["question", "y"], map(row, range(100)))
    assert check(meritnet, tmp_path, kind="text").status == 0


def test_shared_ids_and_labels_that_come_later_are_looked_at_too(meritnet, tmp_path):
    write_csv(tmp_path / "data.csv", ["id", "x"], [(f"q-word{x}", x) for x in range(100)])
    write_csv(tmp_path / "later.csv", ["id", "y"], [(f"q-word{x}", f"word{x}") for x in range(100)])
    keys = {"kind": "text", "id": "id", "labels_file": "later.csv"}
    assert check(meritnet, tmp_path, **keys).status == 0
    assert "remove `share_ids`" in check(meritnet, tmp_path, **keys, share_ids=True).err
