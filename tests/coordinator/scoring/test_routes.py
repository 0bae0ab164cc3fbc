"""Choosing a route within a budget, and following it on rows that did not choose it."""

from dataclasses import replace

import numpy as np
import pytest

from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.routes import Plan, PlannedStage
from meritnet.coordinator.scoring.joint.following import follow
from meritnet.coordinator.scoring.joint.labelled import LabelledRound, read_answers
from meritnet.coordinator.scoring.joint.routes import Planner, choose_plan
from meritnet.coordinator.scoring.joint.stages import StageFits
from meritnet.coordinator.scoring.kinds import KINDS, kind_of
from tests.coordinator.scoring.test_joint_answer import CLASSES, example_field, knowing
from tests.support.scoring import number_rules, submissions_of, with_gaps

PRICES = {"dear": 10, "cheap": 1}


def fit_stages(rules, plan, rounds):
    return StageFits(rules, [node for stage in plan.stages for node in stage.nodes], rounds).stages(plan)


class Field:
    """The first half of the rows has labels."""

    def __init__(self, rules, labels, answers, confidence=None):
        self.rules, self.kind, self.nodes, self.half = rules, kind_of(rules), list(answers), len(labels) // 2
        self.given, self.all_labels = submissions_of(answers), labels
        self.given |= {
            name: replace(self.given[name], confidence=own) for name, own in (confidence or {}).items()
        }
        self.rounds, self.labels = [self.round(slice(self.half))], labels[self.half :]
        self.answers = read_answers(self.kind, len(labels), self.given, self.nodes, slice(self.half, None))

    def round(self, rows, absent=()):
        known = self.kind.labels.blank(len(self.all_labels))
        known[rows] = self.all_labels[rows]
        given = {node: one for node, one in self.given.items() if node not in absent}
        return LabelledRound.unjudged(self.rules, Truth(known), given)

    def plan(self, prices, budget):
        return choose_plan(self.rules, prices, budget, self.rounds)

    def follow(self, plan, prices, budget=np.inf):
        return follow(fit_stages(self.rules, plan, self.rounds), prices, budget, self.nodes, self.answers)

    def loss(self, answers):
        return self.kind.metrics.row_losses(answers, self.labels).mean()


def asked(plan):
    return [stage.nodes for stage in plan.stages]


def two_vendors(rows=3000, tells=True, gaps=0.0, seed=0):
    """The cheap one guesses on a quarter of the rows, and may say so."""
    random = np.random.default_rng(seed)
    labels, is_hard = random.integers(3, size=rows), random.random(rows) < 0.25
    cheap = with_gaps(np.where(is_hard, random.permutation(labels), labels), random.random(rows) < gaps)
    confidence = {"cheap": random.normal(0, 0.15, rows) - is_hard} if tells else {}
    return Field(CLASSES, labels, {"dear": knowing(random, labels, 0.95), "cheap": cheap}, confidence)


def test_a_cheap_node_goes_first_and_the_dear_one_gets_only_its_doubtful_rows():
    field = two_vendors()
    plan = field.plan(PRICES, 8)
    joint, costs, _ = field.follow(plan, PRICES)
    assert asked(plan) == [["cheap"], ["dear"]]
    assert plan.cost == pytest.approx(1 + 10 * plan.stages[1].share) and 3 < plan.cost < 4.5
    assert costs.mean() == pytest.approx(plan.cost, rel=0.1)
    assert field.loss(joint.vote.answers) < field.loss(field.answers.values[0]) / 2


def test_the_confidence_is_true_for_the_rows_that_stop_at_each_stage():
    def too_sure(field):
        joint, _, stops = field.follow(field.plan(PRICES, 3), PRICES)
        above = joint.uncertainty["confidence"] - (joint.vote.answers == field.labels)
        return np.bincount(stops, above) / np.bincount(stops)

    each = [too_sure(two_vendors(6000, seed=seed)) for seed in range(4)]
    assert np.mean(each, axis=0) == pytest.approx([0, 0], abs=0.015)


def test_the_cost_holds_although_the_first_node_is_equally_sure_of_all_rows():
    field = two_vendors(tells=False)
    plan = field.plan(PRICES, 5)
    assert 4 < plan.cost <= 5
    assert field.follow(plan, PRICES).costs.mean() == pytest.approx(plan.cost, rel=0.1)
    first = fit_stages(CLASSES, plan, field.rounds)[0]
    assert len(first.doubts) == 16 and list(first.doubts) == sorted(set(first.doubts))


def test_a_gap_costs_nothing_and_goes_on():
    field = two_vendors(gaps=0.2)
    plan = field.plan(PRICES, 4)
    joint, costs, _ = field.follow(plan, PRICES)
    assert joint.answered.all() and set(costs[~field.answers.answered[1]]) == {10}
    assert plan.cost == pytest.approx(0.8 + 10 * plan.stages[1].share, abs=0.03)


