import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meritnet.coordinator.scoring.pay.chance import (
    NO_VARIANCE,
    carried_weight,
    eventual_threshold,
    next_variance,
    pay_threshold,
)
from meritnet.coordinator.scoring.pay.payouts import split_reward
from meritnet.coordinator.scoring.pay.standings import Standing, Standings
from meritnet.coordinator.scoring.pay.weights import allocate
from tests.support.data import by_name
from tests.support.scoring import Series, class_rules, number_rules, score, with_accuracy

LABELS = np.arange(200) % 2


def wrong_in(count, start=0):
    answer = LABELS.copy()
    answer[start : start + count] ^= 1
    return answer


@given(
    merits=st.dictionaries(st.text("abcdef", min_size=1, max_size=3), st.floats(0, 1), max_size=30),
    threshold=st.floats(0, 2),
    power=st.floats(0, 100),
    top=st.none() | st.integers(1, 10),
    max_weight=st.none() | st.floats(0.001, 1),
    reward=st.integers(0, 2**53 - 1),
)
def test_weights_are_shares_and_payouts_add_up(merits, threshold, power, top, max_weight, reward):
    weights = allocate(merits, threshold, class_rules(power=power, top=top, max_weight=max_weight)).weights
    assert all(math.isfinite(weight) and 0 <= weight <= (max_weight or 1) for weight in weights.values())
    assert sum(weights.values()) <= 1 and sum(map(Fraction, weights.values())) <= 1
    assert len(weights) <= (top or len(merits))
    payouts, unallocated = split_reward(reward, weights)
    assert sum(payouts.values()) + unallocated == reward
    assert all(abs(payouts[node] - Fraction(weight) * reward) < 1 for node, weight in weights.items())
    assert split_reward(reward, dict(reversed(weights.items()))) == (payouts, unallocated)


def test_a_worked_round():
    outcome = score(class_rules(), LABELS, {"a": LABELS, "b": wrong_in(40)})
    threshold = 3 * 0.2 / 200**0.5
    merits = 0.2 - threshold, 0.2 * 0.6 - threshold
    assert outcome["pay_threshold"] == pytest.approx(threshold)
    assert [line["round_score"] for line in outcome["nodes"]] == pytest.approx([1, 0.6])
    assert [line["payout"] for line in outcome["nodes"]] == [
        round(1e6 * merit / sum(merits)) for merit in merits
    ]


@pytest.mark.parametrize(
    ("name", "skill"),
    [("mae", 1 - 0.5 / 2.5), ("mse", 1 - 0.5 / 12.5), ("r2", 1 - 0.5 / 12.5), ("rmse", 1 - 0.2)],
)
def test_regression_skills(name, skill):
    outcome = score(number_rules(pay_by={name: 1}), [1, 2, 3, 10], {"a": [1, 3, 3, 9]})
    assert outcome["nodes"][0]["round_score"] == pytest.approx(skill)


def test_always_saying_yes_has_no_skill_at_binary_f1():
    rules = class_rules(pay_by={"f1": 1}, average="binary", positive=1)
    lines = by_name(score(rules, [1, 0, 0, 0, 1, 0, 0], {"yes": [1] * 7, "half": [1, 0, 0, 0, 0, 0, 0]}))
    assert lines["yes"]["round_score"] == 0
    assert lines["half"]["round_score"] == pytest.approx((2 / 3 - 4 / 9) / (1 - 4 / 9))


def test_without_skill_metrics_enter_as_they_are():
    assert (
        score(class_rules(skill=False, pay_by={"accuracy": 1}), LABELS, {"a": wrong_in(50)})["nodes"][0][
            "round_score"
        ]
        == 0.75
    )
    outcome = score(number_rules(skill=False, pay_by={"mae": 1}), [1, 2], {"far": [4, 5], "near": [2, 3]})
    assert [(line["name"], line["round_score"], line["payout"]) for line in outcome["nodes"]] == [
        ("near", -1, 0),
        ("far", -3, 0),
    ]


def test_nobody_answers():
    outcome = score(class_rules(), LABELS, {}, live_nodes={"a": "a"})
    assert (outcome["void"], outcome["unallocated"], outcome["nodes"][0]["status"]) == (
        None,
        1_000_000,
        "absent",
    )
    assert "no node gave a valid answer" in outcome["reason"]


def test_one_node_answers():
    assert score(class_rules(), LABELS, {"a": wrong_in(10)})["nodes"][0]["payout"] == 1_000_000


def test_all_are_perfect():
    outcome = score(class_rules(), LABELS, dict.fromkeys("cab", LABELS))
    assert [(line["id"], line["payout"]) for line in outcome["nodes"]] == [
        ("a", 333_334),
        ("b", 333_333),
        ("c", 333_333),
    ]


def test_all_are_equally_bad():
    outcome = score(class_rules(), LABELS, dict.fromkeys("abc", wrong_in(100)))
    assert outcome["unallocated"] == 1_000_000
    assert ["guessing" in line["reason"] for line in outcome["nodes"]] == [True] * 3


def test_a_negative_score_is_kept_and_takes_nothing_from_others():
    lines = by_name(score(class_rules(), LABELS, {"good": LABELS, "contrary": 1 - LABELS}))
    assert (lines["contrary"]["task_score"], lines["contrary"]["weight"], lines["good"]["weight"]) == (
        -0.2,
        0,
        1,
    )


