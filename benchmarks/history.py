"""A long history: what the ledger keeps of it, and reading it again, beside its floor."""

import time
import zipfile

import numpy as np

from benchmarks import floors
from benchmarks.measuring import (
    TODAY,
    best_time,
    finish,
    mosquitto,
    report,
    report_over_floor,
    scratch_folder,
)
from meritnet.coordinator.rounds.pruning import prune
from tests.support.data import TASK, write_config, write_task
from tests.support.network import Network
from tests.support.processes import Processes

ROUNDS = 4000
MERITNET = "-m", "meritnet.cli"
PAGE_FACTS = ("page_count", "freelist_count", "page_size")
MODELS = """
def model(every):
    return lambda batch: (batch["x"] + (batch["x"] // 2 % every == 0)) % 2

a, b, c = map(model, (5, 7, 11))
"""


def kept_of_a_round(nodes):
    """Bytes of the ledger's pages, for each further round of 500 rows."""
    with scratch_folder() as folder:
        write_task(folder / "data.csv", 20_000)
        with Network(folder, [{"min_nodes": nodes, "rows": 500}]) as net:
            random, sizes = np.random.default_rng(0), []
            for number, error in enumerate(random.uniform(0.05, 0.3, nodes)):
                net.node(
                    f"model-{number}",
                    lambda batch, error=error: batch["x"] % 2 ^ (random.random(500) < error),
                )
            for _ in range(2):
                net.run_rounds(8)
                prune(net.ledger, net.moment.wall + 10, 0)
                pages, free, size = (net.ledger.database.value(f"PRAGMA {name}") for name in PAGE_FACTS)
                sizes.append((pages - free) * size)
    return (sizes[1] - sizes[0]) / 8


def write_history(processes, broker):
    folder = processes.folder
    write_task(folder / "data.csv", 100 * ROUNDS)
    write_config(folder, TASK | {"min_nodes": 3, "max_rounds": ROUNDS}, broker=broker.url)
    (folder / "model.py").write_text(MODELS)
    nodes = [
        processes.meritnet("node", f"model.py:{name}", "--key", f"{name}.key", "--broker", broker.url)
        for name in "abc"
    ]
    processes.meritnet("coordinator", "meritnet.toml", "--rounds", ROUNDS).ends(seconds=900)
    processes.meritnet("export", "meritnet.toml", "all.zip", "--force").ends()
    for node in nodes:
        node.stop()


def catch_up(processes, broker):
    """The seconds, and the bytes of a result."""
    coordinator = processes.meritnet("coordinator", "meritnet.toml").says("connected")
    start = time.perf_counter()
    lines = TODAY.run(*MERITNET, "watch", "--json", "--start", 1, "--count", ROUNDS, "--broker", broker.url)
    seconds = time.perf_counter() - start
    assert lines.count(b"\n") == ROUNDS
    coordinator.stop()
    return seconds, len(lines) // ROUNDS


def read_bundle(path):
    with zipfile.ZipFile(path) as bundle:
        for name in bundle.namelist():
            bundle.read(name)


if __name__ == "__main__":
    few, many = kept_of_a_round(3), kept_of_a_round(103)
    beside = f"{few:,.0f} for 3 nodes"
    report("the ledger keeps for each node and round", (many - few) / 100, " bytes", most=300, beside=beside)
    with mosquitto() as started, scratch_folder() as place, Processes(place) as running:
        write_history(running, started)
        watching, size = catch_up(running, started)
        signature = floors.verifying(size)
        floor = floors.Floor(floors.stream(started.port, ROUNDS, size), ROUNDS * signature, 0)
        report_over_floor(f"watch, catching up on {ROUNDS:,} rounds", watching, floor, most=5.8)
        auditing = best_time(lambda: TODAY.run(*MERITNET, "audit", "all.zip", cwd=place), 1)
        # A round has four signatures: those of its result and of its three answers.
        floor = floors.Floor(0, 4 * ROUNDS * signature, best_time(lambda: read_bundle(place / "all.zip")))
        report_over_floor("an audit of them", auditing, floor, most=10)
    finish()