def test_the_least_sure_rows_go_on_as_far_as_the_money_reaches():
    field = two_vendors()
    _, costs, stops = field.follow(field.plan(PRICES, 8), PRICES, budget=2)
    assert 1.99 < costs.mean() <= 2
    assert field.answers.confidence[1, stops == 1].max() < -0.5


def test_the_first_stage_is_within_the_budget_and_no_budget_buys_only_free_nodes():
    field = two_vendors(600)
    assert field.plan(PRICES, 0.99) is None and field.plan(PRICES, 0) is None
    assert asked(field.plan(PRICES, 1)) == [["cheap"]]
    only_free = Plan(stages=[PlannedStage(nodes=["cheap"], share=1)], cost=0)
    assert field.plan({"dear": 1, "cheap": 0}, 0) == only_free
    assert len(field.plan({"dear": 0, "cheap": 0}, 5).stages) == 1


def test_of_equal_nodes_the_cheaper_is_asked_alone():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=1000)
    answers = dict.fromkeys(PRICES, knowing(random, labels, 0.8))
    assert asked(Field(CLASSES, labels, answers).plan(PRICES, 100)) == [["cheap"]]


@pytest.mark.parametrize("labelled", [0, 10])
def test_with_few_labels_the_best_nodes_within_the_budget_are_asked(labelled):
    field = two_vendors(100)
    field.rounds = [field.round(slice(labelled))] if labelled else []
    for budget, nodes in ((10, ["dear"]), (9, ["cheap"])):
        plan = field.plan(PRICES, budget)
        assert asked(plan) == [nodes] and field.follow(plan, PRICES).joint.answered.all()


def test_a_stored_plan_is_fitted_also_without_labels_and_with_a_stage_that_no_row_reaches():
    field = two_vendors(600)
    for rounds, share in (([], 0.3), (field.rounds, 0)):
        stages = [PlannedStage(nodes=["cheap"], share=1), PlannedStage(nodes=["dear"], share=share)]
        first, last = fit_stages(CLASSES, Plan(stages=stages, cost=1), rounds)
        assert first.threshold == -np.inf and sorted(last.panel.nodes) == ["cheap", "dear"]


def test_a_newcomer_is_judged_on_the_rows_that_it_was_asked():
    field = two_vendors()
    field.rounds = [field.round(slice(400)), field.round(slice(400, 1500), absent=["cheap"])]
    plan = field.plan(PRICES, 5)
    assert asked(plan) == [["cheap"], ["dear"]] and 0.2 < plan.stages[1].share < 0.4
    assert field.follow(plan, PRICES).costs.mean() == pytest.approx(plan.cost, rel=0.15)


def test_numbers_go_on_by_the_nodes_own_confidence():
    random = np.random.default_rng(0)
    labels, spread = random.normal(0, 10, 2000), np.where(random.random(2000) < 0.2, 3, 0.1)
    answers = {"dear": random.normal(labels, 0.2), "cheap": random.normal(labels, spread)}
    field = Field(number_rules(), labels, answers, {"cheap": random.normal(-spread, 0.1)})
    joint, _, stops = field.follow(field.plan(PRICES, 4), PRICES)
    assert field.loss(joint.vote.answers) < 1.5 * field.loss(field.answers.values[0])
    holds = (joint.uncertainty["lower"] <= field.labels) & (field.labels <= joint.uncertainty["upper"])
    assert np.bincount(stops, holds) / np.bincount(stops) == pytest.approx([0.9, 0.9], abs=0.06)


@pytest.mark.parametrize("name", KINDS)
def test_more_money_buys_a_better_answer_for_every_kind(name):
    field, prices = Field(*example_field(name, 600, errors=(0.01, 0.25))), {"n0": 10, "n1": 1}
    planner, losses = Planner(field.rules, prices, field.rounds), []
    for budget in (1, 6, 11):
        plan = planner.plan(budget)
        joint, costs, _ = field.follow(plan, prices)
        assert plan.cost <= budget and costs.mean() == pytest.approx(plan.cost, rel=0.2)
        losses.append(field.loss(joint.vote.answers))
    assert losses[0] > losses[1] > losses[2]


def test_among_many_nodes_the_search_finds_the_bargains():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=1200)
    offers = {f"dear{n}": (0.8, 20 + n) for n in range(3)} | {f"poor{n}": (0.1, 2) for n in range(4)}
    offers |= {f"bargain{n}": (0.7, 1) for n in range(4)}
    field = Field(CLASSES, labels, {node: knowing(random, labels, own[0]) for node, own in offers.items()})
    prices = {node: own[1] for node, own in offers.items()}
    plan = field.plan(prices, 6)
    assert plan.cost <= 6 and all(node.startswith("bargain") for node in plan.stages[0].nodes)
    assert field.loss(field.follow(plan, prices).joint.vote.answers) < field.loss(field.answers.values[0]) / 2
