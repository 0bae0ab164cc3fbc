"""One round whose rows or answer cross a slow link."""

import time
from types import SimpleNamespace

import numpy as np

from tests.support.data import write_config
from tests.support.processes import wait_for
from tests.support.proxy import SlowLink

MODEL = "def predict(batch):\n    return batch['x'] * 1.0\n"


def slow_round(processes, broker, what, slow_party, rate, size):
    """`what` is "rows" or "answer", of about `size` bytes. The other one is an eighth of that, or less."""
    folder, random = processes.folder, np.random.default_rng(0)
    rows = size // 8 if what == "answer" else 200
    x = random.integers(0, 100, rows).astype(np.uint8)
    ballast = {"ballast": random.integers(0, 256, (rows, size // rows), np.uint8)} if what == "rows" else {}
    np.savez(folder / "data.npz", x=x, y=x + 0.5, **ballast)
    (folder / "model.py").write_text(MODEL)
    task = {"name": "t", "data": "data.npz", "label": "y", "rows": "all", "deadline": 600}
    write_config(folder, task | {"min_nodes": 2})
    with SlowLink(broker.port, rate) as link:
        url = {party: link.url if party == slow_party else broker.url for party in ("node", "coordinator")}
        coordinator = processes.meritnet(
            "coordinator", "meritnet.toml", "--json", "--broker", url["coordinator"]
        )
        coordinator.says(
            "waiting for 2 nodes"
        )  # a node that hears nobody opens a second connection to look around
        nodes = [
            processes.meritnet("node", "model.py", "--key", f"{name}.key", "--broker", address)
            for name, address in (("a", url["node"]), ("b", broker.url))
        ]
        coordinator.says("sent to 2 nodes")
        logged = [len(node.err) for node in nodes]
        started, before = time.monotonic(), dict(link.bytes)
        wait_for(lambda: coordinator.records, lambda: coordinator.err + nodes[0].err, 600)
        seconds, sent = time.monotonic() - started, {key: link.bytes[key] - before[key] for key in before}
        logs = coordinator.err + "".join(node.err for node in nodes)
        later_logs = "".join(node.err[start:] for node, start in zip(nodes, logged, strict=True))
    # Both answers cross the coordinator's link, and the rows only once. Rows and answers move one after the other.
    answers = 2 if slow_party == "coordinator" else 1
    needed = rows * (1 + 8 * answers) + (size if what == "rows" else 0)
    statuses = [line["status"] for line in coordinator.records[0]["nodes"]]
    return SimpleNamespace(
        seconds=seconds,
        bytes=sum(sent.values()),
        needed=needed,
        statuses=statuses,
        logs=logs,
        later_logs=later_logs,
        connections=link.connections,
    )
