"""Memory over 1,000 rounds, in real processes."""

from benchmarks.measuring import finish, memory_mb, report, scratch_folder
from tests.support.data import TASK, write_config, write_task
from tests.support.processes import Mosquitto, Processes, wait_for

with scratch_folder() as folder, Processes(folder) as processes:
    broker = Mosquitto(processes).start()
    write_task(folder / "data.csv", 250_000)
    (folder / "model.py").write_text("def predict(batch):\n    return batch['x'] % 2\n")
    write_config(folder, TASK | {"rows": 200, "min_nodes": 3}, broker=broker.url, keep_answers=5)
    nodes = [processes.meritnet("node", "model.py", "--name", name, "--broker", broker.url) for name in "abc"]
    parties = {"coordinator": processes.meritnet("coordinator", "meritnet.toml"), "node": nodes[0]}
    sizes = {}
    for rounds in (200, 1000):
        wait_for(lambda: f"t round {rounds}:" in nodes[0].err, seconds=600)  # noqa: B023
        sizes[rounds] = {name: memory_mb(party.popen.pid, "VmRSS") for name, party in parties.items()}
for name, early in sizes[200].items():
    report(
        f"{name}'s growth from round 200 to round 1,000",
        sizes[1000][name] - early,
        " MB",
        most=5,
        beside=f"{early:.0f} MB at first",
    )
finish()
