"""aiomqtt's client, with the three things changed that fail or cost under load."""

import threading
from collections.abc import Callable
from typing import Any

import aiomqtt


class MqttClient(aiomqtt.Client):
    def __init__(
        self, host: str, port: int, on_message: Callable[[str, bytes], None], **settings: Any
    ) -> None:
        super().__init__(host, port, **settings)
        self._thread = threading.get_ident()
        self._take = on_message
        # A disconnection that comes as we are leaving is read by nobody, and asyncio would print it.
        self._disconnected.add_done_callback(lambda ended: ended.cancelled() or ended.exception())

    async def wait_until_lost(self) -> None:
        """Raises MqttError then."""
        await anext(self.messages)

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
