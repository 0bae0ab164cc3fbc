"""Routes of several stages, the budget, and the fees."""

import logging

import numpy as np
import pytest

from meritnet.coordinator.audit.statement import owed, used
from meritnet.coordinator.scoring.kinds import KINDS
from meritnet.coordinator.serving.budget import Budget, Funds
from meritnet.coordinator.tasks.summary import summarise_task
from meritnet.protocol.crypto.identity import Identity
from tests.support.data import perfect, write_csv, wrong_on
from tests.support.requests import rows

NO_CHECKS = {"check_share": 0, "reward": 0}


def rows_of(node):
    return sum(map(len, node.jobs))


def fees(net):
    """Once they are all published."""
    net.run_for(70)
    return {one.name: one.payout for one in owed(net.ledger, range(1, net.ledger.results.latest() + 1), None)}


def test_doubtful_rows_go_on_and_buy_a_better_answer_than_one_vendor_at_that_price(market):
    net = market(budget_per_row=10, **NO_CHECKS)
    right, cost = net.ask(3000, 100)
    assert (
        net.plan[0] == ["small"] and rows_of(net.nodes["small"]) == 3000 > 2 * rows_of(net.nodes["large"]) > 0
    )
    assert right.mean() > np.mean(net.vendors.answers["medium"] == net.vendors.labels) + 0.02
    assert 5 < cost.mean() <= 10 and cost.min() == 1


def test_fees_bills_and_costs_agree_and_a_repeat_costs_nothing(market):
    net = market(check_share=0.1, reward=0)
    _, cost = net.ask(300)
    again = [net.asker.ask(x=np.arange(2000, 2010), salt=b"same").answer for _ in range(2)]
    paid, of_checks = fees(net), 0
    for name, node in net.nodes.items():
        assert paid.get(name, 0) == net.vendors.prices[name] * rows_of(node)
        of_checks += net.vendors.prices[name] * sum(int((job["x"] < 1800).sum()) for job in node.jobs)
    [bill] = used(net.ledger, None, None)
    assert again[0] == again[1] and of_checks
    assert bill.cost == cost.sum() + sum(again[0].cost) == sum(paid.values()) - of_checks
    net.audit()


def test_a_credit_takes_back_the_cost_but_not_the_fee(market):
    net = market(**NO_CHECKS)
    request = net.asker.ask(x=np.arange(2000, 2010))
    net.asker.report_undelivered(request)
    assert sum(fees(net).values()) == sum(request.answer.cost) > 0
    assert [(one.rows, one.cost) for one in used(net.ledger, None, None)] == [(0, 0)]


@pytest.mark.parametrize("at_once", [4, 250])
def test_the_budget_holds_when_the_rows_turn_harder_and_goes_to_the_least_sure(market, at_once):
    net = market(budget_per_row=5, **NO_CHECKS)
    order = 1800 + np.argsort(net.vendors.confidence["small"][1800:])
    net.ask(500, 250, order[-1000:])
    _, cost = net.ask(1000, at_once, order[:1200])
    assert 4.5 < cost.mean() <= 5 * 1.02 and net.counts.held_back > 100
    went_on = np.concatenate([job["x"] for name in net.plan[1] for job in net.nodes[name].jobs])
    assert np.isin(went_on, order[:600]).mean() > 0.8


def test_a_batch_cannot_spend_the_savings_that_another_has_set_aside():
    budget = Budget(per_row=1, dearest=30, savings=30)
    first, second = Funds.of(budget, 1), Funds.of(budget, 1)
    assert first.affordable(np.zeros(1), 30).tolist() == [0]
    first.set_aside(30)
    assert second.affordable(np.zeros(1), 30).tolist() == []
    first.close(answered=1)  # the node has failed, and so earns nothing
    assert second.affordable(np.zeros(1), 30).tolist() == [0]


def test_with_no_budget_no_fee_is_owed(market, caplog):
    caplog.set_level(logging.INFO)
    net = market({"free": 0, "large": 1}, budget_per_row=0, reward=0)
    net.ask(200)
    assert not net.nodes["large"].jobs and fees(net) == {}
    assert "it has a price, and the task has no budget for fees" in caplog.text
    net.publish(net.nodes["free"].session.leave())
    net.run_for(1)
    assert "cost more than its budget_per_row" in net.asker.ask(x=[2000]).refusal


def test_a_dearer_price_stops_a_nodes_jobs_at_once_and_applies_from_the_next_route(market):
    net = market({"small": 0, "large": 10}, budget_per_row=8, **NO_CHECKS)
    net.ask(100)
    before, net.job_delay = rows_of(net.nodes["large"]), lambda job: 3
    net.join("large", 11)
    net.run_for(2.5)
    assert not net.ask(100)[1].any()
    net.run_for(20)
    assert set(net.ask(100)[1]) == {0, 11}
    assert fees(net) == {"large": 10 * before + 11 * rows_of(net.nodes["large"])}


