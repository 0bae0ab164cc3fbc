"""Today's commands on the files that the release left. in_release/write_ledger.py says what is in them."""

import asyncio
import csv
import hashlib
import json
import os
import shutil
import tomllib
from collections import defaultdict
from itertools import chain, pairwise
from types import SimpleNamespace

import pytest

from meritnet.node import Node
from tests.release.released import FIXTURES, read_fixture
from tests.support.data import by_name, write_config, write_csv, wrong_on
from tests.support.processes import Mosquitto, Processes, wait_for

pytestmark = pytest.mark.long
FACTS, OLD = read_fixture("facts.json"), read_fixture("results.jsonl")
CONFIG = "coordinator/meritnet.toml"
RECEIPTS = "home/keys/careful.receipts.jsonl"
TASKS = {task["name"]: task for task in tomllib.loads((FIXTURES / CONFIG).read_text())["task"]}
CURSOR_AT = read_fixture("cursor.json")["last"][0]["sequence"]
WORK = set(range(5400, 5500))  # the rows without a label, by `x`


def of_task(results, task):
    return [result for result in results if result["task"] == task]


def consensus(folder):
    with (folder / "coordinator" / "answers.csv").open(newline="") as file:
        return [line | {"x": int(line["id"][1:])} for line in csv.DictReader(file)]


def held_rows():
    held = WORK.intersection(*FACTS["seen"]["work"]) - {line["x"] for line in consensus(FIXTURES)}
    assert held
    return held


def give_labels(folder):
    labels = write_csv(folder / "labels.new", ["id", "y"], [(f"l{x}", x % 2) for x in range(4000, 4180)])
    labels.replace(folder / "coordinator" / "labels.csv")


@pytest.fixture
def files(tmp_path):
    return shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)


