"""The second release's rounds of requests and its pools of checks, at the upgrade."""

import os
import shutil
import zipfile
from collections import defaultdict

import pytest

from meritnet.cli.output import describe_round, result_table
from meritnet.coordinator.ledger import Part
from meritnet.coordinator.web.explanation import explain
from meritnet.protocol.wire.messages import Call, Chunk
from tests.faults.fragile import FragileNetwork
from tests.release.in_release import every_kind as story
from tests.release.make_fixtures import run_script
from tests.release.released import NoHistory, Release
from tests.release.test_second_release import AUDIT, CONFIG, DATABASES, key_of, unpack
from tests.support.data import by_name, write_config
from tests.support.network import EPOCH, Network
from tests.support.scoring import class_rules

pytestmark = pytest.mark.long
REWARD = 1_000_000
TASKS = story.tasks_with_customers(later=story.LATER)


def upgraded(folder, tasks, settings=None, kind=Network):
    net = kind(folder / "coordinator", tasks, seed=1, settings=settings)
    net.wall_offset = story.START - EPOCH + 3600
    return net


def results_of(net, after=0):
    results, found = net.ledger.results, defaultdict(list)
    for result in map(results.get, range(after + 1, results.latest() + 1)):
        found[result.task].append(result)
    return found


def paid(result):
    return sum(line.payout for line in result.nodes)


class CrashingAtEveryStep(FragileNetwork):
    """Each life gets one step further than the last, and the count begins again once something is stored."""

    reach = crashes = 0
    progress = None

    def start(self, setup=None):
        progress = self.ledger.progress()
        self.reach, self.progress = self.reach + 1 if progress == self.progress else 1, progress
        self.database.crash_at, self.crashes = self.database.steps + self.reach, self.crashes + 1
        super().start(setup)


@pytest.mark.parametrize("database", DATABASES)
@pytest.mark.parametrize("task", ["customers", "classification"], ids=["kept", "removed"])
def test_the_checks_are_judged_once_whatever_crashes(database, task, tmp_path, request, meritnet):
    settings = unpack(database, tmp_path, request) | {"members": "members.csv"}
    tasks = [one for one in story.tasks(4) if one["name"] == task]
    with upgraded(tmp_path, tasks, settings, CrashingAtEveryStep) as net:
        net.run_until(lambda: net.coordinator and net.coordinator.finished, limit=3000)
        assert net.crashes > 30 and not net.ledger.rounds.unsettled()
        cut_off, last = results_of(net, 58)["customers"]
        assert (cut_off.round, cut_off.reward, cut_off.checks.waiting) == (7, 0, 24)
        # Nobody had answered the 8 checks of the open round, so they count against nobody.
        assert (last.round, last.rows, last.reward, paid(last)) == (8, 16, 400_000, 400_000)
        assert not net.messages(Call) and not net.ledger.rounds.has_part("customers", 7, Part.ROWS)
        net.ledger.database.crash_at = None
        Network.start(net)
        net.run_for(10)
        assert net.ledger.progress() == net.progress._replace(results=60)
    ledger = {"ledger": settings["ledger"]} if database == "postgres" else {}
    write_config(tmp_path / "coordinator", *tasks, members="members.csv", **ledger)
    for start in (1, 59, 60):
        meritnet("export", CONFIG, f"{start}.zip", "--start", start, "--force")
        ran = meritnet("audit", f"{start}.zip", *AUDIT)
        assert ran.status == 0, ran.err


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    try:
        release = Release(tmp_path_factory.mktemp("release"), "v2")
    except NoHistory as error:
        pytest.skip(str(error))
    folder = tmp_path_factory.mktemp("requests")
    run_script(release, "write_requests.py", folder, os.environ | release.env)
    return folder


@pytest.fixture
def upgrade(written, tmp_path, meritnet):
    """Gives the network and its new results by task, once they have passed an audit with a node's receipts."""
    shutil.copytree(written, tmp_path, dirs_exist_ok=True)

    def upgrade(tasks, settings=None, losses=("coordinator/costs.py:cost",)):
        write_config(tmp_path / "coordinator", *tasks)
        with upgraded(tmp_path, tasks, settings) as net:
            before = net.ledger.results.latest()
            net.nodes = [net.node(name, story.model(name), identity=key_of(name)) for name in story.ERRORS]
            net.run_for(30)
            net.restart()
            net.run_for(30)
            net.all, new = results_of(net), results_of(net, before)
            net.pool_parts = len(list(net.ledger.rounds.parts_before("text", 10**6, Part.POOL_CHANGE)))
        for start in (1, before + 1):
            meritnet("export", CONFIG, f"{start}.zip", "--start", start, "--force")
            given = [word for loss in losses for word in ("--loss", loss)]
            ran = meritnet("audit", f"{start}.zip", "--receipts", "careful.receipts.jsonl", *given)
            assert ran.status == 0, ran.err
        return net, new

    return upgrade


