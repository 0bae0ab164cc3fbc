"""`meritnet load`: a real coordinator process, and many real MQTT clients in this one, to size a broker."""

import asyncio
import gc
import logging
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import AsyncExitStack, ExitStack, aclosing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from meritnet.cli.options import ConnectionOptions, variable_for
from meritnet.cli.output import print_json
from meritnet.cli.running import exit_on_signals, run
from meritnet.coordinator.broker.local import free_port, local_broker
from meritnet.coordinator.broker.supervisor import allow_many_connections
from meritnet.coordinator.ledger import locate
from meritnet.coordinator.scoring.kinds import KINDS
from meritnet.node.models.predictions import Predictions
from meritnet.node.session import Session
from meritnet.protocol import subscribe
from meritnet.protocol.clients.trust import Trust
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import MeritnetError, UsageError
from meritnet.protocol.records.result import Result
from meritnet.protocol.records.signing import Record
from meritnet.protocol.transport.connection import Connection

log = logging.getLogger("meritnet.load")
JOINING_AT_ONCE = 50


@dataclass(frozen=True)
class Load:
    nodes: int
    rows: int
    rounds: int
    kind: str
    # By default all nodes work in step, and their answers reach the broker in one burst. With a few at a time,
    # the first answers are on their way while this process still works on the last.
    at_once: int | None = None
    ledger: str | None = None  # the URL of an empty database, in place of a temporary file
    members: bool = False  # whether the nodes are listed in a table, so that the rows are encrypted


@dataclass(frozen=True)
class Measured:
    result: Result
    seconds: float  # from before the rows were drawn to the verified result
    verified_at: float
    coordinator_pid: int

    @property
    def scored(self) -> int:
        return sum(line.status == "scored" for line in self.result.nodes)


def run_load(load: Load, connect: ConnectionOptions, as_json: bool) -> None:
    if load.kind not in KINDS:
        raise UsageError(f"--kind must be {' or '.join(KINDS)}")

    async def report(connect: ConnectionOptions) -> None:
        async with aclosing(measure(load, connect)) as rounds:
            async for measured in rounds:
                number, scored = measured.result.round, measured.scored
                if as_json:
                    print_json(
                        {"round": number, "nodes": load.nodes, "scored": scored, "seconds": measured.seconds}
                    )
                else:
                    nodes = f"{scored:,} of {load.nodes:,} nodes"
                    print(f"round {number}: {nodes} scored in {measured.seconds:.3f} s", flush=True)
                if scored < load.nodes:
                    raise MeritnetError("not every node was scored")

    logging.getLogger("meritnet.identity").setLevel(logging.WARNING)  # its key is not one to keep
    exit_on_signals()
    with ExitStack() as stack:
        urls = connect.urls or [stack.enter_context(local_broker(free_port()))]
        run(report(replace(connect, urls=urls)))


