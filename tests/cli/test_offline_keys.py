"""Each key of a task takes effect in `score` and `try_model`, or is refused."""

import asyncio
import re

import numpy as np
import pytest

from meritnet.coordinator import score
from meritnet.coordinator.config.schema import TaskConfig
from meritnet.node import try_model
from meritnet.protocol import MeritnetError
from meritnet.protocol.clients.public_data import save_public_data
from meritnet.protocol.wire.messages import PublicOffer
from tests.support.data import write_csv

X = np.arange(400)
NOISE = np.random.default_rng(0).normal(size=(4, 400))
Y = 10 * NOISE[0]
NUMBERS = {"a": Y + 2 * NOISE[1], "copy": Y + 2 * NOISE[1], "b": Y + 3 * NOISE[2]}
SIGNS = {"a": np.where(Y + 5 * NOISE[1] > 3, "up", "down")}
COLUMNS = {
    "key": [f"k{x}" for x in X],
    "x": X,
    "day": "01.02.2027",
    "path": "cost.py",
    "other_path": "cost.py",
    "naive": Y + 4 * NOISE[3],
    "y": Y,
    "size": abs(Y),
    "week": X // 20,
    "known": X // 20 + 5,
    "sign": np.where(Y > 3, "up", "down"),
    "cased": np.where(Y > 9, "UP", np.where(Y > 3, "up", "down")),
    "tags": np.where(Y > 3, "up+high", "down"),
    "code": np.where(Y > 3, "$1", "$2"),
    "amount": [f"{x % 9 + 1}.{x + 100}" for x in X],
}
OF_SIGNS, OF_CODES = {"label": "sign"}, {"label": "code", "kind": "classification"}
# By key: a value, the other keys, and the predictions.
CASES = {
    "name": ("other", {}, NUMBERS),
    "label": ("naive", {}, NUMBERS),
    "id": ("key", {}, {"a": {"key": COLUMNS["key"][::-1], "y": Y[::-1]}}),
    "share_ids": (False, {"id": "key"}, NUMBERS),
    "drop": (["key"], {}, {"a": {"key": COLUMNS["key"][::-1], "y": Y}}),
    "kind": ("text", OF_SIGNS, SIGNS),
    "classes": (["up", "down", "UP"], {"label": "cased"}, SIGNS),
    "positive": ("up", OF_SIGNS, SIGNS),
    "average": ("micro", OF_SIGNS, SIGNS),
    "quantiles": ([0.2, 0.5, 0.7], {"kind": "quantiles"}, {"a": Y[:, None] + [-1, 0, 2]}),
    "separator": ("+", {"label": "tags", "kind": "text"}, SIGNS),
    "normalize": ("squad", {"label": "code", "kind": "text"}, {"a": np.where(X % 2, "$1", "2")}),
    "loss": ("cost.py:cost", {}, NUMBERS),
    "files": (["path"], {}, NUMBERS),
    "text": (["code"], OF_CODES, {"a": np.where(X % 2, "$1", "2")}),
    "missing": (["up+high"], {"label": "tags", "kind": "text"}, SIGNS),
    "decimal": (",", {"label": "amount"}, NUMBERS),
    "date_order": ("mdy", {}, NUMBERS),
    "reward": (7, {}, NUMBERS),
    "pay_by": ({"mae": 1}, {}, NUMBERS),
    "pay_for": ("contribution", {}, NUMBERS),
    "skill": (False, {}, NUMBERS),
    "smoothing": (0.5, {}, NUMBERS),
    "luck_sigmas": (9, {}, NUMBERS),
    "power": (3, {}, NUMBERS),
    "top": (1, {}, NUMBERS),
    "max_weight": (0.1, {}, NUMBERS),
    "discount_duplicates": (False, {}, NUMBERS),
    "baseline": ("naive", {}, NUMBERS),
    "transform": ("sqrt", {"label": "size"}, {"a": abs(NUMBERS["a"])}),
    "time": ("week", {}, NUMBERS),
    "known_at": ("known", {"time": "week"}, NUMBERS),
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "d.csv", COLUMNS, zip(*np.broadcast_arrays(*COLUMNS.values()), strict=True))
    (tmp_path / "cost.py").write_text("def cost(labels, answers):\n    return abs(labels - answers) ** 3\n")


