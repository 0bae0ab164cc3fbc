"""Intervals, paired tests, ranks and likeness, against the textbook's methods and in trials with a known truth."""

import json

import numpy as np
import pytest
from scipy import stats

from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.scoring.comparison.blocks import stretches
from meritnet.coordinator.scoring.comparison.models import compare
from meritnet.coordinator.scoring.kinds import KINDS
from meritnet.coordinator.scoring.scorer import scorer_of
from tests.coordinator.scoring.kinds.test_invariance import configured, field_of
from tests.support.comparing import (
    UnevenLoss,
    clustered,
    independent,
    run_trials,
    scorer_for,
    true_metrics,
)
from tests.support.scoring import class_rules, number_rules, submissions_of, with_gaps

BY_ACCURACY, BY_MAE = class_rules(pay_by={"accuracy": 1}), number_rules(pay_by={"mae": 1})


def compared(rules, labels, answers, naive=None, loss=None, **options):
    truth = Truth(np.asarray(labels), baseline=naive)
    return compare(scorer_of(rules, loss), truth, submissions_of(answers).values(), **options)


def wrong_on(labels, start, end):
    return labels ^ ((start <= np.arange(len(labels))) & (np.arange(len(labels)) < end))


@pytest.mark.parametrize(("rows", "wrong"), [(20, 3), (300, 0), (300, 1), (300, 300), (5_000, 1_234)])
def test_the_interval_of_accuracy_is_wilsons(rows, wrong):
    labels = np.arange(rows) % 2
    figures, _ = compared(class_rules(), labels, {"a": wrong_on(labels, 0, wrong)})
    expected = stats.binomtest(rows - wrong, rows).proportion_ci(method="wilson")
    assert figures["a"].intervals["accuracy"] == pytest.approx(list(expected), abs=1e-9)


def test_a_perfect_recall_rests_only_on_the_positive_rows():
    labels = (np.arange(2_000) < 20).astype(int)
    figures, _ = compared(class_rules(positive=1, average="binary"), labels, {"a": labels})
    wilson = stats.binomtest(20, 20).proportion_ci(method="wilson")
    assert figures["a"].intervals["recall"] == pytest.approx(list(wilson), abs=0.03)


@pytest.mark.parametrize(("right", "wrong"), [(2, 0), (0, 3), (0, 0)])
def test_a_precision_rests_only_on_the_rows_that_the_model_calls_positive(right, wrong):
    rows = np.arange(200)
    labels, answer = (rows < 10).astype(int), ((rows < right) | (rows >= 200 - wrong)).astype(int)
    figures, _ = compared(class_rules(positive=1, average="binary"), labels, {"a": answer})
    wilson = stats.binomtest(right, right + wrong).proportion_ci(method="wilson") if answer.any() else (0, 1)
    assert figures["a"].intervals["precision"] == pytest.approx(list(wilson))


@pytest.mark.parametrize(("only_a", "only_b"), [(0, 0), (0, 5), (3, 12), (20, 20), (80, 110)])
def test_accuracy_is_tested_as_mcnemar_does(only_a, only_b):
    labels = np.arange(1_000) % 2
    answers = {"a": wrong_on(labels, 200 - only_a, 300), "b": wrong_on(labels, 200, 300 + only_b)}
    expected = stats.binomtest(only_a, only_a + only_b).pvalue if only_b else 1
    figures, comparison = compared(BY_ACCURACY, labels, answers)
    assert figures["a"].p_value is None and figures["b"].p_value == pytest.approx(expected)
    assert comparison.differences[0][1] == pytest.approx((only_b - only_a) / 500)
    with_f1 = compared(class_rules(), labels, answers)[0]["b"].p_value
    assert with_f1 == pytest.approx(expected, abs=0.03)  # a t-test, so only close


@pytest.mark.parametrize("clusters", [None, 6, 300])
def test_mean_losses_are_tested_as_a_paired_t_test_does_on_the_clusters(clusters):
    random = np.random.default_rng(0)
    labels, units = random.normal(size=1_200), np.arange(1_200) % (clusters or 1_200)
    errors = random.normal(size=(2, 1_200)) * [[1], [1.07]]
    answers = dict(zip("ab", labels + errors, strict=True))
    figures, comparison = compared(BY_MAE, labels, answers, clusters=units if clusters else None)
    expected = stats.ttest_rel(*(np.bincount(units, np.abs(own)) for own in errors)).pvalue
    assert figures["b"].p_value == pytest.approx(expected) and comparison.clusters == clusters


