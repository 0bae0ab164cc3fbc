"""Several coordinators on one network, and one that contradicts itself."""

import json
import re
import sys

import pytest

from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.records.signing import dump_record, sign_record, verify_record
from tests.support.data import TASK, write_config, write_csv, write_task
from tests.support.processes import ROOT, need, wait_for

MODEL = """
def good(batch):
    return batch["x"] % 2

def fair(batch):
    return good(batch) ^ (batch["x"] % 7 == 0)
"""


def test_a_coordinators_own_node_gets_nothing_and_weights_outlive_one_of_three(
    processes, tmp_path, mosquitto
):
    (tmp_path / "model.py").write_text(MODEL)
    nodes = {name: Identity.load(tmp_path / f"{name}.key").id for name in ("good", "fair", "own")}
    write_csv(tmp_path / "own.csv", ["id"], [[nodes["own"]]])
    ids, running = {}, {}
    for number, name in enumerate("abc"):
        write_task(tmp_path / f"{name}.csv", 30_000, start=30_000 * number)
        members = {"members": "own.csv"} if name == "c" else {}
        write_config(
            tmp_path,
            TASK | {"data": f"{name}.csv", "interval": 0.5},
            name=f"{name}.toml",
            state=name,
            broker=mosquitto.url,
            **members,
        )
        ids[name] = Identity.load(tmp_path / name / "coordinator.key").id
        running[name] = processes.meritnet("coordinator", f"{name}.toml")
    connect = ("--broker", mosquitto.url)
    for name in ("good", "fair"):
        processes.meritnet(
            "node",
            f"model.py:{name}",
            "--key",
            f"{name}.key",
            *connect,
            *(f"--coordinator={party}" for party in ids.values()),
        )
    processes.meritnet("node", "model.py:good", "--key", "own.key", *connect, "--coordinator", ids["c"])
    merging = processes.meritnet(
        "merge-weights",
        "--trust",
        *(f"{party}=1" for party in ids.values()),
        "--max-age",
        4,
        "--json",
        *connect,
    )

    def latest(condition):
        return wait_for(
            lambda: next(filter(condition, merging.records[-1:]), None),
            lambda: merging.out[-999:] + merging.err,
        )

    merged = latest(lambda merged: len(merged["weights"]) == 3 and merged["weights"][nodes["fair"]] > 0)
    assert (
        merged["weights"][nodes["own"]] == merged["trust"][ids["c"]] == 0 < merged["weights"][nodes["good"]]
    )
    running["c"].kill()
    later = latest(lambda merged: nodes["own"] not in merged["weights"])
    assert latest(lambda merged: merged["sequences"][ids["a"]] > later["sequences"][ids["a"]])["weights"]
    running["b"].kill()
    assert "only 33% of the stake" in latest(lambda merged: not merged["weights"])["reason"]


@pytest.mark.long
def test_the_three_coordinator_example(processes):
    out = processes.start(sys.executable, ROOT / "examples" / "three_coordinators" / "run.py").ends().out
    ids = dict(line.split() for line in out.splitlines()[:6])
    weights = dict(re.findall(r"^  (\w{52}) +([\d.]+)$", out, re.MULTILINE))
    assert float(weights[ids["friend"]]) == 0 < float(weights[ids["careful"]])


def test_a_subscriber_keeps_two_results_with_one_number_as_proof(processes, tmp_path, mosquitto):
    write_task(tmp_path / "data.csv")
    write_config(tmp_path, TASK | {"min_nodes": 0, "deadline": 0.1, "max_rounds": 1}, broker=mosquitto.url)
    processes.meritnet("coordinator", "meritnet.toml")
    watch = processes.meritnet("watch", "--json", "--cursor", "cursor.json", "--broker", mosquitto.url)
    first = watch.results(1)[0]
    second = sign_record(Identity.load(tmp_path / "state" / "coordinator.key"), first | {"reward": 5})
    topic = f"meritnet/default/results/{first['coordinator']}/t"
    processes.start(
        need("mosquitto_pub"),
        "-h",
        "127.0.0.1",
        "-p",
        mosquitto.port,
        "-t",
        topic,
        "-m",
        dump_record(second).decode(),
    ).ends()
    proof = json.loads((tmp_path / re.search(r"kept in (\S+)", watch.ends(1).err)[1]).read_text())
    assert proof["records"] == [first, second]
    for record in proof["records"]:
        verify_record(record, "default")
