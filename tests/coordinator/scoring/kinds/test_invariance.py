"""What must hold for every kind of task. A kind is tested here as soon as it is registered."""

import re
from dataclasses import asdict
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.joint.consensus import find_consensus
from meritnet.coordinator.scoring.kinds import KINDS, kind_of
from meritnet.coordinator.scoring.kinds.base import KindSettings
from meritnet.tables.column import TableColumn
from meritnet.tables.table import Origin, Table
from tests.support.data import TASK, by_name, write_config
from tests.support.mark_fields import unscored
from tests.support.scoring import score, submissions_of

X = np.arange(200)
SETTINGS = {}  # by kind, for one that cannot do without some keys
SEEDS = st.integers(0, 10**6)
pytestmark = pytest.mark.parametrize("name", KINDS)


def configured(name, x=X, dtype=None, **rules):
    """The rules and labels of a task whose file holds the kind's example labels."""
    values = {
        key: pl.Series(one.astype(dtype or one.dtype)) for key, one in KINDS[name].example_columns(x).items()
    }
    columns = [TableColumn(Table(values, Origin(Path("data.csv"), X)), key) for key in values]
    outputs = list(values) if len(values) > 1 else None
    kind = KINDS[name].configure(KindSettings("t", SETTINGS.get(name, {}), outputs), columns)
    read = kind.labels.read(columns)
    return Rules(kind=name, **asdict(kind), **{"pay_by": kind.metrics.default_pay_by(read)} | rules), read


def paid_metrics(name):
    kind = kind_of(configured(name)[0])
    paid = [metric for metric in kind.metrics.table if kind.metrics.has_skill(metric)]
    assert paid
    return paid


def answer(name, error, seed=0, x=X):
    return KINDS[name].example_answer(x, error, np.random.default_rng(seed))


def field_of(name, seed):
    return {
        f"n{number}": answer(name, error, seed + number) for number, error in enumerate((0.03, 0.1, 0.2, 0.3))
    }


@given(seed=SEEDS)
def test_nothing_depends_on_the_order_of_rows_or_of_arrival(name, seed):
    (rules, labels), answers = configured(name), field_of(name, seed)
    first, order = score(rules, labels, answers), np.random.default_rng(seed).permutation(len(X))
    assert score(rules, labels, dict(reversed(answers.items()))) == first
    shuffled = score(rules, labels[order], {node: values[order] for node, values in answers.items()})
    assert first["nodes"][0]["payout"] > 0
    for line, other in zip(first["nodes"], shuffled["nodes"], strict=True):
        assert list(line["metrics"]) == list(KINDS[name]().metrics.table)
        assert other["metrics"] == pytest.approx(line["metrics"], rel=1e-12)
        assert (other["id"], other["payout"]) == (line["id"], line["payout"])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, str])
def test_nothing_depends_on_the_type_in_which_labels_or_answers_come(name, dtype):
    dtype = object if answer(name, 0).dtype.kind == "U" else dtype
    answers = {"a": answer(name, 0), "b": answer(name, 0, x=X + (X % 9 == 0))}
    retyped = {node: values.astype(dtype) for node, values in answers.items()}
    expected = score(*configured(name), answers)
    assert score(*configured(name), retyped) == expected
    assert score(*configured(name, dtype=dtype), answers) == expected


def test_a_perfect_answer_scores_1_by_every_paid_metric(name):
    for metric in paid_metrics(name):
        assert (
            score(*configured(name, pay_by={metric: 1}), {"a": answer(name, 0)})["nodes"][0]["round_score"]
            == 1
        )


