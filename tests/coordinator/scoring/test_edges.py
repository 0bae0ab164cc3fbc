"""Small worked cases at the limits that decide scores and pay."""

import numpy as np
import pytest
from sklearn.metrics import mean_squared_error

from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.privacy.same_labels import are_same_labels
from meritnet.coordinator.scoring import earlier_rules
from meritnet.coordinator.scoring.duplicates import find_groups
from meritnet.coordinator.scoring.joint.consensus import find_consensus
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.kinds.parts.skill_weights import Behind
from meritnet.coordinator.scoring.pay import standings
from meritnet.coordinator.scoring.pay.copies import Group
from meritnet.coordinator.scoring.pay.payouts import split_reward
from meritnet.coordinator.scoring.pay.weights import allocate, overall_weights
from meritnet.coordinator.scoring.samples import AnswerSample, gather, latest
from tests.support.data import by_name
from tests.support.scoring import (
    Series,
    class_rules,
    number_rules,
    private_rules,
    score,
    submissions_of,
    vote_without_labels,
)

LABELS = np.arange(100) % 2


def wrong(start, stop, labels=LABELS):
    answer = labels.copy()
    answer[start:stop] ^= 1
    return answer


def sample_of(**residuals):
    answers = np.array(list(residuals.values()), np.float32)
    return AnswerSample(np.arange(answers.shape[1], dtype=np.uint64), list(residuals), answers, np.empty(0))


@pytest.mark.parametrize(
    ("rows", "error", "skills", "round_score"),
    [
        (29, 1, {"mae": 0.5}, 0.5),
        (30, 1, {"mae": 0.5, "r2": 0.75}, 0.5625),
        (30, 9, {"mae": -1, "r2": -1}, -1),
    ],
)
def test_from_thirty_rows_all_paid_metrics_count_by_their_weights(rows, error, skills, round_score):
    labels, rules = np.arange(float(rows)), number_rules(pay_by={"mae": 3, "r2": 1})
    [line] = score(rules, labels, {"a": labels + error}, baseline=labels + 2)["nodes"]
    assert (line["skills"], line["round_score"]) == (skills, round_score)


def test_the_usual_error_is_that_of_the_latest_200_rows():
    series, labels = Series(number_rules()), np.arange(25.0)
    for error in [100, 10] + [2] * 7:
        outcome = series.play(labels, {"a": labels}, baseline=labels + error)
    assert outcome["baseline"]["mae"]["scale"] == (10 + 7 * 2) / 8


def test_two_peers_are_each_measured_by_the_others_answer_and_its_spread():
    rules = number_rules(peer_scored=True, pay_by={"mae": 1})
    lines = by_name(score(rules, [np.nan] * 4, {"a": [0, 0, 10, 10], "b": [0, 0, 20, 20]}))
    assert (lines["a"]["round_score"], lines["b"]["round_score"]) == (1 - 5 / 10, 1 - 5 / 5)


def answer_to_one_more_row(labels, answers, given, earlier=()):
    truth = Truth(np.append(labels, -1).astype(np.int32), np.arange(len(labels) + 1, dtype=np.uint64) + 1000)
    entries = submissions_of({name: np.append(answer, given[name]) for name, answer in answers.items()})
    return find_consensus(class_rules(), truth, np.array([len(labels)]), entries, earlier).joint.vote.answers[
        0
    ]


@pytest.mark.parametrize(("errors", "is_near"), [(3, True), (4, False)])
def test_a_node_near_the_best_is_at_most_two_standard_errors_behind(errors, is_near):
    # In 100 rows, 3 errors are 1.75 standard errors, and 4 are 2.03.
    losses = np.array([LABELS != LABELS, wrong(0, errors) != LABELS], float)
    assert Behind.of(losses, losses >= 0).is_near.tolist() == [True, is_near]


def test_a_newcomers_lucky_round_does_not_hide_a_bad_record():
    series, few = Series(class_rules()), LABELS[:10]
    series.play(LABELS, {"good": wrong(0, 10), "bad": wrong(50, 100)})
    answers = {"good": wrong(0, 2, few), "bad": wrong(2, 4, few), "new": few}
    assert answer_to_one_more_row(few, answers, {"good": 1, "bad": 0, "new": 1}, series.labelled) == 1
    assert answer_to_one_more_row(few, answers, {"good": 0, "bad": 1, "new": 0}, series.labelled) == 0


@pytest.mark.parametrize("factor", [1, 1.01], ids=["exact", "near"])
@pytest.mark.parametrize(("errors", "groups"), [(4, []), (5, [["a", "b"]])])
def test_five_shared_errors_make_a_copy(factor, errors, groups):
    residuals = np.arange(40) < errors
    assert find_groups("ab", [sample_of(a=residuals, b=residuals * factor)], number_rules()) == groups


def test_equal_private_answers_are_copies_even_if_nearly_all_zero():
    answer = np.arange(40) < 2
    assert find_groups("ab", [sample_of(a=answer, b=answer)], private_rules(bounds=[0, 1])) == [["a", "b"]]


def test_a_chain_of_near_copies_was_one_group_only_under_the_earlier_rules():
    # Only neighbours are within 5% of each other.
    sample = sample_of(**{name: np.full(40, 1.04**place) for place, name in enumerate("abcd")})
    assert find_groups("abcd", [sample], number_rules()) == [["a", "b"], ["c", "d"]]
    [group] = earlier_rules.find_groups(dict.fromkeys("abcd", 0.5), [sample], number_rules(version=2))
    assert group.order == [list("abcd")]


