import json
import zipfile

import numpy as np
import pytest

from meritnet.coordinator.domain.labels import CommittedLabels, Truth
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.pay.payouts import split_reward
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.records.receipts import keep_receipts
from meritnet.protocol.records.signing import dump_record, sign_record
from meritnet.protocol.wire.encoding import digest, pack, unpack
from tests.support.data import NUMBERS, TASK, perfect, write_config, write_csv, write_task, wrong_on


@pytest.fixture
def played(network, tmp_path):
    def play(*tasks, rounds=4, **settings):
        write_config(tmp_path, *(TASK | task for task in tasks), **settings)
        net = network(*tasks, folder=tmp_path, settings=settings)
        net.nodes = [
            net.node(name, wrong_on(every), spend=(every / 10, None))
            for name, every in (("=a", 9), ("b", 5), ("copy", 5))
        ]
        net.node("broken", lambda batch: 1 / 0)
        net.node("gone", perfect, rounds=1)
        net.run_rounds(rounds)
        return net

    return play


@pytest.mark.parametrize(
    ("tasks", "settings", "pruned", "unchecked"),
    [
        ([{}, NUMBERS | {"reward": 77}], {}, 0, {}),
        ([{"rows": 1500, "reuse": True, "top": 2, "max_weight": 0.6}], {}, 0, {}),
        ([{"privacy_loss": {"training_rows": 100}}], {}, 0, {3: ["declared outside these results"]}),
        (
            [{"classes": [0, 1], "rows": 500, "private_scores": {"epsilon": 5.0, "nodes": 2}}],
            {},
            0,
            {1: ["the budget spent (4 results)"], 3: ["the budget spent (2 results)"]},
        ),
        ([{"interval": 20}], {"keep_answers": 25}, 2, {1: ["answers were pruned (2 results)"]}),
        ([{"label": "z", "drop": [], "time": "x", "baseline": "y"}], {}, 0, {}),
    ],
    ids=["two tasks", "reused rows", "declared", "private", "pruned", "series"],
)
@pytest.mark.parametrize("start", [1, 3])
def test_an_honest_bundle_passes(played, meritnet, tasks, settings, pruned, unchecked, start):
    net = played(*tasks, **settings)
    assert (
        "reveals the labels" in meritnet("export", "meritnet.toml", "b.zip", "--start", start, "--force").err
    )
    ran = meritnet("audit", "b.zip")
    assert (ran.status, ran.err) == (0, "") and f"passed: results {start} to 4" in ran.out

    # A pass means little unless every kept answer was scored again, and all that was skipped is named.
    kept = net.results[max(start - 1, pruned) :]
    answers = sum(bool(line["answer"]) for result in kept for line in result["nodes"])
    assert answers >= 8 and f"with {answers} answers scored again" in ran.out
    earlier = ["the standings before result 3", "the earlier rounds' samples"] if start == 3 else []
    expected = ["whether an answer was left out", *earlier, *unchecked.get(start, [])]
    if joint := sum("ensemble" in result for result in net.results[start - 1 :]):
        expected.append(f"the joint answer, on which no pay depends ({joint} results)")
    skipped = [line for line in ran.out.splitlines() if line.startswith("not checked")]
    assert len(skipped) == len(expected), skipped
    assert all(words in line for words, line in zip(expected, skipped, strict=True)), skipped


def test_late_labels_out_of_order_pass_too(network, meritnet, tmp_path):
    write_csv(tmp_path / "data.csv", ["id", "x"], [(x, x) for x in range(200)])
    task = {"id": "id", "drop": [], "classes": [0, 1], "labels_file": "labels.csv", "labels_timeout": 100}
    write_config(tmp_path, TASK | task)
    net = network(task, folder=tmp_path)
    node = net.node("a", perfect)
    net.run_for(10)
    write_csv(tmp_path / "labels.csv", ["id", "y"], [(x, x % 2) for x in node.batches[1]["x"]])
    net.restart()
    assert [result["round"] for result in net.run_rounds(2)] == [2, 1]
    meritnet("export", "meritnet.toml", "b.zip")
    assert "labels that came after" in meritnet("audit", "b.zip").out


def change_label(files, results, *, recommit=False):
    secret = CommittedLabels.load(files["2/secret"])
    labels = secret.truth.labels ^ (np.arange(100) == 0)
    files["2/secret"] = CommittedLabels(secret.salt, Truth(labels, secret.truth.keys)).dump()
    if recommit:
        reannounce(files, results, commitment=digest(files["2/secret"]))


def change_rule(files, results, *, recommit=False):
    files["2/rules.json"] = files["2/rules.json"].replace(b'"power":1.0', b'"power":2.0')
    if recommit:
        reannounce(files, results, rules_hash=Rules.load(files["2/rules.json"]).digest())


def reannounce(files, results, **changes):
    files["2/announcement"] = pack(unpack(files["2/announcement"]) | changes)
    results[1]["announcement"] = digest(files["2/announcement"])


def change_answer(files, results):
    name = f"2/answers/{results[1]['nodes'][0]['id']}"
    signed = unpack(files[name])
    answer = unpack(signed["body"])
    answer["predictions"]["data"] = bytes(len(answer["predictions"]["data"]))
    files[name] = pack(signed | {"body": pack(answer)})
    results[1]["nodes"][0]["answer"] = digest(files[name])


def change_metric(files, results):
    results[1]["nodes"][0]["metrics"]["recall"] -= 1e-6