async def serve(url, run, until):
    """The release's nodes come back, under the keys in their data folder."""

    def careful(batch):
        run.seen[batch.task].append(batch["x"].tolist())
        return wrong_on(10)(batch)

    nodes = [
        Node(careful, broker=url, name="careful", epsilon=0.5),  # it declared 2 to the release
        Node(wrong_on(10), broker=url, name="copy", epsilon=2.0),
        Node(wrong_on(9, 4), broker=url, name="other", epsilon=1.0),
        Node(lambda batch: 1 / 0, broker=url, name="broken", tasks="numbers"),
    ]
    async with asyncio.timeout(45), nodes[0].meter("metered") as meter:
        run.spent = (meter.epsilon, meter.delta)
        run.readings = {
            "count": await meter.count(epsilon=0.5, where={"group": "a"}),
            "mean": await meter.mean("age", epsilon=0.25, delta=1e-6),
        }
        await meter.count(epsilon=0.125)
    async with asyncio.TaskGroup() as group:
        jobs = [group.create_task(node.run()) for node in nodes]
        await asyncio.to_thread(until)
        for job in jobs:
            job.cancel()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Today's coordinator takes over the release's folder, and runs until no task can go on."""
    folder = shutil.copytree(FIXTURES, tmp_path_factory.mktemp("upgrade"), dirs_exist_ok=True)
    run = SimpleNamespace(folder=folder, seen=defaultdict(list))
    with pytest.MonkeyPatch.context() as patch, Processes(folder) as processes:
        for name in [name for name in os.environ if name.startswith("MERITNET_")]:
            patch.delenv(name)
        patch.setenv("MERITNET_HOME", str(folder / "home"))
        url = Mosquitto(processes).start().url
        watch = processes.meritnet("watch", "--cursor", "cursor.json", "--json", "--broker", url)
        coordinator = processes.meritnet("coordinator", CONFIG, "--rounds", 20, "--json", "--broker", url)
        coordinator.says(FACTS["coordinator"])

        def until_the_end():
            watch.results(len(OLD) - CURSOR_AT + 1)
            run.before_labels = coordinator.records
            give_labels(folder)
            coordinator.ends(seconds=45)

        asyncio.run(serve(url, run, until_the_end))
        run.results = coordinator.records
        run.watched = watch.results(len(OLD) - CURSOR_AT + len(run.results))
    return run


def test_the_chain_goes_on_and_an_old_cursor_with_it(run):
    results = OLD + run.results
    assert [result["sequence"] for result in results] == list(range(1, len(results) + 1))
    assert all(result["previous"] == before["hash"] for before, result in pairwise(results))
    assert {result["coordinator"] for result in results} == {FACTS["coordinator"]}
    assert run.watched == results[CURSOR_AT:]


@pytest.mark.parametrize("task", TASKS)
def test_standings_go_on_under_the_old_keys(run, task):
    before, after = of_task(OLD, task)[-1], of_task(run.results, task)[0]
    assert after["round"] == before["round"] + 1 and before["rules"].items() <= after["rules"].items()
    for name in ("careful", "copy", "other"):
        old, new = by_name(before)[name], by_name(after)[name]
        assert (new["id"], new["status"]) == (FACTS["nodes"][name], "scored") and old["task_score"] > 0
        assert new["task_score"] == pytest.approx(0.8 * old["task_score"] + 0.2 * new["round_score"])


def test_copies_absences_and_declared_spends_are_remembered(run):
    lines = by_name(of_task(run.results, "numbers")[0])
    assert lines["careful"]["group"] == lines["copy"]["group"] is not None
    assert (lines["sleepy"]["status"], lines["sleepy"]["absences"]) == ("absent", 3)
    assert lines["broken"]["status"] == "error"
    assert (lines["careful"]["epsilon"], lines["careful"]["delta"]) == (2, 1e-6)


def test_the_open_round_ends_with_its_rows_and_stored_answers(run):
    result = of_task(run.results, "plain")[0]
    answers = {line["id"]: line["answer"] for line in result["nodes"]}
    assert len(FACTS["open_answers"]) == 2 and FACTS["open_answers"].items() < answers.items()
    assert run.seen["plain"][0] == FACTS["seen"]["plain"][-1]
    assert result["round"] == 3 and all(line["payout"] for line in result["nodes"])


def test_waiting_rounds_settle_once_their_labels_come(run):
    assert not of_task(run.before_labels, "later") and not run.seen["later"]
    results = of_task(run.results, "later")
    assert [result["round"] for result in results] == [2, 3]
    for result, rows in zip(results, FACTS["seen"]["later"][1:], strict=True):
        right = sum(x // 2 % 10 != 0 for x in rows)
        assert by_name(result)["careful"]["metrics"]["accuracy"] == pytest.approx(right / len(rows))
        assert result["unallocated"] == 0


@pytest.mark.parametrize(
    ("task", "rows"), [("plain", range(500)), ("numbers", range(1000, 1180)), ("metered", range(3000, 3120))]
)
def test_every_row_is_asked_once_over_both_versions(run, task, rows):
    new = run.seen[task][task == "plain" :]  # the open round is sent a second time
    assert new and sorted(chain(*FACTS["seen"][task], *new)) == list(rows)


def test_only_held_work_is_asked_again_and_all_is_delivered_once(run):
    [before] = FACTS["seen"]["work"]
    assert set(before) & set(chain(*run.seen["work"])) == held_rows()
    assert max(map([*before, *chain(*run.seen["work"])].count, held_rows())) <= 3
    delivered, old = consensus(run.folder), consensus(FIXTURES)
    assert delivered[: len(old)] == old and sorted(line["x"] for line in delivered) == sorted(WORK)


def test_the_meter_keeps_its_spends_and_readings(run):
    assert run.spent == (0.75, 1e-6) and run.readings == FACTS["readings"]
    line = by_name(of_task(run.results, "metered")[0])["careful"]
    assert (line["epsilon"], line["delta"]) == (0.875, 1e-6)


def test_the_private_budget_has_one_of_its_two_rounds_left(run):
    [before], [after] = of_task(OLD, "private"), of_task(run.results, "private")
    assert before["privacy"]["epsilon"] < 9 and after["privacy"]["epsilon"] == pytest.approx(10, rel=1e-3)


def test_private_labels_stay_private(files, processes, mosquitto):
    exact = TASKS["private"] | {"name": "renamed", "private_scores": None}
    write_config(files / "coordinator", exact, broker=mosquitto.url)
    assert "keeps private" in processes.refuses("coordinator", CONFIG, "--rounds", 1)


def test_the_statement_is_the_same(run, meritnet):
    ran = meritnet("payouts", run.folder / CONFIG, "--end", len(OLD), "--json")
    assert (ran.status, ran.out) == (0, (FIXTURES / "payouts.jsonl").read_text())


@pytest.mark.parametrize(("bundle", "start"), [("whole.zip", 1), ("middle.zip", 7)])
def test_an_old_bundle_passes(files, meritnet, bundle, start):
    ran = meritnet("audit", bundle, "--receipts", RECEIPTS)
    assert ran.status == 0, ran.err
    answers = sum(line["answer"] is not None for result in OLD[start - 1 :] for line in result["nodes"])
    assert f"results {start} to {len(OLD)} of coordinator {FACTS['coordinator']}" in ran.out
    assert f" {answers} answers scored again" in ran.out
    assert f" {len(OLD) - start + 1} receipts honoured" in ran.out


@pytest.mark.parametrize("start", [1, 7, len(OLD) + 1])
def test_a_new_bundle_passes_across_the_upgrade(run, meritnet, start):
    assert meritnet("export", run.folder / CONFIG, "new.zip", "--start", start, "--force").status == 0
    ran = meritnet("audit", "new.zip", "--receipts", run.folder / RECEIPTS)
    assert ran.status == 0, ran.err
    assert f"results {start} to {len(OLD) + len(run.results)} " in ran.out and "receipts honoured" in ran.out


def test_the_backup_is_good_to_carry_on_from(files, processes, mosquitto):
    state = files / "coordinator" / "state"
    for name in ("ledger.sqlite", "coordinator.key"):
        (state / name).unlink()
    shutil.unpack_archive(files / "backup.zip", state)
    give_labels(files)
    # With no round left to ask them in, held rows get the answers that the release had stored for them.
    write_config(state.parent, TASKS["later"], TASKS["work"] | {"max_rounds": 1}, broker=mosquitto.url)
    coordinator = processes.meritnet("coordinator", CONFIG, "--json")
    results = coordinator.results(2)
    assert [(result["task"], result["round"]) for result in results] == [("later", 2), ("later", 3)]
    assert (results[0]["sequence"], results[0]["previous"]) == (len(OLD) + 1, OLD[-1]["hash"])
    wait_for(lambda: consensus(files) != consensus(FIXTURES), lambda: coordinator.err, seconds=20)
    coordinator.stop()
    let_go = consensus(files)[len(consensus(FIXTURES)) :]
    assert sorted(line["x"] for line in let_go) == sorted(held_rows())
    assert {(line["agreed"].lower(), line["round"]) for line in let_go} == {("false", "1")}


def test_the_watermark_still_gives_a_lost_ledger_away(files, processes, mosquitto):
    (files / "coordinator" / "state" / "ledger.sqlite").unlink()
    assert f"has signed {len(OLD)} results" in processes.refuses(
        "coordinator", CONFIG, "--broker", mosquitto.url
    )


def test_remembered_trust_keeps_a_new_coordinator_out(files, processes, mosquitto, meritnet):
    def name_for(broker):
        return f"default-{hashlib.sha256(broker.encode()).hexdigest()[:16]}.json"

    # The file is named after its broker, whose port is another each time.
    [trust] = (files / "home" / "trust").iterdir()
    assert trust.name == name_for(json.loads(trust.read_text())["broker"])
    url = (
        f"mqtt://127.1:{mosquitto.port}"  # loopback, spelled so that trust is remembered as for a far broker
    )
    remembered = json.loads(trust.read_text()) | {"broker": url}
    trust.with_name(name_for(url)).write_text(json.dumps(remembered))

    write_config(files / "coordinator", TASKS["plain"], state="new", broker=mosquitto.url)
    stranger = meritnet("id", "--config", CONFIG).out.strip()
    processes.meritnet("coordinator", CONFIG)
    watch = processes.meritnet("watch", "--broker", url, MERITNET_HOME=str(files / "home")).says(stranger)
    assert f"--coordinator {stranger}" in watch.err
