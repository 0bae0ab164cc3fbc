"""What a round cannot do without, with no protocol around it: its messages, its cryptography and its disk writes.

A floor uses the libraries that the product uses, in the plainest way. Its parts are measured one by one and added up.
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
from typing import NamedTuple

import aiomqtt
from nacl.public import SealedBox
from nacl.signing import SigningKey

from benchmarks.measuring import best_time, in_time, interval_for, scratch_folder
from meritnet.protocol.limits import DEFAULT_PACKET_BYTES

# Bytes, as the real messages have them.
RECEIPT, LINE, RESULT_LINE = 480, 800, 620
logging.getLogger("mqtt").setLevel(logging.ERROR)


class Traffic(NamedTuple):
    """One round. A row takes 8 bytes; its answer takes 1 as a class, and 8 as a number."""

    nodes: int
    rows: int = 1000
    answer_bytes: int = 1

    @property
    def call(self):
        return 800 + 8 * self.rows

    @property
    def submit(self):
        return 900 + self.answer_bytes * self.rows

    @property
    def result(self):
        return RESULT_LINE * self.nodes


class Exchange(NamedTuple):
    seconds: float
    end: float  # from the last answer's being sent to the result's arrival
    hub_cpu: float


def exchange(port, traffic, rounds=5):
    """The median round of aiomqtt clients. As in a real one, the hub has a process, and the others share one."""
    return Exchange(*map(statistics.median, zip(*asyncio.run(_exchange(port, traffic, rounds)), strict=True)))


def _client(port):
    no_delay = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
    return aiomqtt.Client("127.0.0.1", port, socket_options=no_delay, max_inflight_messages=64, timeout=120)


async def _publish_all(hub, messages):
    for start in range(0, len(messages), 64):
        await asyncio.gather(*(hub.publish(*message, qos=1) for message in messages[start : start + 64]))


async def _hub(port, traffic, rounds, notes):
    async with _client(port) as hub:
        await hub.subscribe("up", qos=1)
        started_at = time.time()
        for _ in range(rounds):
            await asyncio.sleep(started_at + interval_for(traffic.nodes) - time.time())
            started_at, cpu, left = time.time(), time.process_time(), traffic.nodes
            await hub.publish("call", bytes(traffic.call), qos=1)
            while left:
                batch = [await anext(hub.messages) for _ in range(max(1, len(hub.messages)))]
                left -= len(batch)
                await _publish_all(hub, [(f"node/{int(one.payload[:8])}", bytes(RECEIPT)) for one in batch])
            size = traffic.result
            excerpt = [0] * (size > DEFAULT_PACKET_BYTES)
            starts = [*excerpt, *range(0, size, DEFAULT_PACKET_BYTES)]
            result = [("result", bytes(min(DEFAULT_PACKET_BYTES, size - start))) for start in starts]
            lines = [(f"node/{number}", bytes(LINE)) for number in range(traffic.nodes)]
            await _publish_all(hub, [*result, ("result", b"end"), *lines])
            notes.put((started_at, time.process_time() - cpu))


def _run_hub(*arguments):
    asyncio.run(_hub(*arguments))


async def _exchange(port, traffic, rounds):
    async def answer(node, number):
        nonlocal answered_at
        async for message in node.messages:
            if message.topic.value == "call":
                answered_at = time.time()
                await node.publish("up", b"%8d" % number + bytes(traffic.submit), qos=1)

    answered_at, ends = 0.0, []
    async with contextlib.AsyncExitStack() as stack:
        for number in range(traffic.nodes):
            node = await stack.enter_async_context(_client(port))
            await node.subscribe([("call", 1), (f"node/{number}", 1)])
            stack.callback(asyncio.create_task(answer(node, number)).cancel)
        reader = await stack.enter_async_context(_client(port))
        await reader.subscribe("result", qos=1)
        gc.disable()  # as the load generator does
        stack.callback(gc.enable)
        context = multiprocessing.get_context("spawn")
        notes = context.SimpleQueue()
        hub = context.Process(target=_run_hub, args=(port, traffic, rounds, notes))
        hub.start()
        while len(ends) < rounds:
            if (await anext(reader.messages)).payload == b"end":
                ends.append((answered_at, time.time()))
        await asyncio.to_thread(hub.join)
    started = [notes.get() for _ in ends]
    return [(end - start, end - last, cpu) for (last, end), (start, cpu) in zip(ends, started, strict=True)]


def stream(port, count, size):
    """The seconds in which one client gets so many messages from another."""

    async def run():
        async with _client(port) as sender, _client(port) as reader:
            await reader.subscribe("stream", qos=1)
            start = time.perf_counter()
            await _publish_all(sender, [("stream", bytes(size))] * count)
            for _ in range(count):
                await anext(reader.messages)
            return time.perf_counter() - start

    return asyncio.run(run())


def _each(work, size):
    """The seconds of one call that handles `size` bytes."""
    times = max(1, min(200, 4_000_000 // size))
    return best_time(lambda: [work() for _ in range(times)]) / times


def signing(size):
    key, content = SigningKey.generate(), bytes(size)
    return _each(lambda: key.sign(content), size)


def verifying(size):
    signed = (key := SigningKey.generate()).sign(bytes(size))
    return _each(lambda: key.verify_key.verify(signed), size)


class Cryptography(NamedTuple):
    """Seconds for one node's part in a round."""

    node: float
    coordinator: float


def cryptography(traffic):
    """An answer is signed, sealed, and signed again as a message."""
    box, answer = SealedBox(SigningKey.generate().to_curve25519_private_key()), bytes(traffic.submit)
    sealed = box.encrypt(answer)
    sealing = _each(lambda: box.encrypt(answer), len(answer))
    unsealing = _each(lambda: box.decrypt(sealed), len(answer))
    return Cryptography(
        node=verifying(traffic.call) + 2 * signing(len(answer)) + sealing + verifying(RECEIPT),
        coordinator=2 * verifying(len(answer)) + unsealing + signing(RECEIPT),
    )


def disk_writes(*sizes):
    """The seconds to append each to a file, and to wait until it is on the disk."""
    block = bytes(2**20)

    def write(file):
        for size in sizes:
            for start in range(0, size, len(block)):
                file.write(block[: size - start])
            os.fsync(file.fileno())

    with scratch_folder() as folder, (folder / "file").open("wb", buffering=0) as file:
        return best_time(lambda: write(file))


class Floor(NamedTuple):
    messages: float
    cryptography: float
    disk: float

    def __str__(self):
        parts = self._asdict().items()
        return " + ".join(f"{in_time(seconds)} of {part}" for part, seconds in parts if seconds)


def of_round(port, traffic, rounds=5):
    """The floors of a whole round, and of its end: from the last answer to the verified result."""
    bare, each = exchange(port, traffic, rounds), cryptography(traffic)
    of_result = signing(traffic.result) + verifying(traffic.result)
    stored = disk_writes(traffic.call, traffic.nodes * traffic.submit, traffic.result)
    return (
        Floor(bare.seconds, traffic.nodes * sum(each) + of_result, stored),
        Floor(bare.end, each.coordinator + of_result, disk_writes(traffic.submit, traffic.result)),
    )
