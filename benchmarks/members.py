"""Rounds of 1,000 members, whose rows are encrypted, beside the same rounds on an open network."""

import itertools
from statistics import median

from benchmarks.measuring import finish, mosquitto, report, run_load

NODES = 1000


def measure(broker, members):
    """The median seconds of a round, and the coordinator's processor time for it. The first round is left out."""
    rounds = run_load(broker, NODES, members=members)
    assert all(one.scored == NODES for one in rounds)
    cpu = [after.cpu - before.cpu for before, after in itertools.pairwise(rounds)]
    return median(one.seconds for one in rounds[1:]), median(cpu)


if __name__ == "__main__":
    with mosquitto() as started:
        figures = zip(measure(started, True), measure(started, False), strict=True)
    names = "a round of members", "the coordinator's processor time for it"
    for what, (ours, plain) in zip(names, figures, strict=True):
        beside = f"{ours:.2f} s against {plain:.2f} s"
        report(f"{what}, over an open one", ours / plain, "x", most=1.3, beside=beside)
    finish()
