"""The coordinator's peak memory while 1,000 nodes answer 100,000 rows of a regression: 800 MB of answers."""

import asyncio

from benchmarks.measuring import finish, memory_mb, mosquitto, report
from meritnet.cli.commands.load import Load, measure
from meritnet.cli.options import ConnectionOptions


async def main(broker):
    async for measured in measure(Load(1000, 100_000, 1, "regression"), ConnectionOptions([broker.url])):
        assert measured.scored == 1000
        report(
            "the coordinator's peak",
            memory_mb(measured.coordinator_pid),
            " MB",
            most=500,
            beside=f"the round took {measured.seconds:.0f} s",
        )


with mosquitto() as started:
    asyncio.run(main(started))
finish()