def test_rows_that_are_repeated_within_a_cluster_prove_nothing_more():
    labels = np.arange(60) % 2
    answers = {"a": wrong_on(labels, 0, 10), "b": wrong_on(labels, 7, 22)}
    once = compared(class_rules(), labels, answers, clusters=np.arange(60))[0]["b"]
    repeated = class_rules(), labels.repeat(10), {name: own.repeat(10) for name, own in answers.items()}
    clustered_rows = compared(*repeated, clusters=np.arange(60).repeat(10))[0]["b"]
    assert clustered_rows.p_value == pytest.approx(once.p_value) and once.p_value > 0.2
    assert clustered_rows.intervals["f1"] == pytest.approx(once.intervals["f1"])
    assert compared(*repeated)[0]["b"].p_value < 0.001


def test_a_large_answer_is_cut_into_parts_and_its_interval_stays_right():
    random = np.random.default_rng(0)
    labels, errors = random.normal(size=(2, 200_000))
    low, high = compared(number_rules(), labels, {"a": labels + errors})[0]["a"].intervals["mse"]
    assert (high - low) / 2 == pytest.approx(1.96 * (2 / len(labels)) ** 0.5, rel=0.1)


def test_ranks_allow_for_the_number_of_models():
    labels = np.arange(1_000) % 2
    answers = {"a": wrong_on(labels, 0, 100), "b": wrong_on(labels, 4, 114)}
    figures, comparison = compared(BY_ACCURACY, labels, answers)
    assert [one.rank_range for one in figures.values()] == [
        [1, 1],
        [2, 2],
    ] and comparison.rows_to_separate == 0
    more = {"c": wrong_on(labels, 300, 412), "d": wrong_on(labels, 500, 900)}
    figures, _ = compared(BY_ACCURACY, labels, answers | more)
    assert figures["b"].p_value < 0.05
    assert [one.rank_range for one in figures.values()] == [[1, 3], [1, 3], [1, 3], [4, 4]]


def test_the_rows_that_it_asks_for_would_separate_the_first_two():
    labels = np.arange(500) % 2
    answers = {"a": wrong_on(labels, 0, 50), "b": wrong_on(labels, 20, 80)}
    more = compared(BY_ACCURACY, labels, answers)[1].rows_to_separate
    assert more == pytest.approx(2.8**2 * (0.1 - 0.02**2) / 0.02**2 - 500, rel=0.05)  # for a power of 80%
    assert compared(BY_ACCURACY, labels, {"a": answers["a"], "b": answers["a"]})[1].rows_to_separate is None


def test_two_models_at_the_floor_of_the_round_score_are_still_told_apart():
    labels = np.random.default_rng(0).normal(size=100)
    figures, comparison = compared(number_rules(), labels, {"far": labels + 10, "farther": labels + 20})
    assert comparison.differences[0][1] == 0 and figures["farther"].rank_range == [2, 2]


def test_errors_in_opposite_directions_are_not_alike():
    labels, errors, noise = np.random.default_rng(0).normal(size=(3, 300))
    answers = {
        "a": labels + errors,
        "mirror": labels - errors,
        "near": labels + errors + noise,
        "right": labels,
    }
    figures, comparison = compared(BY_MAE, labels, answers)
    assert figures["a"].most_like.name == "near" and figures["right"].most_like is None
    assert figures["a"].most_like.similarity == pytest.approx(np.corrcoef(errors, errors + noise)[0, 1])
    assert comparison.similarities[0][1] == pytest.approx(-1)


