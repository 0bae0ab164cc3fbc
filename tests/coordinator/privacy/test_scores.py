import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.privacy import Release, Spend
from meritnet.coordinator.domain.rules import LossRules
from meritnet.coordinator.privacy import noise
from meritnet.coordinator.scoring.evaluation import Submission
from meritnet.coordinator.scoring.judging import Context
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.pay.losses import delta_loss
from meritnet.coordinator.scoring.pay.standings import Standing, Standings
from meritnet.coordinator.scoring.private import noise_model
from meritnet.coordinator.scoring.settlement import settle
from tests.support.data import by_name
from tests.support.scoring import class_rules, noise_source, private_rules, score, with_accuracy

LABELS = np.arange(2000) % 2
CLASSES, NUMBERS = private_rules(classes=range(3)), private_rules(bounds=[-5, 20])


def losses(alpha=5, beta=100):
    return LossRules(epsilon_weight=0.01, alpha=alpha, beta=beta, max_epsilon=10, training_rows=1000)


@pytest.mark.parametrize(
    ("beta", "delta_n", "loss", "digits"),
    [
        (100, 0, 0, 9),
        (100, 0.5, 0.0002, 4),
        (100, 1, 0.51, 2),
        (100, 2, 0.995, 3),
        (3, 0.1, 0.060916, 6),
        (3, 1, 0.979922, 6),
    ],
)
def test_delta_loss(beta, delta_n, loss, digits):
    assert round(delta_loss(delta_n / 1000, losses(beta=beta)), digits) == loss


def test_a_competitions_formula_and_the_price_of_silence():
    rules = class_rules(skill=False, pay_by={"accuracy": 1}, privacy_loss=losses(beta=3))
    answer = np.where(np.arange(2000) < 200, 1 - LABELS, LABELS)
    spends = {"open": Spend(2, 1e-4), "silent": None}
    submissions = {
        name: Submission(name, name, predictions=answer, spend=spend) for name, spend in spends.items()
    }
    lines = by_name(settle(rules, Truth(LABELS), submissions, Context()).result.to_record())
    assert lines["open"]["round_score"] == pytest.approx(0.9 - 0.02 - (1 - math.exp(-0.5)) ** 3, abs=1e-15)
    assert [lines["silent"][key] for key in ("epsilon", "epsilon_loss", "delta_loss", "payout")] == [
        10,
        0.1,
        1,
        0,
    ]
    assert "declared no epsilon" in lines["silent"]["reason"]


def test_the_budget_and_noise_of_known_plans():
    assert noise.rho_of(1.0, 1e-6) == pytest.approx(0.02436, abs=1e-5)
    assert noise.epsilon_of(noise.rho_of(1.0, 1e-6), 1e-6) <= 1
    assert noise_model(private_rules(nodes=50, rounds=10)).metric_noise(500)["accuracy"] == pytest.approx(
        0.29, abs=0.005
    )


def exact_release(rules, labels, answers):
    seen = []
    score(rules, labels, answers, add_noise=lambda exact: seen.append(exact) or exact)
    return seen[0]


@pytest.mark.parametrize(
    ("rules", "value"),
    [(CLASSES, st.integers(0, 2)), (NUMBERS, st.sampled_from([-5.0, 20.0]) | st.floats(-100, 100))],
    ids=["classes", "numbers"],
)
@given(data=st.data())
def test_one_label_moves_the_release_by_at_most_its_sensitivity(rules, value, data):
    rows = st.lists(value, min_size=(count := data.draw(st.integers(1, 30))), max_size=count)
    labels, answers = data.draw(rows), {name: data.draw(rows) for name in "abc"}
    neighbour = [data.draw(value), *labels[1:]]
    first, second = exact_release(rules, labels, answers), exact_release(rules, neighbour, answers)
    unit = noise_model(rules).unit
    moves = [
        np.subtract(first.shared, second.shared),
        *(np.subtract(first.nodes[n], second.nodes[n]) for n in "abc"),
    ]
    assert all(np.abs(move).max() <= unit for move in moves)
    if kind_of(rules).form.classes:
        assert np.sum(moves[0] ** 2) <= 2 and all(np.sum(move**2) <= 1 for move in moves[1:])
    assert sum(np.sum(move**2) for move in moves) <= noise_model(rules).squared_sensitivity(3) * unit**2


