"""5,000 nodes on an untuned Mosquitto, which drops much of their burst."""

import asyncio

from benchmarks.measuring import finish, mosquitto, report
from meritnet.cli.load import Load, measure
from meritnet.cli.options import Connect


async def main(broker):
    rounds = [
        measured
        async for measured in measure(
            Load(5000, 1000, 5), Connect([broker.url], None, None, None, None), pause=0
        )
    ]
    times = ", ".join(f"{measured.seconds:.0f}" for measured in rounds)
    dropped = "it dropped messages" if "being dropped" in broker.process.err else "it dropped nothing"
    report(
        "nodes scored in the worst of 5 rounds",
        min(measured.scored for measured in rounds),
        least=5000,
        beside=f"{times} s; {dropped}",
    )


with mosquitto(tuned=False) as started:
    asyncio.run(main(started))
finish()
