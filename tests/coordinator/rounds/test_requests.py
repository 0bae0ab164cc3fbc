"""Customers' requests, on the simulated network."""

import re

import numpy as np
import pytest

from meritnet.coordinator.domain.requests import day_of
from meritnet.coordinator.scoring.kinds import KINDS, kind_of
from meritnet.node.batch import Batch
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.wire.encoding import pack
from meritnet.protocol.wire.messages import Chunk
from tests.support.data import by_name, perfect, write_config, write_csv, write_task, wrong_on
from tests.support.requests import ASKED, OPEN, billed, noisy, rows, spent, warmed_up


@pytest.fixture
def ready(network):
    return lambda models=None, folder=None, **task: warmed_up(network(OPEN | task, folder=folder), models)


def raising_on(x, model=perfect):
    return lambda batch: 1 / 0 if x in batch["x"] else model(batch)


def test_a_request_is_answered_in_order_at_once_whatever_the_interval(ready):
    net = ready({"a": perfect, "b": wrong_on(3)})
    customer = net.customer()
    customer.ask(x=rows(1))
    net.run_for(3)
    started, request = net.now, customer.ask(x=(xs := np.random.default_rng(0).permutation(rows(15))))
    assert request.answer.answers == (xs % 2).tolist() and net.now - started < 0.1
    assert billed(net) == {customer.id: 16}


def test_its_rows_and_its_answer_are_sealed_on_their_own_way(ready):
    net = ready(label="z", drop=["y"])
    answer = net.customer().ask(x=rows(5)).answer
    on_the_way = b"".join(packet.payload for packet in net.sent if "/reader" in packet.topic)
    assert rows(5).tobytes() not in on_the_way and pack(answer.answers) not in b"".join(
        p.payload for p in net.sent
    )


@pytest.mark.parametrize(("sizes", "checks"), [([1] * 7, 7), ([15] * 6, 24), ([80] * 5, 100)])
def test_requests_cost_rows_and_reward_in_proportion(ready, sizes, checks):
    net = ready()
    customer = net.customer()
    for size in sizes:
        customer.ask(x=rows(size))
    net.run_for(3)
    assert spent(net) == 100 + checks
    assert sum(result["reward"] for result in net.results[1:]) == checks // 100 * 10**6


def test_requests_that_wait_together_share_a_round_in_which_nothing_marks_their_rows(ready):
    net = ready()
    for node in net.nodes:
        node.delay = 1
    customer = net.customer()
    requests = [customer.send(x=rows(20, 20 * n).astype(np.int32)) for n in range(4)]
    net.run_until_done(*requests)
    assert [request.answer.round for request in requests] == [2, 3, 3, 3]
    ordinary, _, shared = net.nodes[0].batches
    is_check = shared["x"] < ASKED
    assert (len(shared), is_check.sum(), shared["x"].dtype) == (75, 15, ordinary["x"].dtype)
    assert (
        np.count_nonzero(np.diff(is_check)) > 10 and len({one.partition("-")[0] for one in shared.ids}) == 1
    )


def test_ordinary_rounds_still_get_their_turn(ready):
    net = ready(interval=0)
    customer = net.customer()
    requests = [customer.send(x=rows(80, n)) for n in range(4)]
    net.run_until_done(*requests)
    assert np.diff([request.answer.round for request in requests]).tolist() == [2, 2, 2]


def test_requests_do_not_move_the_next_ordinary_round_even_over_a_restart(ready):
    net = ready(interval=100)
    net.run_for(50)
    net.customer().ask(x=rows(3))
    net.restart()
    net.run_until(lambda: len(net.results) == 3)
    assert "checks" not in net.results[2] and 100 < net.now < 105


def test_the_answer_leaves_when_the_voters_are_in_and_the_others_get_a_moment(ready):
    net = ready({"voter": perfect, "soon": wrong_on(3), "late": wrong_on(4)})
    net.nodes[1].delay, net.nodes[2].delay = 0.5, 5
    customer = net.customer()
    net.run_for(4)
    started = net.now
    customer.ask(x=rows(4))
    assert net.now - started < 0.1
    [result] = net.run_rounds(1)
    assert sorted(by_name(result)) == ["soon", "voter"] and net.now - started < 3