@pytest.mark.parametrize("rules", [CLASSES, NUMBERS], ids=["classes", "numbers"])
def test_with_the_noised_statistics_fixed_the_labels_change_nothing(rules):
    random = np.random.default_rng(0)
    labels = random.integers(0, 3, 3000) * (1 if kind_of(rules).form.classes else 7)
    answers = {"right": labels, "constant": np.zeros(3000), "huge": np.full(3000, 1e300), "short": labels[1:]}
    release = noise_source(rules)(exact_release(rules, labels, answers))
    outcomes = [
        score(rules, other, answers, add_noise=lambda _: release)
        for other in (labels, labels[::-1], np.ones(3000))
    ]
    assert outcomes[0] == outcomes[1] == outcomes[2] and outcomes[0]["nodes"][0]["payout"] > 0


@pytest.mark.parametrize(
    "rules", [CLASSES, NUMBERS, private_rules(average="binary", positive=1, pay_by={"f1": 1})]
)
@given(data=st.data())
def test_any_noise_leaves_every_metric_in_its_range(rules, data):
    width, reach = len(kind_of(rules).form.classes or "ab"), 3000 * noise_model(rules).unit
    part = st.lists(st.integers(-reach, reach), min_size=width, max_size=width)
    release = Release(shared=data.draw(part), nodes={"a": data.draw(part)})
    outcome = score(rules, LABELS, {"a": LABELS}, add_noise=lambda _: release)
    ranges = {"mae": (0, 25), "rmse": (0, 25), "mse": (0, 625), "r2": (-math.inf, 1)}
    metrics = outcome["nodes"][0]["metrics"]
    assert metrics
    for name, value in metrics.items():
        low, high = ranges.get(name, (0, 1))
        assert math.isfinite(value) and low <= value <= high
    assert math.isfinite(outcome["pay_threshold"])


def test_the_noise_is_as_large_as_stated_and_raises_the_threshold():
    rules, random = private_rules(nodes=400, epsilon=3.0), np.random.default_rng(0)
    answer = with_accuracy(random, LABELS, 0.7)
    outcome = score(
        rules, LABELS, {f"n{number}": answer for number in range(400)}, add_noise=noise_source(rules)
    )
    stated = outcome["privacy"]["noise"]
    # OpenDP takes no seed; a quarter is seven standard errors of this estimate.
    assert np.std([line["metrics"]["accuracy"] for line in outcome["nodes"]]) == pytest.approx(
        stated["accuracy"], rel=0.25
    )
    assert stated["round_score"] > np.std([line["round_score"] for line in outcome["nodes"]]) * 0.75
    assert outcome["pay_threshold"] == pytest.approx(3 * 0.2 * math.hypot(2000**-0.5, stated["round_score"]))


def test_a_baseline_lost_in_the_noise_voids_the_round():
    outcome = score(private_rules(), [0] * 1990 + [1] * 10, {"a": LABELS}, add_noise=lambda exact: exact)
    assert "privacy noise" in outcome["void"]


def test_places_go_by_task_score_with_a_tenth_at_random_and_the_rest_keep_their_standing():
    rules = private_rules(nodes=10)
    standings = {f"old{rank}": Standing("old", 0.9 - rank / 100) for rank in range(12)}
    answers = dict.fromkeys([*standings, *(f"new{number}" for number in range(200))], LABELS)
    outcome = score(
        rules, LABELS, answers, standings=Standings(standings), add_noise=noise_source(rules, standings)
    )
    scored = sorted(line["id"] for line in outcome["nodes"] if line["status"] == "scored")
    assert scored[0].startswith("new") and scored[1:] == [f"old{rank}" for rank in range(9)]
    skipped = next(line for line in outcome["nodes"] if line["id"] == "old11")
    assert (skipped["status"], skipped["task_score"], skipped["metrics"]) == (
        "skipped",
        pytest.approx(0.79),
        None,
    )