def test_a_lower_budget_holds_before_the_next_route_is_ready(market):
    net = market({"small": 1, "large": 10}, budget_per_row=50, **NO_CHECKS)
    net.ask(100)
    net.job_delay = lambda job: 100
    net.reload(net.task | {"budget_per_row": 2})
    net.run_for(1)
    assert net.ask(1000, 50)[1].mean() <= 2 * 1.02


@pytest.mark.parametrize("stage", [0, 1])
def test_a_frozen_node_is_routed_around_at_once_and_earns_nothing(market, stage):
    net = market(**NO_CHECKS)
    net.ask(100)
    [name], started = net.plan[stage], net.now
    before, net.nodes[name].delay, net.job_delay = rows_of(net.nodes[name]), 10**4, lambda job: 100
    right, cost = net.ask(500)
    assert net.now - started < 3 and right.mean() > 0.7 and cost.min() > 0 and cost.mean() <= 12.5
    net.job_delay = lambda job: 0
    net.run_for(200)
    assert fees(net)[name] == before * net.vendors.prices[name]


def test_rows_that_wait_for_a_later_stage_share_one_job(market):
    net = market({"small": 0, "large": 10}, **NO_CHECKS)
    net.ask(100)
    large, hard = net.nodes["large"], 1800 + np.argsort(net.vendors.confidence["small"][1800:])[:20]
    large.delay, large.jobs, requests = 0.4, [], []
    for x in hard:
        requests.append(net.asker.send(x=[x]))
        net.run_for(0.015)
    net.run_until_done(*requests)
    assert list(map(len, large.jobs)) == [1, 19] and [one.answer.cost for one in requests] == [[10]] * 20


def test_rows_that_a_full_node_has_no_room_for_go_to_a_spare(ready):
    net, requests = ready({"best": perfect, "spare": wrong_on(5)}, **NO_CHECKS), []
    full, serve, customer = net.nodes[0], net.nodes[0]._serve, net.customer()
    full._serve = lambda held, batch: net.later(0.05 * len(batch), lambda: serve(held, batch))
    customer.ask(x=rows(10))
    for place in range(400):  # twice what it can do
        requests.append(customer.send(x=rows(1, place)))
        net.run_for(0.025)
    net.run_until_done(*requests)
    assert all(one.answer for one in requests) and 180 < rows_of(full) < 300


def test_a_restart_serves_along_the_stored_route_without_a_search(market, monkeypatch):
    net = market(**NO_CHECKS)
    before = net.asker.ask(x=np.arange(2000, 2200)).answer
    monkeypatch.setattr("meritnet.coordinator.serving.route.choose_plan", None)
    net.restart()
    after = net.asker.ask(x=np.arange(2000, 2200)).answer
    assert (after.answers, after.cost) == (before.answers, before.cost)


def test_a_check_says_the_most_that_a_day_can_cost_and_dear_checks_keep_to_it(market):
    net = market(
        {"small": 0, "large": 100}, budget_per_row=2, checks_per_day=100, rows_per_day=5000, reward=0
    )
    facts = summarise_task(net.coordinator.tasks["t"].sampler).facts
    assert (
        "fees for customers' rows come to at most 10,000 a day, and those for checks to at most 2,000"
        in facts
    )
    assert net.plan == [["small"], ["large"]] and net.counts.checks_left == 20


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_is_routed_by_price_and_watched(of_kind, tmp_path, name):
    key, kind, random, errors = (
        Identity(),
        KINDS[name],
        np.random.default_rng(0),
        {"cheap": 0.15, "dear": 0.02},
    )
    write_csv(tmp_path / "customers.csv", ["id"], [[key.id]])
    net, broken = of_kind(name, 700, customers="customers.csv", budget_per_row=15, rows=400, min_nodes=2), []

    def model(own):
        def predict(batch):
            x = random.integers(1000, size=len(batch)) if own in broken else batch["x"]
            return kind.example_answer(x, errors[own], random)

        return predict

    nodes = {own: net.node(own, model(own), price=price) for own, price in (("cheap", 1), ("dear", 10))}
    net.run_rounds(1)
    customer = net.customer(key)
    cost = customer.ask(x=rows(200)).answer.cost
    assert 5 < np.mean(cost) <= 15
    broken.append("dear")
    for start in range(0, 2000, 50):
        if suspended := net.ledger.routes.suspended("t"):
            break
        customer.ask(x=rows(50, start))
    assert list(suspended) == [nodes["dear"].id] and set(customer.ask(x=rows(50)).answer.cost) == {1}


def test_requests_that_expire_save_no_budget_for_others(market):
    net = market({"small": 0, "large": 10}, budget_per_row=4, **NO_CHECKS)
    order, net.nodes["small"].delay = 1800 + np.argsort(net.vendors.confidence["small"][1800:]), 0.1
    for _ in range(3):
        net.asker.send(x=order[-1:])  # while the node is busy with this, the next two come to share a job
        net.asker.send(x=order[-15:], wait=0.2)
        net.asker.send(x=order[-1:])
        net.run_for(1)
        net.asker.ask(x=order[:5])
    [bill] = used(net.ledger, None, None)
    assert bill.rows == 21 and 0 < bill.cost <= 4 * 21
