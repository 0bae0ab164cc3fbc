"""Separate processes on real brokers."""

import csv
import json
import os
import re
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics as sk

from meritnet.coordinator.broker.local import free_port, is_listening
from tests.support.data import NUMBERS, TASK, by_name, write_config, write_csv, write_task
from tests.support.processes import Mosquitto, need, wait_for

MODELS = """
import json, threading
import numpy as np

def perfect(batch):
    return batch["x"] % 2

def noisy(batch):
    random = np.random.default_rng()
    if batch.kind == "regression":
        answer = batch["x"] % 17 + random.normal(size=len(batch))
    else:
        answer = (batch["x"] + (random.random(len(batch)) < 0.2)) % 2
    with open(f"{batch.task}.jsonl", "a") as file:
        print(json.dumps([batch["x"].tolist(), answer.tolist()]), file=file)
    return answer

rounds = []

def moody(batch):
    rounds.extend([1] * (len(batch) == 100))  # a model that raises is also tried on parts
    if len(rounds) == 1:
        raise ValueError("my secret")
    if len(rounds) == 2:
        threading.Event().wait()
    return "nonsense" if len(rounds) == 4 else perfect(batch)
"""


@pytest.fixture(autouse=True)
def files(tmp_path):
    write_task(tmp_path / "data.csv")
    (tmp_path / "model.py").write_text(MODELS)


@pytest.mark.parametrize("broker", ["Mosquitto", "iotcore"])
def test_published_metrics_equal_scikit_learns(processes, tmp_path, broker):
    if broker == "Mosquitto":
        need("mosquitto")
    port = free_port()
    connect = ("--broker", f"mqtt://127.0.0.1:{port}")
    write_config(tmp_path, TASK | {"min_nodes": 2}, NUMBERS, broker=f"local:{port}")
    watch = processes.meritnet("watch", "--json", "--count", 4, *connect).says("waiting for the broker")
    noisy = processes.meritnet("node", "model.py:noisy", "--name", "noisy", "--rounds", 4, *connect)
    processes.meritnet("node", "model.py:perfect", "--task", "t", *connect)
    coordinator = processes.meritnet(
        "coordinator", "meritnet.toml", "--rounds", 2, "--json", MERITNET_LOCAL_BROKER=broker
    )
    assert coordinator.ends().records == watch.ends().records
    assert f"started {broker}" in coordinator.err and "can read the features" in coordinator.err
    assert all(
        re.match(r"\d\d:\d\d:\d\d ", line) for line in coordinator.err.splitlines()
    )  # none is the broker's
    assert not is_listening(port) and noisy.ends().err.count("payout") == 4

    assert len(watch.records) == 4
    for result in watch.records:
        sent = (tmp_path / f"{result['task']}.jsonl").read_text().splitlines()[result["round"] - 1]
        x, predictions = map(np.array, json.loads(sent))
        if result["task"] == "t":
            labels = x % 2
            oracles = [
                sk.accuracy_score,
                sk.precision_score,
                sk.recall_score,
                sk.f1_score,
                lambda *pair: sk.f1_score(*pair, average="macro"),
            ]
        else:
            labels = x % 17 + 0.5
            oracles = [sk.mean_absolute_error, sk.mean_squared_error, sk.root_mean_squared_error, sk.r2_score]
        published = list(by_name(result)["noisy"]["metrics"].values())
        assert published == pytest.approx([oracle(labels, predictions) for oracle in oracles], rel=1e-9)
        assert sum(line["payout"] for line in result["nodes"]) == 1_000_000


def test_a_model_that_fails_costs_its_node_only_those_rounds(processes, tmp_path, mosquitto):
    write_config(tmp_path, TASK | {"deadline": 3}, broker=mosquitto.url)
    node = processes.meritnet("node", "model.py:moody", "--rounds", 5, "--broker", mosquitto.url)
    coordinator = processes.meritnet("coordinator", "meritnet.toml", "--rounds", 5, "--json").ends()
    assert [result["nodes"][0]["status"] for result in coordinator.records] == [
        "error",
        "absent",
        "scored",
        "invalid",
        "scored",
    ]
    assert "ValueError: my secret" in node.ends().err and "threading.Event().wait()" in node.err
    assert "my secret" not in coordinator.out + coordinator.err