def test_a_round_of_requests_publishes_no_metrics_and_changes_no_standing(ready):
    net = ready()
    before, customer = net.coordinator.tasks["t"].standings, net.customer()
    net.remove(net.nodes[2])
    net.run_for(10)
    for _ in range(60):
        customer.ask(x=rows(1))
    assert net.coordinator.tasks["t"].standings == before
    result = net.results[-1]
    assert (result["reward"], result["checks"]["rows"], result["checks"]["needed"]) == (0, 1, 100)
    assert {(line["metrics"], line["payout"]) for line in result["nodes"]} == {(None, 0)} and result["void"]


def test_pooled_checks_are_judged_as_one_round_and_a_missed_one_is_the_blind_answer(ready):
    net = ready({"steady": noisy(1), "picky": raising_on(ASKED + 1000, noisy(2))})
    customer = net.customer()
    for number in range(6):
        assert customer.ask(x=rows(72, 1000 * number)).answer
        if number == 3:
            net.run_for(3)
            net.restart()
    net.run_for(3)
    result = net.results[-1]
    assert (result["rows"], result["reward"], result["checks"]["waiting"]) == (100, 10**6, 8)
    asked = [{"x": batch["x"][batch["x"] < ASKED]} for batch in net.nodes[0].batches[1:]]
    xs = np.concatenate([batch["x"] for batch in asked])[:100]
    batch, lines = Batch({"x": xs}, ids=[], task="t", kind="classification"), by_name(result)
    picky = noisy(2)(batch)
    picky[18:36] = np.bincount(xs % 2).argmax()
    assert lines["steady"]["metrics"]["accuracy"] == np.mean(noisy(1)(batch) == xs % 2)
    assert lines["picky"]["metrics"]["accuracy"] == np.mean(picky == xs % 2)
    assert "no answer to 18 of 100 checks" in lines["picky"]["reason"]


def test_copies_cannot_hide_by_missing_different_checks(ready):
    models = {f"copy {n}": raising_on(ASKED + 1000 * n, noisy(1, 0.2)) for n in range(2)}
    net, names = ready({"other": perfect}), list(models)
    for name in names:
        net.node(name, models[name])
    net.run_for(3)
    customer = net.customer()
    for number in range(10):
        customer.ask(x=rows(80, 1000 * (number % 5)))
    net.run_for(3)
    first, second = (by_name(net.results[-1])[name] for name in names)
    assert first["group"] == second["group"] is not None


def test_a_change_of_the_classes_discards_the_pool_and_says_so(ready):
    net = ready()
    customer = net.customer()
    customer.ask(x=rows(40))
    net.run_for(3)
    net.restart(OPEN | {"classes": [2, 1, 0]})
    assert customer.ask(x=rows(4)).answer.answers == [0, 1, 0, 1]
    net.run_for(3)
    assert net.results[-1]["checks"] == {"rows": 1, "waiting": 1, "needed": 100, "discarded": 10}


def test_rows_that_make_rivals_raise_harm_no_other_request_and_cause_no_back_off(ready):
    poison = ASKED + 500
    net = ready({"rival": raising_on(poison), "own": wrong_on(6)})
    for node in net.nodes:
        node.delay = 0.2
    saboteur, victim = net.customer(), net.customer()
    saboteur.send(x=rows(1))
    bad, good = saboteur.send(x=[poison]), victim.send(x=rows(30))
    net.run_until_done(bad, good)
    assert good.answer.answers == (rows(30) % 2).tolist() and good.answer.round == 5
    net.nodes[1].model = raising_on(poison)
    for _ in range(5):
        assert "node rival: the model raised ZeroDivisionError" in saboteur.ask(x=[poison]).refusal
    task = net.coordinator.tasks["t"]
    assert (task.backoff.empty_rounds, task.pause) == (0, None) and victim.ask(x=rows(2)).answer
    net.restart()
    assert net.coordinator.tasks["t"].backoff.empty_rounds == 0
    assert billed(net) == {saboteur.id: 2, victim.id: 32}


