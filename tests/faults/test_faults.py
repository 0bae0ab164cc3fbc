import resource
import shutil
import signal
import sqlite3
import time
from contextlib import closing

import pytest

from meritnet.coordinator.broker.local import free_port
from meritnet.coordinator.ledger.database import Database
from tests.faults.chaos import kill_at_random
from tests.faults.edits import simulate_edits
from tests.faults.failover_chaos import fail_over
from tests.faults.failover_simulation import simulate_failover
from tests.faults.job_simulation import simulate_jobs
from tests.faults.request_simulation import simulate_requests, simulate_requests_across_failovers
from tests.faults.simulation import simulate
from tests.support.data import TASK, write_config, write_task
from tests.support.processes import wait_for


@pytest.mark.parametrize("seed", range(45))
def test_seeded_faults(seed):
    assert simulate(seed) > 0


@pytest.mark.parametrize("seed", range(25))
def test_seeded_edits_and_restores(seed):
    simulate_edits(seed)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(20))
def test_seeded_faults_while_jobs_are_under_way(seed):
    simulate_jobs(seed)


@pytest.mark.parametrize("seed", range(40))
def test_seeded_failovers(seed):
    simulate_failover(seed)


def test_the_failover_simulation_notices_a_ledger_that_ignores_the_epoch(monkeypatch):
    monkeypatch.setattr(Database, "_checked_epoch", lambda database: database._epoch)
    with pytest.raises(AssertionError, match=r"^a former leader wrote"):
        for seed in range(100):
            simulate_failover(seed)


@pytest.mark.long
@pytest.mark.parametrize("part", range(4))
@pytest.mark.parametrize(("run", "fewest_steps"), [(simulate, 100), (simulate_requests, 40)])
def test_a_crash_at_every_storage_step(either_ledger, run, fewest_steps, part):
    steps = run(0, crash_at=10**6)
    assert steps > fewest_steps
    for step in range(1 + part, steps + 1, 4):
        either_ledger()
        assert run(0, crash_at=step) >= step


@pytest.mark.parametrize("seed", range(20))
def test_requests_under_seeded_faults(seed):
    assert simulate_requests(seed) > 0


@pytest.mark.parametrize("seed", range(10))
def test_requests_across_seeded_failovers(seed):
    simulate_requests_across_failovers(seed)


@pytest.mark.long
def test_a_few_random_kills(processes):
    assert "settled once each" in kill_at_random(processes, kills=6, seed=0)


@pytest.mark.long
def test_a_few_failovers(processes):
    faults = ["kill", "restart_database", "cut_off", "promote_replica"]
    assert "settled once each" in fail_over(processes, faults, seed=0)[1]


@pytest.mark.long
def test_rounds_go_on_after_losing_the_synchronous_replica_and_then_the_primary(processes):
    assert "settled once each" in fail_over(processes, ["lose_replica_then_primary"], seed=0)[1]


@pytest.fixture
def running(processes, tmp_path, mosquitto):
    """A coordinator that has settled a round, with one node."""
    write_task(tmp_path / "data.csv", 50_000)
    (tmp_path / "model.py").write_text(
        "import time\ndef predict(batch):\n    time.sleep(0.2)\n    return batch['x'] % 2\n"
    )
    write_config(tmp_path, TASK | {"rows": 50, "deadline": 3}, broker=mosquitto.url)
    processes.meritnet("node", "model.py", "--broker", mosquitto.url)
    coordinator = processes.meritnet("coordinator", "meritnet.toml", "--json")
    coordinator.results(1)
    return coordinator


def goes_on_with_nobody_charged(coordinator):
    results = coordinator.results(len(coordinator.records) + 2)
    assert [(result["round"], result["nodes"][0]["status"]) for result in results] == [
        (n + 1, "scored") for n in range(len(results))
    ]


def test_a_full_disk_pauses_the_rounds(running, tmp_path):
    pid, written = running.popen.pid, (tmp_path / "state" / "ledger.sqlite-wal").stat().st_size
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (written, resource.RLIM_INFINITY))
    running.says("cannot write the ledger")
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    goes_on_with_nobody_charged(running.says("can be written again"))


def test_a_frozen_broker_costs_no_node_its_round(running, mosquitto):
    mosquitto.process.popen.send_signal(signal.SIGSTOP)
    past_the_deadline = time.monotonic() + 5
    wait_for(lambda: time.monotonic() > past_the_deadline)
    mosquitto.process.popen.send_signal(signal.SIGCONT)
    goes_on_with_nobody_charged(running)


def test_a_backup_of_a_running_coordinator_is_whole_but_may_not_fork_the_chain(processes, running, tmp_path):
    processes.meritnet("backup", "meritnet.toml", "old").ends()
    running.results(len(running.records) + 2)
    running.stop()
    processes.meritnet("backup", "meritnet.toml", "new").ends()
    assert "cannot make the new folder" in processes.refuses("backup", "meritnet.toml", "new")
    with closing(sqlite3.connect(tmp_path / "old" / "ledger.sqlite")) as database:
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)

    def restore(name):
        shutil.rmtree(tmp_path / "state")
        (tmp_path / name).rename(tmp_path / "state")

    restore("old")
    assert "would fork the chain" in processes.refuses("coordinator", "meritnet.toml", status=1)
    restore("new")
    resumed = processes.meritnet("coordinator", "meritnet.toml", "--json", "--rounds", 1).ends()
    assert resumed.records[0]["previous"] == running.records[-1]["hash"]


def test_a_ledger_from_a_newer_version_is_refused_untouched(processes, tmp_path):
    write_task(tmp_path / "data.csv")
    write_config(tmp_path, TASK, broker=f"local:{free_port()}")
    processes.meritnet("coordinator", "meritnet.toml").says("connected").stop()
    path = tmp_path / "state" / "ledger.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    assert "from a newer meritnet" in processes.refuses("coordinator", "meritnet.toml")
    assert path.read_bytes() == before
