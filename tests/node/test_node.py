import asyncio
import signal

import pytest

from meritnet.node import Node
from meritnet.node.in_job import IN_JOB
from meritnet.node.privacy.meter import QueryRefused
from meritnet.protocol.errors import UsageError
from tests.support.data import TASK, perfect, write_config, write_csv, write_task


@pytest.mark.parametrize("name", ["", "  ", "\u00a0", "a\nb"])
def test_a_name_must_be_visible(name):
    with pytest.raises(UsageError, match="name is 1 to 64"):
        Node(perfect, name=name)


async def test_a_meter_works_after_a_cancelled_query_and_spends_nothing_in_a_job(
    processes, mosquitto, tmp_path
):
    write_task(tmp_path / "data.csv")
    write_csv(tmp_path / "train.csv", ["age"], [[30]] * 100)
    metered = {"privacy_loss": {"training_file": "train.csv", "bounds": {"age": [0, 100]}}}
    write_config(tmp_path, TASK | metered, broker=mosquitto.url)
    coordinator = processes.meritnet("coordinator", "meritnet.toml")
    async with Node(perfect, broker=mosquitto.url).meter("t") as meter:
        coordinator.popen.send_signal(signal.SIGSTOP)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(meter.count(epsilon=1), 0.1)
        coordinator.popen.send_signal(signal.SIGCONT)
        assert await meter.count(epsilon=5) == pytest.approx(100, abs=10)
        assert meter.epsilon == 6  # the cancelled one had been sent
        token = IN_JOB.set(True)
        assert await meter.count(epsilon=5) == pytest.approx(100, abs=10)
        with pytest.raises(QueryRefused, match="a customer's job may not spend"):
            await meter.count(epsilon=2)
        IN_JOB.reset(token)
        await meter.refresh()
        assert meter.epsilon == 6
