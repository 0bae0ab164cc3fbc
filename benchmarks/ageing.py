"""Round 10,000 beside round 10, with the real ledger on disk and the broker simulated."""

import statistics
import time

from benchmarks.measuring import finish, report, scratch_folder
from tests.support.data import write_task, wrong_on
from tests.support.network import Network

with scratch_folder() as folder:
    write_task(folder / "data.csv", 1_100_000)
    with Network(folder, [{"min_nodes": 3}]) as net:
        nodes = [net.node(f"n{number}", wrong_on(7, number)) for number in range(3)]
        times = []
        for _ in range(10_020):
            start = time.perf_counter()
            net.run_rounds(1)
            times.append(time.perf_counter() - start)
            for kept in (net.sent, net.results, *(node.batches for node in nodes)):
                kept.clear()
early, late = statistics.median(times[5:25]), statistics.median(times[-20:])
report("round 10,000 over round 10", late / early, "x", most=1.2, beside=f"{1000 * early:.1f} ms at first")
finish()
