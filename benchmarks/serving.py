"""`meritnet serve` on Mosquitto, with a real coordinator and nodes, beside an MLflow server with the same model.

An argument gives the number of requests over which memory is watched; it is a million by default.
"""

import asyncio
import signal
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress

import numpy as np

from benchmarks.callers import at_a_rate, one_after_another, posts
from benchmarks.measuring import finish, memory_mb, mosquitto, report, scratch_folder
from benchmarks.real_data import Models
from meritnet.coordinator.broker.local import free_port, is_listening
from meritnet.coordinator.ledger.location import locate
from meritnet.protocol.crypto.identity import Identity
from tests.support.data import write_config, write_csv
from tests.support.processes import ROOT, Processes, wait_for

MLFLOW = ROOT / ".venv/mlflow/bin"
LABELS = 3000  # of models whose answers are replayed
FEATURES, ROUNDS, ROWS, SECONDS = [f"x{place}" for place in range(9)], 3, 1000, 5
# Each model has learnt from two thirds of the features, so the three are better together, and all are on the route.
TRAIN = """
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

def trained(number):
    x = pd.read_csv("train.csv")
    y = x.pop("y")
    x.iloc[:, number::3] = 0.0
    return make_pipeline(StandardScaler(), LogisticRegression()).fit(x, y)
"""
SLOW_ROWS_PER_SECOND = 200
SLOW = f"""
import time
def predict(batch):
    time.sleep(len(batch) / {SLOW_ROWS_PER_SECOND})
    return (sum(batch[name] for name in {FEATURES}) > 0).astype(int)
"""
# One process with a node for each model in replay.npz, which has their answers by the number of the row.
REPLAY = """
import asyncio, sys
import numpy as np
from meritnet.node import Node

def node(name, price, answers, confidence):
    async def model(batch):
        rows = batch["row"].astype(int)
        return {"prediction": np.where(answers[rows] < 0, None, answers[rows]), "confidence": confidence[rows]}
    return Node(model, name=str(name), price=int(price), key=f"{name}.key", broker=sys.argv[1], network=sys.argv[2])

async def main():
    await asyncio.gather(*(node(*one).run() for one in zip(*np.load("replay.npz").values())))

asyncio.run(main())
"""
random = np.random.default_rng()


def table(rows):
    x = random.normal(size=(rows, len(FEATURES))).round(4)
    return [[*row, int(sum(row) + random.normal() > 0)] for row in x.tolist()]


