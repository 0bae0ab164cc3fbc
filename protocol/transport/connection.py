"""An MQTT connection that reconnects by itself and bounds its queues.

Delivery is not promised. Packets that are sent while the link is down are dropped, and the protocol
above asks again for whatever it needs.
"""

import asyncio
import contextlib
import itertools
import logging
import random
import secrets
import socket
import time
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any, Self

import aiomqtt

from meritnet.protocol import limits
from meritnet.protocol.errors import BadMessage, UsageError
from meritnet.protocol.throttled_log import ThrottledLog
from meritnet.protocol.transport.accounts import AccountCheck, is_denied
from meritnet.protocol.transport.broker import Address, Broker
from meritnet.protocol.transport.failures import Denied, DisconnectTracker, permanent_cause, transient_cause
from meritnet.protocol.transport.mqtt import MqttClient
from meritnet.protocol.transport.packets import Event, Link, Packet
from meritnet.protocol.transport.sender import Sender

log = logging.getLogger("meritnet.connection")
_client_log = logging.getLogger("meritnet.mqtt")
_client_log.setLevel(logging.CRITICAL)  # it repeats what is reported here, with less to go on

KEEPALIVE_SECONDS = 20
MAX_RETRY_SECONDS = 1.5
MAX_DENIALS = 8
FILTERS_AT_ONCE = 8  # the most that AWS IoT takes in one request
BUSY_REPORT_SECONDS = 0.25
EVENTS_AT_ONCE, BYTES_AT_ONCE = 500, 2 * limits.MB  # the caller holds these, and what it makes of them


