"""An MQTT connection that reconnects by itself and bounds its queues.

Delivery is not promised. Packets that are sent while the link is down are dropped, and the protocol
above asks again for whatever it needs.
"""

import asyncio
import contextlib
import logging
import math
import random
import secrets
import socket
import ssl
import time
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Self

import aiomqtt

from meritnet.protocol import limits
from meritnet.protocol.errors import BadMessage, UsageError
from meritnet.protocol.text import printable
from meritnet.protocol.throttled_log import ThrottledLog
from meritnet.protocol.transport.broker import Address, Broker
from meritnet.protocol.transport.mqtt import MqttClient
from meritnet.protocol.transport.packets import Event, Link, Packet

log = logging.getLogger("meritnet.connection")
_client_log = logging.getLogger("meritnet.mqtt")
_client_log.setLevel(logging.CRITICAL)  # it repeats what is reported here, with less to go on

KEEPALIVE_SECONDS = 20
MAX_RETRY_SECONDS = 1.5
PACKETS_IN_FLIGHT = 64
DENIALS = 8
_CREDENTIALS_REFUSED = (4, 5, 134, 135)


class Connection:
    def __init__(self, broker: Broker, subscriptions: Sequence[str], *, quiet: bool = False) -> None:
        self._broker = broker
        self._subscriptions = subscriptions
        self._level = logging.DEBUG if quiet else logging.INFO
        self._inbox: deque[Event] = deque()
        self._inbox_bytes = 0
        self._outbox: deque[Packet] = deque()
        self._bulk: deque[Packet] = deque()
        self._bulk_bytes = 0
        self._arrived = asyncio.Event()
        self._queued = asyncio.Event()
        self._drained = asyncio.Event()
        self._drained.set()
        self._closing = False
        self._ever_up = False
        self.up = False
        self._refusals = ThrottledLog(log)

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

    async def receive(self, timeout: float | None = None, most: int = 500) -> list[Event]:
        """What has arrived, waiting up to `timeout` for something to arrive or for `wake`."""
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
        events = [self._inbox.popleft() for _ in range(min(most, len(self._inbox)))]
        self._inbox_bytes -= sum(len(event.payload) for event in events if isinstance(event, Packet))
        return events

    def wake(self) -> None:
        self._arrived.set()

    def send(self, packets: Iterable[Packet]) -> None:
        if not self.up:
            return
        for packet in packets:
            if not packet.bulk and len(self._outbox) < limits.OUTBOX_PACKETS:
                self._outbox.append(packet)
            elif packet.bulk and self._bulk_bytes < limits.OUTBOX_BULK_BYTES:
                self._bulk.append(packet)
                self._bulk_bytes += len(packet.payload)
            self._drained.clear()
            self._queued.set()

    async def flush(self, timeout: float = 10) -> None:
        """Wait until the broker has everything that was sent, or the link is lost."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._drained.wait()

    async def _stay_connected(self) -> None:
        addresses = self._broker.addresses
        attempt, failures, denials, complained = 0, 0, 0, False
        while not self._closing:
            address = addresses[attempt % len(addresses)]
            attempt += 1
            try:
                await self._run_session(address)
            except (aiomqtt.MqttError, OSError) as error:
                cause = _permanent_cause(error, address)
                # A cluster in trouble also fails subscriptions, so one denial proves nothing.
                denials += isinstance(error, _Denied)
                if cause and not self._ever_up and (denials >= DENIALS or not isinstance(error, _Denied)):
                    raise UsageError(cause) from None
                if self.up:
                    log.warning("lost the broker at %s; reconnecting", address)
                    failures, complained = 0, not cause
                elif not complained:
                    cause = cause or _passing_cause(error, address)
                    log.warning("waiting for the broker at %s (%s)", address, cause)
                    complained = True
            finally:
                self._mark_down()
            failures = min(failures + 1, 20)
            await asyncio.sleep(min(0.05 * 2**failures, MAX_RETRY_SECONDS) * random.uniform(0.5, 1))

    async def _run_session(self, address: Address) -> None:
        client = MqttClient(
            address.host,
            address.port,
            self._accept,
            username=address.username,
            password=address.password,
            identifier=f"meritnet{secrets.token_hex(7)}",  # a repeated id would evict its first holder
            tls_context=self._broker.tls if address.tls else None,
            keepalive=KEEPALIVE_SECONDS,
            max_inflight_messages=PACKETS_IN_FLIGHT,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
            logger=_client_log,
        )
        client.pending_calls_threshold = 2 * PACKETS_IN_FLIGHT
        # A cluster replicates each QoS 1 subscription, which can take a minute while a member is down.
        quality = 1 if len(self._broker.addresses) == 1 else 0
        async with client:
            codes = await client.subscribe([(topic, quality) for topic in self._subscriptions])
            for topic, code in zip(self._subscriptions, codes, strict=False):
                if getattr(code, "value", code) >= 0x80:  # type: ignore[operator]
                    raise _Denied(
                        f"the broker at {address} denies this account the topic {topic}; check its ACLs"
                    )
            log.log(self._level, "connected to %s", address)
            self.up = self._ever_up = True
            self._deliver(Link.UP)
            # A pending publish would outwait a disconnection, so the two directions race.
            pumps = list(map(asyncio.create_task, (client.wait_until_lost(), self._send_queued(client))))
            try:
                done, _ = await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
            finally:
                for pump in pumps:
                    pump.cancel()
                await asyncio.gather(*pumps, return_exceptions=True)

    def _accept(self, topic: str, payload: bytes) -> None:
        full = len(self._inbox) >= limits.INBOX_PACKETS or self._inbox_bytes >= limits.INBOX_BYTES
        if full:
            reason = BadMessage("more is arriving than this process can keep up with", "rate")
            self._refusals.add(time.monotonic(), "dropped a message", reason)
        elif payload:
            # One byte past the limit is enough for the protocol to refuse it with the reason.
            payload = payload[: limits.MAX_PACKET_BYTES + 1]
            self._inbox_bytes += len(payload)
            self._deliver(Packet(topic, payload))

    async def _send_queued(self, client: aiomqtt.Client) -> None:
        while True:
            await self._queued.wait()
            batch = [self._outbox.popleft() for _ in range(min(PACKETS_IN_FLIGHT, len(self._outbox)))]
            for _ in range(min(limits.CHUNKS_PER_FETCH, PACKETS_IN_FLIGHT - len(batch), len(self._bulk))):
                batch.append(self._bulk.popleft())
                self._bulk_bytes -= len(batch[-1].payload)
            if not batch:
                self._queued.clear()
                self._drained.set()
                continue
            calls = [
                client.publish(p.topic, p.payload, qos=1, retain=p.retain, timeout=math.inf) for p in batch
            ]
            async with asyncio.timeout(3 * KEEPALIVE_SECONDS):
                await (calls[0] if len(calls) == 1 else asyncio.gather(*calls))

    def _deliver(self, event: Event) -> None:
        self._inbox.append(event)
        self._arrived.set()

    def _mark_down(self) -> None:
        self._outbox.clear()
        self._bulk.clear()
        self._bulk_bytes = 0
        self._drained.set()
        if self.up:
            self.up = False
            self._deliver(Link.DOWN)


class _Denied(aiomqtt.MqttError):
    pass


def _permanent_cause(error: Exception, address: Address) -> str | None:
    """Why trying again would not help, if that is so."""
    if isinstance(error, _Denied):
        return str(error)
    code = error.rc if isinstance(error, aiomqtt.exceptions.MqttConnectError) else None
    if getattr(code, "value", code) in _CREDENTIALS_REFUSED:
        if address.username is None:
            return f"the broker at {address} wants a user name and password: put user:password@ in its URL"
        return f"the broker at {address} refused the user name or password of {address.username!r}"
    if isinstance(error.__context__, ssl.SSLCertVerificationError):
        return (
            f"the certificate of {address} is not trusted ({error.__context__.verify_message}); "
            "name its authority with --ca-file, and use the host name that it was made for"
        )
    return None


def _passing_cause(error: Exception, address: Address) -> str:
    if isinstance(error.__context__, ConnectionRefusedError):
        return "nothing listens there yet"
    hint = "does it speak TLS, and want no client certificate?" if address.tls else "does it want mqtts://?"
    return "unknown host" if isinstance(error.__context__, socket.gaierror) else f"{printable(error)}; {hint}"
