"""What `customers` needs once other machines can reach the broker."""

import socket
import sys

import pytest

from meritnet.coordinator.broker.local import free_port, listens_beyond_loopback, local_broker
from meritnet.protocol.crypto.identity import Identity
from tests.support.data import TASK, write_config, write_csv, write_task

REMOTE, LOOPBACK = "mqtts://user:hunter2@broker.invalid", "mqtt://127.0.0.1:1"
NEEDS_MEMBERS, NEEDS_NO_REWARD = 'or members = "anyone"', "or set reward = 0"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs the address 127.0.0.2")


@pytest.fixture(autouse=True)
def files(tmp_path):
    write_task(tmp_path / "data.csv")
    write_csv(tmp_path / "ids.csv", ["id"], [[Identity().id]])


@pytest.mark.parametrize(
    ("task", "settings", "ways_out"),
    [
        ({}, {}, []),
        ({"customers": "ids.csv"}, {}, [NEEDS_MEMBERS]),
        ({"customers": "ids.csv"}, {"members": "ids.csv"}, []),
        ({"customers": "ids.csv"}, {"members": "anyone"}, []),
        ({"customers": "anyone"}, {}, [NEEDS_MEMBERS, NEEDS_NO_REWARD]),
        ({"customers": "anyone"}, {"members": "ids.csv"}, [NEEDS_NO_REWARD]),
        ({"customers": "anyone"}, {"members": "anyone"}, [NEEDS_NO_REWARD]),
        ({"customers": "anyone", "reward": 0}, {}, [NEEDS_MEMBERS]),
        ({"customers": "anyone", "reward": 0}, {"members": "anyone"}, []),
    ],
)
def test_each_refusal_names_its_way_out(meritnet, tmp_path, task, settings, ways_out):
    write_config(tmp_path, TASK | task, broker=REMOTE, **settings)
    ran = meritnet("coordinator", "meritnet.toml", "--check")
    assert ran.status == (2 if ways_out else 0) and "hunter2" not in ran.err
    assert [one for one in (NEEDS_MEMBERS, NEEDS_NO_REWARD) if one in ran.err] == ways_out


@pytest.mark.parametrize(
    ("written", "given", "status"),
    [
        (LOOPBACK, None, 0),
        (["mqtt://localhost:1", "mqtt://[::1]:1"], None, 0),
        ([LOOPBACK, REMOTE], None, 2),
        (f"{LOOPBACK},{REMOTE}", None, 2),
        (LOOPBACK, REMOTE, 2),
        (REMOTE, LOOPBACK, 0),
    ],
)
def test_every_address_in_use_must_be_loopback(meritnet, tmp_path, written, given, status):
    write_config(tmp_path, TASK | {"customers": "anyone"}, broker=written)
    ran = meritnet("coordinator", "meritnet.toml", "--check", *(["--broker", given] if given else []))
    assert ran.status == status and ("broker.invalid:8883 is not a loopback" in ran.err) == bool(status)


@on_linux
@pytest.mark.parametrize(("address", "status"), [("127.0.0.1", 0), ("0.0.0.0", 2)])
def test_a_local_port_that_is_held_on_all_addresses_is_not_loopback(meritnet, tmp_path, address, status):
    with socket.socket() as held:
        held.bind((address, 0))  # it does not listen
        write_config(tmp_path, TASK | {"customers": "anyone"}, broker=f"local:{held.getsockname()[1]}")
        assert meritnet("coordinator", "meritnet.toml", "--check").status == status


@on_linux
@pytest.mark.long
@pytest.mark.parametrize("program", ["mosquitto", "iotcore"])
def test_the_broker_that_a_coordinator_starts_is_loopback(monkeypatch, program):
    monkeypatch.setenv("MERITNET_LOCAL_BROKER", program)
    with local_broker(port := free_port()):
        assert not listens_beyond_loopback(port)


@on_linux
@pytest.mark.long
def test_the_rules_hold_at_the_start_and_at_a_reload(processes, meritnet, mosquitto, tmp_path):
    def configure(task, **settings):
        write_config(tmp_path, TASK | task, broker=f"local:{mosquitto.port}", **settings)

    with socket.socket() as held:
        held.bind(("127.0.0.2", mosquitto.port))  # as a broker on all addresses would
        configure({"customers": "ids.csv"})
        assert NEEDS_MEMBERS in processes.meritnet("coordinator", "meritnet.toml").ends(2).err
        assert not (tmp_path / "state").exists()
        configure({"customers": "ids.csv"}, members="ids.csv")
        processes.meritnet("coordinator", "meritnet.toml").says("connected to")
        for task, settings, way_out in [
            ({"customers": "ids.csv"}, {}, NEEDS_MEMBERS),
            ({"customers": "anyone"}, {"members": "ids.csv"}, NEEDS_NO_REWARD),
        ]:
            configure(task, **settings)
            ran = meritnet("reload", "meritnet.toml")
            assert ran.status == 2 and way_out in ran.err and "the old settings stay" in ran.err
        configure({"customers": "ids.csv"}, members="anyone")
        assert "is now anyone" in meritnet("reload", "meritnet.toml").out
