"""The dashboard runs in a process of its own, so that no reader can take the coordinator's time.

It opens the ledger for reading only, and gets snapshots of the coordinator's state on its standard input. It
ends when that input closes. Nothing flows the other way, so no request can change the coordinator.
"""

import asyncio
import json
import logging
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

from meritnet.coordinator.domain.status import StatusSnapshot
from meritnet.coordinator.ledger import LedgerLocation
from meritnet.coordinator.web.addresses import parse_address
from meritnet.coordinator.web.serving.operator_link import OperatorLink
from meritnet.protocol.errors import UsageError

log = logging.getLogger("meritnet.web")

FEED_SECONDS = 0.25
RESTART_SECONDS = 5.0
TakeSnapshot = Callable[[], Awaitable[StatusSnapshot]]


@asynccontextmanager
async def dashboard(
    address: str, ledger: LedgerLocation, state: Path, take_snapshot: TakeSnapshot
) -> AsyncIterator[None]:
    link = OperatorLink(state)
    process = await _start(address, ledger, link, take_snapshot)

    async def feed() -> None:
        nonlocal process
        while True:
            await asyncio.sleep(FEED_SECONDS)
            try:
                await _send(process, await take_snapshot())
            except ConnectionError:
                log.error("the dashboard has stopped; starting it again")
                await asyncio.sleep(RESTART_SECONDS)
                try:
                    process = await _start(address, ledger, link, take_snapshot)
                except UsageError as error:
                    log.error("%s", error)

    feeder = asyncio.create_task(feed())
    try:
        yield
    finally:
        feeder.cancel()
        if process.returncode is None:
            process.kill()
        await process.communicate()


async def _start(
    address: str, ledger: LedgerLocation, link: OperatorLink, take_snapshot: TakeSnapshot
) -> asyncio.subprocess.Process:
    host, port = parse_address(address)
    pipe = asyncio.subprocess.PIPE
    arguments = ("-P", "-m", "meritnet.coordinator.web.server", host, str(port))
    process = await asyncio.create_subprocess_exec(
        sys.executable, *arguments, stdin=pipe, stdout=pipe, start_new_session=True
    )
    assert process.stdin is not None and process.stdout is not None
    process.stdin.write(json.dumps([ledger.address, link.key]).encode() + b"\n")
    await _send(process, await take_snapshot())
    reply = (await process.stdout.readline()).decode().strip()
    if not reply.startswith("http://"):
        await process.communicate()
        raise UsageError(f"the dashboard cannot listen on {address}: {reply or 'it did not start'}")
    link.store(reply)
    log.info("the dashboard is at %s", reply)
    return process


async def _send(process: asyncio.subprocess.Process, snapshot: StatusSnapshot) -> None:
    assert process.stdin is not None
    if process.returncode is not None:
        raise ConnectionError
    process.stdin.write(snapshot.model_dump_json().encode() + b"\n")
    await process.stdin.drain()
