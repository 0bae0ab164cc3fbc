"""How light a node and the command are."""

import subprocess
import sys
import time

from benchmarks.measuring import best_time, finish, memory_mb, mosquitto, report, scratch_folder
from tests.support.data import TASK, write_config, write_task
from tests.support.processes import MERITNET, Processes

ours, theirs = (
    best_time(lambda: subprocess.run(command, check=True, capture_output=True), 5)  # noqa: B023
    for command in ([MERITNET, "--help"], [sys.executable, "-c", "import numpy, pydantic"])
)
report(
    "meritnet --help, over importing numpy and pydantic",
    ours / theirs,
    "x",
    most=2,
    beside=f"{1000 * theirs:.0f} ms for those",
)

with mosquitto() as broker, scratch_folder() as folder, Processes(folder) as processes:
    write_task(folder / "data.csv")
    write_config(folder, TASK | {"min_nodes": 9}, broker=broker.url)
    (folder / "model.py").write_text("def predict(batch): ...")
    processes.meritnet("coordinator", "meritnet.toml").says("waiting for 9 nodes")
    times = []
    for name in "abc":
        start = time.perf_counter()
        node = processes.meritnet("node", "model.py", "--key", name, "--broker", broker.url).says(
            "offering to serve"
        )
        times.append(time.perf_counter() - start)
    report("a node's time to come online, worst of 3", max(times), " s", most=1)
    report("an idle node's memory", memory_mb(node.popen.pid), " MB", most=80)
finish()
