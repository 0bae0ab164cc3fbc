"""Whole rounds on Mosquitto, beside bare aiomqtt clients that exchange messages of the same sizes.

Both sides have the hub in one process, and all other clients in a second.
"""

import asyncio
import contextlib
import gc
import logging
import multiprocessing
import os
import socket
import statistics
import time
from functools import partial

import aiomqtt
import numpy as np

from benchmarks.measuring import (
    TODAY,
    best_time,
    finish,
    mosquitto,
    report,
    run_load,
    scratch_folder,
    the_release,
)
from meritnet.protocol.crypto.identity import Identity, seal, verify
from meritnet.protocol.limits import DEFAULT_PACKET_BYTES
from tests.support.processes import Processes, need

ROUNDS = 5
REPEATS = int(os.environ.get("REPEATS", 3))  # of each side in turn, since a shared machine's speed drifts
# Bytes at 1,000 rows, as the real messages have them. A result has about RESULT_LINE for each node.
CALL, SUBMIT, RECEIPT, LINE, RESULT_LINE = 8_800, 1_900, 480, 800, 620
logging.getLogger("mqtt").setLevel(logging.ERROR)


def client(port):
    return aiomqtt.Client(
        "127.0.0.1",
        port,
        socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        max_inflight_messages=64,
        timeout=120,
    )


async def publish_all(hub, messages):
    for start in range(0, len(messages), 64):
        await asyncio.gather(
            *(hub.publish(topic, payload, qos=1) for topic, payload in messages[start : start + 64])
        )


async def run_hub(port, nodes, starts, pause):
    async with client(port) as hub:
        await hub.subscribe("up", qos=1)
        for _ in range(ROUNDS):
            await asyncio.sleep(pause)
            starts.put(time.time())
            await hub.publish("call", bytes(CALL), qos=1)
            left = nodes
            while left:
                batch = [await anext(hub.messages) for _ in range(max(1, len(hub.messages)))]
                left -= len(batch)
                await publish_all(
                    hub, [(f"node/{int(message.payload[:8])}", bytes(RECEIPT)) for message in batch]
                )
            size = RESULT_LINE * nodes
            excerpt = [0] * (size > DEFAULT_PACKET_BYTES)
            result = [
                ("result", bytes(min(DEFAULT_PACKET_BYTES, size - start)))
                for start in [*excerpt, *range(0, size, DEFAULT_PACKET_BYTES)]
            ]
            await publish_all(
                hub,
                [
                    *result,
                    ("result", b"end"),
                    *[(f"node/{number}", bytes(LINE)) for number in range(nodes)],
                ],
            )


def hub_process(*arguments):
    asyncio.run(run_hub(*arguments))


async def bare(port, nodes):
    async def answer(node, number):
        async for message in node.messages:
            if message.topic.value == "call":
                await node.publish("up", b"%8d" % number + bytes(SUBMIT), qos=1)

    async with contextlib.AsyncExitStack() as stack:
        for number in range(nodes):
            node = await stack.enter_async_context(client(port))
            await node.subscribe([("call", 1), (f"node/{number}", 1)])
            stack.callback(asyncio.create_task(answer(node, number)).cancel)
        reader = await stack.enter_async_context(client(port))
        await reader.subscribe("result", qos=1)
        gc.disable()  # as the load generator does
        stack.callback(gc.enable)
        context = multiprocessing.get_context("spawn")
        starts, times = context.SimpleQueue(), []
        hub = context.Process(target=hub_process, args=(port, nodes, starts, 0.2 + nodes / 1500))
        hub.start()
        while len(times) < ROUNDS:
            if (await anext(reader.messages)).payload == b"end":
                times.append(time.time() - starts.get())
        await asyncio.to_thread(hub.join)
    return statistics.median(times)


def cryptography():
    """What one node's part in a round costs both sides in signatures and sealing, with no protocol around them."""
    party = Identity()
    signed_call = party.sign(bytes(CALL))

    def exchange():
        verify(party.id, bytes(CALL), signed_call)
        party.unseal(seal(party.id, bytes(SUBMIT)))
        for size in (SUBMIT, SUBMIT, RECEIPT):  # the answer, its envelope and its receipt
            verify(party.id, bytes(size), party.sign(bytes(size)))

    return best_time(lambda: [exchange() for _ in range(200)]) / 200


def real(version, broker, nodes, rows=1000, ledger=None):
    """The median seconds of a round, and of its end: from the last answer's reaching the broker to the result."""
    listen = [need("mosquitto_sub"), "-h", "127.0.0.1", "-p", str(broker.port), "-t", "meritnet/+/up/+/node"]
    with scratch_folder() as folder, Processes(folder) as processes:
        listener = processes.start(*listen, "-F", "%U %l")
        rounds = run_load(version, broker, nodes, rows, ROUNDS, ledger=ledger)
        answers = [float(at) for at, size in map(str.split, listener.out.splitlines()) if int(size) > rows]
    assert all(one.scored == nodes for one in rounds)
    ends = [one.verified_at - max(at for at in answers if at < one.verified_at) for one in rounds]
    return statistics.median(one.seconds for one in rounds), statistics.median(ends)


def in_turns(**sides):
    """Each side's median figures."""
    runs = {name: [] for name in sides}
    for _ in range(REPEATS):
        for name, side in sides.items():
            runs[name].append(figures := np.atleast_1d(side()))
            print(f"       {name}: {', '.join(f'{one:.3f} s' for one in figures)}", flush=True)
    return [np.median(figures, axis=0) for figures in runs.values()]


def small_rounds(broker, release):
    (ours, _), (released, _), [exchange] = in_turns(
        today=partial(real, TODAY, broker, 10),
        release=partial(real, release, broker, 10),
        bare=lambda: asyncio.run(bare(broker.port, 10)),
    )
    ours, released = 1000 * (ours - exchange), 1000 * (released - exchange)
    beside = f"{ours:.0f} ms against {released:.0f} ms"
    report(
        "10 nodes beyond the bare exchange, over the release", ours / released, "x", most=2 / 3, beside=beside
    )
    report("the same, by itself", ours, " ms", most=50, beside=f"{1000 * exchange:.0f} ms bare")


def large_rounds(broker, release):
    """Returns the seconds of one."""
    (ours, end), (released, released_end), [exchange], [crypto] = in_turns(
        today=partial(real, TODAY, broker, 1000),
        release=partial(real, release, broker, 1000),
        bare=lambda: asyncio.run(bare(broker.port, 1000)),
        cryptography=lambda: 1000 * cryptography(),
    )
    beside = f"{ours:.2f} s against {exchange:.2f} s + {crypto:.2f} s; the release takes {released:.2f} s"
    report(
        "1,000 nodes, over the bare exchange and its cryptography",
        ours / (exchange + crypto),
        "x",
        most=1.25,
        beside=beside,
    )
    beside = f"{end:.2f} s against {released_end:.2f} s"
    report(
        "from the last answer to the verified result, over the release",
        end / released_end,
        "x",
        most=1 / 3,
        beside=beside,
    )
    return ours


def growth(broker, with_1000):
    (short, _), (long, _) = in_turns(
        short=partial(real, TODAY, broker, 100), long=partial(real, TODAY, broker, 100, 10_000)
    )
    report("1,000 nodes over 100", with_1000 / short, "x", most=12, beside=f"{short:.3f} s for 100")
    report("10,000 rows over 1,000, with 100 nodes", long / short, "x", most=12)


if __name__ == "__main__":
    with mosquitto() as started, the_release() as released_version:
        small_rounds(started, released_version)
        growth(started, large_rounds(started, released_version))
    finish()
