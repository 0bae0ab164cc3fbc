"""What the adapters for model servers share: calls in parallel, retries, limits, and a token that stays secret."""

import asyncio
import base64
import json
import logging
import math
import os
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import urlsplit

import aiohttp
import numpy as np

from meritnet.node.batch import Batch
from meritnet.node.in_job import IN_JOB
from meritnet.node.models.errors import ServerError
from meritnet.node.salvage import RowsFailed, Salvage
from meritnet.protocol import limits
from meritnet.protocol.errors import BadMessage, UsageError
from meritnet.protocol.text import listed, printable
from meritnet.protocol.throttled_log import ThrottledLog
from meritnet.protocol.wire.columns import Array, File, type_of

log = logging.getLogger("meritnet.node")
T = TypeVar("T")

TOKEN_VARIABLE = "MERITNET_MODEL_TOKEN"
CALLS_AT_ONCE = 4
ROWS_A_CALL = 256
BYTES_A_CALL = 1 * limits.MB  # of rows, before they are written as JSON
MAX_PAUSE_SECONDS = 10.0
RETRY_SECONDS = 10.0  # for how long a call is tried again in a job, or where there is no deadline
READ_TIMEOUT_SECONDS = 300.0


class Refused(ServerError, RowsFailed):
    """The server has read the request, and will not answer it as it is."""

    def __init__(self, message: str, said: str) -> None:
        super().__init__(message)
        self.said = said  # it may hold the token, so it is not for the log


class _TooLarge(Refused):
    is_too_large = True


class ModelServer:
    def __init__(self, url: str, *, fails_with_500: bool = False) -> None:
        """`fails_with_500` says that this is its status for a model that has raised."""
        self._fails_with_500 = fails_with_500
        self._searching_until = {False: 0.0, True: 0.0}  # in rounds, and in jobs
        self._url, self._token = urlsplit(url), os.environ.get(TOKEN_VARIABLE, "").strip()
        if "@" in self._url.netloc:
            raise UsageError(
                f"a model's URL cannot hold a password; put the server's token in {TOKEN_VARIABLE}"
            )
        if not (self._token.isascii() and self._token.isprintable()):
            raise UsageError(f"{TOKEN_VARIABLE} must be one line of plain characters")
        self.name = f"{self._url.scheme}://{self._url.netloc}{self._url.path}"  # a query may hold a secret
        self._call_slots = asyncio.Semaphore(CALLS_AT_ONCE)
        self._log = ThrottledLog(log)

    @asynccontextmanager
    async def connect(self, batch: Batch) -> AsyncIterator["Calls"]:
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=READ_TIMEOUT_SECONDS)
        async with aiohttp.ClientSession(headers=headers, timeout=timeout) as session:
            yield Calls(self, session, batch)

    async def request(
        self,
        session: aiohttp.ClientSession,
        path: str,
        body: object,
        expires_at: float | None,
        optional: Sequence[str] = (),
    ) -> Any:
        """POST, or GET if there is no body. It is tried again while the server is busy or down.

        An error with one of the words `optional` is a refusal, also where its status is 403 or 500.
        """
        url = self._url._replace(path=self._url.path.rstrip("/") + path).geturl()
        method = "GET" if body is None else "POST"
        pause, has_failed, in_job = 0.25, False, IN_JOB.get()
        # The node's capacity bounds the calls of jobs, which take no place from a round.
        async with nullcontext() if in_job else self._call_slots:
            while True:
                asked_pause = 0.0
                try:
                    # A redirect could take the token to another host.
                    async with session.request(method, url, json=body, allow_redirects=False) as reply:
                        content = await self._read(reply)
                        said = content.decode(errors="replace") if reply.status in (403, 500, 501) else ""
                        if any(word in said.lower() for word in optional):
                            raise Refused(self._describe(reply.status, content), said)
                        if reply.status != 429 and reply.status < 500:
                            return self._parse(reply.status, content)
                        problem = self._describe(reply.status, content)
                        if reply.status == 500 and self._fails_with_500 and body is not None:
                            # While a failing row is being looked for, a pause at each step would add up.
                            if has_failed or time.monotonic() < self._searching_until[in_job]:
                                self._searching_until[in_job] = time.monotonic() + RETRY_SECONDS
                                raise Refused(problem, content.decode(errors="replace"))
                            has_failed = True
                        with suppress(ValueError):
                            asked_pause = float(reply.headers.get("Retry-After", 0))
                except (aiohttp.ClientError, TimeoutError) as error:
                    cause: object = type(error).__name__
                    if isinstance(error, aiohttp.ClientConnectorError):
                        cause = error.os_error.strerror or error.os_error
                    problem = f"cannot reach {self.name} ({cause})"
                if in_job or not expires_at:  # other jobs are waiting
                    expires_at = min(expires_at or math.inf, time.monotonic() + RETRY_SECONDS)
                wait = max(pause * random.uniform(0.5, 1), asked_pause)
                if time.monotonic() + wait >= expires_at:
                    raise ServerError(f"{problem}, and no time is left to try again")
                self._log.add(time.monotonic(), "trying again", BadMessage(problem))
                await asyncio.sleep(wait)
                pause = min(2 * pause, MAX_PAUSE_SECONDS)

    async def _read(self, reply: aiohttp.ClientResponse) -> bytes:
        content = bytearray()
        async for part in reply.content.iter_any():
            content += part
            if len(content) > limits.MAX_ANSWER_BYTES:
                raise ServerError(f"{self.name} answered with over {limits.MAX_ANSWER_BYTES // limits.MB} MB")
        return bytes(content)

    def _parse(self, status: int, content: bytes) -> Any:
        if status in (401, 403):
            way_out = "check" if self._token else "put its token in"
            raise ServerError(f"{self.name} answered {status}; {way_out} {TOKEN_VARIABLE}")
        if status in (400, 413, 422):
            is_too_large = status == 413 or b"batch" in content.lower()
            said = content.decode(errors="replace")
            raise (_TooLarge if is_too_large else Refused)(self._describe(status, content), said)
        if status >= 300:
            raise ServerError(self._describe(status, content))
        try:
            return json.loads(content)
        except (ValueError, RecursionError):
            raise ServerError(f"{self._describe(status, content)}, which is not JSON") from None

    def _describe(self, status: int, content: bytes) -> str:
        text = content.decode(errors="replace")
        for secret in filter(None, [self._token, self._url.query]):
            text = text.replace(secret, "…")
        return f"{self.name} answered {status}: {printable(text, 600)}"


