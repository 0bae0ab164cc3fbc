"""A customer's connection, on which any number of calls may wait at once."""

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from typing import Self

from meritnet.protocol import limits
from meritnet.protocol.clients import request_rows
from meritnet.protocol.clients.feedback import TOO_LONG, Labelled, PendingFeedback, in_parts
from meritnet.protocol.clients.keys import default_key_path
from meritnet.protocol.clients.request_rows import Columns
from meritnet.protocol.clients.requester import PendingRequest, Requester
from meritnet.protocol.clients.row_answers import CallAnswers, concatenate, of_request
from meritnet.protocol.clients.trust import Trust
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import MeritnetError
from meritnet.protocol.text import check_name, counted, duration
from meritnet.protocol.transport.broker import Broker, PathLike
from meritnet.protocol.transport.connection import Connection
from meritnet.protocol.wire.messages import RequestOffer, TaskOffer
from meritnet.protocol.wire.serving import Cause, Verdict

log = logging.getLogger("meritnet.ask")

DEFAULT_KEY_NAME = "customer"
FINDING_SECONDS = 30.0  # for a coordinator to answer at all
SPARE_SECONDS = 60.0  # beyond the deadlines of the rounds that a task's first request may have to wait for
FEEDBACK_SECONDS = 60.0  # for the reply to a part
CLOSING_SECONDS = 5.0  # for the coordinator to note what was not delivered
FIRST_BUSY_SECONDS, LONGEST_BUSY_SECONDS = 0.1, 2.0  # before a call that found it busy tries again


class Refused(MeritnetError):
    """The coordinator will not answer, or could not."""

    def __init__(self, message: str, cause: Cause | None = None) -> None:
        super().__init__(message)
        self.cause = cause


class TimedOut(MeritnetError):
    """The time is up."""