def scored(predictions, keys):
    """Without the rules, which repeat a key whether it is used or not."""
    result = score("d.csv", predictions, **keys)
    return result["task"], result["nodes"], result.get("ensemble")


def tried(predictions, keys):
    seen = []

    def model(batch):
        seen.append(
            repr([batch.task, batch.classes, batch.ids[0], [batch[name][0] for name in batch.columns]])
        )
        answers = predictions["a"]
        return (answers["y"] if isinstance(answers, dict) else answers)[batch["x"]]

    trial = asyncio.run(try_model(model, "d.csv", **keys))
    return seen, trial["metrics"], trial["round_score"]


@pytest.mark.parametrize("run", [scored, tried])
@pytest.mark.parametrize("key", [key for key in TaskConfig.model_fields if key != "data"])
@pytest.mark.long
def test_a_key_takes_effect_or_is_refused(run, key):
    value, others, predictions = CASES.get(key, ("anything", {}, NUMBERS))
    others = {"label": "y"} | others
    try:
        outcome = run(predictions, others | {key: value})
    except MeritnetError as error:
        if re.match(f"`({'|'.join([key, *others])})` has no effect", str(error)):
            return
        raise
    assert key in CASES and outcome != run(predictions, others)


@pytest.mark.parametrize("rows", [400, 12])
def test_a_copy_of_the_baseline_has_no_skill(rows):
    naive = COLUMNS["naive"][:rows].copy()
    table = {"y": Y[:rows], "naive": np.where(X[:rows] == 3, np.nan, naive), "copy": naive}
    result = score(table, {"copy": naive, "perfect": Y[:rows]}, label="y", baseline="naive")
    assert result["rows"] == rows - 1
    assert [(line["name"], line["round_score"], line["payout"]) for line in result["nodes"]] == [
        ("perfect", pytest.approx(1), 1_000_000),
        ("copy", 0, 0),
    ]
    trial = asyncio.run(try_model(lambda batch: batch["copy"], table, label="y", baseline="naive"))
    assert (trial["rows"], trial["round_score"]) == (rows - 1, 0)


def test_the_command_takes_a_baseline(meritnet, tmp_path):
    write_csv(tmp_path / "p.csv", ["y"], COLUMNS["naive"][:, None])
    ran = meritnet("score", "d.csv", "p.csv", "--label", "y", "--baseline", "naive", "--json")
    assert ran.record["nodes"][0]["round_score"] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("node cost.py:cost --try d.csv --epsilon 1", "--epsilon has no effect with --try"),
        ("node cost.py:cost --try d.csv --price 3", "--price has no effect with --try"),
        ("node cost.py:cost --try d.csv --task t", "--task has no effect with --try"),
        ("node cost.py:cost --try d.csv --network n", "--network has no effect with --try"),
        ("node cost.py:cost --try d.csv --loss cost.py:cost", "--loss has no effect without a label"),
        ("node cost.py:cost --drop x", "--drop has no effect without --try"),
        ("score d.csv d.csv --label y --files path", "No such option"),
    ],
)
def test_an_option_without_effect_is_refused(meritnet, arguments, message):
    ran = meritnet(*arguments.split())
    assert ran.status == 2 and message in ran.err


def test_a_variable_for_other_commands_does_not_stop_a_trial(meritnet, tmp_path, monkeypatch):
    monkeypatch.setenv("MERITNET_NETWORK", "n")
    (tmp_path / "m.py").write_text("def predict(batch):\n    return batch['naive']\n")
    assert meritnet("node", "m.py", "--try", "d.csv", "--label", "y").status == 0


def test_public_data_brings_its_kinds_settings_and_no_other_key(meritnet, tmp_path):
    keys = {
        "label": "y",
        "kind": "quantiles",
        "skill": True,
        "text": [],
        "quantiles": [0.5],
        "loss": "m.py:fail",
    }
    offer = PublicOffer.parse({"rows": 2, "size": 1, "hash": "0" * 64, "format": "csv", "settings": keys})
    save_public_data(tmp_path / "p.csv", b"x,y\n1,1\n2,2\n", offer)
    (tmp_path / "m.py").write_text("def predict(batch):\n    return batch['x']\n")
    assert "pinball 0.000" in meritnet("node", "m.py", "--try", "p.csv").out
