"""A model's owner who has only a broker's address."""

import pandas as pd
import pytest

from tests.support.data import TASK, by_name, write_config, write_task

MODEL = "def predict(batch):\n    return (batch['x'] % 2) * (batch['x'] % 10 != 1)\n"


@pytest.fixture
def start(processes, mosquitto, tmp_path):
    def start(task, **settings):
        write_task(tmp_path / "data.csv", 100)
        write_task(tmp_path / "public.csv", 30_000, start=1000)
        (tmp_path / "model.py").write_text(MODEL)
        write_config(tmp_path, TASK | task, broker=mosquitto.url, **settings)
        return processes.meritnet("coordinator", "meritnet.toml", "--json")

    return start


def test_parties_on_the_wrong_network_name_the_right_one(start, processes, mosquitto):
    start({}, network="acme").says("acme")
    commands = (["tasks"], ["node", "model.py"], ["watch"])
    tasks, *others = (processes.meritnet(*command, "--broker", mosquitto.url) for command in commands)
    assert "this broker has acme" in tasks.ends(1).err
    for party in others:
        assert "deny" not in party.says("--network acme").err


def test_saving_rows_says_why_no_round_is_open(start, processes, mosquitto):
    start({"min_nodes": 3})
    processes.meritnet("tasks", "--save", "rows", "--broker", mosquitto.url).says("waiting for 3 nodes")


def test_public_data_is_downloaded_and_gives_the_figures_of_a_round(start, processes, mosquitto, tmp_path):
    coordinator = start({"public_data": "public.csv", "positive": 0, "pay_by": {"f1": 1}, "smoothing": 1})
    processes.meritnet("tasks", "--download", "in", "--broker", mosquitto.url).ends()
    served = pd.read_csv(tmp_path / "in" / "t.csv")
    assert served.equals(pd.read_csv(tmp_path / "public.csv")[["x", "y"]])

    trial = processes.meritnet("node", "model.py", "--try", "in/t.csv").ends().out
    processes.meritnet("node", "model.py", "--broker", mosquitto.url)
    line = by_name(coordinator.results(1)[0])["model"]
    assert f"precision {line['metrics']['precision']:.3f}" in trial and f"{line['round_score']:.3f}" in trial

    (tmp_path / "in" / "t.csv").write_text("my own work")
    assert "will not overwrite" in processes.refuses("tasks", "--download", "in", "--broker", mosquitto.url)
