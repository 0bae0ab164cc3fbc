"""Changes of the configuration and the members, on the simulated network."""

import numpy as np
import pytest

from meritnet.protocol.crypto.identity import Identity
from tests.support.data import NUMBERS, TASK, by_name, perfect, write_config, write_csv, wrong_on


@pytest.fixture
def club(network, tmp_path):
    keys = {name: Identity() for name in ("stays", "vendor", "applicant")}

    def list_members(*names):
        write_csv(
            tmp_path / "m.csv", ["id", "account"], [(keys[name].id, f"{name}-account") for name in names]
        )

    list_members("stays", "vendor")
    write_config(tmp_path, TASK, members="m.csv")
    net = network(folder=tmp_path, settings={"members": "m.csv"})
    net.nodes = {
        name: net.node(name, wrong_on(5 + n), delay=1, identity=key)
        for n, (name, key) in enumerate(keys.items())
    }
    net.run_rounds(2)

    def change_to(*names):
        list_members(*names)
        net.reload({}, members="m.csv")

    net.change_to = change_to
    return net


def test_a_removed_member_finishes_the_open_round_and_is_in_no_later_one(club, meritnet, caplog):
    club.open_round()
    club.run_for(0.5)
    club.change_to("stays")
    during, *later = club.run_rounds(3)
    assert (
        by_name(during)["vendor"]["payout"] > 0
        and [list(by_name(result)) for result in later] == [["stays"]] * 2
    )
    assert "refuses this node: its key has been removed from the members" in caplog.text
    assert club.now < 10, "no round waited for it"
    meritnet("export", "meritnet.toml", "b.zip")
    assert meritnet("audit", "b.zip").status == 0
    assert ",vendor,vendor-account," in meritnet("payouts", "meritnet.toml").out


def test_a_removed_member_that_misses_the_open_round_is_not_called_late(club):
    club.open_round()
    club.remove(club.nodes["vendor"])
    club.change_to("stays")
    assert by_name(club.run_rounds(1)[0])["vendor"]["reason"] == "it has been removed from the members"


def test_a_node_that_was_turned_away_joins_by_itself(club):
    assert [one.name for one in club.coordinator.admission.applicants.values()] == ["applicant"]
    club.change_to("stays", "vendor", "applicant")
    assert by_name(club.run_rounds(2)[1])["applicant"]["status"] == "scored"
    assert not club.coordinator.admission.applicants


def test_an_open_round_keeps_its_rules_while_tasks_come_and_go(network):
    net = network()
    net.node("a", perfect, delay=1)
    net.open_round()
    net.reload({"reward": 7, "interval": 100}, NUMBERS)
    results = net.run_rounds(3)
    assert [(result["task"], result["reward"]) for result in results] == [
        ("t", 10**6),
        ("n", 10**6),
        ("n", 10**6),
    ]
    net.open_round("n")
    net.reload({"reward": 7})
    assert sorted((result["task"], result["reward"]) for result in net.run_rounds(3)) == [
        ("n", 10**6),
        ("t", 7),
        ("t", 7),
    ]
    assert list(net.coordinator.tasks) == ["t"]
    net.reload({}, NUMBERS)
    net.run_rounds(4)
    keys = np.concatenate([keys for _, keys in net.ledger.rounds.draws("n")])
    assert len(keys) == len(set(keys.tolist())) > 300
