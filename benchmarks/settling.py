"""How long one task's answers wait for their receipts while another task's round of 1,000 nodes settles.

The 1,000 answers are sent early, and their round closes at its deadline. So this process is idle while it settles,
but for one node of the other task, which revises its answer 10 ms after each receipt.
"""

import asyncio
import itertools
import statistics
import time

import numpy as np

from benchmarks.measuring import TODAY, finish, mosquitto, report, scratch_folder, the_release
from meritnet.node.entry import Entry
from meritnet.protocol.crypto.identity import Identity, seal
from meritnet.protocol.transport.broker import Broker
from meritnet.protocol.transport.connection import Connection
from meritnet.protocol.transport.packets import Packet
from meritnet.protocol.transport.topics import Topics, section
from meritnet.protocol.wire import messages as m
from meritnet.protocol.wire.columns import encode_column
from meritnet.protocol.wire.encoding import digest
from meritnet.protocol.wire.envelope import Envelope, wrap
from tests.support.data import TASK, write_config, write_task
from tests.support.processes import Processes

NODES, ROUNDS, DEADLINE = 1000, 5, 6
CROWD = TASK | {
    "name": "crowd",
    "rows": 1000,
    "close_early": False,
    "deadline": DEADLINE,
    "max_rounds": ROUNDS,
}
OTHER = TASK | {"name": "other", "close_early": False, "deadline": 600, "revisions": 10_000}


class Nodes:
    def __init__(self, url, coordinator):
        self.coordinator, self.topics = coordinator, Topics("default", coordinator)
        self.prober, self.crowd = Identity(), [Identity() for _ in range(NODES)]
        heard = self.topics.status(), self.topics.task("+"), self.topics.results("crowd")
        self.connection = Connection(Broker.parse(url), [*heard, self.topics.direct("node", self.prober.id)])
        self.receipts, self.calls, self.results = asyncio.Queue(), asyncio.Queue(), asyncio.Queue()
        self.other_round = None

    def send(self, node, message):
        self.connection.send(
            [Packet(self.topics.up("node"), wrap(node, "default", self.coordinator, message))]
        )

    def answer(self, node, entry, predictions, revision=None):
        own = {"task": entry.announcement.task, "round": entry.announcement.round, "revision": revision}
        answer = m.Answer(
            nonce=bytes(16),
            announcement=entry.hash,
            name="node",
            predictions=encode_column(predictions),
            **own,
        )
        sealed = seal(self.coordinator, wrap(node, "default", self.coordinator, answer))
        self.send(node, m.Submit(hash=digest(sealed), size=len(sealed), sealed=sealed, **own))

    async def listen(self):
        hellos = itertools.count(1)
        while True:
            for packet in (event for event in await self.connection.receive() if isinstance(event, Packet)):
                if section(packet.topic) == "results":
                    self.results.put_nowait(packet)
                    continue
                match message := Envelope.read(packet.payload).open("default").message:
                    case m.Status():
                        own = {"name": "node", "tasks": list(message.tasks), "greet": False}
                        self.send(self.prober, m.Hello(nonce=message.nonce, count=next(hellos), **own))
                    case m.Call() if Entry(message).announcement.task == "other":
                        self.other_round = Entry(message)
                    case m.Call():
                        self.calls.put_nowait((time.monotonic(), Entry(message)))
                    case m.Receipt():
                        self.receipts.put_nowait(message)

    async def delays(self):
        """For each round, those of the receipts from half a second before its deadline until its result."""
        random, revisions, rounds = np.random.default_rng(0), itertools.count(1), []
        errors = random.uniform(0.05, 0.3, NODES)
        for _ in range(ROUNDS):
            called_at, entry = await self.calls.get()
            labels = entry.decode(entry.rows)["x"] % 2
            for node, error in zip(self.crowd, errors, strict=True):
                self.answer(node, entry, labels ^ (random.random(len(labels)) < error))
                await asyncio.sleep(0)
            await asyncio.sleep(called_at + DEADLINE - 0.5 - time.monotonic())
            assert self.results.empty(), "the machine is too slow to send the answers before the deadline"
            rounds.append(delays := [])
            while self.results.empty():
                sent_at = time.monotonic()
                self.answer(self.prober, self.other_round, np.zeros(TASK["rows"], int), next(revisions))
                await self.receipts.get()
                delays.append(time.monotonic() - sent_at)
                await asyncio.sleep(0.01)
            self.results.get_nowait()
        return rounds

    async def run(self):
        async with self.connection, asyncio.timeout(60 * ROUNDS), asyncio.TaskGroup() as group:
            listening = group.create_task(self.listen())
            rounds = await self.delays()
            listening.cancel()
        return rounds


def measure(version):
    """In milliseconds: the longest delay in the median round, and the shortest of all."""
    with mosquitto() as broker, scratch_folder() as folder, Processes(folder) as processes:
        write_task(folder / "data.csv", 1000 * ROUNDS)
        write_task(folder / "other.csv", start=10**6)
        write_config(folder, CROWD, OTHER | {"data": "other.csv"}, broker=broker.url)
        nodes = Nodes(broker.url, Identity.load(folder / "state" / "coordinator.key").id)
        command = *version.python, "-m", "meritnet.cli", "coordinator", "meritnet.toml", "--json"
        coordinator = processes.start(*command, **version.env)
        rounds = asyncio.run(nodes.run())
        for result in coordinator.results(ROUNDS):
            assert sum(line["status"] == "scored" for line in result["nodes"]) == NODES
    print(f"       the longest in each round: {', '.join(f'{1000 * max(one):.0f}' for one in rounds)} ms")
    return 1000 * statistics.median(map(max, rounds)), 1000 * min(map(min, rounds))


if __name__ == "__main__":
    with the_release("v2") as release:
        (ours, idle), (released, _) = measure(TODAY), measure(release)
    beside = f"{ours:.0f} ms against {released:.0f} ms; the quickest receipt takes {idle:.0f} ms"
    report(
        "the longest wait for a receipt, over version 2",
        ours / released,
        "x",
        most=0.5,
        beside=beside,
    )
    finish()
