"""What `meritnet.coordinator`, `meritnet.node` and `meritnet.protocol` export."""

import asyncio
import importlib
import signal
import sys

import numpy as np
import pandas
import polars
import pytest

from meritnet.coordinator import Coordinator, payouts, score
from meritnet.coordinator.broker.local import free_port
from meritnet.node import Node, try_model
from meritnet.protocol import MeritnetError, ask, list_tasks
from tests.support.data import by_name, write_csv

X = np.arange(400)
COLUMNS = {"id": [f"r{x}" for x in X], "x": X, "y": np.where(X % 2, "odd", "even")}
GOOD = np.where(X % 2 ^ (X % 9 == 0), "odd", "even")


def test_only_these_names_are_exported_and_each_has_a_docstring():
    packages = [importlib.import_module(f"meritnet.{name}") for name in ("coordinator", "node", "protocol")]
    assert packages[0].__all__ == ["Coordinator", "payouts", "score"]
    assert all(getattr(package, name).__doc__ for package in packages for name in package.__all__)


@pytest.mark.parametrize("table", [dict, pandas.DataFrame, polars.DataFrame])
def test_score_gives_the_command_s_result_for_any_table_or_array(meritnet, tmp_path, table):
    pandas.DataFrame(COLUMNS).to_csv(tmp_path / "truth.csv", index=False)
    write_csv(tmp_path / "good.csv", ["prediction"], GOOD[:, None])
    printed = meritnet("score", "truth.csv", "good.csv", "--label", "y", "--json").record | {
        "closed_at": None
    }
    shuffled = table({"id": COLUMNS["id"][::-1], "prediction": GOOD[::-1]})
    for predictions in (
        GOOD,
        GOOD.tolist(),
        pandas.Series(GOOD, dtype="category"),
        shuffled,
        tmp_path / "good.csv",
    ):
        assert score(table(COLUMNS), {"good": predictions}, label="y") | {"closed_at": None} == printed


def test_score_takes_matrices_and_lists_of_tags():
    chances = np.column_stack([0.8 - 0.6 * (X % 2), 0.2 + 0.6 * (X % 2)])
    named = pandas.DataFrame(chances[:, ::-1], columns=["odd", "even"])
    lines = by_name(
        score(
            COLUMNS, {"array": chances, "frame": named, "short": chances[1:]}, label="y", kind="probability"
        )
    )
    assert [lines[name]["metrics"]["brier"] for name in ("array", "frame")] == pytest.approx([0.04] * 2)
    assert lines["short"]["reason"] == "399 predictions for 400 rows"
    assert lines["array"]["calibration"] == [[0.8, 1.0]] * 10
    tags = [["a", "b"][: x % 3] for x in X]
    assert score({"y": tags}, {"same": tags}, label="y", kind="multilabel")["nodes"][0]["round_score"] == 1


async def test_a_frame_s_own_types_reach_the_model():
    frame = pandas.DataFrame(
        {
            "count": pandas.array([1, None], "Int64"),
            "when": pandas.to_datetime(["2030-01-01 02:00+02:00", None]),
            "word": pandas.Categorical(["a", None]),
            "flag": [True, None],
            "image": [np.zeros((2, 2)), np.ones((2, 2))],
            "sound": [b"x", b"y"],
        },
        index=pandas.Index(["p", "q"], name="key"),
    )
    seen = []
    await try_model(lambda batch: seen.append(batch) or [0, 1], frame, id="key")
    [batch] = seen
    assert (batch.ids, batch["word"].tolist(), batch["flag"].tolist()) == (
        ["p", "q"],
        ["a", None],
        [True, None],
    )
    assert str(batch["when"][0]) == "2030-01-01T00:00:00.000000" and np.isnan(batch["count"][1])
    assert (batch["image"].shape, batch["sound"][1].data) == ((2, 2, 2), b"y")


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda: score(COLUMNS, {"a": GOOD}, label="z"), "<truth> has no column 'z'"),
        (lambda: score([1, 2], {"a": GOOD}, label="y"), "must be a path, a data frame or a dict of columns"),
        (lambda: score(COLUMNS, GOOD, label="y"), "name each model's predictions"),
        (lambda: score(COLUMNS, {"a": GOOD}, label="y", knid="text"), "`knid` is no key of a task"),
        (lambda: score({"y": [0, 1], "x": [0]}, {"a": GOOD}, label="y"), "columns of the lengths 1, 2"),
        (
            lambda: Coordinator({"task": [{"name": "t", "data": COLUMNS, "rows": 0}]}),
            "task t: `rows` must be",
        ),
        (lambda: Coordinator("nowhere.toml"), "cannot read nowhere.toml"),
        (
            lambda: payouts({"state": "nowhere", "task": [{"name": "t", "data": COLUMNS}]}),
            "there is no ledger",
        ),
        (
            lambda: asyncio.run(try_model(lambda batch: sys.exit(3), COLUMNS, label="y")),
            "the model raised SystemExit",
        ),
        (
            lambda: asyncio.run(list_tasks(f"mqtt://127.0.0.1:{free_port()}", timeout=0.2)),
            "no coordinator answers",
        ),
        (
            lambda: asyncio.run(
                ask(COLUMNS, task="t", broker=f"mqtt://127.0.0.1:{free_port()}", request_id=5)
            ),
            "the request_id must be text",
        ),
    ],
)
def test_mistakes_raise_the_one_error(call, problem):
    with pytest.raises(MeritnetError, match=problem):
        call()


async def test_a_coordinator_on_a_frame_carries_on_and_asks_no_row_twice(mosquitto, tmp_path):
    seen, handler = [], signal.getsignal(signal.SIGINT)

    def predict(batch):
        seen.extend(batch["x"].tolist())
        return np.where(batch["x"] % 2, "odd", "even")

    task = {"name": "t", "label": "y", "id": "id", "rows": 100, "interval": 0}
    config = {"state": tmp_path / "state", "task": [task | {"data": pandas.DataFrame(COLUMNS)}]}
    node = asyncio.create_task(Node(predict, key=tmp_path / "a.key", broker=mosquitto.url).run())
    first = await Coordinator(config, broker=mosquitto.url).run(rounds=2)
    config["task"] = [task | {"data": polars.DataFrame(COLUMNS).reverse()}]
    rest = await Coordinator(config, broker=mosquitto.url).run(rounds=5)
    node.cancel()
    assert [result["round"] for result in first + rest] == [1, 2, 3, 4] and sorted(seen) == X.tolist()
    assert payouts(config)[0]["payout"] == 4_000_000 and signal.getsignal(signal.SIGINT) is handler


def test_a_frame_cannot_leak_another_task_s_private_labels(tmp_path):
    task = {"data": COLUMNS | {"z": X / 2}, "id": "id", "rows": 400}
    private = task | {
        "name": "p",
        "label": "y",
        "classes": ["even", "odd"],
        "private_scores": {"epsilon": 10, "nodes": 1},
    }
    config = {"state": tmp_path, "task": [private, task | {"name": "open", "label": "z"}]}
    with pytest.raises(MeritnetError, match="the private label of task p"):
        asyncio.run(Coordinator(config, broker=f"mqtt://127.0.0.1:{free_port()}").run(rounds=1))
