"""A slow link: a proxy on loopback that passes a set number of bytes a second in each direction.

While `flowing` is cleared it holds them all back, and neither end is told.
"""

import contextlib
import socket
import threading
import time


class SlowLink:
    def __init__(self, port, bytes_per_second):
        self._port, self._rate = port, bytes_per_second
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port, self.flowing = self._server.getsockname()[1], threading.Event()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.flowing.set()
        self.bytes = {"up": 0, "down": 0}
        self.connections = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._server.accept()[0]
                try:
                    broker = socket.create_connection(("127.0.0.1", self._port))
                except OSError:
                    client.close()
                    continue
                self.connections += 1
                for ends in ((client, broker, "up"), (broker, client, "down")):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, target, direction):
        free_at = 0.0
        with source:
            with contextlib.suppress(OSError):
                target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while data := source.recv(min(self._rate // 20, 2**18)):
                    free_at = max(free_at, time.monotonic() - 0.01) + len(data) / self._rate
                    time.sleep(max(0, free_at - time.monotonic()))
                    self.flowing.wait()
                    target.sendall(data)
                    self.bytes[direction] += len(data)
            self.flowing.wait()
            with contextlib.suppress(OSError):
                target.shutdown(socket.SHUT_RDWR)