@given(seed=SEEDS)
def test_a_constant_answer_scores_0_or_less_by_every_paid_metric(name, seed):
    random = np.random.default_rng(seed)
    x = np.append(random.choice(random.integers(0, 99, 5), len(X) - 2), [0, 1])
    # No formula gives the best of all texts, so for those it holds among the labels themselves.
    rows = answer(name, 0, x=x) if name == "text" else answer(name, 0.3, seed)
    constants = {f"c{row}": np.repeat(rows[[row]], len(X), axis=0) for row in range(8)}
    for metric in paid_metrics(name):
        lines = score(*configured(name, x, pay_by={metric: 1}, luck_sigmas=0), constants)["nodes"]
        assert [line["round_score"] <= 0 and line["payout"] == 0 for line in lines] == [True] * len(constants)


def test_a_better_answer_earns_more(name):
    lines = score(*configured(name), field_of(name, 0))["nodes"]
    assert [line["id"] for line in lines] == ["n0", "n1", "n2", "n3"] and lines[0]["payout"] > lines[2][
        "payout"
    ]


def test_a_malformed_answer_is_invalid_and_changes_no_other_line(name):
    good = answer(name, 0.1)
    bad = {
        "short": good[1:],
        "deep": np.stack([good, good], axis=-1),
        "missing": np.full(good.shape, None),
        "dates": np.zeros(good.shape, "M8[us]"),
    }
    lines = by_name(score(*configured(name), {"good": good} | bad))
    assert lines.pop("good") == score(*configured(name), {"good": good})["nodes"][0]
    assert lines.keys() == bad.keys()
    assert all(line["status"] == "invalid" and line["reason"] for line in lines.values())


def test_copies_share_one_models_pay(name):
    answers = field_of(name, 0)
    alone, copied = (
        by_name(score(*configured(name), answers | more)) for more in ({}, {"twin": answers["n1"]})
    )
    assert copied["twin"]["group"] == copied["n1"]["group"] == "n1" and copied["n0"]["group"] is None
    assert copied["twin"]["weight"] + copied["n1"]["weight"] == pytest.approx(alone["n1"]["weight"])


def test_the_three_forms_of_a_rows_loss_agree(name):
    rules, labels = configured(name)
    kind = kind_of(rules)
    checked = kind.answers.read(answer(name, 0.2), len(X))
    losses = kind.metrics.row_losses(checked, labels)
    errors = kind.metrics.table[kind.metrics.row_metric].errors(kind.metrics.summariser(labels)(checked))
    assert kind.metrics.output_losses(checked, labels).mean(axis=0).ravel() == pytest.approx(errors)
    assert kind.sampler.losses(kind.sampler.for_labels(labels)(checked)) == pytest.approx(losses, abs=1e-3)


def test_perfect_nodes_agree_on_the_right_answer_to_rows_without_a_label(name):
    rules, labels = configured(name)
    kind, answers = kind_of(rules), {"a": answer(name, 0), "b": answer(name, 0), "poor": answer(name, 0.3)}
    truth = Truth(np.concatenate([labels[:150], kind.labels.blank(50)]))
    consensus = find_consensus(rules, truth, X[150:], submissions_of(answers))
    assert (
        unscored(consensus.joint.vote.answers) == unscored(kind.answers.perfect(labels[150:]))
        and consensus.agreed.all()
    )
    assert tuple(consensus.joint.vote.extras) == tuple(kind.voting.columns)


def test_a_round_is_paid_and_passes_its_audit(name, network, meritnet, tmp_path):
    x = np.arange(400)
    labels = KINDS[name].example_columns(x)
    pl.DataFrame({"x": x, **labels}).write_csv(tmp_path / "data.csv")
    write_config(
        tmp_path, task := TASK | {"kind": name, "label": list(labels), "drop": []} | SETTINGS.get(name, {})
    )
    assert name in meritnet("coordinator", "meritnet.toml", "--check").out
    net = network(task, folder=tmp_path)
    net.node("good", lambda batch: answer(name, 0.05, x=batch["x"]))
    assert [result["nodes"][0]["payout"] for result in net.run_rounds(2)] == [1_000_000] * 2
    meritnet("export", "meritnet.toml", "b.zip")
    assert "2 answers scored again" in meritnet("audit", "b.zip").out


