"""`meritnet report`."""

import numpy as np
import pytest
from scipy import stats

from meritnet.coordinator.domain.routes import Plan, PlannedStage, StoredRoute
from meritnet.coordinator.scoring.across_rounds import means_of, paired, rank_ranges
from meritnet.coordinator.web.report.of_rounds import report_on_rounds
from meritnet.coordinator.web.report.page import whole_page
from meritnet.protocol import limits
from meritnet.protocol.records.result import Result
from tests.support.data import TASK, by_name, perfect, write_config, wrong_on
from tests.support.reports import MARKUP, Page

COMMAND = ("report", "meritnet.toml", "--task", "t", "--out", "out.html")


@pytest.fixture
def running(network, tmp_path):
    def start(**keys):
        net = network(folder=tmp_path, **{"rows": 100} | keys)
        write_config(tmp_path, TASK | keys)
        net.ids = [net.node(name, wrong_on(every)).id for name, every in (("good", 10), (MARKUP, 3))]
        return net

    return start


def test_it_has_each_nodes_mean_and_a_latecomer_is_listed_last(either_ledger, running, meritnet, tmp_path):
    net = running()
    assert "no scored round yet" in meritnet(*COMMAND).err
    net.run_rounds(5)
    net.node("late", perfect)
    net.run_until(lambda: "late" in by_name(net.results[-1]) and by_name(net.results[-1])["late"]["metrics"])
    assert meritnet(*COMMAND).status == 0 and "will not overwrite" in meritnet(*COMMAND).err
    page = Page(tmp_path / "out.html")
    good, poor, late = page.rows("ranking")[1:]
    own = [by_name(result)["good"]["metrics"]["accuracy"] for result in net.results]
    low, high = stats.ttest_1samp(own, 0).confidence_interval()
    assert (good[1], good[2], good[4]) == ("good", f"{np.mean(own):.3f}", f"{low:.3f} to {high:.3f}")
    assert poor[1] == MARKUP and "<img" not in page.html and str(tmp_path) not in page.html
    assert late[1].startswith("late") and (late[2], late[4]) == ("1.000", "–")
    assert page.headline == "There is no clear winner: good cannot be told from late."


@pytest.mark.parametrize("private", [None, {"epsilon": 5, "nodes": 2}])
def test_it_is_what_any_subscriber_could_make_from_the_results(running, meritnet, tmp_path, private):
    net = running(**{"classes": [0, 1], "rows": 600, "private_scores": private} if private else {})
    results = list(map(Result.parse, net.run_rounds(3)))
    assert meritnet(*COMMAND).status == 0
    assert (tmp_path / "out.html").read_bytes() == whole_page(report_on_rounds(results, [], None))
    assert ("includes the noise" in Page(tmp_path / "out.html").text) == bool(private)


@pytest.mark.long
def test_a_period_is_cut_as_a_statements_is_and_has_no_curve_of_today(
    running, meritnet, tmp_path, monkeypatch
):
    net = running(customers="anyone")
    net.run_rounds(2)
    net.wall_offset += 86_400
    day = net.run_rounds(3)[-1]["settled_at"][:10]
    plan = Plan(stages=[PlannedStage(nodes=net.ids[:1], share=1)], cost=5)
    prices, names = dict(zip(net.ids, (5, 1), strict=True)), dict(zip(net.ids, ("good", MARKUP), strict=True))
    with net.ledger.transaction():
        net.ledger.routes.put("t", StoredRoute(plan=plan, budget=5, prices=prices, names=names))

    def text(*period):
        assert meritnet(*COMMAND, *period).status == 0
        page = Page(tmp_path / "out.html")
        (tmp_path / "out.html").unlink()
        return page.text

    assert "over 3 rounds" in (later := text("--since", day)) and "good alone" in later and "Price" in later
    assert "over 2 rounds" in (earlier := text("--until", day)) and "Price" not in earlier
    assert "no scored round in this period" in meritnet(*COMMAND, "--until", "2001-01-01").err
    assert "no task 'u'; the tasks are t" in meritnet(*COMMAND, "--task", "u").err
    monkeypatch.setattr(limits, "MAX_REPORT_ROUNDS", 4)
    assert "only the last 4 rounds" in text()


def test_overlapping_forecasts_do_not_pass_for_independent_rounds():
    shocks = np.random.default_rng(0).normal(size=(20_000, 33))
    values = sum(shocks[:, start : start + 30] for start in range(4))
    plain, in_time = (
        np.mean(means_of(values, np.ones(30, bool), one).p_value < 0.05) for one in (False, True)
    )
    assert plain > 0.2 and in_time < 0.06


def test_a_task_in_time_gets_stretches_and_names_its_transform_and_gaps(network, meritnet, tmp_path):
    keys = {"label": "z", "drop": [], "time": "x", "baseline": "y", "transform": "log1p"}
    net = network(folder=tmp_path, **keys)
    write_config(tmp_path, TASK | keys)
    net.node("flat", lambda rows: np.ones(len(rows)))
    results = list(map(Result.parse, net.run_rounds(8)))
    assert meritnet(*COMMAND).status == 0
    assert (tmp_path / "out.html").read_bytes() == whole_page(
        report_on_rounds(results, [], None, True, "log1p")
    )
    assert "after the transform log1p" in Page(tmp_path / "out.html").text
    plain, in_time = (report_on_rounds(results, [], None, one).entries[0].intervals for one in (False, True))
    assert plain != in_time
    gaps = [
        one.model_copy(update={"nodes": [one.nodes[0].model_copy(update={"answered": 0.5})]})
        for one in results
    ]
    assert "flat answered 50" in " ".join(report_on_rounds(gaps, [], None).warnings)


def test_pairs_are_compared_on_the_rounds_that_they_share():
    scores = np.random.default_rng(0).normal([[0.8], [0.5], [0.5]], 0.05, (3, 12))
    scores[1, :4] = scores[2, 4:] = np.nan
    differences, p_values = paired(scores, np.ones(12, bool))
    assert differences[0, 1] == pytest.approx((scores[0] - scores[1])[4:].mean())
    assert p_values[0, 1] == pytest.approx(stats.ttest_rel(scores[0, 4:], scores[1, 4:]).pvalue)
    assert np.isnan(p_values[1, 2]) and rank_ranges(differences, p_values) == [[1, 1], [2, 3], [2, 3]]


def test_rows_that_are_asked_again_are_no_evidence():
    fresh = np.array([[0.7, 0.8, 0.9]])
    again = means_of(np.tile(fresh, 30), np.arange(90) < 3)
    assert again.margin == pytest.approx(means_of(fresh, np.ones(3, bool)).margin, rel=0.2)
    assert np.isnan(means_of(fresh, np.arange(3) < 1).margin).all()
    assert np.isnan(means_of(np.ones((1, 3)), np.ones(3, bool)).p_value).all()


@pytest.mark.parametrize(("rounds", "memory"), [(4, 0), (30, 0), (400, 0.5)])
def test_intervals_hold_the_true_mean(rounds, memory):
    values = np.random.default_rng(0).normal(size=(3000, rounds))
    for place in range(1, rounds):
        values[:, place] += memory * values[:, place - 1]
    found = means_of(values, np.ones(rounds, bool))
    assert 0.93 < np.mean(np.abs(found.mean) < found.margin) < 0.97
