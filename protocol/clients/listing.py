"""`list_tasks`: what the coordinators of a network offer."""

import asyncio
from collections.abc import Sequence
from typing import Any

from meritnet.protocol.clients.catalogue import CatalogueClient
from meritnet.protocol.clients.trust import Trust, choose_trust
from meritnet.protocol.errors import MeritnetError
from meritnet.protocol.text import check_name, listed
from meritnet.protocol.transport.broker import DEFAULT_URL, Broker, PathLike


async def fetch_catalogues(
    broker: Broker, network: str, trust: Trust, timeout: float | None = None
) -> CatalogueClient:
    client = CatalogueClient(network, trust)
    silence = f"no coordinator answers on the network {network!r}"
    try:
        async with asyncio.timeout(timeout), client.connect(broker, quiet=True) as connection:
            while not client.done:
                if client.other_networks and not client.statuses:
                    raise MeritnetError(
                        f"{silence}; this broker has {listed(client.other_networks)}, so add --network NAME"
                    )
                await client.exchange(connection)
    except TimeoutError:
        raise MeritnetError(f"{silence} at {broker}") from None
    return client


async def list_tasks(
    broker: str | Sequence[str] = DEFAULT_URL,
    *,
    network: str = "default",
    coordinator: str | Sequence[str] = (),
    timeout: float | None = 30,
    ca_file: PathLike | None = None,
    cert_file: PathLike | None = None,
    key_file: PathLike | None = None,
) -> list[dict[str, Any]]:
    """The tasks on offer, as `meritnet tasks --json` prints them: each one's `name`, `kind`, `columns`, `reward` and
    more.

    Raises `MeritnetError` if no coordinator has answered after `timeout` seconds.
    """
    address = Broker.parse(broker, ca_file, cert_file, key_file)
    trust = choose_trust(address, check_name(network, "the network"), coordinator)
    return [one.to_record() for one in (await fetch_catalogues(address, network, trust, timeout)).tasks()]
