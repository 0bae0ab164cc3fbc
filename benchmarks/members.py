"""Rounds of 1,000 members, whose rows are encrypted, beside the same rounds on an open network."""

import asyncio
import os
from pathlib import Path
from statistics import median

from benchmarks.measuring import best_time, cpu_in, finish, mosquitto, report
from meritnet.cli.commands.load import Load, measure
from meritnet.cli.options import ConnectionOptions
from meritnet.protocol.crypto.row_cipher import KEY_BYTES, encrypt_rows
from meritnet.protocol.limits import MB

NODES, ROUNDS = 1000, 4


async def rounds(broker, members):
    """The seconds of each round but the first, and the coordinator's processor time for it."""
    load, seconds, cpu = Load(NODES, 1000, ROUNDS + 1, "classification", 32, members=members), [], []
    async for measured in measure(load, ConnectionOptions(urls=[broker.url])):
        assert measured.scored == NODES
        if measured.result.round <= ROUNDS:  # the coordinator ends after its last
            seconds.append(measured.seconds)
            cpu.append(cpu_in(Path(f"/proc/{measured.coordinator_pid}/stat").read_text()))
    return [(one, after - before) for one, before, after in zip(seconds[1:], cpu, cpu[1:], strict=False)]


measured = {}
with mosquitto() as broker:
    for members in (True, False):
        measured[members] = asyncio.run(rounds(broker, members))
for place, what in enumerate(["a round of members", "the coordinator's processor time for it"]):
    ours, plain = (median(one[place] for one in measured[members]) for members in (True, False))
    report(
        f"{what}, over an open one", ours / plain, "x", most=1.3, beside=f"{ours:.2f} s against {plain:.2f} s"
    )
key, rows = os.urandom(KEY_BYTES), os.urandom(64 * MB)
report("encrypting rows", 64 / best_time(lambda: encrypt_rows(key, rows)), " MB/s")
finish()
