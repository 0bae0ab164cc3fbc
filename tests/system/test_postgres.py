"""A ledger on PostgreSQL, its standby, and moving a ledger there and back."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from meritnet.coordinator.broker.local import free_port
from meritnet.coordinator.ledger import StorageError, locate
from meritnet.coordinator.ledger import postgres as driver
from meritnet.coordinator.ledger.database import Deposed
from meritnet.coordinator.ledger.schema import TABLES
from meritnet.coordinator.runtime.control import send_command
from meritnet.protocol.crypto.identity import Identity
from tests.release.released import FIXTURES
from tests.support.browser import get
from tests.support.data import TASK, append, perfect, write_config, write_task
from tests.support.network import Network
from tests.support.postgres import PASSWORD, Postgres, url_of
from tests.support.processes import wait_for

HELD = """
import pathlib, time

def predict(batch):
    while pathlib.Path(__file__).with_suffix(".hold").exists():
        time.sleep(0.02)
    return batch["x"] % 2
"""
ENDED = "terminating connection|closed the connection"


@pytest.fixture
def coordinator(processes, tmp_path, mosquitto):
    """Starts one on a machine of that name. All of them get the first one's key."""
    write_task(tmp_path / "data.csv", 20_000)
    (tmp_path / "model.py").write_text(HELD)
    processes.meritnet("node", "model.py", "--broker", mosquitto.url, "--key", "a.key")

    def start(name, url, **task):
        port = free_port()
        if name != "first" and not (tmp_path / name).exists():
            shutil.copytree(tmp_path / "first", tmp_path / name, ignore=shutil.ignore_patterns("[!c]*"))
        settings = {"broker": mosquitto.url, "state": name, "ledger": url, "web": f"127.0.0.1:{port}"}
        write_config(tmp_path, TASK | {"interval": 0.5} | task, name=f"{name}.toml", **settings)
        process = processes.meritnet("coordinator", f"{name}.toml", "--json")
        process.site = f"http://127.0.0.1:{port}"
        return process

    return start


def health(process):
    return get(f"{process.site}/healthz")[:2]


def test_a_standby_says_so_and_takes_over_the_open_round_with_its_answers(
    processes, coordinator, postgres, mosquitto, tmp_path
):
    url, task = postgres.new_schema(), {"min_nodes": 2, "deadline": 200}
    shutil.copy(tmp_path / "model.py", tmp_path / "late.py")
    (tmp_path / "late.hold").touch()
    processes.meritnet("node", "late.py", "--broker", mosquitto.url, "--key", "b.key")
    leader = coordinator("first", url, **task).says("is now the leader")
    standby = coordinator("second", url, **task).says("is its standby").says("dashboard")
    assert (health(standby), health(leader)) == ((200, "standby\n"), (200, "ok\n"))
    assert "\nmeritnet_standby 1.0" in get(f"{standby.site}/metrics")[1]
    wait_for(lambda: postgres.sql("SELECT 1 FROM answers", url))
    assert send_command(tmp_path / "second", "keys").keys is None
    (tmp_path / "model.hold").touch()  # so that it could not answer a second time
    leader.kill()
    standby.says("is now the leader")
    (tmp_path / "late.hold").unlink()
    [result] = standby.results(1)
    assert (result["round"], [line["status"] for line in result["nodes"]]) == (1, ["scored"] * 2)
    wait_for(lambda: health(standby) == (200, "ok\n"))
    for path in ("/", "/results/1", "/tasks/t", f"/nodes/{result['nodes'][0]['id']}"):
        assert get(standby.site + path)[0] == 200
    for command in (
        ["payouts"],
        ["export", "b.zip", "--force"],
        ["coordinator", "--check"],
        ["reload"],
        ["backup", "b"],
    ):
        assert PASSWORD not in processes.meritnet(command[0], "second.toml", *command[1:]).ends().err
    processes.meritnet("audit", "b.zip", "--receipts", "a.receipts.jsonl").ends()
    assert "a coordinator is running" in processes.refuses("restore", "b", "first.toml")
    (config := tmp_path / "second.toml").write_text('members = "members.csv"\n' + config.read_text())
    (tmp_path / "members.csv").write_text(f"id\n{result['nodes'][0]['id']}\n")
    processes.meritnet("reload", "second.toml").ends()
    processes.meritnet("members", "second.toml", "add", result["nodes"][1]["id"]).ends()
    assert PASSWORD not in leader.err + standby.err


def test_a_standby_with_another_key_or_other_data_says_so(coordinator, postgres, tmp_path):
    coordinator("first", url := postgres.new_schema()).results(1)
    append(shutil.copy(tmp_path / "data.csv", tmp_path / "other.csv"), "-1,1,0.5\n")
    standby = coordinator("second", url, data="other.csv")
    (tmp_path / "third").mkdir()
    assert "copy the leader's" in coordinator("third", url).ends(2).err
    Identity.load(tmp_path / "third/coordinator.key")
    assert "belongs to another key" in coordinator("third", url).ends(2).err
    standby.says("differs from the leader in the data of task t")
    wait_for(lambda: health(standby)[0] == 503)
    (tmp_path / "other.csv").write_text((tmp_path / "data.csv").read_text())
    standby.says("the same data and settings as the leader again")


