"""Private scores with the noise chosen by the test, so that each figure can be worked out."""

import math

import numpy as np
import pytest

from meritnet.coordinator.domain.privacy import Release
from meritnet.coordinator.privacy import noise
from tests.support.scoring import Series, noise_source, private_rules, score, settle_answers

LABELS = np.arange(2000) % 2


def no_noise(exact):
    return exact


def metrics_from(rules, answer, own):
    def add_noise(exact):
        return Release(shared=exact.shared, nodes={"a": own})

    return score(rules, LABELS, {"a": answer}, add_noise=add_noise)["nodes"][0]["metrics"]


def test_labels_and_answers_are_both_held_to_the_bounds():
    answers = {"a": np.where(LABELS, 8, -50)}
    [line] = score(private_rules(bounds=[0, 10]), LABELS * 30, answers, add_noise=no_noise)["nodes"]
    assert line["metrics"]["mae"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("bounds", "metric", "per_sigma"),
    [
        (None, "accuracy", math.sqrt(4) / 1000),  # four counts, against a constant's 1,000 errors
        ([0, 10], "mae", math.sqrt(2) * 10 / (2000 * 5)),  # two sums, in spans, against a constant's sum
        ([0, 10], "mse", math.sqrt(2) * 100 / (2000 * 25)),
    ],
)
def test_the_noise_in_a_score_and_how_it_carries_into_the_threshold(bounds, metric, per_sigma):
    series = Series(private_rules(bounds=bounds, pay_by={metric: 4}))
    labels, expected = LABELS * (10 if bounds else 1), series.rules.private.sigma * per_sigma
    for _ in range(2):
        outcome = series.play(labels, {"a": labels}, add_noise=no_noise)
    assert outcome["privacy"]["noise"]["round_score"] == pytest.approx(expected)
    # The two rounds have weights of 0.16 and 0.2.
    threshold = 3 * math.hypot(0.16, 0.2) * math.sqrt(1 / 2000 + expected**2)
    assert outcome["pay_threshold"] == pytest.approx(threshold)


def test_the_sample_that_is_kept_does_not_show_which_answers_were_right():
    sample = settle_answers(private_rules(), LABELS, {"a": LABELS * 0}, add_noise=no_noise).sample
    assert sample.answers.tolist() == [[0] * 2000]


def test_noise_cannot_credit_a_class_that_was_never_predicted():
    assert metrics_from(private_rules(), LABELS * 0, [1000, 300])["accuracy"] == 0.5


def test_noise_cannot_lift_a_metric_above_one():
    assert metrics_from(private_rules(), LABELS * 0, [1500, 0])["recall"] == 0.5


def test_noise_cannot_put_the_rmse_below_the_mae():
    metrics = metrics_from(private_rules(bounds=[0, 1]), LABELS, [500 * 2**20, 0])
    assert (metrics["mae"], metrics["rmse"]) == pytest.approx((0.25, 0.25), abs=1e-5)


@pytest.mark.parametrize(("rare", "is_void"), [(35, True), (36, False)])
def test_the_baseline_must_be_three_sigmas_clear(rare, is_void):
    # Sigma is √(7 / (2 × 0.02436)) = 11.99.
    labels = np.arange(2000) < rare
    assert bool(score(private_rules(), labels, {"a": LABELS}, add_noise=no_noise)["void"]) == is_void


def test_sums_get_noise_in_their_own_steps():
    rules = private_rules(bounds=[0, 1], nodes=200)
    release = noise_source(rules)(Release(shared=[0, 0], nodes={str(n): [0, 0] for n in range(200)}))
    # OpenDP takes no seed; a quarter is seven standard errors of this estimate.
    assert np.std(list(release.nodes.values())) == pytest.approx(math.sqrt(402 / 0.04872) * 2**20, rel=0.25)


def test_laplace_noise_is_as_large_as_its_epsilon_calls_for():
    # The mean size of Laplace noise is its scale; a quarter is eight standard errors.
    assert np.abs(noise.add_laplace([0] * 1000, 50, 0.5)).mean() == pytest.approx(100, rel=0.25)


@pytest.mark.parametrize(("epsilon", "delta"), [(0.001, 0.1), (1, 1e-6), (1000, 1e-30)])
def test_the_budget_in_rho_is_safe_and_nearly_all_of_epsilon(epsilon, delta):
    rho = noise.rho_of(epsilon, delta)
    assert noise.epsilon_of(rho, delta) <= epsilon
    assert delta > 0.01 or noise.epsilon_of(1.0001 * rho, delta) > epsilon


def test_without_skill_the_noise_is_that_of_the_metric_itself():
    rules = private_rules(pay_by={"accuracy": 1}, skill=False)
    outcome = score(rules, LABELS, {"a": LABELS}, add_noise=no_noise)
    assert outcome["privacy"]["noise"]["round_score"] == pytest.approx(
        rules.private.sigma * math.sqrt(2) / 2000
    )