@dataclass(frozen=True)
class Calls:
    """The calls for one batch."""

    server: ModelServer
    session: aiohttp.ClientSession
    batch: Batch

    async def request(
        self, path: str, body: object, read: Callable[[Any], T], optional: Sequence[str] = ()
    ) -> T:
        """`read` takes what is wanted from the reply. It may assume that the reply follows the protocol."""
        reply = await self.server.request(self.session, path, body, self.batch._expires_at, optional)
        try:
            return read(reply)
        except (LookupError, TypeError, ValueError, AttributeError):
            keys = f"; it has {listed(reply)}" if isinstance(reply, dict) else ""
            raise ServerError(f"the reply of {self.server.name} does not follow its protocol{keys}") from None

    async def in_parts(
        self, call: Callable[[slice], Awaitable[list[T]]], most: int = ROWS_A_CALL
    ) -> list[Any]:
        """One entry for each row, in order, and None for a row that the server refuses."""
        batch = self.batch
        size = max(1, min(most, BYTES_A_CALL * len(batch) // max(1, _size_in_bytes(batch))))

        async def call_for(rows: slice) -> list[T]:
            answers, wanted = await call(rows), rows.stop - rows.start
            if len(answers) != wanted:
                raise ServerError(f"{self.server.name} gave {len(answers):,} predictions for {wanted:,} rows")
            return answers

        salvage = batch._salvage or Salvage.for_rows(len(batch), batch._expires_at)
        entries: list[T | None] = [None] * len(batch)
        for part, answers in await salvage.ask(call_for, len(batch), size, CALLS_AT_ONCE):
            entries[part.start : part.stop] = answers
        return entries


def as_json(values: Array) -> list[Any]:
    """JSON has no NaN, so that becomes null. A file becomes base64."""
    if values.dtype.kind == "f":
        return list(np.where(np.isfinite(values), values.astype(object), np.array(None)).tolist())
    if type_of(values.ravel()) == "file":
        return [file and base64.b64encode(file.data).decode() for file in values.ravel()]
    return list(values.tolist())


def _size_in_bytes(batch: Batch) -> int:
    columns = [batch[name] for name in batch.columns]
    cells = (cell for values in columns if values.dtype == object for cell in values)
    contents = (cell.data if isinstance(cell, File) else str(cell) for cell in cells)
    return sum(values.nbytes for values in columns) + sum(map(len, contents))
