"""HTTP callers that cost little themselves, since they share the processor with what they measure."""

import asyncio
import itertools
import json
import re
import time
from contextlib import asynccontextmanager
from typing import NamedTuple


class Call(NamedTuple):
    status: int
    seconds: float
    body: bytes


def posts(bodies):
    head = "POST /invocations HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
    head += "Content-Length: {}\r\n\r\n"
    return itertools.cycle([(head.format(len(text)) + text).encode() for text in map(json.dumps, bodies)])


@asynccontextmanager
async def connection(port):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)

    async def call(post):
        started = time.perf_counter()
        writer.write(post)
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
        return Call(int(head[9:12]), time.perf_counter() - started, body)

    try:
        yield call
    finally:
        writer.close()


async def one_after_another(port, requests, callers, seconds):
    """Each caller sends its next request as soon as it has an answer."""
    calls, until = [], time.perf_counter() + seconds

    async def caller():
        async with connection(port) as call:
            while time.perf_counter() < until:
                calls.append(await call(next(requests)))

    await asyncio.gather(*(caller() for _ in range(callers)))
    return calls


async def in_turn(port, requests, callers):
    """Until there are no more. Returns each call by the number of its request, in the order of the answers."""
    calls, numbered = {}, enumerate(requests)

    async def caller():
        async with connection(port) as call:
            for number, post in numbered:
                calls[number] = await call(post)

    await asyncio.gather(*(caller() for _ in range(callers)))
    return calls


async def at_a_rate(port, requests, per_second, seconds):
    """However slow the answers are. A request opens a connection if none is free."""
    calls, due, idle = [], asyncio.Queue(), [0]

    async def caller():
        async with connection(port) as call:
            while True:
                calls.append(await call(await due.get()))
                idle[0] += 1
                due.task_done()

    started, callers = time.perf_counter(), []
    for number in range(int(per_second * seconds)):
        if (early := started + number / per_second - time.perf_counter()) > 0:
            await asyncio.sleep(early)
        if idle[0]:
            idle[0] -= 1
        else:
            callers.append(asyncio.create_task(caller()))
        due.put_nowait(next(requests))
    await due.join()
    for one in callers:
        one.cancel()
    await asyncio.gather(*callers, return_exceptions=True)
    return calls, time.perf_counter() - started