async def measure(
    load: Load, connect: ConnectionOptions, pause: float | None = None
) -> AsyncGenerator[Measured, None]:
    """`pause` lies between the starts of two rounds, so that they do not overlap."""
    allow_many_connections()
    # A network of its own, so that no real node or subscriber takes it for a real coordinator.
    connect = replace(connect, network=connect.network or f"load-{secrets.token_hex(4)}")
    pause = 0.5 + load.nodes * (0.004 + load.rows * 1e-6) if pause is None else pause
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="meritnet-load-")))
        coordinator = Identity.load(folder / "state" / "coordinator.key").id
        keys = [Identity() for _ in range(load.nodes)]
        (folder / "members.csv").write_text("\n".join(["id", *(key.id for key in keys)]))
        process = stack.enter_context(_coordinator(load, connect, folder, pause))
        broker, workers = connect.broker(), list[asyncio.Task[object]]()
        turns = asyncio.Semaphore(load.at_once or load.nodes)
        quiet = logging.getLogger("meritnet.load.node")
        quiet.setLevel(logging.ERROR)
        try:
            for number, key in enumerate(keys):
                trust = Trust([coordinator])
                session = Session(key, connect.checked_network, trust, quiet, name=f"load-{number}")
                connection = Connection(broker, session.subscriptions(), quiet=True)
                workers.append(asyncio.create_task(_serve(session, connection, load, turns)))
                while number % JOINING_AT_ONCE == 0 and not session.live_until:
                    await asyncio.sleep(0.02)
                    if workers[-1].done():
                        workers[-1].result()
                    _raise_if_failed(process, folder)
            # Real nodes share no heap: collecting thousands of clients' objects is no cost of a round.
            gc.disable()
            stack.callback(gc.enable)
            log.info("%s nodes are connecting to %s", f"{load.nodes:,}", broker)
            results = subscribe(start=1, count=load.rounds, coordinator=coordinator, **connect.keywords())
            await stack.enter_async_context(aclosing(results))
            for _ in range(load.rounds):
                workers.append(arrival := asyncio.create_task(_next_with_time(results)))
                while not (await asyncio.wait([arrival], timeout=0.5))[0]:
                    _raise_if_failed(process, folder)
                record, verified_at = arrival.result()
                result = Result.parse(record)
                with locate(load.ledger or str(folder / "state")).read() as ledger:
                    stored = ledger.rounds.get("load", result.round)
                yield Measured(result, verified_at - stored.opened_at, verified_at, process.pid)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)


async def _next_with_time(results: AsyncIterator[Record]) -> tuple[Record, float]:
    """The time is taken here, since whoever awaits this waits behind all the nodes' work."""
    return await anext(results), time.time()


def _raise_if_failed(coordinator: subprocess.Popen[bytes], folder: Path) -> None:
    if status := coordinator.poll():  # after a clean end, its last result may still be on its way
        said = (folder / "log").read_text().splitlines() or ["nothing"]
        raise MeritnetError(f"the coordinator stopped with status {status}; it last said: {said[-1]}")


@contextmanager
def _coordinator(
    load: Load, connect: ConnectionOptions, folder: Path, pause: float
) -> Iterator[subprocess.Popen[bytes]]:
    x = np.arange(load.rows * load.rounds)
    labels = KINDS[load.kind].example_columns(x)
    np.savez(folder / "data.npz", x=x, **labels)  # type: ignore[arg-type]
    task = f'name = "load"\ndata = "data.npz"\nlabel = {list(labels)}\nkind = "{load.kind}"\nrows = {load.rows}\n'
    pace = f"min_nodes = {load.nodes}\ninterval = {pause}\ndeadline = 600\nmax_rounds = {load.rounds}\n"
    members = "members.csv" if load.members else "anyone"
    (folder / "load.toml").write_text(
        f'network = "{connect.network}"\nmembers = "{members}"\n[[task]]\n{task}{pace}'
    )
    # In the environment, since the URL may hold a password.
    settings = {**connect.tls_files, "broker": ",".join(connect.urls or ()), "ledger": load.ledger}
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("MERITNET_")}
    environment = inherited | {variable_for(flag): str(value) for flag, value in settings.items() if value}
    command = [sys.executable, "-P", "-m", "meritnet.cli", "coordinator", str(folder / "load.toml")]
    with (
        (folder / "log").open("wb") as output,
        subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=output) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


async def _serve(session: Session, connection: Connection, load: Load, turns: asyncio.Semaphore) -> None:
    random = np.random.default_rng()
    error = random.uniform(0.05, 0.3)
    async with connection:
        while True:
            events = await connection.receive(min(session.wake_at - time.monotonic(), 60))
            async with turns:
                connection.send(session.step(events, time.monotonic()))
                session.receipts.clear()
                while session.ready:
                    entry = session.ready.pop()
                    if entry.rows is not None:
                        answer = KINDS[load.kind].example_answer(entry.decode(entry.rows)["x"], error, random)
                        session.submit(entry, Predictions(answer))
                        connection.send(session.step([], time.monotonic()))
                await asyncio.sleep(0)
