"""Worked examples. On 400 fresh rows, the first round's pay threshold is 3 × 0.2 / √400 = 0.03."""

import numpy as np
import pytest

from meritnet.coordinator.domain.privacy import Release
from meritnet.coordinator.web.explanation import explain
from tests.support.scoring import Series, class_rules, number_rules, private_rules

LABELS = np.repeat([1, 0], 200)
AMOUNTS = 10.0 * LABELS  # the best constant has an MAE of 5 and an MSE of 25
ACCURACY = {"accuracy": 1}


def wrong(start, stop):
    answer = LABELS.copy()
    answer[start:stop] ^= 1
    return answer


# Accuracies of 0.9, 0.75 and 0.6 give skills of 0.8, 0.5 and 0.2, and merits of 0.13, 0.07 and 0.01.
A, B, C = wrong(0, 40), wrong(100, 200), wrong(240, 400)


def steps_of(node, rules, labels, answers, **context):
    series = Series(rules)
    series.play(labels, answers, **context)
    return explained(series.result, node)


def explained(result, node, before=None):
    [line] = [line for line in result.nodes if line.id == node]
    return {step.step: step for step in explain(result, line, before)}


def check(step, value, start, *words):
    assert step.value == pytest.approx(value)
    assert step.how.startswith(start) and all(part in step.how for part in words), step.how


def test_each_step_from_metrics_to_payout():
    steps = steps_of("a", class_rules(pay_by=ACCURACY), LABELS, {"a": A, "b": B})
    assert ", ".join(steps) == "Metrics, Skill by accuracy, Round score, Task score, Merit, Weight, Payout"
    check(steps["Metrics"], None, "On 400 rows: accuracy 0.9")
    check(steps["Skill by accuracy"], 0.8, "(0.5 − 0.1) / 0.5:", "(1 − accuracy)")
    check(steps["Round score"], 0.8, "1 × 0.8 (accuracy).")
    check(steps["Task score"], 0.16, "0.8 × 0 (before) + 0.2 × 0.8 (this round).")
    check(steps["Merit"], 0.13, "0.16 − 0.03:")
    check(steps["Weight"], 0.65, "0.13 / 0.2: its merit, over the sum for the 2 paid models.")
    assert steps["Payout"].value == 650_000 and steps["Payout"].how.startswith("0.65 × 1,000,000:")


def test_copies():
    steps = steps_of("copy", class_rules(pay_by=ACCURACY), LABELS, {"a": A, "b": B, "copy": A})
    check(steps["Duplicates"], 0.65, "These 2 nodes answer alike", "0.13 / 0.2:")
    check(steps["Weight"], 0.325, "0.65 × 0.5:", "2 tie for first")


@pytest.mark.parametrize(
    ("rules", "node", "weight", "words"),
    [
        ({"power": 2, "max_weight": 0.55}, "a", 0.55, ["By merit its share would reach 0.55"]),
        ({"power": 2, "max_weight": 0.55}, "b", 0.441, ["0.45 × 0.0049 / 0.005:", "1 other took 0.55"]),
        ({"stakes": {"a": 1, "b": 5, "c": 2}}, "b", 0.7, ["0.35 / 0.5: its stake × merit"]),
        ({"luck_sigmas": 12}, "a", 1 / 3, ["0.3333 × 0.04 / 0.04:", "the field's scores, so only 0.3333"]),
    ],
    ids=["capped", "beside a capped node", "stakes", "near chance"],
)
def test_weights(rules, node, weight, words):
    steps = steps_of(node, class_rules(pay_by=ACCURACY, **rules), LABELS, {"a": A, "b": B, "c": C})
    check(steps["Weight"], weight, *words)


def test_metrics_without_skill():
    rules = class_rules(skill=False, pay_by={"recall": 3, "f1": 1}, average="binary", positive=1)
    step = steps_of("a", rules, LABELS, {"a": A})["Round score"]
    check(step, 37 / 45, "0.75 × 0.8 (recall) + 0.25 × 0.8889 (f1).", "count as they are")


def test_private_scores_are_explained_by_the_noised_counts():
    release = Release(shared=[200, 200], nodes={"a": [190, 150]})
    steps = steps_of("a", private_rules(pay_by=ACCURACY), LABELS, {"a": A}, add_noise=lambda _: release)
    check(steps["Metrics"], None, "On 400 rows, with privacy noise: accuracy 0.85")
    check(steps["Skill by accuracy"], 0.7, "(0.5 − 0.15) / 0.5:")


def test_a_wild_answer_is_kept_at_minus_one_and_earns_nothing():
    steps = steps_of("a", number_rules(), AMOUNTS, {"a": AMOUNTS + 20})
    check(steps["Skill by mae"], -1, "(5 − 20) / 5:", "kept between −1 and 1")
    check(steps["Merit"], -0.23, "−0.2 − 0.03:")
    check(steps["Payout"], 0, "Nothing: no better than guessing")


def test_a_baseline_column():
    rules = number_rules(pay_by={"rmse": 1, "r2": 3})
    steps = steps_of("a", rules, AMOUNTS, {"a": AMOUNTS + 2}, baseline=AMOUNTS + 4)
    check(steps["Skill by rmse"], 0.5, "(4 − 2) / 4:")
    check(steps["Skill by r2"], 0.75, "(16 − 4) / 16:", "error (mse)")
    check(steps["Round score"], 0.6875, "0.25 × 0.5 (rmse) + 0.75 × 0.75 (r2).")
    assert "kept between" not in steps["Skill by r2"].how


def test_a_second_round_of_one_row():
    series = Series(number_rules())
    series.play([10], {"a": [13]}, baseline=np.array([16.0]))  # a skill of 0.5, so a task score of 0.1
    [before] = series.result.nodes
    series.play([10], {"a": [11]}, baseline=np.array([12.0]))
    steps = explained(series.result, "a", before)
    check(steps["Skill by mae"], 0.25, "(2 − 1) / 4:", "usual error")
    check(steps["Task score"], 0.13, "0.8 × 0.1 (before) + 0.2 × 0.25 (this round).")
