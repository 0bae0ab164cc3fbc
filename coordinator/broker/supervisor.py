"""A process that keeps a local broker running for as long as its standard input stays open.

However its parent ends, the pipe closes, and the broker and its files go with it.
Run as: python supervisor.py PORT [MOSQUITTO]. Without a path to Mosquitto, it runs iotcore.
"""

import os
import signal
import sys
import tempfile
import threading
from pathlib import Path
from subprocess import DEVNULL, Popen

MOSQUITTO = """\
listener {port} 127.0.0.1
allow_anonymous true
persistence false
set_tcp_nodelay true
max_queued_messages 100000
max_inflight_messages 200
max_packet_size 2097152
log_type error
"""

# Its log of each topic filter is capped, since the default lets one grow to a gigabyte.
IOTCORE = """\
id = 0

[router]
id = 0
max_connections = 12000
max_outgoing_packet_count = 200
max_segment_size = 8388608
max_segment_count = 4

[v4.1]
name = "local"
listen = "127.0.0.1:{port}"
next_connection_delay_ms = 0

[v4.1.connections]
connection_timeout_ms = 60000
max_payload_size = 2097152
max_inflight_count = 200
dynamic_filters = true
"""
RUN_IOTCORE = "import sys, iotcore; iotcore.IotCoreBroker(config_path=sys.argv[1]).run_forever()"


def keep(port: int, mosquitto: str | None) -> int:
    released = threading.Event()

    def wait_for_parent() -> None:
        while os.read(0, 1024):
            pass
        released.set()

    threading.Thread(target=wait_for_parent, daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    allow_many_connections()
    with tempfile.TemporaryDirectory(prefix="meritnet-broker-") as folder:
        settings = Path(folder, "broker.conf" if mosquitto else "broker.toml")
        settings.write_text((MOSQUITTO if mosquitto else IOTCORE).format(port=port))
        program = [mosquitto, "-c"] if mosquitto else [sys.executable, "-P", "-c", RUN_IOTCORE]
        command = [*program, str(settings)]
        errors = None if mosquitto else DEVNULL  # iotcore traces every packet there
        while not released.is_set():
            with Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=errors) as broker:
                try:
                    while broker.poll() is None and not released.wait(0.2):
                        pass
                finally:
                    broker.kill()
            # It gave up by itself, and would again; one that was killed is restarted.
            if broker.returncode > 0:
                return broker.returncode
    return 0


def allow_many_connections() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 12_000 if hard == resource.RLIM_INFINITY else min(12_000, hard)
        if 0 < soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


if __name__ == "__main__":
    sys.exit(keep(int(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else None))