@pytest.mark.parametrize("poison", [math.nan, math.inf, 1e308, -1e308, 1e150])
def test_one_wild_answer_changes_nobody_elses_line(poison):
    labels = np.arange(100.0)
    answers = {"a": labels + 1, "b": labels - 5}
    poisoned = score(number_rules(), labels, answers | {"wild": np.full(100, poison)})
    assert poisoned["nodes"][:2] == score(number_rules(), labels, answers)["nodes"]


def test_a_field_just_above_the_threshold_is_paid_only_in_part():
    outcome = score(class_rules(), LABELS, {"a": wrong_in(70)})
    assert outcome["nodes"][0]["weight"] == pytest.approx(0.2 * 0.3 / outcome["pay_threshold"] - 1)
    assert "only 41% of the reward is paid" in outcome["reason"]


def test_top_power_stakes_and_max_weight():
    def weights(**rules):
        return allocate({"a": 0.6, "b": 0.3, "c": 0.1}, 0.1, class_rules(**rules)).weights

    assert weights(top=2) == pytest.approx({"a": 2 / 3, "b": 1 / 3})
    assert weights(power=2) == pytest.approx({"a": 36 / 46, "b": 9 / 46, "c": 1 / 46})
    assert weights(stakes={"a": 1, "b": 2, "c": 0}) == pytest.approx({"a": 0.5, "b": 0.5})
    assert weights(max_weight=0.4) == pytest.approx({"a": 0.4, "b": 0.4, "c": 0.2})
    assert weights(max_weight=0.2) == pytest.approx(dict.fromkeys("abc", 0.2))


def test_a_void_round_shows_metrics_and_changes_nothing():
    series = Series(class_rules())
    before = series.play(LABELS, {"a": LABELS, "b": LABELS})
    void = series.play([1, 1, 1], {"a": [1, 1, 0]})
    assert "equal" in void["void"] and void["unallocated"] == 1_000_000 and void["luck"] == before["luck"]
    assert by_name(void)["a"]["metrics"]["accuracy"] == pytest.approx(2 / 3)
    assert [(line["task_score"], line["absences"]) for line in void["nodes"]] == [(0.2, 0)] * 2


def test_a_missed_round_enters_as_zero_and_fifty_drop_the_node():
    series = Series(class_rules())
    series.play(LABELS, {"a": LABELS})
    missed = [series.play(LABELS, {})["nodes"] for _ in range(51)]
    assert (missed[0][0]["task_score"], missed[0][0]["payout"]) == (pytest.approx(0.16), 0)
    assert [len(nodes) for nodes in missed] == [1] * 50 + [0]


def test_performance_is_weighted_by_reward_over_the_tasks_served():
    others = [(3_000_000, Standings({"both": Standing("both", 0.6)}))]
    lines = by_name(score(class_rules(), LABELS, {"both": LABELS, "one": LABELS}, other_tasks=others))
    assert (lines["both"]["performance"], lines["one"]["performance"]) == pytest.approx((0.5, 0.2))


@pytest.mark.parametrize("pool", [100, 250, 10**6])
def test_the_threshold_is_the_norm_of_the_row_weights(pool):
    random, weights, luck, history = np.random.default_rng(1), np.zeros(pool), NO_VARIANCE, []
    for _ in range(60):
        rows = random.choice(pool, 100, replace=False)
        keys = rows.astype(np.uint64)
        luck = next_variance(luck, 0.2, 100, carried_weight(keys, history))
        history.insert(0, (keys, 0.2))
        weights *= 0.8
        weights[rows] += 0.2 / 100
    assert pay_threshold(luck, 3) == pytest.approx(3 * np.linalg.norm(weights), rel=0.001)
    if pool != 250:
        assert pay_threshold(luck, 3) == pytest.approx(eventual_threshold(3, 0.2, 100, pool), rel=0.002)


@pytest.mark.parametrize("guessers_change_keys", [False, True])
@pytest.mark.long
def test_guessers_take_under_a_hundredth_and_constants_nothing(guessers_change_keys):
    random, series = np.random.default_rng(2), Series(class_rules())
    for number in range(40):
        labels = (random.random(200) < 0.45).astype(int)
        answers = {
            f"real{rank}": with_accuracy(random, labels, level)
            for rank, level in enumerate(np.linspace(0.6, 0.95, 10))
        }
        answers |= {
            f"guess{n}-{number * guessers_change_keys}": random.integers(0, 2, 200) for n in range(100)
        }
        series.play(labels, answers | {"zeros": np.zeros(200), "ones": np.ones(200)})
    guessed = sum(units for node, units in series.paid.items() if node.startswith("guess"))
    assert guessed < 0.01 * sum(series.paid.values())
    assert series.paid["zeros"] == series.paid["ones"] == 0
    real = [series.paid[f"real{rank}"] for rank in range(10)]
    assert real == sorted(real) and real[0] > 0


@given(st.lists(st.integers(0, 3), min_size=2, max_size=40), st.integers(0, 3), st.booleans())
def test_no_constant_answer_ever_earns(labels, constant, classes):
    rules = class_rules(range(4), luck_sigmas=0) if classes else number_rules(luck_sigmas=0)
    assert score(rules, labels, {"a": [constant] * len(labels)})["nodes"][0]["payout"] == 0