def test_a_voter_that_has_gone_is_not_awaited_to_the_deadline(ready):
    net = ready(deadline=300)
    customer = net.customer()
    net.remove(net.nodes[0])
    started = net.now
    assert customer.ask(x=rows(4)).answer and net.now - started < 12


def test_a_repeat_gets_the_same_answer_and_is_counted_once(ready):
    net = ready()
    customer = net.customer()
    first = customer.ask(salt=b"1", x=rows(8))
    net.run_for(3)
    net.remove(customer)
    net.restart()
    assert net.customer(customer.identity).ask(salt=b"1", x=rows(8)).answer == first.answer
    assert (billed(net), spent(net)) == ({customer.id: 8}, 102)


def test_a_failed_request_may_be_tried_again_but_not_by_a_replay(ready):
    net = ready({"a": raising_on(ASKED)})
    customer = net.customer()
    assert customer.ask(salt=b"1", x=rows(4)).refusal
    net.nodes[0].model = perfect
    net.publish([packet for packet in net.sent if packet.topic.endswith("/reader")])
    net.run_for(3)
    assert (billed(net), spent(net)) == ({}, 101)
    assert customer.ask(salt=b"1", x=rows(4)).answer and billed(net) == {customer.id: 4}


def test_a_replay_cannot_bring_back_a_request_that_was_refused(ready):
    net = ready(rows_per_day=5)
    assert net.customer().ask(x=rows(8)).refusal
    net.run_for(20)
    net.restart(OPEN)
    net.run_for(5)
    net.publish([packet for packet in net.sent if packet.topic.endswith("/reader")])
    net.run_for(5)
    assert spent(net) == 100


@pytest.mark.parametrize(
    ("task", "columns", "reason"),
    [
        ({"customers": None}, {"x": [1]}, "takes no customers"),
        ({}, {"w": [1]}, "lack the column x"),
        ({}, {"x": [1], "y": [1]}, "unknown column y"),
        ({}, {"x": ["one"]}, "row 1, column 'x': 'one' is not a number"),
        ({}, {"x": [1, 1.5]}, "row 2, column 'x': '1.5' is not a whole number"),
        ({}, {"x": [np.nan]}, "the value is missing"),
        ({}, {"x": [np.inf]}, "out of range"),
        ({}, {"x": [[1, 2]]}, "each row has the shape (2,)"),
        ({}, {"x": rows(81)}, "at most 80 rows and 8 MB"),
        ({"rows_per_day": 10}, {"x": [1], "more_rows": 10}, "11 rows would be over the quota of task t"),
        (
            {},
            {"x": [1], "more_rows": 8000},
            "too few labelled rows left to check the nodes: 1,900, of 2,001 needed",
        ),
        ({"max_rounds": 1}, {"x": [1]}, "opens no more rounds"),
    ],
)
def test_a_refusal_is_quick_names_its_cause_and_costs_nothing(ready, task, columns, reason):
    net = ready(**task)
    customer, started = net.customer(), net.now
    assert reason in customer.ask(**columns).refusal and net.now - started < 0.1
    assert (spent(net), net.ledger.requests.asked("t", day_of(net.moment.wall))) == (100, 0)


def test_without_voters_a_request_is_refused(network):
    net = network(OPEN)
    customer = net.customer()
    assert "no node has shown skill" in customer.ask(x=[1]).refusal
    net.remove(warmed_up(net, {"a": perfect}).nodes[0])
    net.run_for(10)
    assert "none of the nodes that have shown skill is online" in customer.ask(x=[1]).refusal


