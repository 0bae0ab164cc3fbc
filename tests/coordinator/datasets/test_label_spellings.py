"""Labels that look like numbers or like a missing value."""

import asyncio

import numpy as np
import pytest

from meritnet.coordinator import score
from meritnet.node import try_model
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.classes import UNKNOWN, TagIndex
from tests.support.data import append, write_csv

CODES = ["7", "007", "1.1", "1.10", *map(str, range(10, 45)), "7;007"]
WORDS = [*CODES[:-1], "not sure"]
MOSTLY_NUMBERS = pytest.mark.parametrize(("kind", "labels"), [("multilabel", CODES), ("text", WORDS)])


def write(path, labels, rows=400):
    write_csv(path, ["x", "y"], [(x, labels[x % len(labels)]) for x in range(rows)])
    return path


def model_of(labels, **changes):
    return lambda batch: [changes.get(one := labels[x % len(labels)], one) for x in batch["x"]]


@MOSTLY_NUMBERS
def test_a_trial_reads_labels_as_written(tmp_path, kind, labels):
    model = model_of(labels, **{"007": "7"})
    trial = asyncio.run(try_model(model, write(tmp_path / "d.csv", labels), label="y", kind=kind))
    assert trial["metrics"]["exact_match"] == pytest.approx(39 / 40)


@MOSTLY_NUMBERS
def test_a_round_reads_labels_as_written(network, tmp_path, kind, labels):
    write(tmp_path / "data.csv", labels)
    net = network(folder=tmp_path, drop=[], rows="all", kind=kind)
    net.node("a", model_of(labels, **{"007": "7"}))
    net.run_for(10)
    assert net.results[0]["nodes"][0]["metrics"]["exact_match"] == pytest.approx(39 / 40)


@pytest.mark.parametrize("keys", [{}, {"classes": ["7", "007", "1.1", "1.10"]}])
def test_tags_that_spell_one_number_differ(keys):
    truth, swapped = {"y": ["7", "007", "1.1", "1.10"]}, ["007", "7", "1.10", "1.1"]
    lines = score(truth, {"same": truth["y"], "swapped": swapped}, label="y", kind="multilabel", **keys)[
        "nodes"
    ]
    assert {line["name"]: line["metrics"]["micro_f1"] for line in lines} == {"same": 1, "swapped": 0}


def test_a_label_may_not_spell_a_listed_tag_in_another_way():
    with pytest.raises(UsageError, match="'007' has a tag that is not among"):
        score({"y": ["7", "007"]}, {"a": ["7", "7"]}, label="y", kind="multilabel", classes=["7", "8"])


def test_classes_still_count_by_their_value():
    with pytest.raises(UsageError, match="one class twice"):
        score({"y": [1, 2]}, {"a": [1, 2]}, label="y", classes=["1", "1.0", "2"])


def test_a_number_from_a_model_is_the_tag_of_that_value():
    index = TagIndex(["007", "7", "1.10", "Art", 2])
    tags = [7, np.float64(7), "007", "07", 1.1, "1.1", " art", "2", 2.0]
    assert list(map(index.code, tags)) == [1, 1, 0, UNKNOWN, 2, UNKNOWN, 3, 4, 4]


@pytest.mark.parametrize(
    ("labels", "keys", "old", "new"),
    [
        (["7", "7", "007", "8"], {"kind": "multilabel"}, ["7", "8"], ["007", "7", "8"]),
        (["1", "2", "2", "none"], {"classes": [1, 2, "none"]}, [1, 2, "none"], [1, 2, "none"]),
    ],
)
def test_a_task_keeps_the_labels_that_it_began_with(network, tmp_path, monkeypatch, labels, keys, old, new):
    def run(folder, version):
        folder.mkdir()
        write(folder / "data.csv", labels)
        task = {"drop": [], "rows": "all", **keys}
        with monkeypatch.context() as patch:
            patch.setattr("meritnet.coordinator.datasets.dataset.READER_VERSION", version)
            net = network(folder=folder, **task)
            batches = net.node("a", model_of(labels, **{"007": "7"})).batches
            net.run_for(10)
        append(folder / "data.csv", "".join(f"{x},{labels[x % 4]}\n" for x in range(400, 800)))
        net.restart(task)
        net.run_for(10)
        first, second = net.results
        assert min(batches[1]["x"]) == 400 and first["rows"] == second["rows"]
        assert first["nodes"][0]["metrics"] == second["nodes"][0]["metrics"]
        return list(batches[1].classes), second["rows"]

    assert run(tmp_path / "old", 2) == (old, 300 if "none" in labels else 400)
    assert run(tmp_path / "new", 3) == (new, 400)


@pytest.mark.parametrize(
    "others", [["mild", "severe"], ["1", "2"], list(map(str, range(39))), ["true", "false"]]
)
def test_a_listed_class_is_never_missing(tmp_path, caplog, others):
    labels = ["None", *others] * 3
    write_csv(tmp_path / "d.csv", ["x", "y"], [(x or "None", label) for x, label in enumerate(labels)])
    write_csv(tmp_path / "p.csv", ["prediction"], [[label] for label in labels])
    with caplog.at_level("INFO"):
        result = score(tmp_path / "d.csv", [tmp_path / "p.csv"], label="y", classes=["none", *others])
    assert (result["rows"], result["nodes"][0]["metrics"]["accuracy"]) == (len(labels), 1)
    assert "missing" not in caplog.text


@pytest.mark.parametrize(("labels", "accuracy"), [(["mild", "none"], 1), (["mild", "severe"], 0.5)])
def test_a_predicted_none_is_a_class_or_a_gap_and_no_note_says_otherwise(tmp_path, caplog, labels, accuracy):
    write_csv(tmp_path / "p.csv", ["prediction"], [["mild"], ["none"]])
    with caplog.at_level("INFO"):
        [line] = score({"y": labels}, [tmp_path / "p.csv"], label="y")["nodes"]
    assert line["metrics"]["accuracy"] == accuracy
    assert "read as" not in caplog.text
