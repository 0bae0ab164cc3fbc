"""Whole rounds on Mosquitto, beside their floors."""

import os
import statistics
from functools import partial

import numpy as np

from benchmarks import floors
from benchmarks.measuring import finish, mosquitto, report, report_over_floor, run_load

ROUNDS = 9
REPEATS = int(os.environ.get("REPEATS", 3))  # of each side in turn, since a shared machine's speed drifts


def real(broker, nodes, rows=1000, ledger=None):
    """The median seconds of a round, and of its end."""
    rounds = run_load(broker, nodes, rows, ROUNDS, ledger=ledger)
    assert all(one.scored == nodes for one in rounds)
    return statistics.median(one.seconds for one in rounds), statistics.median(one.end for one in rounds)


def in_turns(*sides):
    """Each side's median figures."""
    runs = [[side() for side in sides] for _ in range(REPEATS)]
    return [np.median(figures, axis=0) for figures in zip(*runs, strict=True)]


def beside_floors(broker, nodes):
    """The seconds of a round and its floor, and the same for its end."""
    ours, bare = in_turns(
        partial(real, broker, nodes), partial(floors.of_round, broker.port, floors.Traffic(nodes), ROUNDS)
    )
    return [(seconds, floors.Floor(*parts)) for seconds, parts in zip(ours, bare, strict=True)]


if __name__ == "__main__":
    with mosquitto() as started:
        (small, floor), _ = beside_floors(started, 10)
        report_over_floor("a round of 10 nodes", small, floor, most=4.5)
        report("the same, beyond its bare messages", 1000 * (small - floor.messages), " ms", most=50)
        (large, floor), end = beside_floors(started, 1000)
        report_over_floor("a round of 1,000 nodes", large, floor, most=1.25)
        report_over_floor("from its last answer to the verified result", *end, most=2)
        (short, _), (long, _) = in_turns(partial(real, started, 100), partial(real, started, 100, 10_000))
    report("1,000 nodes over 100", large / short, "x", most=12, beside=f"{short:.3f} s for 100")
    report("10,000 rows over 1,000, with 100 nodes", long / short, "x", most=12)
    finish()
