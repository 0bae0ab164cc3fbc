"""Round 10,000 beside round 10, with the real ledger on disk and the broker simulated.

An old and a young network take turns, so that a drift in the machine's speed meets both.
"""

import statistics
import time
from contextlib import ExitStack

from benchmarks.measuring import finish, report, scratch_folder
from tests.support.data import write_task, wrong_on
from tests.support.network import Network


def timer_after(stack, rounds):
    folder = stack.enter_context(scratch_folder())
    write_task(folder / "data.csv", 1_100_000)
    net = stack.enter_context(Network(folder, [{"min_nodes": 3}]))
    nodes = [net.node(f"n{number}", wrong_on(7, number)) for number in range(3)]

    def time_a_round():
        start = time.perf_counter()
        net.run_rounds(1)
        for kept in (net.sent, net.results, *(node.batches for node in nodes)):
            kept.clear()
        return time.perf_counter() - start

    for _ in range(rounds):
        time_a_round()
    return time_a_round


with ExitStack() as stack:
    old, young = timer_after(stack, 9_999), timer_after(stack, 9)
    late, early = map(statistics.median, zip(*((old(), young()) for _ in range(50)), strict=True))
report(
    "round 10,000 over round 10", late / early, "x", most=1.2, beside=f"{1000 * early:.1f} ms for round 10"
)
finish()