def test_labels_that_come_later_give_a_consensus_then_pay_and_pass_the_audit(
    name, network, meritnet, tmp_path
):
    x = np.arange(600)
    frame = pl.DataFrame({"key": x, "x": x, **(labels := KINDS[name].example_columns(x))})
    frame.select("key", "x").write_csv(tmp_path / "data.csv")
    frame[:20].drop("x").write_csv(tmp_path / "later.csv")
    later = {"id": "key", "labels_file": "later.csv", "consensus_file": "out.csv", "rows": 300}
    write_config(tmp_path, task := TASK | {"kind": name, "label": list(labels), "drop": []} | later)
    net = network(task, folder=tmp_path)
    net.node("good", lambda batch: answer(name, 0.05, x=batch["x"]))
    net.run_for(30)
    assert not net.results and len(pl.read_csv(tmp_path / "out.csv")) == 600
    frame.drop("x").write_csv(tmp_path / "later.csv")
    net.restart()
    assert [result["nodes"][0]["payout"] for result in net.run_rounds(2)] == [1_000_000] * 2
    meritnet("export", "meritnet.toml", "b.zip", "--start", 2)
    assert "1 answer scored again" in meritnet("audit", "b.zip").out


def test_a_trial_and_a_file_of_predictions_give_the_figures_of_a_round(name, meritnet, tmp_path):
    (rules, read), labels, values = configured(name), KINDS[name].example_columns(X), answer(name, 0.1)
    [line] = score(rules, read, {"p": values})["nodes"]
    pl.DataFrame({"id": X, "x": X, **labels}).write_csv(tmp_path / "data.csv")
    names = kind_of(rules).form.column_names if values.ndim > 1 else ["prediction"]
    columns = dict(zip(names, values.reshape(len(X), -1).T, strict=True))
    pl.DataFrame(dict(reversed(columns.items())) | {"id": X}).reverse().write_csv(tmp_path / "p.csv")
    options = ["--kind", name, "--id", "id", *(part for label in labels for part in ("--label", label))]
    [scored] = meritnet("score", "data.csv", "p.csv", "--json", *options).record["nodes"]
    assert scored["metrics"] == pytest.approx(line["metrics"])
    assert f"{line['round_score']:.3f}" in meritnet("node", "p.csv", "--try", "data.csv", *options).out


def test_init_writes_a_task_and_a_starter_model_that_run(name, meritnet, tmp_path):
    x = np.arange(3000) % 30
    labels = KINDS[name].example_columns(x)
    pl.DataFrame({"x": x, **labels}).write_csv(tmp_path / "d.csv")
    options = ["--kind", name, *(part for label in labels for part in ("--label", label))]
    assert meritnet("init", "d.csv", "--holdout", 0.5, *options).status == 0
    assert name in meritnet("coordinator", "meritnet.toml", "--check").out
    ran = meritnet("node", "model.py", "--try", "d-holdout.csv", *options)
    assert re.search(r"round score\D*(1\.000|0\.9)", ran.out), ran.out + ran.err


def test_any_kind_can_be_paid_by_the_operators_loss(name):
    def wrong(labels, answers):
        perfect = kind.answers.shown(kind.answers.perfect(read))
        return (answers != perfect).reshape(len(labels), -1).mean(axis=1)

    wrong.hash = "0" * 64
    rules, read = configured(name, loss=wrong.hash, pay_by={"loss": 1})
    kind = kind_of(rules)
    lines = by_name(score(rules, read, {"perfect": answer(name, 0), "poor": answer(name, 0.3)}, loss=wrong))
    assert lines["perfect"]["round_score"] == 1 > lines["poor"]["round_score"]
    assert lines["perfect"]["metrics"]["loss"] == 0 < lines["poor"]["metrics"]["loss"]
