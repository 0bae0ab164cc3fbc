"""`meritnet reload`, SIGHUP and `meritnet members`, against a real coordinator."""

import json
import signal
from functools import partial

import pytest

from meritnet.coordinator import payouts
from meritnet.protocol.crypto.identity import Identity
from tests.support.data import TASK, by_name, write_config, write_task
from tests.support.processes import wait_for

MODEL = "def predict(batch):\n    return batch['x'] % 2\n"


@pytest.fixture
def running(processes, tmp_path, mosquitto):
    write_task(tmp_path / "data.csv", 50_000)
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "m.csv").write_text(f"id\n{Identity.load(tmp_path / 'a.key').id}\n")
    config = write_config(tmp_path, TASK | {"interval": 0.3}, broker=mosquitto.url, members="m.csv")
    coordinator = processes.meritnet("coordinator", "meritnet.toml", "--json")
    coordinator.node = lambda name: processes.meritnet(
        "node", "model.py", "--name", name, "--key", f"{name}.key", "--broker", mosquitto.url
    )
    coordinator.node("a")
    coordinator.results(1)
    coordinator.edit = lambda old, new: config.write_text(config.read_text().replace(old, new))
    coordinator.later = lambda: coordinator.results(len(coordinator.records) + 3)[-1]
    return coordinator


def test_an_edit_is_taken_up_only_on_a_command_and_a_broken_one_never(running, processes, meritnet):
    running.edit("rows = 100", "rows = 100\nreward = 5")
    running.says("meritnet.toml differs from what is running")
    assert running.later()["reward"] == 1_000_000
    assert "task t: `reward` was 1000000, and is now 5" in meritnet("reload", "meritnet.toml").out
    assert running.says("reloaded: task t: `reward`").later()["reward"] == 5

    for old, new, problem in [
        ("reward = 5", "rewrad = 6", "line 9: task t: unknown key `rewrad`"),
        ("drop = ['z']", "drop = ['q']", "(edited in meritnet.toml: `drop` on line 7)"),
        ("members", "max_packet = 20000\nmembers", "line 2: a change of `max_packet` needs a restart"),
        ("label = 'y'", "label = 'x'", "to change its kind or label, rename the task"),
    ]:
        running.edit(old, new)
        ran = meritnet("reload", "meritnet.toml")
        assert ran.status == 2 and problem in ran.err and "the old settings stay" in ran.err
        running.popen.send_signal(signal.SIGHUP)
        running.says(problem)
        running.edit(new, old)
    assert running.later()["reward"] == 5

    running.edit("name = 't'", "name = 'u'")
    running.popen.send_signal(signal.SIGHUP)
    assert running.says("task t is removed").says("task u is added").later() and wait_for(
        lambda: running.records[-1]["task"] == "u"
    )
    running.stop()
    assert "no coordinator is running" in meritnet("reload", "meritnet.toml").err


def test_members_come_and_go_at_once(running, meritnet, tmp_path):
    newcomer = running.node("b").says("its key is not a member")
    rows = [
        json.loads(line) for line in meritnet("members", "meritnet.toml", "list", "--json").out.splitlines()
    ]
    assert [(row["name"], row["member"], row["live"]) for row in rows] == [
        ("a", True, True),
        ("b", False, False),
    ]
    assert "asked to join" in meritnet("members", "meritnet.toml", "list").out
    assert (
        "1 member added"
        in meritnet("members", "meritnet.toml", "add", rows[1]["id"], "--account", "B, Ltd").out
    )
    newcomer.says("has admitted this node").says("payout")
    meritnet("members", "meritnet.toml", "remove", rows[1]["id"])
    newcomer.says("its key has been removed from the members")
    assert list(by_name(running.later())) == ["a"] and "differs" not in running.err
    assert {row["name"]: row["account"] for row in payouts(tmp_path / "meritnet.toml")} == {
        "a": None,
        "b": "B, Ltd",
    }


def test_editing_the_members_keeps_what_the_table_had(meritnet, tmp_path):
    first, second = Identity().id, Identity().id
    write_config(tmp_path, TASK, members="m.csv")
    (table := tmp_path / "m.csv").write_bytes(
        f"ID;Stake;Account;Note\r\n{first};2,5;007;Köln\r\n".encode("utf-16")
    )
    table.chmod(0o640)
    members, before = partial(meritnet, "members", "meritnet.toml"), table.read_bytes()
    assert "--stake is needed" in members("add", second).err and "last member" in members("remove", first).err
    assert "is not an id" in members("add", "abc").err and table.read_bytes() == before
    assert "no coordinator is running" in members("add", second, "--stake", 1).out
    assert table.read_text().split() == ["id,stake,account,Note", f"{first},2.5,007,Köln", f"{second},1,,"]
    assert table.stat().st_mode & 0o777 == 0o640