class Customer:
    def __init__(self, requester: Requester, connection: Connection) -> None:
        self._requester, self._connection = requester, connection
        self._sleepers: set[asyncio.Future[None]] = set()  # of the calls that wait for a reply
        self._stepped = asyncio.Event()
        self._pump = asyncio.create_task(self._exchange())

    @classmethod
    @contextlib.asynccontextmanager
    async def connect(
        cls,
        broker: Broker,
        network: str,
        trust: Trust,
        task: str,
        key: PathLike | None,
        timeout: float | None = None,
        *,
        is_patient: bool = False,
    ) -> AsyncIterator[Self]:
        """With `is_patient`, closing waits for requests that were given up and are still being worked on."""
        identity = Identity.load(default_key_path(DEFAULT_KEY_NAME) if key is None else Path(key))
        requester = Requester(identity, network, trust, check_name(task, "the task"))
        async with requester.connect(broker, quiet=True) as connection:
            customer = cls(requester, connection)
            try:
                if not await customer._wait(lambda: requester.offer is not None, timeout or FINDING_SECONDS):
                    raise TimedOut(f"no coordinator answers on the network {network!r} at {broker}")
                yield customer
            finally:
                await customer.close(is_patient)

    @property
    def id(self) -> str:
        return self._requester.identity.id

    @property
    def offer(self) -> TaskOffer:
        assert self._requester.offer is not None
        return self._requester.offer

    @property
    def hears_coordinator(self) -> bool:
        return max(self._requester.live_until.values()) > time.monotonic()

    @property
    def terms(self) -> RequestOffer:
        if (terms := self.offer.requests) is None:
            way_out = "its operator can allow them with the key `customers`"
            raise Refused(f"task {self.offer.name} takes no customers; {way_out}")
        if terms.max_packet is None:
            raise Refused("the coordinator runs an older version of meritnet; its operator must upgrade it")
        return terms

    async def until_lost(self) -> None:
        """Raises once the connection has failed for good."""
        await asyncio.shield(self._pump)

    def call(self, timeout: float | None = None, *, waits_if_busy: bool = True) -> "Call":
        """`timeout` is for each part."""
        seconds = min(timeout or SPARE_SECONDS + 3 * self.offer.deadline, limits.MAX_REQUEST_SECONDS)
        return Call(self, seconds, waits_if_busy)

    def send(self, columns: Columns, wait: float, salt: bytes | None, more_rows: int) -> PendingRequest:
        if len(self._requester.undelivered) >= limits.MAX_UNDELIVERED_REPORTS:
            raise Refused("too many calls have failed that the coordinator has not yet noted", "busy")
        self._connection.wake()
        return self._requester.add(columns, time.monotonic(), wait, salt=salt, more_rows=more_rows)

    async def send_feedback(
        self,
        rows: Sequence[Labelled],
        timeout: float | None = None,
        show_progress: Callable[[int], None] = lambda rows: None,
    ) -> list[Verdict]:
        """They go in parts, one after another. `timeout` is for each part."""
        verdicts, seconds = [TOO_LONG] * len(rows), timeout or FEEDBACK_SECONDS
        for places in in_parts(rows):
            part = self._requester.add_feedback([rows[place] for place in places])
            self._connection.wake()
            try:
                await self.wait_for_reply(part, seconds)
            finally:
                self._requester.feedback.pop(part.message.id, None)
            if part.reply is None:
                way_out = "send the labels again, and none is counted twice"
                raise TimedOut(f"no reply to the feedback came within {duration(seconds)}; {way_out}")
            if part.reply.refusal is not None:
                raise Refused(f"the feedback is refused: {part.reply.refusal}")
            for place, verdict in zip(places, part.reply.by_row, strict=True):
                verdicts[place] = verdict
            show_progress(places[-1] + 1)
        return verdicts

    async def wait_for_reply(self, request: PendingRequest | PendingFeedback, seconds: float) -> None:
        """Nothing wakes the caller but its own reply, the time, or the end of the connection."""
        if not self._pump.done():
            loop = asyncio.get_running_loop()
            self._sleepers.add(sleeper := loop.create_future())
            request.on_done = lambda: _wake(sleeper)
            timer = loop.call_later(seconds, _wake, sleeper)
            try:
                await sleeper
            finally:
                timer.cancel()
                self._sleepers.discard(sleeper)
        if self._pump.done():
            self._pump.result()

    def report_undelivered(self, request: PendingRequest) -> None:
        self._requester.report_undelivered(request)
        self._connection.wake()

    async def close(self, is_patient: bool) -> None:
        """Once the coordinator has noted what was not delivered, or it has had the time for that."""
        reports = self._requester.undelivered

        def is_over() -> bool:
            return not reports or self._pump.done()

        try:
            if is_patient and not await self._wait(is_over, 1):
                seconds = reports.last_expiry - time.monotonic()
                if seconds > CLOSING_SECONDS and self.hears_coordinator:
                    reason = "so that unfinished requests are not billed; a second signal stops at once"
                    log.info("waiting up to %s, %s", duration(round(seconds)), reason)
                await self._wait(lambda: is_over() or not self.hears_coordinator, seconds)
            await self._wait(is_over, CLOSING_SECONDS)
            if reports:
                count = counted(len(reports), "request")
                log.warning(
                    "the coordinator has not noted that %s got no answer, and may bill for that", count
                )
        finally:
            self._pump.cancel()
            await asyncio.gather(self._pump, return_exceptions=True)

    async def _exchange(self) -> None:
        try:
            while True:
                await self._requester.exchange(self._connection)
                self._stepped.set()
        finally:
            self._stepped.set()
            for sleeper in self._sleepers:
                _wake(sleeper)

    async def _wait(self, condition: Callable[[], bool], seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not condition():
                    if self._pump.done():
                        self._pump.result()
                    self._stepped.clear()
                    await self._stepped.wait()
        return condition()


class Call:
    """Ask, and hand on the answers, inside its `with` block. If the block fails, none of its rows stay billed."""

    def __init__(self, customer: Customer, timeout: float, waits_if_busy: bool) -> None:
        self._customer, self._timeout, self._waits_if_busy = customer, timeout, waits_if_busy
        self._requests: list[PendingRequest] = []
        self.answered = 0  # rows

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        for request in self._requests if failure else ():
            self._customer.report_undelivered(request)

    async def ask(
        self,
        columns: Columns,
        request_id: str | None = None,
        show_progress: Callable[[int], None] = lambda rows: None,
    ) -> CallAnswers:
        """`columns` come from `typed_columns`. They go in parts, one after another."""
        total, answers = request_rows.row_count(columns), []
        parts = request_rows.split(columns, self._customer.terms.rows)
        for part in parts:
            rows = columns if len(parts) == 1 else {name: values[part] for name, values in columns.items()}
            salt = None if request_id is None else request_rows.salt_for(request_id, part.start)
            answers.append(await self._ask_part(rows, salt, total - part.stop))
            self.answered = part.stop
            show_progress(self.answered)
        return concatenate(answers)

    async def _ask_part(self, columns: Columns, salt: bytes | None, more_rows: int) -> CallAnswers:
        give_up_at, pause = time.monotonic() + self._timeout, FIRST_BUSY_SECONDS
        while True:
            left = give_up_at - time.monotonic()
            self._requests.append(request := self._customer.send(columns, left, salt, more_rows))
            await self._customer.wait_for_reply(request, left)
            if request.answer is not None:
                return of_request(request.id, request.answer)
            if request.refusal is None:
                raise TimedOut(f"no answer came within {duration(self._timeout)}")
            self._requests.pop()
            if not (
                request.cause == "busy" and self._waits_if_busy and time.monotonic() + pause < give_up_at
            ):
                raise Refused(f"the request is refused: {request.refusal}", request.cause)
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, LONGEST_BUSY_SECONDS)


def _wake(sleeper: asyncio.Future[None]) -> None:
    if not sleeper.done():
        sleeper.set_result(None)
