"""A whole node on a real broker, against a coordinator that the test plays."""

import asyncio
import signal
import time
from contextlib import asynccontextmanager

import pytest

from meritnet.node import Node
from meritnet.protocol import limits
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import UsageError
from meritnet.protocol.transport.broker import Broker
from meritnet.protocol.transport.connection import Connection
from tests.support.jobs import PlayedCoordinator


@asynccontextmanager
async def coordinator_for(node, mosquitto):
    played, started = PlayedCoordinator(node), time.monotonic()

    async def until(condition):
        async with asyncio.timeout(40):
            while not condition():
                if not played.hellos:
                    connection.send([played.status(time.monotonic() - started)])
                played.hear(await connection.receive(0.05))

    async with Connection(Broker.parse(mosquitto.url), [played.topics.up("node")]) as connection:
        await until(lambda: played.hellos)
        yield played, connection.send, until


class Held:
    def __init__(self):
        self.release, self.inside, self.most = asyncio.Event(), 0, 0

    async def predict(self, batch):
        self.inside += 1
        self.most = max(self.most, self.inside)
        await self.release.wait()
        self.inside -= 1
        return batch["x"]


@pytest.mark.parametrize("capacity", [-1, 1.5, limits.MAX_CAPACITY + 1])
def test_capacity_has_limits(capacity):
    with pytest.raises(UsageError, match="capacity must be a whole number from 0 to 256"):
        Node(len, capacity=capacity)


@pytest.mark.long
async def test_a_cancelled_node_says_goodbye_and_then_finishes_its_jobs(mosquitto):
    node = Node(model := Held(), broker=mosquitto.url, capacity=2)
    running = asyncio.create_task(node.run())
    async with coordinator_for(node.id, mosquitto) as (played, send, until):
        send(played.job([0], rows=b"no rows"))
        await until(lambda: played.answers)
        assert "could not read" in played.answers.pop().failure.reason
        send([packet for x in range(5) for packet in played.job([x])])
        await until(lambda: model.inside == 2)
        running.cancel()
        await until(lambda: not played.hellos[-1].tasks)
        assert not (played.answers or running.done())
        model.release.set()
        await until(lambda: len(played.answers) == 5 and running.cancelled())
    assert (sorted(played.predictions), model.most) == ([[x] for x in range(5)], 2)


@pytest.mark.long
@pytest.mark.parametrize("is_cancelled_again", [False, True])
async def test_finishing_ends_at_its_limit_or_a_second_cancellation(
    mosquitto, monkeypatch, caplog, is_cancelled_again
):
    monkeypatch.setattr(limits, "FINISH_JOBS_SECONDS", 100 if is_cancelled_again else 0.3)
    node = Node(model := Held(), broker=mosquitto.url)
    running = asyncio.create_task(node.run())
    async with coordinator_for(node.id, mosquitto) as (played, send, until):
        send(played.job([1], expires=1000.0))
        await until(lambda: model.inside)
        running.cancel()
        await until(lambda: not played.hellos[-1].tasks)
        if is_cancelled_again:
            running.cancel()
        await until(running.cancelled)
    assert "stopping with 1 job unanswered" in caplog.text


MODEL = """
import pathlib, time

def predict(batch):
    pathlib.Path("entered").touch()
    while not pathlib.Path("released").exists():
        time.sleep(0.01)
    return batch["x"]
"""


@pytest.mark.long
@pytest.mark.parametrize(("number", "is_repeated"), [(signal.SIGTERM, False), (signal.SIGINT, True)])
async def test_the_command_finishes_its_job_unless_the_signal_is_repeated(
    processes, mosquitto, tmp_path, number, is_repeated
):
    (tmp_path / "model.py").write_text(MODEL)
    identity = Identity.load(tmp_path / "n.key")
    node = processes.meritnet(
        "node", "model.py", "--key", "n.key", "--capacity", "3", "--broker", mosquitto.url
    ).popen
    async with coordinator_for(identity.id, mosquitto) as (played, send, until):
        send(played.job([7], expires=1000.0))
        await until((tmp_path / "entered").exists)
        node.send_signal(number)
        await until(lambda: not played.hellos[-1].tasks)
        node.send_signal(number) if is_repeated else (tmp_path / "released").touch()
        await until(lambda: node.poll() is not None and (is_repeated or played.answers))
    assert played.hellos[0].capacity == 3
    assert (node.returncode, played.predictions) == ((-number, []) if is_repeated else (0, [[7]]))
