"""HTTP calls: who may make one, how many may wait, and the status that each ends in."""

import asyncio
import functools
import hmac
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from aiohttp import web

from meritnet.cli.gateway import bodies
from meritnet.protocol import limits
from meritnet.protocol.clients.customer import Customer, Refused
from meritnet.protocol.errors import MeritnetError, UsageError
from meritnet.protocol.transport.broker import is_loopback
from meritnet.protocol.wire.columns import Array

SMALL_BODY_BYTES = 32 * limits.KB  # JSON up to this is read faster than a thread could take it over
FINISH_SECONDS = 1.0  # for the calls that wait when the server is stopped
RETRY_SECONDS = 1
# MLflow's names for errors, by HTTP status.
ERROR_CODES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    409: "INVALID_STATE",
    429: "REQUEST_LIMIT_EXCEEDED",
    504: "DEADLINE_EXCEEDED",
}


class _Rejected(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Gateway:
    def __init__(self, customer: Customer, token: str | None, timeout: float | None) -> None:
        self._customer, self._timeout = customer, timeout
        self._authorization = f"Bearer {token}".encode(errors="replace") if token else None
        self._calls = self._body_bytes = 0  # that wait
        self._reader = ThreadPoolExecutor(1)  # a large body takes many times its size while it is read

    def runner(self) -> web.AppRunner:
        app = web.Application()
        health = (web.get(path, self._health) for path in ("/ping", "/health"))
        app.add_routes(
            [web.post("/invocations", self._invocations), web.post("/feedback", self._feedback), *health]
        )
        return web.AppRunner(
            app,
            access_log=None,
            shutdown_timeout=FINISH_SECONDS,
            handler_cancellation=True,  # when the caller hangs up
            auto_decompress=False,
        )

    async def _health(self, request: web.Request) -> web.Response:
        if self._customer.hears_coordinator:
            return web.Response(text="ok\n")
        return web.Response(text="no coordinator is heard\n", status=503)

    async def _invocations(self, request: web.Request) -> web.Response:
        return await self._call(request, self._answer)

    async def _feedback(self, request: web.Request) -> web.Response:
        return await self._call(request, self._take_labels)

    async def _call(
        self, request: web.Request, respond: Callable[[web.Request, bytes], Awaitable[web.Response]]
    ) -> web.Response:
        body = bytearray()
        self._calls += 1
        try:
            self._admit(request)
            await self._receive(request, body)
            return await respond(request, bytes(body))
        except _Rejected as error:
            return _error(error.status, str(error))
        except UsageError as error:
            return _error(400, str(error))
        except Refused as error:
            return _error(429 if error.cause == "busy" else 409, str(error))
        except MeritnetError as error:
            return _error(504, str(error))
        except ConnectionError:
            return _error(400, "the connection was closed")
        finally:
            self._calls -= 1
            self._body_bytes -= len(body)

    def _admit(self, request: web.Request) -> None:
        if self._authorization:
            given = request.headers.get("Authorization", "").encode(errors="replace")
            if not hmac.compare_digest(given, self._authorization):
                raise _Rejected(401, "send the header 'Authorization: Bearer TOKEN'")
        elif not _is_loopback_host(request.host):
            # Another site can point its own name at 127.0.0.1, and would then ask at the customer's cost.
            raise _Rejected(403, "without a token, this server answers only to a loopback Host")
        if self._calls > limits.MAX_HTTP_CALLS:
            raise _Rejected(429, f"{limits.MAX_HTTP_CALLS} calls are waiting already")
        # A web page can send neither of these unasked.
        if request.content_type not in ("application/json", "text/csv"):
            raise _Rejected(415, "send the header 'Content-Type: application/json', or text/csv")
        if request.headers.get("Content-Encoding", "identity") != "identity":
            raise _Rejected(415, "send the body without compression")

    async def _receive(self, request: web.Request, body: bytearray) -> None:
        if request.content.is_eof():
            self._hold(body, request.content.read_nowait())
            return
        try:
            async with asyncio.timeout(limits.MAX_HTTP_BODY_SECONDS):
                while chunk := await request.content.readany():
                    self._hold(body, chunk)
        except TimeoutError:
            raise _Rejected(408, f"the body took over {limits.MAX_HTTP_BODY_SECONDS:g} s to arrive") from None

    def _hold(self, body: bytearray, chunk: bytes) -> None:
        body += chunk
        self._body_bytes += len(chunk)
        if len(body) > limits.MAX_HTTP_BODY_BYTES:
            raise _Rejected(
                413, f"the body is over the limit of {limits.MAX_HTTP_BODY_BYTES // limits.MB} MB"
            )
        if self._body_bytes > limits.MAX_HTTP_WAITING_BYTES:
            raise _Rejected(
                429, f"{limits.MAX_HTTP_WAITING_BYTES // limits.MB} MB of bodies are waiting already"
            )

    async def _read(self, request: web.Request, body: bytes) -> dict[str, Array]:
        wanted, task = self._customer.terms.columns, self._customer.offer.name
        read = bodies.read_csv if request.content_type == "text/csv" else bodies.read_json
        if read is bodies.read_json and len(body) <= SMALL_BODY_BYTES:
            return read(body, wanted, task)
        return await asyncio.get_running_loop().run_in_executor(self._reader, read, body, wanted, task)

    async def _answer(self, request: web.Request, body: bytes) -> web.Response:
        columns = await self._read(request, body)
        with self._customer.call(self._timeout, waits_if_busy=False) as call:
            answers = await call.ask(columns, request.headers.get("Idempotency-Key"))
            response = web.Response(body=bodies.write_json(answers), content_type="application/json")
            # It is written here, so that the call fails if it cannot be.
            await response.prepare(request)
            await response.write_eof()
        return response

    async def _take_labels(self, request: web.Request, body: bytes) -> web.Response:
        read = bodies.read_csv_labels if request.content_type == "text/csv" else bodies.read_json_labels
        rows = await asyncio.get_running_loop().run_in_executor(
            self._reader, read, body, self._customer.offer
        )
        if len(rows) > limits.MAX_HTTP_FEEDBACK_ROWS:
            raise _Rejected(413, f"one call may have at most {limits.MAX_HTTP_FEEDBACK_ROWS:,} labels")
        verdicts = await self._customer.send_feedback(rows, self._timeout)
        outcomes, reasons = [one.outcome for one in verdicts], [one.reason for one in verdicts]
        return web.json_response(
            {"accepted": outcomes.count("accepted"), "outcome": outcomes, "reason": reasons}
        )


@functools.lru_cache(maxsize=16)
def _is_loopback_host(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False


def _error(status: int, message: str) -> web.Response:
    return web.json_response(
        {"error_code": ERROR_CODES.get(status, "BAD_REQUEST"), "message": message},
        status=status,
        headers={"Retry-After": str(RETRY_SECONDS)} if status == 429 else None,
    )
