"""A ledger that is restored from an old backup, deleted while in use, or on a disk that takes no writes."""

import os
import re
import shutil

import pytest

from meritnet.coordinator.ledger import FolderLocation
from meritnet.coordinator.runtime.watermark import check_watermark
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire import messages as m
from tests.release.released import FIXTURES
from tests.support.data import TASK, perfect, write_config, write_csv, write_task
from tests.support.processes import MERITNET, need

METERED = {"training_file": "train.csv", "bounds": {"age": [0, 100]}}


def back_up(net):
    (net.folder / "backup").mkdir()
    location = FolderLocation(str(net.folder / "backup"))
    location.copy_from(net.ledger)
    return location


def check(net, location):
    with location.read() as ledger:
        check_watermark(net.config, ledger)


@pytest.mark.usefixtures("either_ledger")
def test_a_backup_from_before_a_waiting_round_is_refused(network):
    net = network(id="x", drop=[], classes=[0, 1], labels_file="labels.csv", label="later", interval=10)
    net.node("a", lambda batch: [0] * len(batch))
    net.run_for(5)
    check(net, backup := back_up(net))
    net.run_for(10)
    assert not net.results
    with pytest.raises(UsageError, match="lacks 1 opened round, 1 receipted answer, 1 closed round"):
        check(net, backup)


@pytest.mark.usefixtures("either_ledger")
def test_a_backup_from_before_a_receipt_is_refused(network):
    net = network(close_early=False)
    net.node("a", perfect, delay=1)
    net.open_round()
    backup = back_up(net)
    net.run_until(lambda: net.messages(m.Receipt))
    with pytest.raises(UsageError, match=r"lacks 1 receipted answer\."):
        check(net, backup)


@pytest.mark.usefixtures("either_ledger")
def test_a_backup_from_before_a_metered_query_is_refused(network, tmp_path):
    write_csv(tmp_path / "train.csv", ["age"], [[30]] * 100)
    net = network(folder=tmp_path, privacy_loss=METERED)
    net.run_for(5)
    backup = back_up(net)
    net.send_up(Identity(), m.Query(task="t", kind="count", epsilon=1.0))
    net.run_until(lambda: net.messages(m.QueryReply))
    with pytest.raises(UsageError, match="lacks 1 metered query"):
        check(net, backup)


@pytest.fixture
def running(processes, tmp_path, mosquitto):
    write_task(tmp_path / "data.csv", 50_000)
    (tmp_path / "model.py").write_text("def predict(batch):\n    return batch['x'] % 2\n")
    write_config(tmp_path, TASK | {"interval": 0.2}, broker=mosquitto.url)
    processes.meritnet("node", "model.py", "--broker", mosquitto.url)
    coordinator = processes.meritnet("coordinator", "meritnet.toml", "--json")
    coordinator.results(2)
    return coordinator


@pytest.mark.parametrize("pattern", ["ledger.sqlite*", "ledger.sqlite-wal"])
def test_a_coordinator_whose_ledger_is_deleted_saves_it_and_stops(processes, running, tmp_path, pattern):
    for path in (state := tmp_path / "state").glob(pattern):
        path.unlink()
    before = len(running.records)
    saved = re.search(r"was deleted or replaced .* saved what it held as (\S+);", running.ends(1).err)
    assert len(running.records) <= before + 1
    for path in state.glob("ledger.sqlite*"):
        path.unlink()
    processes.meritnet("restore", (tmp_path / saved[1]).parent, "meritnet.toml").ends()
    resumed = processes.meritnet("coordinator", "meritnet.toml", "--json", "--rounds", 1).ends()
    assert resumed.records[0]["previous"] == running.records[-1]["hash"]


def test_an_old_state_is_caught_by_the_results_alone(processes, running, mosquitto, tmp_path):
    processes.meritnet("backup", "meritnet.toml", "old").ends()
    running.results(len(running.records) + 2)
    weights = f"meritnet/default/weights/{running.stop().records[0]['coordinator']}"
    processes.start(
        need("mosquitto_pub"), "-h", "127.0.0.1", "-p", mosquitto.port, "-r", "-n", "-t", weights
    ).ends()
    shutil.rmtree(tmp_path / "state")
    (tmp_path / "old").rename(tmp_path / "state")
    assert "would fork the chain" in processes.refuses("coordinator", "meritnet.toml", status=1)


def restricted(processes, limit, *arguments):
    """Runs a command that can make no file larger, or cannot write where permissions forbid it, even as root."""
    if limit == "full":  # the pipe, because the limit would hold for the output's file too
        return processes.start(
            "bash", "-o", "pipefail", "-c", '(ulimit -f 0; "$@") 2>&1 | cat', "-", MERITNET, *arguments
        )
    as_anyone = [need("setpriv"), "--bounding-set", "-dac_override"] * (os.geteuid() == 0)
    return processes.start(*as_anyone, MERITNET, *arguments)


@pytest.mark.parametrize("ending", ["stop", "kill"])
@pytest.mark.parametrize("limit", ["full", "read-only"])
def test_a_statement_needs_no_room_and_no_right_to_write(processes, running, tmp_path, limit, ending):
    getattr(running, ending)()
    (tmp_path / "state/ledger.sqlite-shm").unlink(missing_ok=True)
    if limit == "read-only":
        for path in [*(tmp_path / "state").iterdir(), tmp_path / "state"]:
            path.chmod(0o500)
        restricted(processes, limit, "backup", "meritnet.toml", "copy").ends()
    count = len(running.records)
    assert (
        f",{count * 1_000_000}"
        in restricted(processes, limit, "payouts", "meritnet.toml", "--end", count).ends().out
    )


def test_the_releases_ledger_is_read_without_being_changed(processes, tmp_path):
    state = shutil.copytree(FIXTURES / "coordinator", tmp_path, dirs_exist_ok=True) / "state"
    before = (state / "ledger.sqlite").read_bytes()
    statement = processes.meritnet("payouts", "meritnet.toml", "--json").ends().out
    assert statement == (FIXTURES / "payouts.jsonl").read_text()
    for command in (["backup", "copy"], ["export", "all.zip", "--force"], ["coordinator", "--check"]):
        processes.meritnet(command[0], "meritnet.toml", *command[1:]).ends()
    assert (state / "ledger.sqlite").read_bytes() == before
