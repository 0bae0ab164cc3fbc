"""`meritnet serve`: the network's answers over HTTP, in the form of an MLflow model server."""

import logging
import os

from aiohttp import web

from meritnet.cli.commands.ask import connect_customer
from meritnet.cli.gateway.server import Gateway
from meritnet.cli.options import ClientOptions, CustomerOptions
from meritnet.cli.running import run
from meritnet.coordinator.web.addresses import parse_address, url_of
from meritnet.protocol.errors import UsageError, file_errors
from meritnet.protocol.text import listed
from meritnet.protocol.transport.broker import is_loopback

log = logging.getLogger("meritnet.serve")

TOKEN_VARIABLE = "MERITNET_SERVE_TOKEN"
BACKLOG = 4_096  # a connection that finds no room here is tried again only after a second


def run_serve(task: str, listen: str, asking: CustomerOptions, connect: ClientOptions) -> None:
    (host, port), token = parse_address(listen, "--listen"), os.environ.get(TOKEN_VARIABLE)
    if not token and not is_loopback(host):
        problem = f"on {host}, others could send requests that are billed to your key"
        raise UsageError(f"{problem}; set {TOKEN_VARIABLE} to a secret that they must send as a bearer token")

    async def serve() -> None:
        async with connect_customer(connect, task, asking.key, asking.seconds) as customer:
            columns = listed(one.name for one in customer.terms.columns)
            runner = Gateway(customer, token, asking.seconds).runner()
            await runner.setup()
            try:
                with file_errors(f"cannot listen on {listen}"):
                    await web.TCPSite(runner, host, port, backlog=BACKLOG).start()
                log.info("customer %s; task %s takes the columns %s", customer.id, task, columns)
                log.info("answering at %sinvocations", url_of(host, runner.addresses[0][1]))
                await customer.until_lost()
            finally:
                await runner.cleanup()

    run(serve())