def requests_of(rows):
    data = ([row[:-1] for row in table(rows)] for _ in range(1 + 2000 // rows))
    return posts({"dataframe_split": {"columns": FEATURES, "data": one}} for one in data)


def median_ms(port, rows=1):
    asyncio.run(one_after_another(port, requests_of(rows), 1, 1))
    calls = asyncio.run(one_after_another(port, requests_of(rows), 1, SECONDS))
    assert {call.status for call in calls} == {200}
    return 1000 * np.median([call.seconds for call in calls])


def rate(port, rows=1, callers=64, seconds=SECONDS):
    started = time.perf_counter()
    calls = asyncio.run(one_after_another(port, requests_of(rows), callers, seconds))
    return sum(call.status == 200 for call in calls) / (time.perf_counter() - started)


def measure_mlflow(processes):
    save = "import mlflow.sklearn\nmlflow.sklearn.save_model(trained(0), 'saved', pip_requirements=[], "
    save += "serialization_format='cloudpickle')"
    subprocess.run(
        [MLFLOW / "python", "-c", TRAIN + save], cwd=processes.folder, check=True, capture_output=True
    )
    command = "models", "serve", "-m", "saved", "-p", (port := free_port()), "--env-manager", "local"
    server = processes.start(
        MLFLOW / "mlflow", *command, PATH=f"{MLFLOW}:/usr/bin:/bin", MLFLOW_DISABLE_TELEMETRY="true"
    )
    try:
        wait_for(lambda: page(port, "ping") is not None, lambda: server.err)
        return median_ms(port), rate(port), median_ms(port, 256), rate(port, 256, 8)
    finally:
        server.popen.terminate()  # it passes this on to its workers
        server.popen.wait()


def page(port, path):
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/{path}", timeout=5) as reply:
        return reply.read().decode()


class Service:
    """`models` are the arguments of each node. `keys` are those of the task."""

    def __init__(self, processes, broker, name, models, **keys):
        folder, common = processes.folder, ("--broker", broker.url, "--network", name)
        self.state, self.config = folder / name, folder / f"{name}.toml"
        write_csv(folder / "customers.csv", ["id"], [[Identity.load(folder / "customer.key").id]])
        task = {
            "name": "t",
            "data": "data.csv",
            "label": "y",
            "rows": ROWS,
            "interval": 0,
            "max_rounds": ROUNDS,
        }
        task |= {"min_nodes": len(models), "customers": "customers.csv", "rows_per_day": 10**9} | keys
        write_config(folder, task, name=self.config.name, broker=broker.url, network=name, state=name)
        self.coordinator = processes.meritnet("coordinator", self.config, "--json")
        self.nodes = [
            processes.start(sys.executable, "-c", REPLAY, broker.url, name)
            if one is REPLAY
            else processes.meritnet("node", *one.split(), "--key", f"{name}-{one[0]}.key", *common)
            for one in models
        ]
        self.coordinator.results(task["max_rounds"])
        self.port = free_port()
        listen = "--listen", f"127.0.0.1:{self.port}"
        self.serve = processes.meritnet("serve", "--task", "t", "--key", "customer.key", *listen, *common)
        wait_for(lambda: is_listening(self.port), lambda: self.serve.err)
        self.route = self.coordinator.says("rows go to").err.rpartition("rows go to ")[2].splitlines()[0]

    def stop(self):
        for process in (self.serve, *self.nodes, self.coordinator):
            process.kill()

    def stored_route(self):
        with locate(str(self.state)).read() as ledger:
            return ledger.routes.get("t")

    def usage(self):
        with locate(str(self.state)).read() as ledger:
            [usage] = ledger.requests.usage("0", "9")
            return usage

    def ledger_figures(self):
        with locate(str(self.state)).read() as ledger:
            spent = sum(len(keys) for _, keys in ledger.rounds.draws("t"))
            spent += len(ledger.routes.checked_keys("t"))
            size = ledger.database.value("PRAGMA page_count") * ledger.database.value("PRAGMA page_size")
            return np.array(
                [spent, ledger.results.latest(), size, ledger.database.value("SELECT count(*) FROM served")]
            )


def replayed(processes, broker, name, models, prices, budget):
    """With one round on the first `LABELS` rows of some `Models`. A request names a row by its number."""
    write_csv(processes.folder / "replay.csv", ["row", "y"], enumerate(models.labels[:LABELS].tolist()))
    np.savez(processes.folder / "replay.npz", models.names, prices, models.answers, models.confidence)
    keys = {
        "data": "replay.csv",
        "kind": "classification",
        "rows": LABELS,
        "max_rounds": 1,
        "min_nodes": len(prices),
    }
    return Service(processes, broker, name, [REPLAY], budget_per_row=budget, **keys)


def compare(what, ours, theirs, unit, **target):
    report(what, ours / theirs, "x", beside=f"{ours:,.1f} against {theirs:,.1f} {unit}", **target)


def while_a_node_fails(service, node, how):
    async def run():
        asyncio.get_running_loop().call_later(1, node.popen.send_signal, how)
        return await one_after_another(service.port, requests_of(1), 4, 12)

    calls = asyncio.run(run())
    report(
        f"refused when a node of the route gets {how.name}", sum(call.status != 200 for call in calls), most=0
    )
    report("  the slowest request", max(call.seconds for call in calls), " s", most=2)


def watch_memory(service, requests):
    parties = {"serve": service.serve, "the coordinator": service.coordinator, "a node": service.nodes[0]}
    start, sizes = service.ledger_figures()[3], []
    for share in (0.1, 1):
        while service.ledger_figures()[3] - start < share * requests:
            rate(service.port, callers=200, seconds=10)
        sizes.append([memory_mb(one.popen.pid, "VmRSS") for one in parties.values()])
    for name, before, after in zip(parties, *sizes, strict=True):
        what = f"memory of {name} after {requests:,} requests, over that after a tenth of them"
        compare(what, after, before, "MB", most=1.1)


def overload(service):
    calls, seconds = asyncio.run(at_a_rate(service.port, requests_of(1), 2 * SLOW_ROWS_PER_SECOND, 20))
    served = sum(call.status == 200 for call in calls) / seconds
    compare(
        "answers at twice a slow model's capacity, of that capacity",
        served,
        SLOW_ROWS_PER_SECOND,
        "a second",
        least=0.8,
    )
    refused = [call.seconds for call in calls if call.status == 429]
    report("  time to refuse the rest, 99th percentile", 1000 * np.quantile(refused, 0.99), " ms", most=100)
    report("  calls that ended in another way", sum(call.status not in (200, 429) for call in calls), most=0)


def two_stages(processes, broker, mlflow_rate):
    service = Service(
        processes, broker, "two", ["a.joblib --price 1", "b.joblib --price 4"], budget_per_row=3
    )
    print(f"       the route is {service.route}")
    compare(
        "answers along a two-stage route, over MLflow's", rate(service.port), mlflow_rate, "a second", least=2
    )
    usage = service.usage()
    report("  share of the rows that reached the second stage", (usage.cost / usage.rows - 1) / 4, least=0.1)
    service.stop()


def while_a_route_is_chosen(processes, broker, count=50):
    """A new budget starts the choice. A request that waited for it would take about as long as it does."""
    labels, skill = random.integers(10, size=2 * LABELS), random.uniform(0, 2, (count, 1))
    margins = skill + random.normal(size=len(labels)) + random.normal(size=(count, len(labels)))
    answers = np.where(margins > 0.5, labels, (labels + random.integers(1, 3, margins.shape)) % 10)
    models = Models(
        labels, answers, margins + random.normal(size=margins.shape), [f"n{n}" for n in range(count)]
    )
    service = replayed(processes, broker, "many", models, np.exp(2 * skill[:, 0]).round(), 100)
    requests = posts({"instances": [{"row": row}]} for row in range(LABELS, len(labels)))
    before = asyncio.run(one_after_another(service.port, requests, 4, SECONDS))
    usual = 1000 * np.median([call.seconds for call in before])
    service.config.write_text(
        service.config.read_text().replace("budget_per_row = 100", "budget_per_row = 150")
    )
    service.coordinator.popen.send_signal(signal.SIGHUP)
    started, calls = time.perf_counter(), []
    while service.stored_route().budget != 150:
        assert time.perf_counter() < started + 60, service.coordinator.err[-2000:]
        calls += asyncio.run(one_after_another(service.port, requests, 4, 0.1))
    taken, seconds = time.perf_counter() - started, [1000 * call.seconds for call in calls]
    what = f"the slowest of {len(calls)} requests while a route is chosen among {count} nodes, over the time of that"
    compare(what, max(seconds), 1000 * taken, "ms", most=0.25)
    compare("  their median, over that before", np.median(seconds), usual, "ms")
    report("  refused", sum(call.status != 200 for call in calls), most=0)
    service.stop()


def main(processes, broker):
    folder = processes.folder
    for name in ("train.csv", "data.csv"):
        write_csv(folder / name, [*FEATURES, "y"], table((ROUNDS + 1) * ROWS))  # with some for checks
    (folder / "slow.py").write_text(SLOW)
    save = (
        "import joblib\nfor number, name in enumerate('abc'): joblib.dump(trained(number), f'{name}.joblib')"
    )
    subprocess.run([sys.executable, "-c", TRAIN + save], cwd=folder, check=True)
    median, per_second, median_of_256, per_second_of_256 = measure_mlflow(processes)

    two_stages(processes, broker, per_second)
    while_a_route_is_chosen(processes, broker)

    one = Service(processes, broker, "one", ["a.joblib"])
    compare("one caller's median with one node, over MLflow's", median_ms(one.port), median, "ms", most=5)
    one.stop()

    three = Service(processes, broker, "three", ["a.joblib", "b.joblib", "c.joblib"])
    print(f"       the route is {three.route}")
    before = three.ledger_figures()
    compare("the same with three nodes on the route", median_ms(three.port), median, "ms", most=5)
    compare("answers to 64 callers, over MLflow's", rate(three.port), per_second, "a second", least=3)
    spent, results, size, requests = three.ledger_figures() - before
    report(f"labelled rows spent by {requests:,} requests", spent, most=0.02 * requests)
    report("  results that they leave", results, most=0)
    report("  bytes that the ledger keeps for each", size / requests, most=500)
    compare(
        "one caller's median for 256 rows, over MLflow's", median_ms(three.port, 256), median_of_256, "ms"
    )
    compare(
        "answers of 256 rows to 8 callers, over MLflow's",
        rate(three.port, 256, 8),
        per_second_of_256,
        "a second",
    )
    calls, seconds = asyncio.run(at_a_rate(three.port, requests_of(1), 1000, 8))
    report("8,000 requests in 8 s: the last is done after", seconds, " s", most=10)
    report("  share of them that is answered", np.mean([call.status == 200 for call in calls]), least=0.8)
    watch_memory(three, int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
    while_a_node_fails(three, three.nodes[0], signal.SIGSTOP)
    while_a_node_fails(three, three.nodes[1], signal.SIGKILL)
    three.stop()

    overload(Service(processes, broker, "slow", ["slow.py"]))


if __name__ == "__main__":
    with mosquitto() as started, scratch_folder() as scratch, Processes(scratch) as running:
        main(running, started)
    finish()
