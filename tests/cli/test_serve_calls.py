"""How a call to `meritnet serve` ends, and what the coordinator is then told. The coordinator is scripted."""

import asyncio
import contextlib
import json
import time

import aiohttp
import numpy as np
import pytest
from aiohttp import web

from meritnet.cli.gateway import server
from meritnet.protocol import limits
from meritnet.protocol.clients.customer import Customer, Refused
from meritnet.protocol.wire.serving import Reply
from tests.support.scripted_coordinator import Script, answer_to


class Line:
    """In place of a `Connection`. Every report is noted."""

    def __init__(self, script):
        self.script, self.requests, self.reported = script, asyncio.Queue(), asyncio.Queue()
        self._inbox, self._arrived = [], asyncio.Event()

    def wake(self):
        self._arrived.set()

    async def receive(self, timeout):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._arrived.wait()
        self._arrived.clear()
        events, self._inbox = self._inbox, []
        return events

    def send(self, packets):
        for message in self.script.read(packets):
            for request in message.requests:
                self.requests.put_nowait(request)
            for report in message.undelivered:
                self.reported.put_nowait(report.attempt)
                self.reply(noted=[report])

    def reply(self, *replies, noted=()):
        self._inbox += self.script.replies(*replies, noted=noted)
        self.wake()

    async def answer(self):
        self.reply(answer_to(request := await self.requests.get()))
        return request

    async def refuse(self, cause):
        request = await self.requests.get()
        self.reply(Reply(id=request.id, attempt=request.attempt, cause=cause, refusal=cause))
        return request


class Served(Line):
    def post(self, *rows, **headers):
        async def call():
            async with self.session.post(self.url, json={"inputs": rows}, headers=headers) as response:
                return response.status, await response.json(), response.headers.get("Retry-After")

        return asyncio.create_task(call())


@pytest.fixture
async def serve():
    async with contextlib.AsyncExitStack() as stack, asyncio.timeout(20):

        async def start(timeout=None, **terms):
            line = Served(Script(time.monotonic(), **terms))
            line.customer = Customer(line.script.requester, line)
            stack.push_async_callback(line.customer.close, False)
            line.runner = server.Gateway(line.customer, None, timeout).runner()
            await line.runner.setup()
            stack.push_async_callback(line.runner.cleanup)
            await web.TCPSite(line.runner, "127.0.0.1", 0).start()
            line.url = f"http://127.0.0.1:{line.runner.addresses[0][1]}/invocations"
            line.session = await stack.enter_async_context(aiohttp.ClientSession())
            return line

        yield start


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


async def test_a_call_of_several_parts_that_is_answered_is_not_reported(serve):
    line = await serve(rows=2)
    call = line.post(1, 2, 3)
    assert [(await line.answer()).more_rows for _ in range(2)] == [1, 0]
    status, body, retry = await call
    assert len(set(body.pop("answer_id"))) == 3
    assert (status, body, retry) == (
        200,
        {"predictions": ["yes"] * 3, "agreement": [1] * 3, "cost": [0] * 3},
        None,
    )
    await line.session.close()
    await line.runner.cleanup()
    await line.customer.close(True)
    assert line.reported.empty()


@pytest.mark.parametrize(("cause", "status", "retry"), [("quota", 409, None), ("busy", 429, "1")])
async def test_a_refused_part_gives_back_the_earlier_ones(serve, cause, status, retry):
    line = await serve(rows=1)
    call = line.post(1, 2, 3)
    earlier = {(await line.answer()).attempt for _ in range(2)}
    await line.refuse(cause)
    assert (await call)[::2] == (status, retry)
    assert {await line.reported.get() for _ in earlier} == earlier


async def test_a_call_that_times_out_is_reported(serve):
    line = await serve(timeout=0.1)
    assert (await line.post(1))[0] == 504
    assert await line.reported.get() == (await line.requests.get()).attempt


async def test_a_caller_that_hangs_up_is_reported_and_its_twin_is_not(serve):
    line = await serve()
    gone = line.post(1, **{"Idempotency-Key": "a"})
    first = await line.requests.get()
    twin = line.post(1, **{"Idempotency-Key": "a"})
    second = await line.requests.get()
    gone.cancel()
    await until(lambda: line.script.requester.undelivered)
    line.reply(answer_to(first), answer_to(second))
    assert (first.id, (await twin)[0], await line.reported.get()) == (second.id, 200, first.attempt)
    assert line.reported.empty()


async def test_stopping_waits_until_a_call_that_was_cut_off_is_noted(serve, monkeypatch):
    monkeypatch.setattr(server, "FINISH_SECONDS", 0.02)
    line = await serve()
    call = line.post(1)
    request = await line.requests.get()
    await line.runner.cleanup()
    assert len(line.script.requester.undelivered) == 1
    closing = asyncio.create_task(line.customer.close(True))
    with pytest.raises(aiohttp.ClientError):
        await call
    assert not closing.done()
    line.reply(answer_to(request))
    await closing
    assert line.reported.get_nowait() == request.attempt


@pytest.mark.parametrize(
    ("limit", "value"),
    [("MAX_HTTP_CALLS", 2), ("MAX_HTTP_WAITING_BYTES", 2 * len(json.dumps({"inputs": [1]})))],
)
async def test_past_its_bound_it_refuses_without_asking_and_then_recovers(serve, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    line = await serve()
    for _ in range(2):
        waiting = [line.post(1), line.post(2)]
        requests = [await line.requests.get() for _ in waiting]
        assert (await line.post(3))[::2] == (429, "1") and line.requests.empty()
        line.reply(*map(answer_to, requests))
        assert [(await call)[0] for call in waiting] == [200, 200]


async def test_a_body_that_is_too_large_too_slow_or_compressed_is_refused(serve, monkeypatch):
    monkeypatch.setattr(limits, "MAX_HTTP_BODY_BYTES", 100)
    monkeypatch.setattr(limits, "MAX_HTTP_BODY_SECONDS", 0.05)
    line = await serve()
    assert (await line.post(*range(100)))[0] == 413
    assert (await line.post(1, **{"Content-Encoding": "gzip"}))[0] == 415
    assert (await line.post(1, **{"Content-Length": "99"}))[0] == 408


async def test_ask_tries_again_while_it_is_busy_until_its_timeout(serve):
    line, rows = await serve(), {"x": np.array([1])}
    asking = asyncio.create_task(line.customer.call().ask(rows))
    await line.refuse("busy")
    await line.answer()
    assert (await asking).answers == ["yes"]
    asking = asyncio.create_task(line.customer.call(0.09).ask(rows))
    await line.refuse("busy")
    with pytest.raises(Refused, match="busy"):
        await asking


async def test_an_older_coordinator_is_named_as_the_cause(serve):
    status, reply, _ = await (await serve(max_packet=None)).post(1)
    assert status == 409 and "older version of meritnet" in reply["message"]