def test_quotas_are_by_customer_and_day_and_survive_a_restart(ready, tmp_path, meritnet):
    small, large = Identity(), Identity()
    write_csv(
        tmp_path / "c.csv", ["id", "account", "rows_per_day"], [(small.id, "=acme", 10), (large.id, "", "")]
    )
    task = {"customers": "c.csv", "rows_per_day": 50}
    net = ready(folder=tmp_path, **task)
    stranger, first, second = net.customer(), net.customer(small), net.customer(large)
    assert f"ask the operator to add its id, {stranger.id}" in stranger.ask(x=[1]).refusal
    assert first.ask(x=rows(8)).answer and second.ask(x=rows(40)).answer
    net.restart()
    assert "this customer's quota: 2 of 10 are left" in first.ask(x=rows(3)).refusal
    assert "for all its customers: 2 of 50 are left" in second.ask(x=rows(3)).refusal
    net.wall_offset += 86_400
    assert first.ask(x=rows(10)).answer

    write_config(tmp_path, OPEN | task)
    today = day_of(net.moment.wall)
    header, owed = "id,account,task,rows", f"{small.id},'=acme,t,"
    assert meritnet("usage", "meritnet.toml").out.split() == [header, f"{large.id},,t,40", f"{owed}18"]
    assert meritnet("usage", "meritnet.toml", "--until", today).out.split()[2] == f"{owed}8"
    assert meritnet("usage", "meritnet.toml", "--since", today, "--json").record["rows"] == 10


def test_check_prints_the_most_that_a_day_can_cost(meritnet, tmp_path):
    write_task(tmp_path / "data.csv")
    write_config(tmp_path, OPEN | {"rows_per_day": 1000})
    out = meritnet("coordinator", "meritnet.toml", "--check").out
    assert "at most 1,500 labelled rows and 15,000,000 of reward" in out and "in order to be paid" in out


@pytest.mark.parametrize(
    "keys",
    [
        {"close_early": False},
        {"classes": [0, 1], "private_scores": {"epsilon": 1.0}},
        {"time": "x"},
        {"rows": "all"},
        {"id": "z", "share_ids": True},
        {"id": "z", "labels_file": "later.csv"},
    ],
)
def test_settings_that_cannot_go_with_customers_are_refused(meritnet, tmp_path, keys):
    write_task(tmp_path / "data.csv")
    write_config(tmp_path, OPEN | keys)
    assert re.search(
        "`customers` cannot go with .*, since ", meritnet("coordinator", "meritnet.toml", "--check").err
    )


def test_large_rows_and_answers_travel_in_chunks_over_a_lossy_link(network, tmp_path):
    write_task(tmp_path / "data.csv", 12_000)
    task = OPEN | {"label": "z", "drop": ["y"], "rows": 5000, "deadline": 60}
    net = warmed_up(network(task, folder=tmp_path, settings={"max_packet": 16_384}), {"a": perfect})
    net.delays = lambda packet: (
        [0.01] * net.random.choice([0, 1, 1, 1, 2] if "/reader" in packet.topic else [1])
    )
    assert net.customer().ask(x=rows(4000)).answer.answers == (rows(4000) % 17 + 0.5).tolist()
    assert {chunk.resource.split("/")[0] for chunk in net.messages(Chunk)} >= {"request", "joint"}


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_answers_requests_and_judges_their_checks(network, tmp_path, name):
    kind, x = KINDS[name], np.arange(1000)
    np.savez(tmp_path / "data.npz", x=x, **(labels := kind.example_columns(x)))
    task = OPEN | {"data": "data.npz", "label": list(labels), "drop": [], "kind": name.removeprefix("multi_")}
    net = network(task | {"positive": 1 if name == "probability" else None}, folder=tmp_path)

    def model(seed):
        random = np.random.default_rng(seed)
        return lambda batch: kind.example_answer(batch["x"], 0.05, random)

    warmed_up(net, {"a": model(0), "b": model(1), "c": raising_on(ASKED, model(2))})
    customer = net.customer()
    answers = [customer.ask(x=rows(80, 80 * n)).answer for n in range(5)]
    net.run_for(3)
    form = kind_of(net.setup.tasks["t"].rules).form
    assert [column.name for column in answers[0].columns] == (
        form.column_names if form.type != "tags" else []
    )
    scores = {name: line["round_score"] for name, line in by_name(net.results[-1]).items()}
    assert min(scores["a"], scores["b"]) > scores["c"] > 0.4 and net.results[-1]["ensemble"]["score"] > 0.7