def test_parties_outlive_the_broker_and_a_cursor_outlives_its_subscriber(processes, tmp_path, mosquitto):
    write_config(tmp_path, TASK | {"rows": 20, "interval": 0.2}, broker=mosquitto.url)
    connect = ("--broker", mosquitto.url)
    coordinator = processes.meritnet("coordinator", "meritnet.toml", "--json")
    node = processes.meritnet("node", "model.py:perfect", *connect)
    first = processes.meritnet("watch", "--json", "--cursor", "c.json", "--count", 2, *connect).ends()
    mosquitto.process.kill()
    node.says("lost the broker")
    mosquitto.start()
    settled = len(coordinator.records)
    wait_for(lambda: len(coordinator.records) > settled + 2)
    second = processes.meritnet(
        "watch", "--json", "--cursor", "c.json", "--count", settled + 1, *connect
    ).ends()
    assert first.records + second.records == coordinator.records[: settled + 3]
    assert {result["nodes"][0]["status"] for result in coordinator.records} == {"scored"}

    plain = processes.start(
        need("mosquitto_sub"),
        "-h",
        "127.0.0.1",
        "-p",
        mosquitto.port,
        "-C",
        1,
        "-t",
        "meritnet/default/results/#",
    )
    assert plain.ends().records[0]["task"] == "t"
    assert "another coordinator is running" in processes.refuses("coordinator", "meritnet.toml")
    assert "give this one its own --name or --key" in processes.refuses("node", "model.py:perfect", *connect)
    node.popen.send_signal(signal.SIGINT)
    assert "Traceback" not in node.ends().err + coordinator.stop().err


@pytest.mark.long
def test_fifty_megabytes_pass_a_broker_that_limits_packets_to_128_kb(processes, tmp_path):
    broker = Mosquitto(processes, "allow_anonymous true\nmax_packet_size 131072").start()
    write_csv(
        tmp_path / "data.csv", ["x", "text", "y"], [(x, f"row {x:06} " * 230, x % 2) for x in range(20_000)]
    )
    write_config(
        tmp_path, TASK | {"drop": [], "rows": "all", "deadline": 90, "min_nodes": 2}, broker=broker.url
    )
    (tmp_path / "model.py").write_text(
        "def predict(batch):\n"
        "    assert sum(map(len, batch['text'])) > 50_000_000\n"
        "    return [float(text.split()[-1]) % 2 for text in batch['text']]\n"
    )
    for name in "ab":
        processes.meritnet("node", "model.py", "--name", name, "--broker", broker.url)
    result = processes.meritnet("coordinator", "meritnet.toml", "--rounds", 1, "--json").ends().records[0]
    assert [line["metrics"]["accuracy"] for line in result["nodes"]] == [1, 1]


@pytest.mark.parametrize("limit", ["message_size_limit", "max_packet_size"])
def test_a_broker_with_a_lower_packet_limit_is_named(processes, tmp_path, limit):
    broker = Mosquitto(processes, f"allow_anonymous true\n{limit} 50000").start()
    write_config(tmp_path, TASK, broker=broker.url)
    assert (
        "lower `max_packet`"
        in processes.meritnet("coordinator", "meritnet.toml").says("no round can start").err
    )


def test_tasks_shows_the_offer_and_saves_an_open_rounds_rows(processes, tmp_path, mosquitto):
    write_config(
        tmp_path,
        TASK | {"min_nodes": 0, "deadline": 200, "description": "Odd or even?"},
        broker=mosquitto.url,
    )
    coordinator = processes.meritnet("coordinator", "meritnet.toml").says("t round 1:")
    shown = processes.meritnet("tasks", "--broker", mosquitto.url).ends().out
    assert all(
        text in shown for text in ("Odd or even?", "one of 0, 1", "1,000,000", "int64", "round 1 is open")
    )
    offer = (
        processes.meritnet("tasks", "--json", "--save", "rows", MERITNET_BROKER=mosquitto.url)
        .ends()
        .records[0]
    )
    assert offer["coordinator"] == processes.meritnet("id", "--config", "meritnet.toml").ends().out.strip()
    assert offer["coordinator"] in coordinator.err
    rows = list(csv.reader((tmp_path / "rows" / "t-1.csv").read_text().splitlines()))
    assert (rows[0], len(rows)) == (["id", "x"], 101)


def test_the_python_interface(processes, tmp_path, mosquitto):
    write_config(tmp_path, TASK, broker=mosquitto.url)
    (tmp_path / "node.py").write_text(f"""
import asyncio
from meritnet.node import Node
from meritnet.protocol import subscribe

async def predict(batch):
    return batch["x"] % 2

async def main():
    node = Node(predict, broker="{mosquitto.url}", name="forest", key="forest.key")
    await node.run(rounds=1)
    async for result in subscribe("{mosquitto.url}", start=1):
        print(result["nodes"][0]["id"] == node.id, result["nodes"][0]["payout"])
        break

asyncio.run(main())
""")
    processes.meritnet("coordinator", "meritnet.toml")
    program = processes.start(sys.executable, "node.py").ends()
    assert program.out == "True 1000000\n" and "payout 1,000,000" in program.err


def test_the_local_broker_does_not_outlive_a_killed_coordinator(processes, tmp_path):
    port = free_port()
    write_config(tmp_path, TASK, broker=f"local:{port}")
    processes.meritnet("coordinator", "meritnet.toml").says("connected").kill()
    assert wait_for(lambda: not is_listening(port))


