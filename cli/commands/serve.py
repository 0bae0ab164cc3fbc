"""`meritnet serve`: the network's answers over HTTP, in the form of an MLflow model server."""

import asyncio
import base64
import hmac
import json
import logging
import os
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from aiohttp import web

from meritnet.cli.commands.ask import connect_customer, read_rows
from meritnet.cli.options import ClientOptions, CustomerOptions, ReadingOptions
from meritnet.cli.running import run
from meritnet.coordinator.web.addresses import parse_address, url_of
from meritnet.protocol import limits
from meritnet.protocol.clients.customer import Customer, Refused
from meritnet.protocol.errors import MeritnetError, UsageError, file_errors
from meritnet.protocol.text import counted, listed, printable
from meritnet.protocol.transport.broker import is_loopback
from meritnet.protocol.wire.columns import Array

log = logging.getLogger("meritnet.serve")

TOKEN_VARIABLE = "MERITNET_SERVE_TOKEN"
FORMS = "dataframe_split, dataframe_records, inputs or instances"
# MLflow's names for errors, by HTTP status.
ERROR_CODES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    409: "INVALID_STATE",
    504: "DEADLINE_EXCEEDED",
}


def run_serve(task: str, listen: str, asking: CustomerOptions, connect: ClientOptions) -> None:
    (host, port), token = parse_address(listen, "--listen"), os.environ.get(TOKEN_VARIABLE)
    if not token and not is_loopback(host):
        problem = f"on {host}, others could send requests that are billed to your key"
        raise UsageError(f"{problem}; set {TOKEN_VARIABLE} to a secret that they must send as a bearer token")

    async def serve() -> None:
        async with connect_customer(connect, task, asking.key, asking.seconds) as customer:
            columns = listed(one.name for one in customer.terms.columns)
            gateway = Gateway(customer, token, asking.seconds)
            runner = web.AppRunner(gateway.app, access_log=None, shutdown_timeout=1)
            await runner.setup()
            try:
                with file_errors(f"cannot listen on {listen}"):
                    await web.TCPSite(runner, host, port).start()
                log.info("customer %s; task %s takes the columns %s", customer.id, task, columns)
                log.info("answering at %sinvocations", url_of(host, runner.addresses[0][1]))
                await customer.until_lost()
            finally:
                await runner.cleanup()

    run(serve())


class Gateway:
    def __init__(self, customer: Customer, token: str | None, timeout: float | None) -> None:
        self._customer, self._token, self._timeout = customer, token, timeout
        self.app = web.Application(client_max_size=limits.MAX_HTTP_BODY_BYTES)
        health = (web.get(path, self._health) for path in ("/ping", "/health"))
        self.app.add_routes([web.post("/invocations", self._invocations), *health])

    async def _health(self, request: web.Request) -> web.Response:
        if self._customer.hears_coordinator:
            return web.Response(text="ok\n")
        return web.Response(text="no coordinator is heard\n", status=503)

    async def _invocations(self, request: web.Request) -> web.Response:
        if self._token:
            given = request.headers.get("Authorization", "").encode(errors="replace")
            if not hmac.compare_digest(given, f"Bearer {self._token}".encode(errors="replace")):
                return _error(401, "send the header 'Authorization: Bearer TOKEN'")
        elif not is_loopback(urlsplit(f"//{request.host}").hostname or ""):
            # Another site can point its own name at 127.0.0.1, and would then ask at the customer's cost.
            return _error(403, "without a token, this server answers only to a loopback Host")
        # A web page can send neither of these unasked.
        if request.content_type not in ("application/json", "text/csv"):
            return _error(415, "send the header 'Content-Type: application/json', or text/csv")
        try:
            body = await request.read()
            columns = await asyncio.to_thread(self._read, body, request.content_type == "text/csv")
            answers = await self._customer.ask(columns, request.headers.get("Idempotency-Key"), self._timeout)
        except web.HTTPRequestEntityTooLarge:
            return _error(413, f"the body is over the limit of {limits.MAX_HTTP_BODY_BYTES // limits.MB} MB")
        except UsageError as error:
            return _error(400, str(error))
        except Refused as error:
            return _error(409, str(error))
        except MeritnetError as error:
            return _error(504, str(error))
        predictions = [one.values or one.answer for one in answers]
        agreement = [round(one.agreement, 6) for one in answers]
        return web.json_response({"predictions": predictions, "agreement": agreement})

    def _read(self, body: bytes, is_csv: bool) -> dict[str, Array]:
        if is_csv:
            with tempfile.TemporaryDirectory() as folder:
                (path := Path(folder, "request.csv")).write_bytes(body)
                try:
                    return read_rows(path, self._customer, ReadingOptions())[1]
                except UsageError as error:
                    raise UsageError(str(error).replace(str(path), "the body")) from None
        wanted = self._customer.terms.columns
        try:
            columns = columns_in(json.loads(body), [one.name for one in wanted])
            for name in {one.name for one in wanted if one.type == "file"} & columns.keys():
                columns[name] = [cell and _from_base64(cell) for cell in columns[name]]
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise UsageError(
                printable(f"the body must be JSON with one of {FORMS}; it fails on: {error}")
            ) from None
        return self._customer.typed_columns(columns)


def columns_in(body: Any, names: list[str]) -> dict[str, Any]:
    """Rows without names have the task's columns, `names`, in order."""
    if "dataframe_split" in body:
        names, rows = body["dataframe_split"].get("columns", names), body["dataframe_split"]["data"]
    else:
        rows = body[next((key for key in ("dataframe_records", "instances") if key in body), "inputs")]
        if isinstance(rows, dict):
            is_one_row = not any(isinstance(value, list) for value in rows.values())
            return {name: [value] for name, value in rows.items()} if is_one_row else rows
        if isinstance(rows, str | int | float):
            rows = [rows]
        if rows and all(isinstance(row, dict) for row in rows):
            given = dict.fromkeys(name for row in rows for name in row)
            return {name: [row.get(name) for row in rows] for name in given}
        if len(names) == 1:
            return {names[0]: rows}
    if any(not isinstance(row, list) or len(row) != len(names) for row in rows):
        raise ValueError(f"each row must be a list of {counted(len(names), 'value')}")
    return {name: [row[place] for row in rows] for place, name in enumerate(names)}


def _from_base64(text: str) -> bytes:
    """MLflow's own client, like the program `base64`, breaks it into lines."""
    return base64.b64decode("".join(text.split()), validate=True)


def _error(status: int, message: str) -> web.Response:
    return web.json_response(
        {"error_code": ERROR_CODES.get(status, "BAD_REQUEST"), "message": message}, status=status
    )
