"""From the fees that serving has stored to signed results, statements and audits."""

import json
import zipfile
from collections import Counter
from datetime import datetime
from itertools import pairwise

import pytest

from meritnet.coordinator.domain.requests import FeeKey
from meritnet.coordinator.ledger import StorageError
from meritnet.coordinator.web.paging import Paging
from meritnet.coordinator.web.views import Views
from meritnet.protocol.records.signing import dump_record, sign_record, verify_record
from tests.support.data import NUMBERS, TASK, write_config, wrong_on
from tests.support.network import Network, fail_to_store

SLOW = {"interval": 10**6}


def earn(net, node, price, rows, is_check=False, task="t"):
    with net.ledger.transaction():
        net.ledger.fees.add({FeeKey(task, node.id, price, is_check): rows})


def fees_of(results):
    return [result for result in results if "fees" in result]


def paid(results):
    return sum((Counter({n["name"]: n["payout"] for n in one["nodes"]}) for one in results), Counter())


def start(net):
    net.a, net.b = net.node("a", wrong_on(9)), net.node("b", wrong_on(5))
    net.run_rounds(1)
    return net


def earn_some(net):
    earn(net, net.a, 3, 100)
    earn(net, net.a, 3, 2, is_check=True)
    earn(net, net.a, 5, 10)
    earn(net, net.b, 7, 1, is_check=True)


def test_fees_are_a_result_in_the_chain_that_changes_nothing_else(network, either_ledger, caplog):
    caplog.set_level("INFO")
    net = start(network(SLOW))
    subscriber, task = net.subscriber(), net.coordinator.tasks["t"]
    standings, counts = task.standings, task.counts.model_copy(deep=True)
    earn_some(net)
    net.run_for(3)
    judged, fees = subscriber.results
    assert (fees["sequence"], fees["round"], fees["previous"], fees["void"]) == (2, 0, judged["hash"], None)
    assert (fees["reward"], fees["unallocated"], fees["rows"]) == (363, 0, 113)
    assert fees["fees"] == {"for_rows": 350, "for_checks": 13} and paid([fees]) == {"a": 356, "b": 7}
    assert fees["nodes"][0]["fees"] == [
        {"price": 3, "rows": 100, "checks": 2},
        {"price": 5, "rows": 10, "checks": 0},
    ]
    assert fees["nodes"][0]["task_score"] == judged["nodes"][0]["task_score"] > 0
    before, after = (json.loads(net.ledger.results.weights(sequence)) for sequence in (1, 2))
    verify_record(after, "default")
    assert {key for key in after if after[key] != before[key]} == {"sequence", "result", "hash", "signature"}
    assert (
        "t: earned 356 units in fees, for 100 rows and 2 checks at 3 each, 10 rows at 5 each" in caplog.text
    )
    assert (task.standings, task.counts) == (standings, counts)
    net.restart()
    net.run_for(130)
    assert net.coordinator.tasks["t"].standings == standings and net.ledger.results.latest() == 2


def test_a_task_pays_fees_at_most_once_a_minute_also_over_restarts(network):
    net = start(network(SLOW))
    for step in range(20):
        earn(net, net.a, 2, 1)
        net.run_for(10)
        if step % 4 == 0:
            net.restart()
    net.run_for(70)
    times = [datetime.fromisoformat(one["settled_at"]).timestamp() for one in fees_of(net.results)]
    assert len(times) >= 4 and all(60 <= later - first <= 65 for first, later in pairwise(times))
    assert paid(fees_of(net.results)) == {"a": 40}


@pytest.mark.parametrize("fails", ["storing", "sending"])
def test_fees_survive_a_crash_once(network, monkeypatch, either_ledger, caplog, fails):
    caplog.set_level("INFO")
    net = start(network(SLOW))
    subscriber = net.subscriber()
    earn_some(net)
    with monkeypatch.context() as patch, pytest.raises(StorageError):
        where = (net.ledger.fees, "remove") if fails == "storing" else (net.coordinator._publisher, "publish")
        patch.setattr(*where, fail_to_store)
        net.run_for(3)
    net.restart()
    net.run_for(70)
    assert paid(subscriber.results[1:]) == {"a": 356, "b": 7} and net.ledger.fees.pending_units() == 0
    net.restart()
    net.run_for(5)
    assert caplog.text.count("earned 356 units in fees") == 1


