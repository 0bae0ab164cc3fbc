"""A long history: what the ledger keeps of it, and reading it again, beside the release."""

import time

import numpy as np

from benchmarks.measuring import TODAY, finish, mosquitto, report, scratch_folder, the_release
from meritnet.coordinator.rounds.pruning import prune
from tests.support.data import TASK, write_config, write_task
from tests.support.network import Network
from tests.support.processes import Processes

ROUNDS = 4000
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


def read_again(version, processes, broker):
    """The release writes the history, so that both versions can read the same one."""
    folder, command = processes.folder, ("-m", "meritnet.cli")
    coordinator = processes.start(*version.python, *command, "coordinator", "meritnet.toml", **version.env)
    coordinator.says("connected")
    start = time.perf_counter()
    lines = version.run(*command, "watch", "--json", "--start", 1, "--count", ROUNDS, "--broker", broker.url)
    watching = time.perf_counter() - start
    assert lines.count(b"\n") == ROUNDS
    coordinator.stop()
    start = time.perf_counter()
    version.run(*command, "audit", "all.zip", cwd=folder)
    return time.perf_counter() - start, watching


def write_history(release, processes, broker):
    folder, command = processes.folder, (*release.python, "-m", "meritnet.cli")
    write_task(folder / "data.csv", 100 * ROUNDS)
    write_config(folder, TASK | {"min_nodes": 3, "max_rounds": ROUNDS}, broker=broker.url)
    (folder / "model.py").write_text(MODELS)
    options = ("--broker", broker.url)
    nodes = [
        processes.start(*command, "node", f"model.py:{name}", "--key", f"{name}.key", *options, **release.env)
        for name in "abc"
    ]
    processes.start(*command, "coordinator", "meritnet.toml", "--rounds", ROUNDS, **release.env).ends(
        seconds=900
    )
    processes.start(*command, "export", "meritnet.toml", "all.zip", "--force", **release.env).ends()
    for node in nodes:
        node.stop()


few, many = kept_of_a_round(3), kept_of_a_round(103)
report(
    "the ledger keeps for each node and round",
    (many - few) / 100,
    " bytes",
    most=300,
    beside=f"{few:,.0f} for 3 nodes",
)
with (
    mosquitto() as started,
    the_release() as released,
    scratch_folder() as place,
    Processes(place) as running,
):
    write_history(released, running, started)
    theirs, ours = (read_again(version, running, started) for version in (released, TODAY))
for what, now, then in zip(("audit", "watch, catching up"), ours, theirs, strict=True):
    report(
        f"{what} on {ROUNDS:,} rounds, over the release",
        now / then,
        "x",
        most=0.5,
        beside=f"{now:.1f} s against {then:.1f} s",
    )
finish()
