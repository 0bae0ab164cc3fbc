"""Broken and silent nodes, and tasks that run out of rows."""

import itertools

import pytest

from meritnet.coordinator.runtime.setup import prepare_change
from meritnet.coordinator.web.prometheus import render_metrics
from meritnet.protocol.wire import messages as m
from tests.support.data import MEMBERS, by_name, perfect, write_csv, write_members, write_task

NEVER = 10**6
LATE_LABELS = {"id": "x", "drop": [], "classes": [0, 1], "labels_file": "labels.csv"}


def broken(batch):
    return 1 / 0


def opened(net):
    return net.coordinator.tasks["t"].schedule.latest


def shown(net):
    snapshot = net.snapshot()
    return " ".join(snapshot.tasks[0].warnings), render_metrics(snapshot, True).decode()


def warnings_in(caplog):
    return "\n".join(record.getMessage() for record in caplog.records if record.levelname == "WARNING")


@pytest.mark.parametrize("task", [{}, LATE_LABELS], ids=["labelled", "labels come later"])
@pytest.mark.parametrize(
    ("model", "cause"),
    [(broken, "raised ZeroDivisionError"), (lambda batch: ["cat"] * len(batch), "one of the task's classes")],
)
def test_three_rounds_without_a_valid_answer_pause_the_task(network, caplog, task, model, cause):
    net = network(**task)
    net.node("a", model)
    for seconds, rounds in ((100, 3), (100, 4), (100, 4), (100, 5)):
        net.run_for(seconds)
        assert opened(net) == rounds
    page, metrics = shown(net)
    assert "3 rounds in a row had no valid answer (node a: " in warnings_in(caplog) and cause in page
    assert 'meritnet_task_blocked{reason="no_valid_answers",task="t"} 1' in metrics
    assert cause in net.messages(m.Status)[-1].tasks["t"].ended


@pytest.mark.parametrize("same_key", [False, True], ids=["new", "mended"])
def test_a_new_or_restarted_node_gets_a_round_at_once(network, same_key):
    net = network(max_rounds=9)
    old = net.node("a", broken)
    net.run_for(30)
    if same_key:
        net.remove(old)  # killed, so it says no goodbye
    net.node("b", perfect, identity=old.identity if same_key else None)
    net.run_for(5)
    assert opened(net) == 9 and shown(net)[0] == ""


def rounds_that_waited(net, count):
    waited = []
    for _ in range(count):
        before = net.now
        [result] = net.run_rounds(1)
        waited += [result["round"]] * (net.now - before > 5)
    return waited


def test_a_silent_key_is_waited_for_ever_less_often(network):
    net = network(rows=20)
    net.node("quick", perfect)
    net.node("silent", perfect, delay=NEVER)
    assert rounds_that_waited(net, 70) == [1, 2, 4, 8, 16, 32, 48, 64]


def test_a_slow_node_is_back_for_good_after_one_timely_answer(network):
    net = network(rows=20)
    net.node("quick", perfect)
    slow = net.node("slow", perfect, delay=11)
    net.run_rounds(5)
    slow.delay = 7
    statuses = [by_name(result)["slow"]["status"] for result in net.run_rounds(8)]
    assert statuses == ["absent"] * 2 + ["scored"] * 6


def test_a_member_that_comes_online_is_waited_for_at_once(network, tmp_path):
    keys = write_members(tmp_path, stakes=[1, 1])
    net = network(folder=tmp_path, rows=20, interval=3, settings=MEMBERS)
    net.node("quick", perfect, identity=keys[0])
    net.run_rounds(17)
    net.node("slow", perfect, delay=7, identity=keys[1])
    assert by_name(net.run_rounds(2)[-1])["slow"]["status"] == "scored"


@pytest.mark.parametrize(
    ("task", "reason", "words"),
    [
        ({"rows": 200}, "no_rows", "too few fresh rows"),
        (
            {"rows": 500, "classes": [0, 1], "private_scores": {"epsilon": 5.0, "nodes": 2, "rounds": 2}},
            "no_budget",
            "privacy budget",
        ),
        (
            {"rows": 100, "consensus_file": "answers.csv", "data": "work.csv"},
            "no_labelled_rows",
            "more labelled rows",
        ),
    ],
)
def test_a_task_that_cannot_go_on_says_so_beforehand_and_then(network, tmp_path, caplog, task, reason, words):
    write_csv(tmp_path / "work.csv", ["x", "y", "z"], [(x, x % 2 if x < 400 else "", 0) for x in range(3000)])
    net = network(folder=tmp_path, interval=10, **task)
    net.node("a", perfect)
    net.run_rounds(1)
    assert not shown(net)[0] and not warnings_in(caplog)
    net.run_until(lambda: shown(net)[0])
    page, metrics = shown(net)
    announced = opened(net)
    assert "only 3 more rounds" in page and "only 3 more rounds" in warnings_in(caplog)
    assert 'meritnet_rounds_left{task="t"} 3' in metrics and f'{reason}",task="t"}} 0' in metrics
    net.run_for(100)
    page, metrics = shown(net)
    assert opened(net) == announced + 3 and words in page and words in warnings_in(caplog)
    assert f'meritnet_task_blocked{{reason="{reason}",task="t"}} 1' in metrics


def test_a_task_that_ends_as_planned_warns_of_nothing(network, caplog):
    net = network(rows=500, max_rounds=4)
    net.node("a", perfect)
    net.run_for(20)
    assert len(net.results) == 4 and not shown(net)[0] and not warnings_in(caplog)


def test_rounds_that_open_while_changed_data_is_prepared_keep_their_rows_used(network, monkeypatch):
    net = network()
    node = net.node("a", perfect)
    net.run_rounds(5)
    write_task(net.folder / "data.csv", 2500)
    [sampler] = prepare_change(net.setup, net.setup.loaders["t"].refresh(), net.ledger)
    net.run_rounds(2)
    read, draws = [], net.ledger.rounds.draws
    monkeypatch.setattr(
        net.ledger.rounds, "draws", lambda *given: (read.append(one) or one for one in draws(*given))
    )
    net.coordinator.configure(net.setup.with_samplers([sampler]), [sampler], net.moment, {})
    net.run_for(20)
    assert len(read) <= 3, "the round thread has read the whole history"
    assert sorted(itertools.chain(*(batch["x"].tolist() for batch in node.batches))) == list(range(2500))