class Connection:
    def __init__(
        self,
        broker: Broker,
        subscriptions: Sequence[str],
        *,
        check_account: AccountCheck | None = None,
        quiet: bool = False,
        silent: bool = False,
    ) -> None:
        """With `quiet` it logs only its troubles, and with `silent` not even those.

        `check_account` runs once, when a password or a certificate has first been accepted.
        """
        self._check_account = check_account
        self._log = _client_log if silent else log
        self._broker = broker
        self._subscriptions = subscriptions
        self._level = logging.DEBUG if quiet else logging.INFO
        self._inbox: deque[Event] = deque()
        self._inbox_bytes = 0
        self._early: list[Packet] = []  # held back until all subscriptions are confirmed
        self._sender: Sender | None = None  # while the link is up
        self._disconnects = DisconnectTracker()
        self._busy_at = self._slow_packet_at = 0.0
        self._arrived = asyncio.Event()
        self._is_stuck = asyncio.Event()
        self._closing = False
        self._ever_up = False
        self._dropped = ThrottledLog(self._log)

    @property
    def up(self) -> bool:
        return self._sender is not None

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._stay_connected())
        self._task.add_done_callback(lambda _: self.wake())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closing = True
        while not self._task.done():
            # Python 3.11's wait_for, which the client uses, can swallow a cancellation.
            self._task.cancel()
            await asyncio.wait([self._task], timeout=1)
        if not self._task.cancelled():
            self._task.exception()

    async def receive(self, timeout: float | None = None) -> list[Event]:
        """The oldest of what has arrived, waiting up to `timeout` for something to arrive or for `wake`."""
        if self._inbox or (timeout is not None and timeout <= 0):
            await asyncio.sleep(0)
        else:
            timer = None if timeout is None else asyncio.get_running_loop().call_later(timeout, self.wake)
            try:
                if not self._task.done():
                    await self._arrived.wait()
            finally:
                if timer:
                    timer.cancel()
        self._arrived.clear()
        if self._task.done():
            self._task.result()
        events, size = list[Event](), 0
        while self._inbox and len(events) < EVENTS_AT_ONCE and size < BYTES_AT_ONCE:
            events.append(event := self._inbox.popleft())
            size += len(event.payload) if isinstance(event, Packet) else 0
        self._inbox_bytes -= size
        return events

    def wake(self) -> None:
        self._arrived.set()

    def send(self, packets: Iterable[Packet]) -> None:
        if self._sender:
            self._sender.send(packets)

    async def flush(self, timeout: float = 10) -> None:
        """Wait until the broker has everything that was sent, or the link is lost."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                if self._sender:
                    await self._sender.drained.wait()

    async def _stay_connected(self) -> None:
        addresses = self._broker.addresses
        failures, denials, complaints, hopeless = 0, 0, set[Address](), set[Address]()
        for address in itertools.cycle(addresses):
            try:
                await self._run_session(address)
            except (aiomqtt.MqttError, OSError) as error:
                was_up, cause = self.up, permanent_cause(error, address)
                self._mark_down()
                # A cluster in trouble also fails subscriptions, so one denial proves nothing.
                denials += isinstance(error, Denied)
                if cause and (denials >= MAX_DENIALS or not isinstance(error, Denied)):
                    hopeless.add(address)
                if cause and hopeless == set(addresses) and not self._ever_up:
                    raise UsageError(cause) from None
                if was_up:
                    self._log.warning("lost the broker at %s; reconnecting", address)
                    self._disconnects.lost(address, time.monotonic())
                    failures, complaints = 0, set()
                else:
                    self._disconnects.in_a_row = 0
                    if address not in complaints:
                        complaints.add(address)
                        cause = cause or await transient_cause(error, address)
                        self._log.warning("waiting for the broker at %s (%s)", address, cause)
            finally:
                self._mark_down()
            if self._closing:
                return
            failures = min(failures + 1, 20)
            pause = max(min(0.05 * 2**failures, MAX_RETRY_SECONDS), self._disconnects.pause)
            await asyncio.sleep(pause * random.uniform(0.5, 1))

    def _new_client(self, address: Address, protocol: aiomqtt.ProtocolVersion) -> MqttClient:
        return MqttClient(
            address.host,
            address.port,
            self._accept,
            self._note_slow_packet,
            username=address.username,
            password=address.password,
            # A repeated id would evict its first holder.
            identifier=address.client_id_prefix + secrets.token_hex(7),
            transport="websockets" if address.is_websocket else "tcp",
            websocket_path=(address.path or "/mqtt") if address.is_websocket else None,
            tls_context=self._broker.tls if address.tls else None,
            keepalive=KEEPALIVE_SECONDS,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
            logger=_client_log,
            protocol=protocol,
        )

    async def _run_session(self, address: Address) -> None:
        client = self._new_client(address, aiomqtt.ProtocolVersion.V311)
        async with client:
            if self._check_account and (address.username or address.tls):
                self._subscriptions = await self._check_account(
                    lambda topic: is_denied(self._new_client(address, aiomqtt.ProtocolVersion.V5), topic)
                )
                self._check_account = None
            qos = await self._subscribe(client, address)
            self._log.log(self._level, "connected to %s", address)
            self._sender = Sender(client, qos, address.publish_rate, self._disconnects, self._note_late_batch)
            self._ever_up = True
            self._disconnects.connected(time.monotonic())
            self._inbox += [Link.UP, *self._early]
            self._early = []
            self.wake()
            watches = list(map(asyncio.create_task, (client.wait_until_lost(), self._raise_when_stuck())))
            try:
                done, _ = await asyncio.wait(watches, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
            finally:
                self._sender.close()
                for watch in watches:
                    watch.cancel()
                await asyncio.gather(*watches, return_exceptions=True)

    async def _raise_when_stuck(self) -> None:
        self._is_stuck.clear()
        await self._is_stuck.wait()
        raise TimeoutError

    async def _subscribe(self, client: aiomqtt.Client, address: Address) -> int:
        """Returns the QoS that the broker allows."""
        # A cluster replicates each QoS 1 subscription, which can take a minute while a member is down.
        wanted, allowed = 1 if len(self._broker.addresses) == 1 else 0, 1
        for start in range(0, len(self._subscriptions), FILTERS_AT_ONCE):
            topics = self._subscriptions[start : start + FILTERS_AT_ONCE]
            codes = await client.subscribe([(topic, wanted) for topic in topics])
            for topic, code in zip(topics, codes, strict=False):
                granted: Any = getattr(code, "value", code)
                if granted >= 0x80:
                    raise Denied(
                        f"the broker at {address} denies this account the topic {topic}; check its ACLs"
                    )
                allowed = allowed if granted >= wanted else 0
        if not allowed and not self._ever_up:
            self._log.warning(
                "the broker at %s allows only QoS 0, so more messages may need to be sent twice", address
            )
        return allowed

    def _accept(self, topic: str, payload: bytes) -> None:
        packets = len(self._inbox) + len(self._early)
        if packets >= limits.INBOX_PACKETS or self._inbox_bytes >= limits.INBOX_BYTES:
            reason = BadMessage("more is arriving than this process can keep up with", "rate")
            self._dropped.add(time.monotonic(), "dropped a message", reason)
        elif payload:
            # One byte past the limit is enough for the protocol to refuse it with the reason.
            payload = payload[: limits.MAX_PACKET_BYTES + 1]
            self._inbox_bytes += len(payload)
            (self._deliver if self.up else self._early.append)(Packet(topic, payload))

    def _note_late_batch(self, sent_at: float) -> None:
        self._report_busy()
        if time.monotonic() - max(sent_at, self._slow_packet_at) > 3 * KEEPALIVE_SECONDS:
            self._is_stuck.set()

    def _note_slow_packet(self) -> None:
        self._slow_packet_at = time.monotonic()
        self._report_busy()

    def _report_busy(self) -> None:
        is_unread = bool(self._inbox) and self._inbox[-1] is Link.BUSY
        if self.up and not is_unread and time.monotonic() - self._busy_at > BUSY_REPORT_SECONDS:
            self._busy_at = time.monotonic()
            self._deliver(Link.BUSY)

    def _deliver(self, event: Event) -> None:
        self._inbox.append(event)
        self._arrived.set()

    def _mark_down(self) -> None:
        self._inbox_bytes -= sum(len(packet.payload) for packet in self._early)
        self._early = []
        if self._sender:
            self._sender = None
            self._deliver(Link.DOWN)
