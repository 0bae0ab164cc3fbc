import pytest

from tests.support.data import TASK, write_config


@pytest.fixture
def one_round(processes, mosquitto, tmp_path):
    """The line of a node that joins a network with this model. The keyword arguments are the task's keys."""

    def one_round(*model, **task):
        task = TASK | {"drop": None, "rows": "all", "deadline": 600, "smoothing": 1} | task
        write_config(tmp_path, task, broker=mosquitto.url)
        coordinator = processes.meritnet("coordinator", "meritnet.toml", "--json").says("waiting for")
        node = processes.meritnet("node", *model, "--broker", mosquitto.url, "--rounds", 1).ends(seconds=800)
        [line] = coordinator.results(1)[0]["nodes"]
        assert line["status"] == "scored", node.err
        return line

    return one_round
