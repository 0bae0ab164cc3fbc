"""Checks, and nodes that go bad."""

import logging

import numpy as np
import pytest

from meritnet.coordinator.domain.routes import NETWORK
from meritnet.coordinator.scoring.kinds import KINDS
from meritnet.coordinator.scoring.kinds.parts.voting import NodeAnswers
from meritnet.coordinator.serving.error_scale import ErrorScale
from meritnet.coordinator.serving.given import Given
from meritnet.coordinator.serving.signals import Cusum, Observed, find_signals
from meritnet.coordinator.serving.watch import FIRST_WAIT_SECONDS
from tests.support.data import by_name
from tests.support.vendors import Market, Vendors, always

FREE = {"small": 0, "medium": 0, "large": 0}


def checks_at(node):
    return [x for job in node.jobs for x in job["x"].tolist() if x < 1800]


def test_a_cusum_in_pieces_is_the_same_as_row_by_row():
    random, scores = np.random.default_rng(0), np.array([-0.4, 0.9])
    cusum, level, counts = Cusum(), 0.0, [0, 0]
    for _ in range(200):
        cusum.add(scores, cells := (random.random(random.integers(1, 9)) < 0.28).astype(np.intp))
        for cell in cells:
            level, counts[cell] = max(0.0, level + scores[cell]), counts[cell] + 1
            counts = counts if level > 1e-9 else [0, 0]
        assert cusum.level == pytest.approx(level) and (level < 1e-9 or cusum.counts.sum() >= sum(counts))


def test_routine_checks_keep_to_their_share_hide_in_jobs_of_the_usual_size_and_stay_on_the_route(market):
    net = market(FREE | {"dear": 100}, budget_per_row=0)
    net.ask(1000)
    first, on_route = net.nodes[net.plan[0][0]], {name for stage in net.plan for name in stage}
    assert 14 <= len(checks_at(first)) == net.counts.checks <= 20
    assert np.median([len(job) for job in first.jobs if job["x"].min() < 1800]) == 10
    assert not any(node.jobs for name, node in net.nodes.items() if name not in on_route)


def test_a_checked_row_is_never_used_again_even_after_a_restart(market):
    net = market(check_share=0.5, rows=300, checks_per_day=10_000)
    net.ask(600, 50)
    net.restart(net.task | {"interval": 0})
    net.ask(600, 50)
    net.run_until(lambda: net.coordinator.tasks["t"].shortage)
    small = net.nodes["small"]
    sent = [*checks_at(small), *(x for batch in small.batches for x in batch["x"].tolist())]
    assert len(checks_at(small)) > 200 and len(sent) == len(set(sent))
    assert 0 <= 1800 - 180 - len(sent) < 60  # a tenth is kept for bursts, and a round needs 60


def test_a_guesser_is_suspended_after_rounds_and_routine_checks_have_used_all_that_they_may(market):
    net = market(rows=600, interval=0, check_share=0.3, checks_per_day=10_000)
    net.run_until(lambda: net.coordinator.tasks["t"].shortage)
    net.ask(1000, 100)
    net.restart()
    net.run_for(10)
    assert "kept for checks" in net.coordinator.tasks["t"].shortage.text
    assert net.coordinator.tasks["t"].sampler.rows_for_checks() == 180
    name = net.plan[0][0]
    net.vendors.on_jobs[name] = net.guessing
    assert net.rows_until_suspended(2000) <= 1000 and net.suspended() == [name]


def test_the_log_and_the_metric_say_when_checks_have_no_row_left(market, caplog):
    net = market(rows=1620)
    source = net.coordinator.serving._tasks["t"]._checks
    sizes = [len(checks.labels) for checks in iter(lambda: source.draw(50), None)]
    assert sizes == [50, 50, 50, 30] and caplog.text.count("no labelled row is left for checks") == 1
    net.ask(10)
    assert net.counts.checks_left == 0
    net.restart()
    net.ask(10)
    assert net.counts.checks_left == 0


def test_routine_checks_are_spread_over_the_day_and_leave_half_for_bursts(market):
    net = market(check_share=0.2, checks_per_day=100)
    net.wall_offset, counts = -net.moment.wall % 86_400, []
    for _ in range(3):
        net.ask(400, 100)
        counts.append(len(net.ledger.routes.checked_keys("t")))
        net.wall_offset += 0.45 * 86_400
        net.restart()
    assert counts == [10, 32, 50]


@pytest.mark.parametrize("feedback", [True, False])
@pytest.mark.parametrize("prices", [FREE, {"small": 1, "medium": 10, "large": 30}], ids=["free", "priced"])
def test_a_node_that_guesses_only_on_jobs_is_suspended_and_the_log_says_why(market, caplog, prices, feedback):
    net = market(prices, check_share=0.001)
    name = net.plan[0][0]
    net.vendors.on_jobs[name] = net.guessing
    assert net.rows_until_suspended(2000, feedback=feedback) <= (300 if feedback else 1000)
    assert net.suspended() == [name] and net.counts.checks <= 200
    assert (
        f"node {name} ({net.nodes[name].id[:8]}" in caplog.text and "is suspended since 2027-" in caplog.text
    )
    assert "its answer was wrong on " in net.counts.suspended[net.nodes[name].id].evidence
    assert any(one.startswith(f"Node {name} (") for one in net.snapshot().tasks[0].warnings)
    net.nodes[name].jobs.clear()
    assert net.ask(200)[0].mean() > 0.8 and not net.nodes[name].jobs


@pytest.mark.parametrize("said", [0.0, 1.0, np.nan])
def test_a_node_that_fakes_its_confidence_is_suspended_and_the_next_stage_is_not(market, said):
    net = market(check_share=0.001)
    net.vendors.on_jobs["small"] = always(said)
    assert net.rows_until_suspended(1000) <= 300
    net.ask(300, 50)
    assert net.suspended() == ["small"]