@pytest.mark.long
def test_an_outage_pauses_the_rounds_and_a_replica_that_lagged_is_caught(coordinator):
    with Postgres() as primary, Postgres() as replica:
        replica.follow(primary.create())
        leader = coordinator("first", url_of([primary.port, replica.port]))
        leader.results(1)
        primary.kill()
        wait_for(lambda: health(leader) == (503, "the ledger cannot be written\n"))
        replica.kill()
        primary.start()
        leader.says("can be written again").results(len(leader.records) + 2)
        primary.kill()
        replica.start().sql("SELECT pg_promote()")
        assert "would fork the chain" in leader.ends(2).err and PASSWORD not in leader.err


def test_a_private_task_warns_that_the_database_has_no_synchronous_replica(coordinator, postgres):
    private = {"classes": [0, 1], "private_scores": {"epsilon": 10, "nodes": 1}}
    coordinator("first", postgres.new_schema(), **private).says("has no synchronous replica")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ((PASSWORD, f"{PASSWORD}x"), "password authentication failed"),
        (("/postgres", "/nothing"), '"nothing" does not exist'),
        ((PASSWORD, f"a@b/{PASSWORD}"), "percent-encode"),
        ((PASSWORD, f"%zz{PASSWORD}"), "percent-encode"),
        (("postgresql:", "mysql:"), "postgresql://"),
    ],
)
def test_a_bad_url_is_named_without_its_password(meritnet, postgres, tmp_path, change, cause):
    write_task(tmp_path / "data.csv")
    write_config(tmp_path, TASK, ledger=postgres.url("postgres").replace(*change))
    ended = meritnet("payouts", "meritnet.toml")
    assert ended.status == 2 and cause in ended.err and PASSWORD not in ended.err


def test_a_leader_whose_lease_has_run_out_commits_nothing(postgres, monkeypatch):
    monkeypatch.setattr(driver, "RENEW_SECONDS", 1000)
    monkeypatch.setattr(driver, "IDLE_SECONDS", 0)
    location = locate(url := postgres.new_schema())
    with location.claim() as old, location.claim() as new:
        assert old.try_to_lead() and not new.try_to_lead()
        with pytest.raises(StorageError, match=ENDED), old.transaction():
            old.set_accounts({"a": "half written"})
            assert old.accounts()
            postgres.sql("UPDATE leadership SET renewed_at = 0", url)
            wait_for(new.try_to_lead)
        with pytest.raises(StorageError, match=r"connection is (closed|lost)"), old.transaction():
            old.set_accounts({"a": "later"})
        assert new.accounts() == {}
        postgres.sql("UPDATE leadership SET epoch = epoch + 1", url)
        with pytest.raises(Deposed), new.transaction():
            new.set_accounts({"a": "under an old epoch"})


def contents(folder):
    with closing(sqlite3.connect(folder / "ledger.sqlite")) as database:
        return {table: sorted(database.execute(f"SELECT * FROM {table}"), key=repr) for table in TABLES}


def test_a_copy_takes_every_table(network):
    names = network().ledger.database.rows("SELECT name FROM sqlite_master WHERE type = 'table'")
    assert {name for (name,) in names} == {*TABLES, "leadership"}


def test_the_releases_ledger_moves_to_postgresql_and_back_whole(meritnet, postgres, tmp_path, monkeypatch):
    shutil.copytree(FIXTURES / "coordinator", tmp_path, dirs_exist_ok=True)
    (tmp_path / "state").rename(tmp_path / "old")
    assert meritnet("restore", "old", "meritnet.toml").status == 0
    before = contents(tmp_path / "state")
    with monkeypatch.context() as patch:
        patch.setenv("MERITNET_LEDGER", postgres.new_schema())
        assert meritnet("restore", "old", "meritnet.toml").status == 0
        assert meritnet("payouts", "meritnet.toml", "--json").out == (FIXTURES / "payouts.jsonl").read_text()
        assert meritnet("backup", "meritnet.toml", "new").status == 0
    shutil.rmtree(tmp_path / "state")
    assert meritnet("restore", "new", "meritnet.toml").status == 0
    assert contents(tmp_path / "state") == before and before["results"] and before["readings"]


def test_restore_never_overwrites_a_newer_ledger(either_ledger, meritnet, tmp_path):
    write_config(tmp_path, TASK)
    with Network(tmp_path, [{"interval": 30}]) as net:
        net.node("a", perfect, delay=1)
        for name, step in [
            ("open", net.open_round),
            ("settled", lambda: net.run_rounds(1)),
            ("next", net.open_round),
        ]:
            step()
            assert meritnet("backup", "meritnet.toml", name).status == 0
    wait_for(lambda: meritnet("restore", "next", "meritnet.toml").status == 0)
    assert "it has 1 result, against 0" in meritnet("restore", "open", "meritnet.toml").err
    assert "it has later rounds or answers" in meritnet("restore", "settled", "meritnet.toml").err
    assert "holds no ledger" in meritnet("restore", "nowhere", "meritnet.toml").err
    (tmp_path / "state/coordinator.key").unlink()
    Identity.load(tmp_path / "state/coordinator.key")
    assert "another key" in meritnet("restore", "next", "meritnet.toml").err