def test_check_and_a_refused_start_leave_nothing_behind(processes, tmp_path):
    write_config(tmp_path, TASK)
    assert "enough for 20 rounds" in processes.meritnet("coordinator", "meritnet.toml", "--check").ends().out
    write_config(tmp_path, TASK | {"label": "w"}, broker=f"local:{free_port()}")
    assert "no column 'w'" in processes.refuses("coordinator", "meritnet.toml")
    assert not (tmp_path / "state").exists()


def test_tasks_save_waits_for_a_round(processes, tmp_path, mosquitto):
    write_config(tmp_path, TASK, broker=mosquitto.url)
    processes.meritnet("coordinator", "meritnet.toml")
    saving = processes.meritnet("tasks", "--save", ".", "--broker", mosquitto.url).says(
        "waiting for the next"
    )
    processes.meritnet("node", "model.py:perfect", "--broker", mosquitto.url)
    assert "saved the 100 rows of t round 1" in saving.ends().err


def test_a_key_whose_ledger_is_gone_does_not_start_a_second_chain(processes, tmp_path):
    write_config(tmp_path, TASK | {"min_nodes": 0, "deadline": 0.1}, broker=f"local:{free_port()}")
    processes.meritnet("coordinator", "meritnet.toml", "--rounds", 2).ends()
    (tmp_path / "state" / "ledger.sqlite").unlink()
    for flags in ((), ("--check",)):
        refusal = processes.refuses("coordinator", "meritnet.toml", *flags)
        assert "has signed 2 results, but the ledger in state holds 0" in refusal


def test_a_statement_from_an_old_backup_says_that_it_is_behind(processes, tmp_path):
    write_config(tmp_path, TASK | {"min_nodes": 0, "deadline": 0.1}, broker=f"local:{free_port()}")
    processes.meritnet("coordinator", "meritnet.toml", "--rounds", 1).ends()
    processes.meritnet("backup", "meritnet.toml", "old").ends()
    processes.meritnet("coordinator", "meritnet.toml", "--rounds", 1).ends()
    assert "has signed" not in processes.meritnet("payouts", "meritnet.toml").ends().err
    (tmp_path / "old" / "ledger.sqlite").replace(tmp_path / "state" / "ledger.sqlite")
    assert "has signed 2 results" in processes.meritnet("payouts", "meritnet.toml").ends().err


def test_a_broken_entry_does_not_use_up_a_contestants_one_answer(processes, tmp_path, mosquitto):
    contest = {"deadline": "14d", "close_early": False, "min_nodes": 0}
    write_config(tmp_path, TASK | contest, broker=mosquitto.url)
    processes.meritnet("coordinator", "meritnet.toml")
    options = ("--name", "entrant", "--rounds", 1, "--broker", mosquitto.url)
    assert "nothing is handed in" in processes.meritnet("node", "model.py:moody", *options).ends(1).err
    processes.meritnet("node", "model.py:perfect", *options).says("the answer is receipted")


def test_live_forecast_rounds_across_a_kill_with_labels_out_of_order(processes, tmp_path, mosquitto):
    days, labels = tmp_path / "days.csv", tmp_path / "labels.csv"
    days.write_text("date,yesterday\n2027-01-01,5\n")
    (tmp_path / "warm.py").write_text("def predict(batch):\n    return batch['yesterday'] + 2\n")
    series = {
        "data": "days.csv",
        "id": "date",
        "time": "date",
        "baseline": "yesterday",
        "labels_file": "labels.csv",
    }
    write_config(tmp_path, TASK | series | {"drop": [], "kind": "regression"}, broker=mosquitto.url)
    node = processes.meritnet("node", "warm.py", "--broker", mosquitto.url)
    coordinator = processes.meritnet("coordinator", "meritnet.toml").says("round 1: closed")
    days.write_text(days.read_text() + "2027-01-02,7\n")
    node.says("round 2: answered; the round is waiting")
    coordinator.kill()
    coordinator = processes.meritnet("coordinator", "meritnet.toml", "--json", "--rounds", 2).says(
        "connected"
    )
    labels.write_text("date,y\n2027-01-02,9\n")
    coordinator.results(1)
    labels.write_text(labels.read_text() + "2027-01-01,7\n")
    assert [(result["round"], result["nodes"][0]["payout"]) for result in coordinator.ends().records] == [
        (2, 10**6),
        (1, 10**6),
    ]


def test_the_load_generator_ends_when_its_coordinator_dies(processes, mosquitto):
    load = processes.meritnet("load", "--nodes", 2, "--rounds", 100, "--rows", 50, "--broker", mosquitto.url)
    pid = load.says("round 1:").popen.pid
    [coordinator] = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    os.kill(int(coordinator), signal.SIGKILL)
    assert "the coordinator stopped with status -9" in load.ends(1).err


def test_the_load_generator(processes, mosquitto):
    load = processes.meritnet("load", "--nodes", 20, "--rounds", 2, "--json", "--broker", mosquitto.url)
    rounds = load.ends().records
    assert "keep the file" not in load.err
    assert [(entry["round"], entry["scored"]) for entry in rounds] == [(1, 20), (2, 20)]