def test_relative_loss_is_pairwise_on_the_rows_that_both_answered():
    labels = np.array([10.0, 20, 30, 40])
    naive = labels + np.array([2, 2, 4, 8])
    answers = {"a": with_gaps(labels + 1, [3]), "b": with_gaps(labels - np.array([0, 3, 1, 2]), [0])}
    a, b, base = (2 / 4) * (3 / 8), (4 / 2) * (6 / 14), (8 / 3) * (14 / 6)
    expected = pytest.approx([(a / base) ** (1 / 3), (b / base) ** (1 / 3)])
    as_model, _ = compared(BY_MAE, labels, answers | {"naive": naive}, baseline="naive")
    as_column, _ = compared(BY_MAE, labels, answers, naive, baseline="naive")
    assert as_model["naive"].relative_loss == 1
    assert [as_model[name].relative_loss for name in "ab"] == expected
    assert [as_column[name].relative_loss for name in "ab"] == expected


def test_relative_loss_survives_a_perfect_model_and_two_that_never_meet():
    labels = np.arange(4.0)
    answers = {"right": labels, "early": with_gaps(labels + 1, [2, 3]), "late": with_gaps(labels + 1, [0, 1])}
    figures, _ = compared(BY_MAE, labels, answers | {"naive": labels + 2}, baseline="naive")
    half = 0.5 ** (1 / 2) / 4 ** (1 / 3)
    assert [one.relative_loss for one in figures.values()] == pytest.approx([0, half, half, 1])


@pytest.mark.parametrize("rows", [1, 2, 200])
@pytest.mark.parametrize("name", KINDS)
def test_every_metric_of_every_kind_has_an_interval_around_it(name, rows):
    (rules, labels), answers = configured(name), field_of(name, 0)
    labels, answers = labels[:rows], {node: answers[node][:rows] for node in ("n1", "n3")}
    groups = {"all": {"rows": np.arange(rows)}}
    figures, comparison = compared(
        rules, labels, answers, clusters=np.arange(rows) % 23, groups=groups, baseline="n3"
    )
    json.dumps([one.to_record() for one in (comparison, *figures.values())], allow_nan=False)
    for one in figures.values():
        assert list(one.intervals) == list(metrics := one.groups["all"]["rows"])
        if rows == 200:
            assert all(low <= metrics[key] <= high > low for key, (low, high) in one.intervals.items())
    assert (figures["n3"].p_value < 0.05) == (rows == 200)


def test_the_operators_loss_is_not_called_again_for_each_block():
    calls = []

    class Counted(UnevenLoss):
        def __call__(self, labels, answers):
            calls.append(len(labels))
            return super().__call__(labels, answers)

    labels, errors = np.random.default_rng(0).normal(size=(2, 300))
    figures, _ = compared(scorer_for("operator's loss").rules, labels, {"a": labels + errors}, loss=Counted())
    low, high = figures["a"].intervals["loss"]
    assert low < UnevenLoss()(labels, labels + errors).mean() < high < 1.4 * low and set(calls) == {300}


def test_a_stretch_is_a_run_of_moments():
    assert stretches(np.arange(10)[::-1] * 7).tolist() == [4, 4, 3, 3, 2, 2, 1, 1, 0, 0]
    assert stretches(np.arange(400)).max() == 19


@pytest.mark.parametrize(("gaps", "factor"), [([1, 2, 3, 4, 5], 2.5), ([1, 5, 2, 4, 3], 1)])
def test_stretches_prove_less_if_neighbours_are_alike(gaps, factor):
    labels, clusters = np.arange(50.0), np.arange(5).repeat(10)
    answers = {"a": labels + 1, "b": labels + 1 + np.repeat(gaps, 10)}
    figures, _ = compared(BY_MAE, labels, answers, clusters=clusters, in_time=True)
    size = stats.ttest_1samp(gaps, 0).statistic / factor**0.5
    assert figures["b"].p_value == pytest.approx(2 * stats.t.sf(size, 4))


def test_intervals_hold_the_truth_and_equal_models_seldom_differ():
    held, alarms = run_trials("classes", clustered([20] * 12), 400, true_metrics("classes"))
    assert all(0.93 <= share <= 0.97 for share in held.values()) and alarms <= 0.06, (held, alarms)


@pytest.mark.long
@pytest.mark.parametrize("case", ["numbers", "quantiles"])
def test_the_same_on_independent_rows(case):
    held, alarms = run_trials(case, independent(200), 1_000, true_metrics(case))
    assert all(0.93 <= share <= 0.97 for share in held.values()) and alarms <= 0.06, (held, alarms)
