"""What nodes get and give in live rounds of the kinds with larger answers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meritnet.coordinator.config.schema import PrivateScores
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.privacy.scores import plan_private
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.kinds.parts.answers import InvalidAnswer
from meritnet.coordinator.scoring.private import noise_model
from meritnet.node.models.predictions import read_predictions
from meritnet.protocol.errors import UsageError
from tests.support.data import TASK, by_name, write_config, write_csv


def test_no_text_label_reaches_a_node(network, tmp_path):
    write_csv(tmp_path / "data.csv", ["x", "y", "z"], [(x, f"secret{x}", 0) for x in range(600)])
    net = network(folder=tmp_path, kind="text", rows=300)
    node = net.node("a", lambda batch: [""] * len(batch))
    assert net.run_rounds(2)[1]["nodes"][0]["status"] == "scored" and node.batches[0].classes is None
    sent = b"".join(packet.payload for packet in net.sent) + net.coordinator.responder.catalogue().content
    assert b"secret" not in sent


@pytest.mark.parametrize(
    "form",
    [
        lambda p: p,
        lambda p: p[:, None],
        lambda p: np.column_stack([1 - p, p]).astype(np.float32),
        lambda p: pd.DataFrame({"1": p, "0": 1 - p}),
        lambda p: pd.DataFrame(p),
        lambda p: pl.DataFrame({"a": 1 - p, "b": p}),
        lambda p: [{1: one, 0: 1 - one} for one in p],
    ],
)
def test_the_forms_of_probabilities(network, form):
    net = network(kind="probability")
    net.node("a", lambda batch: form(0.25 + 0.5 * (batch["x"] % 2)))
    assert net.run_rounds(1)[0]["nodes"][0]["metrics"]["brier"] == 0.0625


@pytest.mark.parametrize(
    "form",
    [
        lambda rows: rows,
        lambda rows: [set(tags) for tags in rows],
        lambda rows: pd.Series([",".join(tags).upper() for tags in rows]),
        lambda rows: [[int(name in tags) for name in ("even", "third")] for tags in rows],
        lambda rows: pd.DataFrame({name: [name in tags for tags in rows] for name in ("third", "even")}),
    ],
)
def test_the_forms_of_tags(network, tmp_path, form):
    def tags(x):
        return ["even"] * int(x % 2 == 0) + ["third"] * int(x % 3 == 0)

    write_csv(tmp_path / "data.csv", ["x", "y", "z"], [(x, tags(x), 0) for x in range(200)])
    net = network(folder=tmp_path, kind="multilabel")
    net.node("a", lambda batch: form(list(map(tags, batch["x"]))))
    assert net.run_rounds(1)[0]["nodes"][0]["round_score"] == 1


@pytest.mark.parametrize(
    "form",
    [
        lambda even: [["even" if one else "odd", "fog", "ice"] for one in even],
        lambda even: pd.DataFrame({"fog": 1, "even": even, "odd": ~even, "ice": True, "age": 7}),
    ],
)
def test_unknown_tags_are_false_ones_in_a_round(network, tmp_path, form):
    write_csv(tmp_path / "data.csv", ["x", "y", "z"], [(x, ["even", "odd"][x % 2], 0) for x in range(200)])
    net = network(folder=tmp_path, kind="multilabel")
    net.node("a", lambda batch: form(batch["x"] % 2 == 0))
    metrics = net.run_rounds(1)[0]["nodes"][0]["metrics"]
    assert metrics.pop("macro_f1") == pytest.approx(0.5, abs=0.01)  # if the two tags are about as common
    assert metrics == {"micro_f1": 0.5, "hamming": 1, "exact_match": 0}


def test_earlier_rules_know_no_count_of_unknown_tags():
    kind = kind_of(Rules(version=2, kind="multilabel", classes=["a", "b"], pay_by={"micro_f1": 1}))
    assert read_predictions([["a", "fog"]], 1, kind.form, kind.form.shape).values.tolist() == [[1, 0]]
    with pytest.raises(InvalidAnswer, match="shape"):
        kind.answers.read(np.array([[1, 0, -1]]), 1)


def test_a_new_tag_does_not_change_the_meaning_of_a_round_that_waits_for_its_labels(network, tmp_path):
    write_csv(tmp_path / "data.csv", ["x", "w", "z"], [(x, x % 2, 0) for x in range(102)])
    write_csv(tmp_path / "later.csv", ["x", "y"], [(0, "m"), (1, "n")])
    net = network(folder=tmp_path, kind="multilabel", id="x", labels_file="later.csv", rows="all")
    net.node("a", lambda batch: [["mn"[w]] for w in batch["w"]])
    net.run_for(30)
    write_csv(tmp_path / "later.csv", ["x", "y"], [(x, "mn"[x % 2] + "|a" * (x > 50)) for x in range(102)])
    net.refresh()
    assert net.run_rounds(1)[0]["nodes"][0]["metrics"]["exact_match"] == 1


def test_a_task_keeps_its_outputs_and_hides_them_all(network, tmp_path):
    net = network(label=["y", "z"], drop=[], quantiles=[0.2, 0.8])
    node = net.node("a", lambda batch: np.zeros((len(batch), 2, 2)))
    assert list(net.run_rounds(1)[0]["nodes"][0]["outputs"]) == ["y", "z"]
    batch = node.batches[0]
    assert (batch.columns, batch.outputs, batch.quantiles) == (["x"], ["y", "z"], [0.2, 0.8])
    with pytest.raises(UsageError, match="rename the task"):
        net.restart({"label": ["z", "y"], "drop": [], "quantiles": [0.2, 0.8]})


def test_a_consensus_file_with_other_quantiles_is_not_appended_to(network, tmp_path, caplog):
    write_csv(tmp_path / "data.csv", ["x", "y", "z"], [(x, x if x % 2 else "", 0) for x in range(200)])
    (tmp_path / "out.csv").write_text(earlier := "id,answer,agreement,agreed,round,0.25,0.75\n")
    net = network(folder=tmp_path, quantiles=[0.1, 0.9], consensus_file="out.csv")
    net.node("a", lambda batch: batch["x"][:, None] + [-1, 1])
    net.run_rounds(1)
    assert "has other columns" in caplog.text and (tmp_path / "out.csv").read_text() == earlier
    (tmp_path / "out.csv").unlink()
    net.run_for(10)
    written = pd.read_csv(tmp_path / "out.csv")
    assert len(written) == 100 and (written["0.9"] == written["answer"] + 1).all()


def test_private_probabilities_publish_only_a_noised_brier_score(network, meritnet, tmp_path):
    task = TASK | {
        "kind": "probability",
        "classes": [0, 1],
        "rows": 2000,
        "private_scores": {"epsilon": 2, "nodes": 2},
    }
    write_config(tmp_path, task)
    net = network(task, folder=tmp_path)
    net.node("a", lambda batch: 0.25 + 0.5 * (batch["x"] % 2))
    [result] = net.run_rounds(1)
    line = by_name(result)["a"]
    assert list(line["metrics"]) == ["brier"] and line["classes"] is None and line["payout"] > 0
    assert 0 < abs(line["metrics"]["brier"] - 0.0625) < 6 * result["privacy"]["noise"]["brier"]
    meritnet("export", "meritnet.toml", "b.zip", "--force")
    assert meritnet("audit", "b.zip").status == 0


@given(st.integers(0, 10**6), st.integers(2, 4))
def test_one_label_moves_a_private_brier_score_by_at_most_its_unit(seed, classes):
    random = np.random.default_rng(seed)
    rules = Rules(kind="probability", classes=list(range(classes)), pay_by={"brier": 1})
    kind = kind_of(rules)
    model = noise_model(rules.model_copy(update={"private": plan_private(PrivateScores(epsilon=1), kind)}))
    answer = kind.answers.read(random.dirichlet([0.01] * classes, 20), 20)
    labels = random.integers(0, classes, 20)
    neighbour = np.append(labels[:-1], (labels[-1] + 1) % classes)
    first, second = (
        np.concatenate(model.split(kind.metrics.summariser(one)(answer))) for one in (labels, neighbour)
    )
    assert np.square((first - second) / model.unit).sum() <= model.squared_sensitivity(1)


@pytest.mark.parametrize(
    "keys", [{"kind": "text"}, {"label": ["z", "y"], "drop": []}, {"kind": "multilabel"}]
)
def test_no_kind_can_score_a_private_label_exactly(network, keys):
    private = {"classes": [0, 1], "rows": 2000, "private_scores": {"epsilon": 5, "nodes": 2}}
    with pytest.raises(UsageError, match="keeps private"):
        network(private, {"name": "exact", **keys})


@pytest.mark.parametrize(("every", "is_raised"), [(2, False), (100, True)])
def test_only_a_rare_class_raises_the_threshold_of_a_classification(network, tmp_path, every, is_raised):
    write_csv(tmp_path / "data.csv", ["x", "y", "z"], [(x, int(x % every == 0), 0) for x in range(2000)])
    net = network(folder=tmp_path, rows=400)
    net.node("a", lambda batch: batch["x"] % 2)
    assert (net.run_rounds(1)[0]["pay_threshold"] != pytest.approx(0.03)) == is_raised
