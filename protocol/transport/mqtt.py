"""aiomqtt's client, changed where it fails or is costly under load, or hides why a connection failed.

The library connects, subscribes and keeps the link alive, over TCP, TLS or a WebSocket. Messages take a shorter way,
through frames.py, because its own way costs as much as their signatures do.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import aiomqtt
from paho.mqtt.client import MQTT_ERR_CONN_LOST, MQTT_ERR_PROTOCOL, MQTT_ERR_SUCCESS, _WebsocketWrapper

from meritnet.protocol import limits
from meritnet.protocol.transport import frames
from meritnet.protocol.transport.packets import Packet
from meritnet.protocol.transport.websocket import WebSocket

SLOW_PACKET_SECONDS = 0.2
READ_BYTES = 120 * limits.KB  # a larger buffer would be mapped anew for each read
READS_AT_ONCE = 16
NOT_AUTHORIZED = b"\x87"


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
        self.on_delivered: Callable[[], None] = lambda: None  # after `unacknowledged` has shrunk
        self.unacknowledged: set[int] = set()  # the ids of packets that the broker does not have yet
        self.was_denied = False  # a publish; only MQTT 5 says so
        self._on_publish_frame, self._on_slow = on_message, on_slow
        self._socket_error: OSError | None = None
        self._unread, self._needed = bytearray(), 0  # the start of a frame, and its whole size
        self._arriving_since: float | None = None
        self._written_ids: list[int] = []  # with QoS 0, a packet is delivered once it is written
        self._is_writing = self._awaits_room = False
        self._joins_frames = settings.get("transport") != "websockets"  # there, brokers limit a whole write
        self._paho = cast(Any, self._client)
        self._paho.loop_read, self._paho._easy_log = self._read, self._note_error
        self._connected.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
        # A disconnection that comes as we are leaving is read by nobody, and asyncio would print it.
        self._disconnected.add_done_callback(lambda ended: ended.cancelled() or ended.exception())

    async def wait_until_lost(self) -> None:
        """Raises MqttError then."""
        await anext(self.messages)

    def publish_all(self, packets: Iterable[Packet], qos: int, may_retain: bool) -> list[int]:
        """Returns their ids."""
        ids, parts = [], []
        for packet in packets:
            ids.append(own := self._paho._mid_generate())
            retain = packet.retain and may_retain
            head = frames.publish_head(packet.topic, len(packet.payload), own if qos else None, retain)
            parts.append((head, packet.payload))
        self.unacknowledged.update(ids)
        self._written_ids += () if qos else ids
        self._send(parts)
        return ids

    def _send(self, parts: Sequence[Sequence[bytes]]) -> None:
        """Each frame is given in pieces. Many go into one write, since each write is a system call."""
        for pieces in [[piece for frame in parts for piece in frame]] if self._joins_frames else parts:
            self._is_writing = True
            # With QoS 1 here, paho only writes the bytes.
            self._paho._packet_queue(frames.PUBLISH << 4, memoryview(b"".join(pieces)), 0, 1)
        self._write()

    def _read(self) -> Any:
        self._arriving_since = self._arriving_since or time.monotonic()
        try:
            status = self._read_frames()
        except BlockingIOError:
            status = MQTT_ERR_SUCCESS
        except OSError as error:
            self._socket_error, status = error, MQTT_ERR_CONN_LOST
        except ValueError:
            status = MQTT_ERR_PROTOCOL
        if status:
            return self._paho._loop_rc_handle(status)
        now = self._paho._last_bytes_received = time.monotonic()
        if now - (self._arriving_since or now) > SLOW_PACKET_SECONDS:
            self._on_slow()
        return status

    def _read_frames(self) -> Any:
        for _ in range(READS_AT_ONCE):
            if not (content := self._paho._sock_recv(READ_BYTES)):
                return MQTT_ERR_CONN_LOST
            self._unread += content
            status = self._take_frames() if len(self._unread) >= self._needed else MQTT_ERR_SUCCESS
            if status or len(content) < READ_BYTES:
                break
        return status

    def _take_frames(self) -> Any:
        start, status, waiting, acknowledgements = 0, MQTT_ERR_SUCCESS, len(self.unacknowledged), []
        with memoryview(self._unread) as stream:
            while not status and (body := frames.find_body(stream, start)) and body[1] <= len(stream):
                first_byte, content, start = stream[start], stream[body[0] : body[1]], body[1]
                if first_byte >> 4 == frames.PUBLISH:
                    topic, payload, packet_id = frames.read_publish(first_byte, content)
                    self._on_publish_frame(topic, payload)
                    acknowledgements += [(frames.puback(packet_id),)] if packet_id else []
                elif first_byte >> 4 == frames.PUBACK:
                    self.unacknowledged.discard(int.from_bytes(content[:2]))
                    self.was_denied |= content[2:3] == NOT_AUTHORIZED
                else:
                    status = self._pass_to_paho(first_byte, bytearray(content))
            self._unread = bytearray(stream[start:])
            self._needed = body[1] - start if body and not status else 0
        if start:
            self._arriving_since = time.monotonic() if self._unread else None
        if acknowledgements:
            self._send(acknowledgements)
        if len(self.unacknowledged) < waiting:
            self.on_delivered()
        return status

    def _pass_to_paho(self, first_byte: int, body: bytearray) -> Any:
        self._paho._in_packet |= {"command": first_byte, "packet": body, "remaining_length": len(body)}
        return self._paho._packet_handle()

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

    def _on_socket_open(self, client: Any, userdata: Any, sock: Any) -> None:
        if isinstance(sock, _WebsocketWrapper):
            sock.__class__ = WebSocket  # paho has no way to be given another class
            for option in self._socket_options:  # aiomqtt sets them on other sockets only
                sock._socket.setsockopt(*option)
        super()._on_socket_open(client, userdata, sock)

    def _on_socket_register_write(self, client: Any, userdata: Any, sock: Any) -> None:
        # Its own way watches the socket a turn later, and prints a traceback if that has closed by then.
        if not self._is_writing:
            self._loop.call_soon_threadsafe(self._write)

    def _on_socket_unregister_write(self, client: Any, userdata: Any, sock: Any) -> None:
        if self._awaits_room:
            self._awaits_room = False
            self._loop.remove_writer(sock.fileno())

    def _write(self) -> None:
        self._is_writing = True
        try:
            self._paho.loop_write()
            if self._paho.want_write() and (sock := self._paho.socket()) and not self._awaits_room:
                self._awaits_room = True
                self._loop.add_writer(sock.fileno(), self._write)
        except Exception as error:
            if not self._disconnected.done():
                self._disconnected.set_exception(error)
        self._is_writing = False
        if self._written_ids and not self._paho.want_write():
            self.unacknowledged.difference_update(self._written_ids)
            self._written_ids = []
            self._loop.call_soon(self.on_delivered)
