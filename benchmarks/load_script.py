"""Runs the load generator of whichever version is installed, and prints a line of JSON for each round.

Arguments: URL NODES ROWS ROUNDS KIND AT_ONCE [LEDGER]. It imports nothing else of the project, so that the
release can run it.
"""

import asyncio
import bisect
import contextlib
import json
import os
import sys
import threading
import time
from pathlib import Path

try:
    from meritnet.cli.commands.load import Load, measure
    from meritnet.cli.options import ConnectionOptions
except ImportError:  # the release
    from meritnet.cli.load import Load, measure
    from meritnet.cli.options import Connect as ConnectionOptions


def note_processor_time(history):
    """That of the coordinator, which is the only child of this process."""
    while True:
        for child in Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
            with contextlib.suppress(OSError):  # it has just ended
                history.append((time.time(), Path(f"/proc/{child}/stat").read_text()))
        time.sleep(0.25)


async def main(url, nodes, rows, rounds, kind, at_once, *ledger):
    history = []
    threading.Thread(target=note_processor_time, args=[history], daemon=True).start()
    load = Load(int(nodes), int(rows), int(rounds), kind, int(at_once) or None, *ledger)
    # In a burst, rounds follow each other at once.
    async for one in measure(
        load, ConnectionOptions([url], None, None, None, None), None if load.at_once else 0
    ):
        verified_at, process = time.time(), Path(f"/proc/{one.coordinator_pid}")
        usage = {name: (process / name).read_text() for name in ("stat", "status")}
        usage["stat_at_opening"] = history[bisect.bisect(history, (verified_at - one.seconds,)) - 1][1]
        print(json.dumps({"seconds": one.seconds, "scored": one.scored, "verified_at": verified_at, **usage}))


asyncio.run(main(*sys.argv[1:]))