@pytest.mark.parametrize(("rows", "rounds"), [(3000, 5), (100, 30)])
def test_the_history_holds_both_3000_rows_and_five_rounds(rows, rounds):
    assert len(latest([sample_of(a=np.zeros(rows))] * 40)) == rounds


def test_a_row_that_a_node_did_not_answer_is_not_its_error():
    series = Series(class_rules())
    series.play(LABELS, {"a": wrong(0, 7)})
    assert gather(kind_of(series.rules), series.history, ["a", "new"], 100).losses.sum(1).tolist() == [7, 0]


def test_a_good_standing_earns_nothing_with_a_constant_answer():
    series = Series(class_rules(pay_by={"accuracy": 1}))
    [first] = series.play(LABELS, {"a": LABELS})["nodes"]
    assert (first["payout"], first["reason"]) == (1_000_000, None)
    [second] = series.play(LABELS, {"a": LABELS * 0})["nodes"]
    assert (second["task_score"], second["payout"]) == (pytest.approx(0.16), 0)


def test_in_a_small_round_it_is_the_standing_that_stops_pay():
    [line] = score(number_rules(), [10], {"a": [13]}, baseline=np.array([12.0]))["nodes"]
    assert line["reason"].startswith("task score -0.100 is not above 0.600")


def test_the_best_standings_are_kept_and_only_those_above_the_threshold_are_earning(monkeypatch):
    monkeypatch.setattr(standings, "MAX_STANDINGS", 2)
    series = Series(class_rules(pay_by={"accuracy": 1}))
    series.play(LABELS, {"a": wrong(0, 45), "b": wrong(0, 40), "c": LABELS})  # 0.02, 0.04, 0.2 against 0.06
    assert (set(series.standings.nodes), series.standings.earning) == ({"b", "c"}, {"c"})


def test_a_tied_unit_goes_to_a_node_and_more_than_the_reward_is_refused():
    assert split_reward(1, {"a": 0.5}) == ({"a": 1}, 0)
    with pytest.raises(ValueError, match="at most 1"):
        split_reward(100, {"a": 0.75, "b": 0.5})


def test_copies_split_their_share_by_their_parts():
    group = Group([["a", "b"]], {"a": 0.3, "b": 0.1})
    allocation = allocate({"a": 0.3, "b": 0.1, "c": 0.2}, 0, class_rules(), [group])
    assert allocation.weights == pytest.approx({"a": 0.45, "b": 0.15, "c": 0.4})


def test_overall_weights_go_by_reward():
    assert overall_weights([(300, {"a": 1.0}), (100, {"a": 0.5, "b": 0.5})]) == {"a": 0.875, "b": 0.125}


@pytest.mark.parametrize(("common", "paid"), [(75, {"accuracy", "macro_f1"}), (76, {"macro_f1"})])
def test_accuracy_is_not_paid_where_a_class_has_over_three_quarters(common, paid):
    assert set(kind_of(class_rules()).metrics.default_pay_by((np.arange(100) < common).astype(int))) == paid


def test_precision_and_recall_by_class():
    [line] = score(class_rules(), [0, 0, 0, 1], {"a": [0, 0, 1, 1]})["nodes"]
    assert line["classes"] == {"0": [1, 0.6667], "1": [0.5, 1]}


def test_labels_are_not_the_same_just_because_one_class_dominates():
    ours = (np.arange(100) < 5).astype(int)
    assert are_same_labels(1 - ours, ours) and not are_same_labels(ours[::-1], ours)


def test_every_row_of_a_long_round_is_summed():
    labels, answer = np.random.default_rng(0).normal(size=(2, 10_000))
    [line] = score(number_rules(), labels, {"a": answer})["nodes"]
    assert line["metrics"]["mse"] == pytest.approx(mean_squared_error(labels, answer))


@pytest.mark.parametrize(
    ("answer", "reason"),
    [(["0", "1", "0"], "3 predictions for 2 rows"), (["", ""], "none of the 2 rows")],
)
def test_an_extra_or_empty_prediction_is_invalid(answer, reason):
    [line] = score(class_rules(), [0, 1], {"a": answer})["nodes"]
    assert line["status"] == "invalid" and reason in line["reason"]


def test_the_standings_keep_the_weights_of_paid_nodes_only():
    series = Series(class_rules())
    series.play(LABELS, {"good": LABELS, "constant": LABELS * 0})
    assert series.standings.weights == {"good": 1}


def test_in_a_void_round_an_invalid_answer_keeps_its_own_reason():
    lines = by_name(score(class_rules(), LABELS * 0, {"valid": LABELS, "short": [0]}))
    assert lines["valid"]["reason"] == "the round is void" and "for 100 rows" in lines["short"]["reason"]


def test_without_labels_numbers_agree_within_a_tenth_of_the_answers_spread():
    vote = vote_without_labels(number_rules(), [[0, 100], [0, 100], [7.5, 107.6]])
    assert vote.agreement.tolist() == [1, 2 / 3]


@pytest.mark.parametrize(
    ("rows", "errors", "cause"), [(24, 4, "too few rows have been scored"), (2000, 920, "near chance")]
)
def test_a_partial_reward_names_its_cause(rows, errors, cause):
    labels = np.arange(rows) % 2
    outcome = score(class_rules(), labels, {"a": wrong(0, errors, labels)})
    assert cause in outcome["reason"] and cause in outcome["nodes"][0]["reason"]
