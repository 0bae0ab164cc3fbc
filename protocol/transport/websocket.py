"""paho's WebSocket, mended for a socket that takes only a part of a frame."""

from contextlib import suppress

from paho.mqtt.client import _WebsocketWrapper


class WebSocket(_WebsocketWrapper):
    """paho's own reports such a write as 0 bytes, and its client then drops the packet."""

    _is_sending = False

    def send(self, data: bytes | bytearray) -> int:
        """After BlockingIOError, it must be called again with the same data."""
        if not self._is_sending:
            self._is_sending = True
            self._sendbuffer += super()._create_frame(self.OPCODE_BINARY, bytearray(data))
        self._flush()
        self._is_sending = False
        return len(data)

    def _create_frame(self, opcode: int, data: bytearray, do_masking: int = 1) -> bytearray:
        """paho replies to a ping or a close with this. It would write that unmasked, and inside another frame."""
        self._sendbuffer += super()._create_frame(opcode, data)
        with suppress(OSError):  # the next packet takes the rest along, or meets the same error
            self._flush()
        raise BlockingIOError  # which is how paho's read of such a frame ends

    def _flush(self) -> None:
        while self._sendbuffer:
            del self._sendbuffer[: self._socket.send(self._sendbuffer)]