def test_fees_take_turns_with_rounds_and_outlast_pruning(network, monkeypatch):
    monkeypatch.setattr("meritnet.protocol.limits.FEE_RESULT_SECONDS", 1.0)
    net = start(network({"max_rounds": 6}, NUMBERS | {"max_rounds": 6}, settings={"keep_answers": 15}))
    net.job_delay, subscriber = lambda job: 1.5, net.subscriber()
    for _ in range(50):
        earn(net, net.b, 3, 1)
        net.run_for(1)
    net.run_to_end()
    net.run_for(5)
    assert subscriber.results == net.results and len(net.results) - len(fees_of(net.results)) == 12
    assert paid(fees_of(net.results)) == {"b": 150} and net.ledger.results.pruned_to() > 5
    net.audit()


def test_a_task_that_has_left_still_pays_and_a_clean_stop_does_not_wait(network):
    net = start(network(SLOW))
    earn(net, net.a, 2, 5)
    net.restart(NUMBERS | {"min_nodes": 9})
    net.run_for(3)
    earn(net, net.a, 2, 1)
    subscriber = net.subscriber()
    net.run_for(3)
    net.publish(net.coordinator.stop(net.moment))
    net.run_for(1)
    assert [(one["task"], one["reward"]) for one in fees_of(subscriber.results)] == [("t", 10), ("t", 2)]
    net.audit()


def test_what_is_too_much_for_one_result_waits_for_the_next(network):
    net = start(network(SLOW))
    earn(net, net.a, 10**9, 8 * 10**6)
    earn(net, net.b, 10**9 - 1, 8 * 10**6)
    net.run_for(70)
    assert [one["reward"] < 2**53 for one in fees_of(net.results)] == [True, True]
    assert paid(fees_of(net.results)) == {"a": 8 * 10**15, "b": 8 * 10**15 - 8 * 10**6}


def test_statements_exports_and_backups(network, meritnet, tmp_path):
    write_config(tmp_path, TASK | SLOW)
    with Network(tmp_path, [SLOW]) as net:
        earn_some(start(net))
        assert (
            "fees of 363 units are earned, and in no result yet" in meritnet("payouts", "meritnet.toml").err
        )
        assert meritnet("backup", "meritnet.toml", "pending").status == 0
        earn(net, net.b, 7, 1, is_check=True)
        assert meritnet("backup", "meritnet.toml", "later").status == 0
    assert "it has later fees" in meritnet("restore", "pending", "meritnet.toml").err
    assert meritnet("restore", "later", "meritnet.toml").status == 0
    with Network(tmp_path, [SLOW]) as again:
        again.run_for(70)
    ran = meritnet("payouts", "meritnet.toml", "--json")
    owed = {line["name"]: line["payout"] for line in map(json.loads, ran.out.splitlines())}
    assert owed == paid(net.results) + Counter(a=356, b=14) and "no result yet" not in ran.err
    assert "reveals" not in meritnet("export", "meritnet.toml", "b.zip", "--start", 2).err
    ran = meritnet("audit", "b.zip")
    assert ran.status == 0 and "not checked: the rows, checks and prices that fees are for" in ran.out


def numbers_in(value):
    """The container and the key of each."""
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(inner, dict | list):
            yield from numbers_in(inner)
        elif type(inner) in (int, float):
            yield value, key


def test_an_audit_notices_each_changed_number(network, meritnet, tmp_path):
    net = start(network(SLOW))
    earn_some(net)
    net.run_for(3)
    net.audit()
    with zipfile.ZipFile(net.folder / "audited.zip") as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    result = json.loads(files["2/result.json"])

    def audit():
        with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
            forged = {"2/result.json": dump_record(sign_record(net.identity, result))}
            for name, content in (files | forged).items():
                archive.writestr(name, content)
        return meritnet("audit", "b.zip")

    places = [place for place in numbers_in(result) if place[0] is not result["tasks"]]
    assert audit().status == 0 and len(places) > 30
    for container, key in places:
        container[key] += 1
        ran = audit()
        assert ran.status == 1 and "fails at result 2" in ran.err, key
        container[key] -= 1
    result["nodes"].append(result["nodes"][0])
    assert "lists a node twice" in audit().err


def test_the_dashboard_adds_fees_to_pay_and_keeps_them_out_of_charts(network):
    net = start(network(SLOW))
    earn_some(net)
    net.run_for(3)
    views = Views(net.ledger, net.snapshot())
    overview, node = views.overview(Paging()), views.node(net.a.id, Paging())
    best = overview["nodes"]["items"][0]
    assert overview["paid"] == sum(paid(net.results).values())
    assert (best["status"], len(best["trend"])) == ("scored", 1)
    assert views.task("t", Paging())["chart"]["rounds"] == [1]
    assert [step["value"] for step in node["steps"]] == [300, 6, 50, 356]
