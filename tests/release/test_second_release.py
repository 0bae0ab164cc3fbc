"""Today's code on what the second release stored, in either database. See in_release/write_every_kind.py."""

import asyncio
import csv
import gzip
import json
import shutil
import uuid
from collections import defaultdict
from itertools import chain, pairwise
from types import SimpleNamespace

import pytest
from aiohttp.test_utils import TestClient, TestServer

from meritnet.coordinator.web.server import Site
from meritnet.protocol.crypto.identity import Identity
from tests.release.in_release import every_kind as story
from tests.release.released import HERE
from tests.support.data import by_name
from tests.support.network import EPOCH, Network

CONFIG = "coordinator/meritnet.toml"
AUDIT = ("--receipts", "careful.receipts.jsonl", "--loss", "coordinator/costs.py:cost")


def unpack(database, folder, request):
    """Returns the settings that name the ledger."""
    shutil.copytree(HERE / "v2" / database, folder, dirs_exist_ok=True)
    if database == "sqlite":
        content = gzip.decompress((folder / "ledger.sqlite.gz").read_bytes())
        (folder / "coordinator/state/ledger.sqlite").write_bytes(content)
        return {}
    postgres = request.getfixturevalue("postgres")
    postgres.sql(f"CREATE DATABASE {(name := f'released_{uuid.uuid4().hex}')}")
    postgres.sql(gzip.decompress((folder / "ledger.sql.gz").read_bytes()), url := postgres.url(name))
    config = folder / CONFIG
    config.write_text(f'ledger = "{url}"\n{config.read_text()}')
    return {"ledger": url}


DATABASES = ["sqlite", pytest.param("postgres", marks=pytest.mark.long)]


@pytest.fixture(scope="module", params=DATABASES)
def run(request, tmp_path_factory):
    """Today's coordinator takes over, and the same nodes come back. The data has grown."""
    folder = tmp_path_factory.mktemp("second")
    settings = unpack(request.param, folder, request) | {"members": "members.csv"}
    run = SimpleNamespace(folder=folder, fixtures=HERE / "v2" / request.param, seen=defaultdict(list))
    run.facts = json.loads((folder / "facts.json").read_text())
    with (folder / "coordinator/data.csv").open("a", newline="") as data:
        csv.writer(data).writerows(map(story.row, range(1000, 1200)))
    tasks = story.tasks(6, customers={"max_rounds": None, "interval": "1d"})
    net = Network(folder / "coordinator", tasks, seed=1, settings=settings)
    net.wall_offset = story.START - EPOCH + 40.5 * 24 * 3600
    with net:
        results = net.ledger.results
        run.old = [results.get(sequence + 1).to_record() for sequence in range(results.latest())]
        nodes = [net.node(name, story.model(name), identity=key_of(name)) for name in story.ERRORS]
        net.run_for(60)
        run.new = net.results
        pages = [f"/results/{result['sequence']}" for result in run.old + run.new]
        pages += [f"/nodes/{nodes[0].id}", *(f"/tasks/{task}" for task in story.TASKS)]
        run.broken_pages = asyncio.run(broken_pages(net, pages))
    for batch in nodes[0].batches:
        run.seen[batch.task].append(batch["x"].tolist())
    return run


async def broken_pages(net, paths):
    async with TestClient(TestServer(Site(net.ledger, net.snapshot(), local_only=True).app)) as client:
        return [path for path in paths if (await client.get(path)).status != 200]


def key_of(name):
    return Identity(story.secret(name))


def of_task(results, task):
    return [result for result in results if result["task"] == task and not result["void"]]


def test_the_chain_and_every_task_s_standings_go_on(run):
    assert all(result["previous"] == before["hash"] for before, result in pairwise(run.old + run.new))
    for task in story.TASKS.keys() - {"customers"}:  # see test_earlier_requests.py
        before, after = of_task(run.old, task)[-1], of_task(run.new, task)[0]
        assert before["rules"].items() <= after["rules"].items(), task
        kept = 1 - after["rules"]["smoothing"]
        for name, stake in zip(story.ERRORS, (1, 1, 2, 0.5), strict=True):
            old, new = by_name(before)[name], by_name(after)[name]
            assert (new["id"], new["status"], new["stake"]) == (old["id"], "scored", stake), task
            expected = kept * old["task_score"] + (1 - kept) * new["round_score"]
            assert new["task_score"] == pytest.approx(expected) and old["task_score"] > 0, task


def test_the_dashboard_shows_every_old_and_new_result(run):
    assert not run.broken_pages


def test_used_rows_stay_used(run):
    for task in story.TASKS.keys() - {"work", "customers"}:
        rows = list(chain(*run.facts["seen"][task], *run.seen[task]))
        assert len(run.seen[task]) == 2 and len(set(rows)) == len(rows), task
    # Work on which the nodes did not agree is sent a second time.
    labelled = [x for x in chain(*run.facts["seen"]["work"], *run.seen["work"]) if x % 5]
    assert len(set(labelled)) == len(labelled)


def test_contribution_goes_on_from_its_stored_sums(run):
    before, after = of_task(run.old, "contribution")[-1], of_task(run.new, "contribution")[0]
    old, new = (sum(line["contribution"] for line in result["nodes"]) for result in (before, after))
    assert new > old  # had it started afresh, only a tenth would count


def test_the_open_round_of_requests_is_not_sent_again_and_the_waiting_checks_are_judged(run):
    [judged] = of_task(run.new, "customers")
    assert run.old[-1]["checks"]["waiting"] == judged["rows"] == 16 and not run.seen["customers"]
    assert (judged["reward"], judged["unallocated"]) == (400_000, 0)


def test_the_consensus_file_keeps_its_lines_and_columns(run):
    before, after = (
        list(csv.reader((folder / "coordinator/answers.csv").read_text().splitlines()))
        for folder in (run.fixtures, run.folder)
    )
    assert 1 < len(before) < len(after) and after[: len(before)] == before
    assert {len(line) for line in after} == {len(before[0])} and len({line[0] for line in after}) == len(
        after
    )


@pytest.mark.parametrize("database", DATABASES)
def test_a_ledger_is_read_as_it_is_and_gives_the_same_statements(database, tmp_path, request, meritnet):
    unpack(database, tmp_path, request)
    assert meritnet("payouts", CONFIG, "--json").out == (tmp_path / "payouts.jsonl").read_text()
    assert json.loads((tmp_path / "usage.jsonl").read_text()).items() <= (
        meritnet("usage", CONFIG, "--json").record.items()
    )


@pytest.mark.parametrize(("bundle", "start"), [("whole.zip", 1), ("middle.zip", 45)])
def test_an_old_bundle_passes(tmp_path, request, meritnet, bundle, start):
    unpack("sqlite", tmp_path, request)
    ran = meritnet("audit", bundle, *AUDIT)
    assert ran.status == 0, ran.err
    pruned = json.loads((tmp_path / "facts.json").read_text())["pruned_to"]
    assert pruned == len(story.TASKS) and f"results {start} to 58 " in ran.out
    assert f" {len(story.ERRORS) * (58 - max(pruned, start - 1))} answers scored again" in ran.out


@pytest.mark.parametrize("start", [1, 59])
def test_a_new_bundle_passes_across_the_upgrade(run, meritnet, monkeypatch, start):
    monkeypatch.chdir(run.folder)
    assert meritnet("export", CONFIG, f"from-{start}.zip", "--start", start, "--force").status == 0
    ran = meritnet("audit", f"from-{start}.zip", *AUDIT)
    assert ran.status == 0, ran.err
    assert f"results {start} to {len(run.old) + len(run.new)} " in ran.out
