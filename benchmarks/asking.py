"""Customers' requests on Mosquitto, with a real coordinator and ten node processes."""

import asyncio
import statistics
import time

import numpy as np

from benchmarks.measuring import finish, mosquitto, report, scratch_folder
from meritnet.coordinator.ledger.location import locate
from meritnet.protocol import subscribe
from meritnet.protocol.clients.customer import Customer
from meritnet.protocol.clients.trust import Trust
from meritnet.protocol.transport.broker import Broker
from tests.support.data import NUMBERS, write_config, write_task
from tests.support.processes import Processes

NODES, ROWS, TIMED = 10, 500, 30
MODEL = """
import numpy as np
random = np.random.default_rng()
def predict(batch):
    return batch["x"] % 17 + random.normal(0.5, 1, len(batch))
"""


async def main(broker, folder, processes):
    write_task(folder / "data.csv", 30_000)
    (folder / "model.py").write_text(MODEL)
    task = NUMBERS | {"rows": ROWS, "min_nodes": NODES, "customers": "anyone", "interval": 0.5}
    location = locate(str(folder / "state"))

    def start(**keys):
        write_config(folder, task | keys, broker=broker.url)
        return processes.meritnet("coordinator", "meritnet.toml", "--json")

    def spent():
        with location.read() as ledger:
            return sum(len(keys) for _, keys in ledger.rounds.draws("n"))

    for number in range(NODES):
        processes.meritnet("node", "model.py", "--key", f"{number}.key", "--broker", broker.url)
    coordinator, ordinary = start(max_rounds=TIMED), []
    async for result in subscribe(broker.url, start=1, count=TIMED):
        verified_at = time.time()
        with location.read() as ledger:
            ordinary.append(verified_at - ledger.rounds.get("n", result["round"]).opened_at)
    coordinator.stop()
    start(interval="7d")

    async with Customer.connect(
        Broker.parse(broker.url), "default", Trust(), "n", folder / "customer.key"
    ) as customer:
        before, times = spent(), []
        for number in range(1000):
            await asyncio.sleep(
                0.2 * (number < TIMED)
            )  # as the ordinary rounds, the timed ones do not overlap
            started = time.perf_counter()
            await customer.call().ask(customer.typed_columns({"x": [number]}))
            times.append(time.perf_counter() - started)
        ours, theirs = statistics.median(times[:TIMED]), statistics.median(ordinary)
        beside = f"{1000 * ours:.0f} ms against {1000 * theirs:.0f} ms"
        report(
            "a request of one row to 10 nodes, over an ordinary round",
            ours / theirs,
            "x",
            most=2,
            beside=beside,
        )
        report("the same, one straight after another", statistics.median(times[TIMED:]) / theirs, "x", most=2)
        report("labelled rows spent by 1,000 requests of one row", (between := spent()) - before, most=1000)
        started = time.perf_counter()
        await customer.call().ask(customer.typed_columns({"x": np.arange(10_000)}))
        beside = f"in {time.perf_counter() - started:.1f} s"
        report("labelled rows spent by one of 10,000 rows", spent() - between, most=2500, beside=beside)


with mosquitto() as started, scratch_folder() as folder, Processes(folder) as processes:
    asyncio.run(main(started, folder, processes))
finish()
