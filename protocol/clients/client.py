"""What nodes and readers have in common: finding coordinators, and checking what comes from them.

A client touches no socket or clock. Its driver calls `step` with whatever arrived, and by `wake_at` at
the latest, and sends the packets that it returns.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing, asynccontextmanager, suppress
from typing import ClassVar

from meritnet.protocol import limits
from meritnet.protocol.clients.other_networks import other_networks
from meritnet.protocol.clients.trust import Trust
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.throttled_log import ThrottledLog
from meritnet.protocol.transport.accounts import IsDenied, wrong_account
from meritnet.protocol.transport.broker import Broker
from meritnet.protocol.transport.connection import Connection
from meritnet.protocol.transport.packets import BUSY_SECONDS, Event, Link, Packet
from meritnet.protocol.transport.topics import Role, Topics, section
from meritnet.protocol.wire.envelope import ANY, Envelope, wrap
from meritnet.protocol.wire.messages import Chunk, Message, Status, StatusRequest

DISCOVERY_SECONDS = 2.0  # between requests for a status, while no coordinator is heard
SILENT_BEATS = 4
OTHER_NETWORKS_SECONDS = 8.0  # several heartbeats of a network with up to 400 nodes
MAX_BEAT_SECONDS = 100.0  # so that no coordinator can claim a place for ever


class Client:
    roles: ClassVar[tuple[Role, ...]]  # it takes the first that its account allows

    def __init__(self, identity: Identity, network: str, trust: Trust, log: logging.Logger) -> None:
        self.role = self.roles[0]
        self.identity = identity
        self.network = network
        self.trust = trust
        self.log = log
        self.wake_at = float("inf")
        self.live_until: dict[str, float] = {}  # by admitted coordinator
        self.busy_until = 0.0  # see `Link.BUSY`
        self._dropped = ThrottledLog(log)
        self._outbox: list[Packet] = []
        self._discover_at: float | None = None  # None while the link is down
        self._unanswered = 0
        self._is_unheard = asyncio.Event()  # set when the first calls have had no reply
        self.other_networks: list[str] | None = None  # those that were heard instead, once that is known

    def subscriptions(self) -> list[str]:
        everyone = Topics(self.network, "+")
        return [everyone.status(), everyone.direct(self.role, self.identity.id)]

    def on_message(self, coordinator: str, message: Message, raw: bytes, now: float) -> None:
        """Take a verified message from an admitted coordinator; may raise BadMessage."""
        raise NotImplementedError

    def on_record(self, packet: Packet, now: float) -> None:
        """Take an unverified packet from the results or weights topic; may raise BadMessage."""

    def on_time(self, now: float) -> float:
        """Send whatever is due, and return when something next will be."""
        raise NotImplementedError

    def forget(self, coordinator: str) -> None:
        """Drop what is held for a silent coordinator whose place is needed."""

    def send(self, coordinator: str, message: Message, *, bulk: bool = False) -> None:
        payload = wrap(self.identity, self.network, coordinator, message)
        self._outbox.append(Packet(Topics(self.network, coordinator).up(self.role), payload, bulk=bulk))

    def step(self, events: Iterable[Event], now: float) -> list[Packet]:
        for event in events:
            if event is Link.BUSY:
                self.busy_until = now + BUSY_SECONDS
                continue
            if isinstance(event, Link):
                self._discover_at = None
                if event is Link.UP:
                    self._request_status(now)
                continue
            try:
                self._receive(event, now)
            except BadMessage as error:
                self._dropped.add(now, "dropped a message", error)
        if self._discover_at is None:
            self.wake_at = float("inf")
        else:
            self.wake_at = min(self.on_time(now), self._discover(now, self._discover_at))
        packets, self._outbox = self._outbox, []
        return packets

    @asynccontextmanager
    async def connect(self, broker: Broker, *, quiet: bool = False) -> AsyncIterator[Connection]:
        connection = Connection(broker, self.subscriptions(), check_account=self._choose_role, quiet=quiet)
        async with connection:
            diagnosis = asyncio.create_task(self._explain_silence(broker, connection))
            try:
                yield connection
            finally:
                diagnosis.cancel()
                await asyncio.wait([diagnosis])

    async def exchange(self, connection: Connection) -> None:
        """One turn of the usual driver."""
        events = await connection.receive(min(self.wake_at - time.monotonic(), 60))
        connection.send(self.step(events, time.monotonic()))

    async def _choose_role(self, is_denied: IsDenied) -> list[str]:
        async def allows(role: Role) -> bool:
            if not await is_denied(Topics(self.network, ANY).up(role)):
                return True
            # An account may be for one coordinator only. That coordinator's own writes there too, but reads no reply.
            for topics in (Topics(self.network, party) for party in sorted(self.trust.named)):
                if not await is_denied(topics.up(role)):
                    return await is_denied(topics.direct(role, self.identity.id))
            return False

        for role in self.roles:
            if await allows(role):
                self.role = role
                return self.subscriptions()
        kinds = " or ".join(f"a {role}'s" for role in self.roles)
        raise wrong_account(Topics(self.network, "+").up(self.role), f"{kinds} account")

    async def _explain_silence(self, broker: Broker, connection: Connection) -> None:
        await self._is_unheard.wait()
        heard: list[str] = []
        with suppress(TimeoutError):
            async with (
                asyncio.timeout(OTHER_NETWORKS_SECONDS),
                aclosing(other_networks(broker, self.network)) as names,
            ):
                async for name in names:
                    if self.live_until:
                        return
                    heard.append(name)
                    self.log.warning(
                        "this broker has the network %r; to use it, add --network %s", name, name
                    )
        if not heard and not self.live_until:
            hint = f"the broker may deny this account {Topics(self.network, '+').status()}"
            self.log.info("no other network is heard either; if a coordinator is running, %s", hint)
        self.other_networks = heard
        connection.wake()

    def _receive(self, packet: Packet, now: float) -> None:
        if section(packet.topic) != "down":
            self.on_record(packet, now)
            return
        signed = Envelope.read(packet.payload).open(self.network)
        if signed.sender != signed.coordinator or signed.to not in (None, self.identity.id):
            raise BadMessage("it was made for someone else")
        if isinstance(signed.message, Status) and self._admit(signed.sender, now):
            self.live_until[signed.sender] = now + SILENT_BEATS * min(signed.message.beat, MAX_BEAT_SECONDS)
            self._unanswered = 0
        if signed.sender in self.live_until:
            # Heartbeats wait behind chunks.
            if isinstance(signed.message, Chunk) and self._discover_at is not None:
                self._discover_at = max(self._discover_at, now + 2 * DISCOVERY_SECONDS)
            self.on_message(signed.sender, signed.message, packet.payload, now)

    def _admit(self, coordinator: str, now: float) -> bool:
        if coordinator in self.live_until:
            return True
        if not self.trust.admit(coordinator):
            return False
        if len(self.live_until) >= limits.MAX_COORDINATORS:
            quietest = min(self.live_until, key=self.live_until.__getitem__)
            if self.live_until[quietest] > now:
                raise BadMessage(
                    f"{limits.MAX_COORDINATORS} coordinators are live already; name yours with --coordinator"
                )
            del self.live_until[quietest]
            self.forget(quietest)
        return True

    def _discover(self, now: float, discover_at: float) -> float:
        live_until = max(self.live_until.values(), default=0.0)
        if now < (wait_until := max(live_until, discover_at, self.busy_until + DISCOVERY_SECONDS)):
            return wait_until
        self._unanswered += 1
        if self._unanswered == 1:
            self.log.info("waiting for a coordinator on network %r", self.network)
            if not self.live_until:
                self._is_unheard.set()
        return self._request_status(now)

    def _request_status(self, now: float) -> float:
        self.send(ANY, StatusRequest())
        self._discover_at = now + DISCOVERY_SECONDS * min(1 + self._unanswered, 5)
        return self._discover_at
