"""`list_tasks`: what the coordinators of a network offer."""

import asyncio
import logging
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from meritnet.protocol import limits
from meritnet.protocol.clients.client import Client
from meritnet.protocol.clients.trust import Trust, choose_trust
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import MeritnetError
from meritnet.protocol.text import check_name, listed
from meritnet.protocol.transport.broker import DEFAULT_URL, Broker, PathLike
from meritnet.protocol.transport.chunks import Download
from meritnet.protocol.transport.topics import Role
from meritnet.protocol.wire.encoding import unpack
from meritnet.protocol.wire.messages import Catalogue, Chunk, Message, Status, TaskOffer, TaskStatus

GATHER_SECONDS = 0.5  # after the first coordinator has spoken, for the others to do so


def read_catalogue(content: bytes) -> Catalogue:
    return Catalogue.parse(unpack(content, limits.MAX_ROUND_ROWS))


class ListedTask(NamedTuple):
    coordinator: str
    offer: TaskOffer
    status: TaskStatus

    def to_record(self) -> dict[str, Any]:
        progress = {"round": self.status.round, "open": self.status.open}
        return {"coordinator": self.coordinator, **self.offer.model_dump(), **progress}


class CatalogueClient(Client):
    roles: ClassVar[tuple[Role, ...]] = ("reader", "node")

    def __init__(self, network: str, trust: Trust, identity: Identity | None = None) -> None:
        super().__init__(identity or Identity(), network, trust, logging.getLogger("meritnet.tasks"))
        self.statuses: dict[str, Status] = {}
        self.catalogues: dict[str, Catalogue] = {}
        self.done = False
        self._downloads: dict[str, Download] = {}
        self._gather_until = float("inf")

    def tasks(self) -> list[ListedTask]:
        """A task that was added or removed just now may be in only one of the two, and is left out."""
        return [
            ListedTask(coordinator, offer, self.statuses[coordinator].tasks[offer.name])
            for coordinator, catalogue in self.catalogues.items()
            for offer in catalogue.tasks
            if offer.name in self.statuses[coordinator].tasks
        ]

    def on_message(self, coordinator: str, message: Message, raw: bytes, now: float) -> None:
        if isinstance(message, Status):
            if coordinator not in self.statuses:
                self._downloads[coordinator] = Download("tasks", limits.MAX_RECORD_BYTES)
            self.statuses[coordinator] = message
            self._gather_until = min(self._gather_until, now + GATHER_SECONDS)
        elif isinstance(message, Chunk) and message.resource == "tasks" and coordinator in self._downloads:
            self._downloads[coordinator].add(message, now)
            if self._downloads[coordinator].done:
                self.catalogues[coordinator] = read_catalogue(self._downloads.pop(coordinator).take())

    def on_time(self, now: float) -> float:
        pending = [party for party in self._downloads if self.live_until.get(party, 0) > now]
        for coordinator in pending:
            if request := self._downloads[coordinator].request(now, self.busy_until):
                self.send(coordinator, request)
        if now < self._gather_until:
            return self._gather_until
        self.done = bool(self.catalogues) and not pending
        return now + GATHER_SECONDS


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
    """The tasks on offer, as `meritnet tasks --json` prints them, with `name`, `kind`, `columns` and more.

    Raises `MeritnetError` if no coordinator has answered after `timeout` seconds.
    """
    address = Broker.parse(broker, ca_file, cert_file, key_file)
    trust = choose_trust(address, check_name(network, "the network"), coordinator)
    return [one.to_record() for one in (await fetch_catalogues(address, network, trust, timeout)).tasks()]
