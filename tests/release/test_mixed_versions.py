"""The release and today's code on one network, as while its parties upgrade one by one."""

import pytest

from meritnet.protocol.crypto.identity import Identity
from tests.release.released import COMMITS, NoHistory, Release
from tests.support.data import NUMBERS, TASK, by_name, write_config, write_csv, write_task
from tests.support.processes import wait_for

pytestmark = pytest.mark.long
MODEL = """
def predict(batch):
    return batch["x"] % 2 if batch.kind == "classification" else batch["x"] % 17 + 0.5
"""


@pytest.fixture(scope="module", params=COMMITS)
def release(request, tmp_path_factory):
    try:
        return Release(tmp_path_factory.mktemp("release"), request.param)
    except NoHistory as error:
        pytest.skip(str(error))


@pytest.mark.parametrize("coordinated_by", ["today", "release"])
def test_the_other_version_is_paid_and_follows_and_today_s_code_audits(
    release, coordinated_by, processes, mosquitto, tmp_path
):
    def released(*arguments):
        return processes.start(*release.meritnet, *arguments, **release.env)

    operator, guest = (
        (processes.meritnet, released) if coordinated_by == "today" else (released, processes.meritnet)
    )
    write_task(tmp_path / "data.csv", rows=6000)
    (tmp_path / "model.py").write_text(MODEL)
    # The regression's rows and answers need chunks, and the classification's do not.
    tasks = [task | {"max_rounds": 2} for task in (TASK, NUMBERS | {"rows": 3000})]
    write_config(tmp_path, *tasks, broker=mosquitto.url, max_packet=16_384)
    connect = ("--broker", mosquitto.url)
    watch = guest("watch", "--json", "--start", 1, "--count", 4, *connect)
    node = guest("node", "model.py", "--key", "node.key", "--rounds", 4, *connect)
    coordinator = operator("coordinator", "meritnet.toml", "--json")

    results = watch.ends(seconds=45).records
    assert results == coordinator.results(4)
    assert sorted(result["kind"] for result in results) == ["classification"] * 2 + ["regression"] * 2
    assert [[line["payout"] for line in result["nodes"]] for result in results] == [[1_000_000]] * 4
    assert node.ends().err.count("payout") == 4
    coordinator.stop()

    operator("export", "meritnet.toml", "rounds.zip", "--force").ends()
    audit = processes.meritnet("audit", "rounds.zip", "--receipts", "node.receipts.jsonl").ends()
    assert "passed: results 1 to 4" in audit.out and "4 receipts honoured" in audit.out


SLOW_MODEL = """
import pathlib, time

def predict(batch):
    time.sleep(4 if pathlib.Path("overloaded").exists() else 0.7)
    return batch["x"] % 2
"""


@pytest.mark.parametrize("release", ["v1"], indirect=True)
def test_a_slow_released_node_gets_back_in_after_missing_deadlines(release, processes, mosquitto, tmp_path):
    write_task(tmp_path / "data.csv", rows=20_000)
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "slow.py").write_text(SLOW_MODEL)
    (tmp_path / "overloaded").touch()
    write_config(tmp_path, TASK | {"deadline": 2.5, "min_nodes": 2}, broker=mosquitto.url)
    connect = ("--broker", mosquitto.url)
    processes.meritnet("node", "model.py", *connect)
    processes.start(*release.meritnet, "node", "slow.py", "--name", "slow", *connect, **release.env)
    coordinator = processes.meritnet("coordinator", "meritnet.toml", "--json")
    coordinator.says("two deadlines in a row from slow").results(8)
    (tmp_path / "overloaded").unlink()

    def latest():
        return [by_name(result)["slow"]["status"] for result in coordinator.records[-3:]]

    wait_for(lambda: latest() == ["scored"] * 3, lambda: coordinator.err)


def test_a_released_member_is_told_to_upgrade_and_holds_up_no_round(release, processes, mosquitto, tmp_path):
    def released(*arguments):
        return processes.start(*release.meritnet, *arguments, "--broker", mosquitto.url, **release.env)

    write_task(tmp_path / "data.csv")
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "new.py").write_text(
        "def predict(batch):\n    return batch['x'][:, None] % [2, 17] + [0, 0.5]\n"
    )
    ids = [[Identity.load(tmp_path / f"{name}.key").id] for name in ("old", "new")]
    write_csv(tmp_path / "members.csv", ["id"], ids)
    several = {"name": "several", "label": ["y", "z"], "drop": [], "deadline": 3600, "max_rounds": 2}
    write_config(tmp_path, TASK | several, broker=mosquitto.url, members="members.csv")
    coordinator = processes.meritnet("coordinator", "meritnet.toml", "--json")
    old = released("node", "model.py", "--key", "old.key")
    assert "multi_regression" in released("tasks").ends().out
    old.says("upgrade meritnet, and keep its key")
    processes.meritnet("node", "new.py", "--key", "new.key", "--broker", mosquitto.url)
    assert [(*by_name(result), result["unallocated"]) for result in coordinator.results(2)] == [
        ("new", 0)
    ] * 2
    assert released("watch", "--start", 1, "--count", 2).ends().out.count("several round") == 2


def test_a_member_serves_a_released_coordinator(release, processes, mosquitto, tmp_path):
    write_task(tmp_path / "data.csv")
    (tmp_path / "model.py").write_text(MODEL)
    write_csv(tmp_path / "members.csv", ["id"], [[Identity.load(tmp_path / "node.key").id]])
    write_config(tmp_path, TASK | {"max_rounds": 1}, broker=mosquitto.url, members="members.csv")
    coordinator = processes.start(*release.meritnet, "coordinator", "meritnet.toml", "--json", **release.env)
    processes.meritnet("node", "model.py", "--key", "node.key", "--broker", mosquitto.url)
    assert coordinator.results(1)[0]["nodes"][0]["payout"] == 1_000_000
