"""5,000 nodes on an untuned Mosquitto, which drops much of their burst."""

import asyncio

from benchmarks.measuring import cpu_seconds, finish, memory_mb, mosquitto, report
from meritnet.cli.commands.load import Load, measure
from meritnet.cli.options import ConnectionOptions


async def main(broker):
    rounds, used = [], []
    async for measured in measure(Load(5000, 1000, 5), ConnectionOptions([broker.url]), pause=0):
        rounds.append(measured)
        used.append(cpu_seconds(measured.coordinator_pid))
        peak = memory_mb(measured.coordinator_pid)
    times = ", ".join(f"{measured.seconds:.0f}" for measured in rounds)
    dropped = "it dropped messages" if "being dropped" in broker.process.err else "it dropped nothing"
    report(
        "nodes scored in the worst of 5 rounds",
        min(measured.scored for measured in rounds),
        least=5000,
        beside=f"{times} s; {dropped}",
    )
    report(
        "the coordinator's processor time for each node in a round",
        1000 * (used[-1] - used[0]) / (4 * 5000),
        " ms",
    )
    report("its peak memory", peak, " MB")


with mosquitto(tuned=False) as started:
    asyncio.run(main(started))
finish()
