"""Whole rounds on Mosquitto, beside bare aiomqtt clients that exchange messages of the same sizes.

Both sides have the hub in one process, and all other clients in a second.
"""

import asyncio
import contextlib
import gc
import logging
import multiprocessing
import socket
import statistics
import time
from functools import partial

import aiomqtt

from benchmarks.measuring import best_time, finish, mosquitto, report
from meritnet.cli.commands.load import Load, measure
from meritnet.cli.options import ConnectionOptions
from meritnet.protocol.crypto.identity import Identity, seal, verify
from meritnet.protocol.limits import DEFAULT_PACKET_BYTES

ROUNDS = 5
REPEATS = 3  # of each side in turn, since a shared machine's speed drifts
# Bytes at 1,000 rows, as the real messages have them. A result has about RESULT_LINE for each node.
CALL, SUBMIT, RECEIPT, LINE, RESULT_LINE = 8_800, 8_900, 480, 800, 620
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


async def run_hub(port, nodes, whole, starts, pause):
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
                    hub, [(f"node/{int(message.payload[:8])}", bytes(RECEIPT)) for message in batch] * whole
                )
            size = RESULT_LINE * nodes * whole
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
                    *[(f"node/{number}", bytes(LINE)) for number in range(nodes)] * whole,
                ],
            )


def hub_process(*arguments):
    asyncio.run(run_hub(*arguments))


async def bare(port, nodes, whole):
    """Without `whole`, only the broadcast and its replies: the floor for any protocol."""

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
        hub = context.Process(target=hub_process, args=(port, nodes, whole, starts, 0.2 + nodes / 1500))
        hub.start()
        while len(times) < ROUNDS:
            if (await anext(reader.messages)).payload == b"end":
                times.append(time.time() - starts.get())
        await asyncio.to_thread(hub.join)
    return statistics.median(times)


async def real(url, nodes, rows=1000):
    rounds = [
        measured
        async for measured in measure(Load(nodes, rows, ROUNDS, at_once=32), ConnectionOptions([url]))
    ]
    assert all(measured.scored == nodes for measured in rounds)
    return statistics.median(measured.seconds for measured in rounds)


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


async def main(broker):
    sides = {
        **{("real", nodes): partial(real, broker.url, nodes) for nodes in (10, 100, 1000)},
        **{("bare", nodes): partial(bare, broker.port, nodes, True) for nodes in (10, 1000)},
        "floor": partial(bare, broker.port, 1000, False),
        "long": partial(real, broker.url, 100, 10_000),
    }
    runs = [{name: await side() for name, side in sides.items()} for _ in range(REPEATS)]
    seconds = {name: statistics.median(run[name] for run in runs) for name in sides}
    ours = {nodes: seconds["real", nodes] for nodes in (10, 100, 1000)}
    theirs, floor = {nodes: seconds["bare", nodes] for nodes in (10, 1000)}, seconds["floor"]
    beside = f"{ours[1000]:.2f} s against {theirs[1000]:.2f} s; a broadcast and its replies alone take {floor:.2f} s"
    report(
        "a round of 1,000 nodes, over the bare exchange",
        ours[1000] / theirs[1000],
        "x",
        most=2,
        beside=beside,
    )
    report("its cryptography alone", 1000 * cryptography(), " s")
    report(
        "a round of 10 nodes, beyond the bare exchange",
        1000 * (ours[10] - theirs[10]),
        " ms",
        most=50,
        beside=f"{1000 * theirs[10]:.0f} ms bare",
    )
    report("1,000 nodes over 100", ours[1000] / ours[100], "x", most=12, beside=f"{ours[100]:.3f} s for 100")
    report(
        "10,000 rows over 1,000, with 100 nodes",
        seconds["long"] / ours[100],
        "x",
        most=12,
    )


if __name__ == "__main__":
    with mosquitto() as started:
        asyncio.run(main(started))
    finish()
