"""`broker = "local"`: Mosquitto where it is installed, and otherwise iotcore."""

import errno
import logging
import os
import re
import shutil
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from subprocess import DEVNULL, PIPE, Popen

from meritnet.coordinator.broker import supervisor
from meritnet.protocol.errors import MeritnetError, UsageError

log = logging.getLogger("meritnet.broker")

DEFAULT_PORT = 1883
START_SECONDS = 20


def local_port(broker: str | Sequence[str]) -> int | None:
    """The port that "local" or "local:PORT" names; None for URLs."""
    setting = broker if isinstance(broker, str) else broker[0] if len(broker) == 1 else ""
    if setting != "local" and not setting.startswith("local:"):
        return None
    port = re.fullmatch(r"local(?::(\d{1,5}))?", setting)
    if not port or not 0 < int(port[1] or DEFAULT_PORT) < 65536:
        raise UsageError('a local broker is "local" or "local:PORT", with a port from 1 to 65535')
    return int(port[1] or DEFAULT_PORT)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex(("127.0.0.1", port)) == 0


def listens_beyond_loopback(port: int) -> bool:
    """A server on all addresses also holds its port on 127.0.0.2. Where that address is unknown, this is false."""
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.2", port))
        except OSError as error:
            return error.errno == errno.EADDRINUSE
    return False


def find_mosquitto() -> str | None:
    # Debian and Homebrew put it where an ordinary user's PATH does not look.
    folders = [os.environ.get("PATH", ""), "/usr/sbin", "/usr/local/sbin", "/opt/homebrew/sbin"]
    return shutil.which("mosquitto", path=os.pathsep.join(folders))


@contextmanager
def local_broker(port: int) -> Iterator[str]:
    """Yields its URL. MERITNET_LOCAL_BROKER=iotcore passes over an installed Mosquitto."""
    url = f"mqtt://127.0.0.1:{port}"
    if is_listening(port):
        log.info("a broker is listening at %s already; using it", url)
        yield url
        return
    mosquitto = None if os.environ.get("MERITNET_LOCAL_BROKER") == "iotcore" else find_mosquitto()
    name = "Mosquitto" if mosquitto else "iotcore"
    command = [sys.executable, "-P", supervisor.__file__, str(port), *filter(None, [mosquitto])]
    # In a session of its own, so that Ctrl-C reaches this process first and the last messages get out.
    with Popen(command, stdin=PIPE, stdout=DEVNULL, start_new_session=True) as keeper:
        give_up_at = time.monotonic() + START_SECONDS
        while not is_listening(port):
            if keeper.poll() is not None or time.monotonic() > give_up_at:
                way_out = 'try another, with broker = "local:PORT"'
                raise MeritnetError(f"{name} did not start on port {port}; {way_out}")
            time.sleep(0.02)
        log.info("started %s at %s", name, url)
        yield url