def test_every_kind_of_pool_is_judged_for_its_part_of_a_round(upgrade):
    net, new = upgrade(TASKS)
    for name in {task["name"] for task in TASKS} - {"one_check"}:
        last, checks = new[name][-1], 24 if name in ("text", "regression") else 16
        assert len(new[name]) == 1 + (name in ("text", "regression", "probability")), name
        assert (last.rows, last.checks.waiting, last.tasks[name]) == (checks, 0, REWARD), name
        assert last.reward == paid(last) == REWARD * checks // story.ROWS, name
        before = [result for result in net.all[name][:-1] if not result.void][-1]
        assert last.rules.smoothing == pytest.approx(0.2 * checks / story.ROWS)
        assert last.pay_threshold < 1.1 * before.pay_threshold, name
    assert new["own_loss"][0].loss and "loss" in new["own_loss"][0].nodes[0].metrics

    cut_off, last = (result.to_record() for result in new["regression"])
    assert by_name(cut_off).keys() == story.ERRORS.keys() - {"third"}
    assert "no answer to 8 of 24" in by_name(last)["third"]["reason"]
    assert {batch.task for node in net.nodes for batch in node.batches} == {"probability", "later"}
    assert len(net.messages(Call)) <= 2 * len(net.nodes) and not net.messages(Chunk)

    waiting, judged = net.all["text"][1], new["text"][-1]
    assert "carried customers' rows" in describe_round(waiting) and not result_table(waiting)
    assert "24 rows of pooled checks; paid 600,000 of 600,000" in describe_round(judged)
    assert "Nothing is paid yet" in explain(waiting, waiting.nodes[0], None)[0].how

    assert new["later"][0].round == 10  # round 9 still waits for its labels

    [lone] = new["one_check"]
    assert "labels are equal" in lone.void and explain(lone, lone.nodes[0], None)[0].step == "Void round"


def test_checks_are_judged_as_they_were_asked_though_their_task_has_changed_or_gone(upgrade, tmp_path):
    changes = {"classification": {"classes": [2, 1, 0]}, "quantiles": {"quantiles": [0.2, 0.8]}}
    tasks = [task for task in story.tasks_with_customers(**changes) if task["name"] in changes]
    _, new = upgrade(tasks)
    assert new.keys() == {task["name"] for task in TASKS}
    for name in ("classification", "quantiles", "own_loss", "multilabel"):
        [last] = new[name]
        assert last.rows == 16 and last.reward == paid(last) == 400_000, name
    assert new["own_loss"][0].loss is None and list(new["classification"][0].nodes[0].classes) == ["0", "1"]


def test_an_edited_loss_judges_the_checks(upgrade, tmp_path):
    shutil.copy(tmp_path / "coordinator/costs.py", tmp_path / "old.py")
    (tmp_path / "coordinator/costs.py").write_text(story.LOSS.replace("1 +", "2 +"))
    net, new = upgrade(TASKS, losses=("old.py:cost", "coordinator/costs.py:cost"))
    assert new["own_loss"][0].loss not in (None, net.all["own_loss"][0].loss)


def test_pruning_leaves_no_judged_check(upgrade):
    net, _ = upgrade(TASKS, {"keep_answers": 1})
    assert net.pool_parts == 1


def test_an_audit_from_the_middle_really_uses_the_pool(upgrade, meritnet):
    _, new = upgrade(TASKS)
    start = min(result.sequence for results in new.values() for result in results)
    with zipfile.ZipFile(f"{start}.zip") as whole, zipfile.ZipFile("less.zip", "w") as less:
        for name in set(whole.namelist()) - {"before/text/checks"}:
            less.writestr(name, whole.read(name))
    assert "checks.waiting" in meritnet("audit", "less.zip").err


def test_todays_rules_have_no_pool():
    with pytest.raises(ValueError, match="has no pool_rows"):
        class_rules(pool_rows=8)
