"""Thousands of nodes on an untuned Mosquitto, which drops messages if the coordinator falls behind."""

from benchmarks import floors
from benchmarks.measuring import finish, mosquitto, report, report_over_floor, run_load


def crowd(nodes):
    """Returns the coordinator's processor time for each node in a round."""
    with mosquitto(tuned=False) as broker:
        rounds = run_load(broker, nodes, rounds=3, at_once=0)
        dropped = "messages" if "being dropped" in broker.process.err else "nothing"
    times = ", ".join(f"{one.seconds:.0f}" for one in rounds)
    beside = f"{times} s; the broker dropped {dropped}; the coordinator's peak is {rounds[-1].peak_mb:.0f} MB"
    scored = min(one.scored for one in rounds)
    report("nodes scored in the worst of 3 rounds", scored, least=nodes, beside=beside)
    return (rounds[-1].cpu - rounds[0].cpu_at_opening) / (3 * nodes)


def floor_of_an_answer():
    """Bare clients do not send again, so theirs is a smaller crowd, on a broker that drops nothing."""
    traffic = floors.Traffic(1000)
    with mosquitto() as broker:
        messages = floors.exchange(broker.port, traffic).hub_cpu / traffic.nodes
    cryptography = floors.cryptography(traffic).coordinator + floors.signing(floors.LINE)
    stored = floors.disk_writes(traffic.nodes * traffic.submit, traffic.result)
    return floors.Floor(messages, cryptography, stored / traffic.nodes)


if __name__ == "__main__":
    report_over_floor(
        "the coordinator's processor time for an answer", crowd(5000), floor_of_an_answer(), most=2.2
    )
    crowd(10_000)
    finish()