@pytest.mark.parametrize("prices", [FREE, {"small": 1, "medium": 10, "large": 30}], ids=["free", "priced"])
def test_a_random_confidence_is_found_by_its_classes_though_it_says_nothing_about_misses(tmp_path, prices):
    vendors = Vendors.generated(prices, labelled=1800)
    for name, answers in vendors.answers.items():
        vendors.confidence[name] = (answers + 3 * np.random.default_rng(len(name)).random(len(answers))) / 8
    with Market(tmp_path, vendors, budget_per_row=12, check_share=0.001) as net:
        name = net.plan[0][0]
        net.ask(1000, 100)
        assert not net.counts.alerts
        own = vendors.confidence[name]
        vendors.on_jobs[name] = lambda answers, _: (answers, net.rng.choice(own, len(answers)))
        assert net.rows_until_suspended(1000) <= 300 and net.suspended() == [name]
        assert "its confidence did not fit its answer" in net.counts.suspended[net.nodes[name].id].evidence


def signals_of(answers, confidence):
    """Of one node that is always right, given its rows in rounds, the latest first."""
    kind = KINDS["classification"](classes=list("abcdefghij"))
    both = NodeAnswers(np.stack([answers] * 2), np.ones((2, len(answers)), bool), np.stack([confidence] * 2))
    rounds = Observed(Given([NETWORK, "a"], both, np.zeros(len(answers), np.intp)), answers)
    return [one for one in find_signals(ErrorScale.like(kind, answers), rounds, [["a"]]) if one.follows]


def test_chance_and_an_earlier_model_set_no_pattern_for_a_confidence():
    random = np.random.default_rng(0)
    answers = random.integers(10, size=3000).astype(np.int16)
    assert sum(bool(signals_of(answers, random.random(3000))) for _ in range(50)) <= 5
    confidence = (answers + 10 * random.random(3000)) / 20
    assert signals_of(answers, confidence)
    confidence[:300] = random.permutation(confidence[:300])
    assert not signals_of(answers, confidence)


def test_harder_rows_and_false_feedback_cost_a_few_checks_and_suspend_nobody(market):
    net = market(check_share=0.001)
    net.ask(3000, 100, among=1800 + np.argsort(net.vendors.confidence["small"][1800:])[:800])
    for start in range(2000, 3000, 100):
        request = net.asker.ask(x=np.arange(start, start + 100))
        net.asker.feedback(net.asker.answer_ids(request), [(one + 1) % 5 for one in request.answer.answers])
    net.run_for(20)
    assert not net.ledger.routes.suspensions("t") and 0 < net.counts.checks < 300
    assert "rows with feedback" in net.counts.alerts[net.nodes["small"].id].evidence
    net.ask(1500, 100, feedback=True)
    assert net.nodes["small"].id not in net.counts.alerts


def test_checks_in_jobs_that_fail_are_no_misses(market):
    net = market(check_share=0.3)
    net.vendors.on_jobs["small"] = lambda answers, confidence: (np.full(len(answers), -1), confidence)
    assert net.ask(500, 50)[0].mean() > 0.8 and net.counts.checks > 100 and not net.suspended()


def test_a_suspension_stops_pay_survives_a_restart_doubles_and_ends_with_passed_checks(market, caplog):
    caplog.set_level(logging.INFO)
    net = market(rows=600, interval=400, deadline=1)
    net.vendors.on_jobs["small"], small = net.guessing, net.nodes["small"]
    net.rows_until_suspended(2000)
    net.restart()
    small.jobs.clear()
    net.ask(100)
    net.run_for(8)
    assert not small.jobs and "it is suspended, and is checked again from" in caplog.text
    net.run_for(FIRST_WAIT_SECONDS + 20)
    lines = by_name(next(one for one in reversed(net.results) if one["round"] == 2 and "fees" not in one))
    assert lines["small"]["payout"] == 0 < lines["large"]["payout"]
    again = net.ledger.routes.suspended("t")[small.id]
    assert again.times == 2 and again.until - again.since == pytest.approx(3 * FIRST_WAIT_SECONDS, abs=5)
    assert 0 < len(checks_at(small)) == sum(map(len, small.jobs)) <= 30
    net.reload(net.task | {"interval": 10**6})
    del net.vendors.on_jobs["small"]
    net.wall_offset += 2 * FIRST_WAIT_SECONDS
    net.run_for(20)
    assert not net.suspended() and net.plan[0] == ["small"]
    net.audit()


def test_the_last_node_is_not_suspended_until_another_can_take_its_place(market, caplog):
    net = market({"small": 1, "large": 5}, check_share=0.1)
    net.nodes["large"].online = False
    net.run_for(15)
    net.vendors.on_jobs["small"] = net.guessing
    net.ask(1000, 50)
    assert not net.suspended() and [one.name for one in net.counts.alerts.values()] == ["small"]
    assert "no other node can take its place" in caplog.text and net.counts.checks < 130
    net.nodes["large"].connect()
    net.run_for(10)
    assert net.suspended() == ["small"]


@pytest.mark.parametrize("task", [{"rows": "all"}, {"checks_per_day": 0}], ids=str)
def test_without_checks_it_only_raises_an_alert_which_ends_by_itself(market, caplog, task):
    net = market(**task)
    net.vendors.on_jobs["small"] = net.guessing
    net.ask(1000, 100)
    assert net.nodes["small"].id in net.counts.alerts and "no check can be sent" in caplog.text
    assert not net.suspended() and not checks_at(net.nodes["small"])
    del net.vendors.on_jobs["small"]
    net.ask(3000, 100)
    assert not net.counts.alerts
