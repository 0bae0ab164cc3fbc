"""Thousands of nodes on an untuned Mosquitto, which drops messages if the coordinator falls behind."""

from benchmarks.measuring import TODAY, finish, mosquitto, report, run_load, the_release


def crowd(name, version, nodes):
    """Returns the coordinator's milliseconds for each node in a round."""
    with mosquitto(tuned=False) as broker:
        rounds = run_load(version, broker, nodes, rounds=3, at_once=0)
        dropped = "messages" if "being dropped" in broker.process.err else "nothing"
    times = ", ".join(f"{one.seconds:.0f}" for one in rounds)
    beside = f"{times} s; the broker dropped {dropped}; the coordinator's peak is {rounds[-1].peak_mb:.0f} MB"
    report(
        f"{name}: nodes scored in the worst of 3 rounds",
        min(one.scored for one in rounds),
        least=nodes,
        beside=beside,
    )
    return 1000 * (rounds[-1].cpu - rounds[0].cpu_at_opening) / (3 * nodes)


with the_release() as release:
    ours, released = crowd("today", TODAY, 5000), crowd("the release", release, 5000)
beside = f"{ours:.2f} ms against {released:.2f} ms"
report(
    "the coordinator's processor time for an answer, over the release",
    ours / released,
    "x",
    most=0.5,
    beside=beside,
)
crowd("today", TODAY, 10_000)
finish()
