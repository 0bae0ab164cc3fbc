"""docs/protocol.md is enough to write a node that serves, and a customer."""

import threading
from contextlib import closing, contextmanager

import msgpack
import pytest

from tests.support import own_parties
from tests.support.data import TASK, write_config, write_csv
from tests.support.processes import wait_for

pytestmark = pytest.mark.long

MODEL = """
import pathlib, time

def predict(batch):
    if (batch["x"] < 0).any():
        raise ValueError(batch["x"])
    while (batch["x"] == 77_777).any() and not pathlib.Path("released").exists():
        pathlib.Path("entered").touch()
        time.sleep(0.01)
    return ["odd" if x % 2 else "even" for x in batch["x"]]
"""


def start_coordinator(processes, mosquitto, folder, interval):
    write_csv(folder / "data.csv", ["x", "y"], [(x, "odd" if x % 2 else "even") for x in range(20_000)])
    task = TASK | {"drop": [], "customers": "anyone", "interval": interval}
    write_config(folder, task, broker=mosquitto.url, max_packet=16_384)
    return processes.meritnet("coordinator", "meritnet.toml", "--json")


@contextmanager
def own_node(port):
    stop = threading.Event()

    def run():
        while not stop.is_set():
            node.step()

    with closing(node := own_parties.Node(port)):
        (thread := threading.Thread(target=run)).start()
        try:
            yield node
        finally:
            stop.set()
            thread.join()


def answers(reply):
    assert "answer" in reply, reply
    return msgpack.unpackb(reply["answer"])["answers"]


def test_a_node_and_a_customer_written_from_the_manual(processes, mosquitto, tmp_path):
    coordinator = start_coordinator(processes, mosquitto, tmp_path, "1d")
    with own_node(mosquitto.port):
        coordinator.results(1)
        with closing(customer := own_parties.Customer(mosquitto.port, "t")):
            reply = customer.ask([30_001, -1, 30_002])
            assert answers(reply) == ["odd", None, "even"]
            claim = {key: reply[key] for key in ("id", "attempt")}
            wait_for(lambda: customer.exchange(undelivered=[claim])["noted"] == [claim])
            assert answers(customer.ask(range(30_000, 35_000))) == ["even", "odd"] * 2_500  # in many parcels
            assert customer.ask([-1])["cause"] == "unanswered"


def test_meritnets_node_answers_rounds_while_a_job_holds_its_model(processes, mosquitto, tmp_path):
    coordinator = start_coordinator(processes, mosquitto, tmp_path, 1)
    (tmp_path / "model.py").write_text(MODEL)
    node = processes.meritnet("node", "model.py", "--key", "node.key", "--broker", mosquitto.url)
    coordinator.results(1)
    with closing(customer := own_parties.Customer(mosquitto.port, "t")):
        assert answers(customer.ask([-123_456] * 20 + [30_001])) == [None] * 20 + ["odd"]
        replies = []
        (asking := threading.Thread(target=lambda: replies.append(customer.ask([77_777])))).start()
        wait_for((tmp_path / "entered").exists)
        results = coordinator.results(len(coordinator.records) + 2)
        node.popen.terminate()
        node.says("finishing 1 job before stopping")
        (tmp_path / "released").touch()
        asking.join()
    assert answers(replies[0]) == ["odd"]
    assert {result["nodes"][0]["metrics"]["accuracy"] for result in results} == {1}
    assert "20 rows left out; the latest problem: the model raised ValueError" in node.ends().err
    assert "123456" not in node.err
