"""aiomqtt's client, changed where it fails or is costly under load, or hides why a connection failed."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

import aiomqtt

from meritnet.protocol.transport.packets import Packet

SLOW_PACKET_SECONDS = 0.2
READ_BYTES = 65_536


class HungUp(aiomqtt.MqttError):
    """The broker closed the connection without accepting or refusing it."""


class MqttClient(aiomqtt.Client):
    def __init__(
        self,
        host: str,
        port: int,
        on_message: Callable[[str, bytes], None],
        on_slow: Callable[[], None],
        **settings: Any,
    ) -> None:
        """`on_slow` is called again and again while one packet is taking long to arrive."""
        super().__init__(host, port, **settings)
        self._thread = threading.get_ident()
        self._take, self._on_slow = on_message, on_slow
        self._socket_error: OSError | None = None
        self._arriving: tuple[object, float] = (None, 0.0)  # the unfinished packet, and since when
        paho: Any = self._client
        self._read_packets, paho.loop_read, paho._easy_log = paho.loop_read, self._read, self._note_error
        self._unread, self._read_socket = memoryview(b""), paho._sock_recv
        if settings.get("transport") != "websockets":  # which have a buffer of their own
            paho._sock_recv = self._read_buffered
        self._unacknowledged: dict[int, tuple[set[int], asyncio.Future[None]]] = {}  # by packet, its batch
        self._connected.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
        # A disconnection that comes as we are leaving is read by nobody, and asyncio would print it.
        self._disconnected.add_done_callback(lambda ended: ended.cancelled() or ended.exception())

    async def wait_until_lost(self) -> None:
        """Raises MqttError then."""
        await anext(self.messages)

    def publish_all(self, packets: Iterable[Packet], quality: int, may_retain: bool) -> asyncio.Future[None]:
        """Done once the broker has them all. `publish` would make a task and an event for each."""
        ids, done = set[int](), self._loop.create_future()
        for packet in packets:
            sent = self._client.publish(packet.topic, packet.payload, quality, packet.retain and may_retain)
            if sent.rc:
                raise aiomqtt.MqttCodeError(sent.rc, "Could not publish message")
            ids.add(sent.mid)
            self._unacknowledged[sent.mid] = ids, done
        return done

    def _on_publish(self, client: Any, userdata: Any, mid: int, reason_code: Any, properties: Any) -> None:
        ids, done = self._unacknowledged.pop(mid)
        ids.remove(mid)
        if not ids:
            done.set_result(None)

    def _read_buffered(self, most: int) -> bytes:
        """paho reads a packet's header byte by byte, which would be a system call each."""
        unread = self._unread or memoryview(self._read_socket(max(most, READ_BYTES)))
        self._unread = unread[most:]
        return bytes(unread[:most])

    def _read(self) -> Any:
        status = self._read_packets()
        while self._unread and not status:
            status = self._read_packets()
        if (packet := self._client._in_packet)["command"]:
            if packet is not self._arriving[0]:
                self._arriving = packet, time.monotonic()
            elif time.monotonic() - self._arriving[1] > SLOW_PACKET_SECONDS:
                self._on_slow()
        return status

    def _note_error(self, level: int, text: str, *values: object) -> None:
        # paho only logs a socket's errors, and a TLS alert is one.
        if values and isinstance(values[0], OSError):
            self._socket_error = values[0]

    def _on_disconnect(self, *arguments: Any) -> None:
        if not self._connected.done():  # aiomqtt would wait for its time-out
            error = HungUp()
            error.__cause__ = self._socket_error
            self._connected.set_exception(error)
        super()._on_disconnect(*arguments)

    def _on_message(self, client: Any, userdata: Any, message: Any) -> None:
        # Past its queue, which has no bound, and whose iterator makes a task for each message.
        self._take(message.topic, message.payload)

    def _on_socket_register_write(self, client: Any, userdata: Any, sock: Any) -> None:
        # Its own way watches the socket a turn later, and prints a traceback if that has closed by then.
        loop = self._loop
        soon = loop.call_soon if threading.get_ident() == self._thread else loop.call_soon_threadsafe
        soon(self._write, client, sock)

    def _write(self, client: Any, sock: Any) -> None:
        try:
            client.loop_write()
            if client.want_write() and client.socket() is sock:
                self._loop.add_writer(sock.fileno(), self._write, client, sock)
        except Exception as error:
            if not self._disconnected.done():
                self._disconnected.set_exception(error)