def change_weight(files, results):
    first, second = results[1]["nodes"][:2]
    first["weight"], second["weight"] = second["weight"], first["weight"]
    payouts, _ = split_reward(10**6, {line["id"]: line["weight"] for line in results[1]["nodes"]})
    first["payout"], second["payout"] = payouts[first["id"]], payouts[second["id"]]


def change_payout(files, results):
    results[1]["nodes"][0]["payout"] -= 1
    results[1]["nodes"][1]["payout"] += 1


def drop_round(files, results):
    del results[1]
    for name in sorted(files):
        if name[0] in "234":
            content = files.pop(name)
            if name[0] != "2":
                files[f"{int(name[0]) - 1}{name[1:]}"] = content
    files["manifest.json"] = files["manifest.json"].replace(b'"end": 4', b'"end": 3')


@pytest.mark.parametrize(
    ("tamper", "finding"),
    [
        (change_label, "labels are not the ones that were committed to"),
        (lambda *bundle: change_label(*bundle, recommit=True), "made for another round"),
        (change_rule, "rules are not the ones that were announced"),
        (lambda *bundle: change_rule(*bundle, recommit=True), "made for another round"),
        (change_answer, "is not authentic: its signature is wrong"),
        (change_metric, "metrics.recall is published as"),
        (change_weight, "weight is published as"),
        (change_payout, "payout is published as"),
        (drop_round, "round 2 of the task has been dropped"),
        (lambda files, results: results[1]["nodes"].pop(), "is left out"),
        (
            lambda files, results: results[1]["baseline"]["accuracy"].update(error=1),
            "baseline.accuracy.error is",
        ),
        (lambda files, results: results[1]["nodes"][0]["metrics"].pop("f1"), "metrics.f1 is left out"),
        (lambda files, results: results[1].pop("luck"), "its field 'luck' is wrong: Field required"),
    ],
)
def test_tampering_is_caught_although_the_coordinator_signs_it(played, meritnet, tmp_path, tamper, finding):
    net = played({})
    meritnet("export", "meritnet.toml", "b.zip")
    with zipfile.ZipFile(tmp_path / "b.zip") as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    results = [json.loads(files[f"{sequence}/result.json"]) for sequence in range(1, 5)]
    tamper(files, results)
    previous = None
    for sequence, result in enumerate(results, start=1):
        signed = sign_record(net.identity, result | {"sequence": sequence, "previous": previous})
        files[f"{sequence}/result.json"], previous = dump_record(signed), signed["hash"]
    with zipfile.ZipFile(tmp_path / "bad.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    ran = meritnet("audit", "bad.zip")
    assert ran.status == 1 and "fails at result 2" in ran.err and finding in ran.err


def test_only_a_receipt_proves_that_an_answer_was_left_out(played, meritnet, tmp_path):
    net = played({"close_early": False}, rounds=1)
    net.run_for(2)
    victim, other = net.nodes[:2]
    net.ledger.database.write("DELETE FROM answers WHERE round = 2 AND node = ?", victim.id)
    net.run_rounds(1)
    meritnet("export", "meritnet.toml", "b.zip")
    for node in (victim, other):
        keep_receipts(tmp_path / node.id, "default", node.session.receipts)
    assert "2 receipts honoured" in meritnet("audit", "b.zip", "--receipts", other.id).out
    ran = meritnet("audit", "b.zip", "--receipts", victim.id)
    assert (
        ran.status == 1
        and f"a receipt for an answer of node {victim.id}, and left that answer out" in ran.err
    )


@pytest.mark.parametrize(
    ("tasks", "reason"),
    [
        ([{"reuse": True}], "may ask the rows of task t again"),
        ([{}, {"name": "u"}], "may ask the rows"),
        ([{"classes": [0, 1], "private_scores": {"epsilon": 9.0, "nodes": 2}}], "private scores"),
    ],
)
def test_export_refuses_labels_that_are_still_worth_something(played, meritnet, tmp_path, tasks, reason):
    played(*tasks, rounds=1)
    ran = meritnet("export", "meritnet.toml", "b.zip")
    assert ran.status == 2 and reason in ran.err and not (tmp_path / "b.zip").exists()


def test_a_file_that_is_no_bundle(meritnet, tmp_path):
    write_task(tmp_path / "b.zip")
    assert "not a whole meritnet bundle" in meritnet("audit", "b.zip").err


def test_statements_add_up_and_keep_names_as_text(network, meritnet, tmp_path):
    keys = [Identity(), Identity()]
    write_csv(tmp_path / "m.csv", ["id", "account"], [(keys[0].id, "007"), (keys[1].id, "")])
    write_config(tmp_path, TASK, members="m.csv")
    net = network(folder=tmp_path, reward=2**53 - 1, settings={"members": "m.csv"})
    net.node("=cmd()", perfect, identity=keys[0])
    net.node("b", wrong_on(7), identity=keys[1])
    results = net.run_rounds(5)

    def owed(*limits):
        ran = meritnet("payouts", "meritnet.toml", "--json", *limits)
        assert ran.status == 0, ran.err
        return [json.loads(line)["payout"] for line in ran.out.splitlines()]

    whole = [sum(result["nodes"][place]["payout"] for result in results) for place in (0, 1)]
    assert (
        owed()
        == whole
        == [first + second for first, second in zip(owed("--end", 2), owed("--start", 3), strict=True)]
    )
    assert owed("--start", 6) == []
    refused = meritnet("payouts", "meritnet.toml", "--end", 6)
    assert refused.status == 2 and "no range from 1 to 6" in refused.err
    assert meritnet("payouts", "meritnet.toml").out.split()[:2] == [
        "id,name,account,payout",
        f"{keys[0].id},'=cmd(),007,{whole[0]}",
    ]
