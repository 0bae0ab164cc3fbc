"""Rows that a model leaves unanswered."""

import numpy as np
import pytest
from sklearn import metrics

from meritnet.coordinator import score as score_files
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.kinds import KINDS
from tests.coordinator.scoring.kinds.test_invariance import X, answer, configured
from tests.support.scoring import class_rules, number_rules, score, with_gaps


def lines(result):
    return {line["name"]: line for line in result["nodes"]}


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_scores_an_answer_with_gaps_below_the_whole_one(name):
    rules, labels = configured(name)
    whole = answer(name, 0.05)
    answers = {"whole": whole, "most": with_gaps(whole, X % 10 == 0), "none": with_gaps(whole, X >= 0)}
    got = lines(score(rules, labels, answers))
    assert [got[one]["answered"] for one in answers] == [1, 0.9, None]
    assert got["whole"]["round_score"] > got["most"]["round_score"] > 0.3
    assert f"no answer to {len(X) // 10} of {len(X)} rows" in got["most"]["reason"]
    assert got["none"]["status"] == "invalid" and "answered_metrics" not in got["most"]


@pytest.mark.parametrize("gap", [None, np.nan, ""])
def test_a_gap_among_classes_is_wrong(gap):
    rules, given = class_rules("ab"), np.array(["a", gap, "b", "a"], object)
    [line] = score(rules, [0, 0, 1, 1], {"a": given})["nodes"]
    assert line["metrics"]["accuracy"] == 0.5
    expected = metrics.f1_score(list("aabb"), list("a?ba"), labels=["a", "b"], average="macro")
    assert line["metrics"]["macro_f1"] == pytest.approx(expected)


def test_a_gap_among_texts_is_wrong_also_where_the_label_is_empty():
    rules = Rules(kind="text", pay_by={"exact_match": 1})
    answers = {"empty": ["", "", "cat"], "gaps": np.array([None, None, "cat"], object)}
    got = lines(score(rules, ["", "dog", "cat"], answers))
    assert [got[one]["metrics"]["exact_match"] for one in answers] == pytest.approx([2 / 3, 1 / 3])
    assert [got[one]["answered"] for one in answers] == pytest.approx([1, 1 / 3])


def test_a_gap_among_numbers_counts_as_the_baseline_or_else_as_the_mean_of_the_other_answers():
    labels, given = [1.0, 2.0, 3.0, 100.0], {"a": [1, 2, 3, np.nan]}
    assert score(number_rules(), labels, given)["nodes"][0]["metrics"]["mae"] == 98 / 4
    with_baseline = score(number_rules(), labels, given, baseline=np.array([0.0, 0, 0, 90]))
    assert with_baseline["nodes"][0]["metrics"]["mae"] == 10 / 4


def test_an_infinite_value_is_no_gap():
    [line] = score(number_rules(), [1.0, 2, 3], {"a": [1, np.nan, np.inf]})["nodes"]
    assert line["status"] == "invalid" and "not finite" in line["reason"]


@pytest.mark.parametrize("stray", [np.nan, 99])
@pytest.mark.parametrize("rules", [{"pay_by": {"macro_f1": 1}}, {}, {"pay_for": "contribution"}])
def test_leaving_out_the_classes_that_it_does_not_know_earns_less_than_guessing_them(rules, stray):
    random = np.random.default_rng(0)
    labels, rival = random.integers(10, size=(2, 3000))
    unknown, rival = random.random(3000) < 0.4, np.where(random.random(3000) < 0.6, labels, rival)

    def weight(filling):
        answers = {"own": np.where(unknown, filling, labels), "rival": rival}
        return lines(score(class_rules(range(10), **rules), labels, answers))["own"]["weight"]

    assert 0 < weight(stray) <= max(weight(guess) for guess in (random.integers(10, size=3000), *range(10)))


def test_a_loss_that_forgets_gaps_charges_them_as_the_dearest_class():
    def cost(labels, answers):
        return 10.0 * ((labels == 1) & (answers == 0)) + ((labels == 0) & (answers == 1))

    cost.hash = "0" * 64
    rules = class_rules(loss=cost.hash, pay_by={"loss": 1})
    [line] = score(rules, [0, 0, 1, 1], {"a": [0, np.nan, np.nan, 1]}, loss=cost)["nodes"]
    assert line["metrics"]["loss"] == 11 / 4


def test_a_copy_does_not_hide_behind_gaps():
    random = np.random.default_rng(0)
    labels = random.normal(size=400)
    own = labels + random.normal(0, 0.3, 400)
    got = lines(score(number_rules(), labels, {"a": own, "b": with_gaps(own, random.random(400) < 0.2)}))
    assert got["a"]["group"] == got["b"]["group"] is not None


def test_peers_are_measured_against_the_answers_that_were_given():
    gap = np.nan
    answers = {"a": [1, 2, 3, 50], "b": [1, 2, 3, gap], "c": [1, gap, 3, gap]}
    result = score(number_rules(peer_scored=True), [gap] * 4, answers)
    assert result["rows"] == 3  # nobody can check the last row
    got = lines(result)
    assert [(got[one]["metrics"]["mae"], got[one]["answered"]) for one in "ab"] == [(0, 1), (0, 1)]
    assert got["c"]["answered"] == pytest.approx(2 / 3)


@pytest.mark.parametrize("version", [1, 2])
def test_earlier_rules_refuse_gaps_and_count_an_unknown_class_as_they_did(version):
    rules = class_rules(version=version, pay_by={"macro_f1": 1})
    got = lines(score(rules, [0, 0, 1, 1], {"gap": [0, np.nan, 1, 1], "stray": [0, 7, 1, 1]}))
    assert got["gap"]["status"] == "invalid" and "answered" not in got["stray"]
    assert got["stray"]["skills"]["macro_f1"] == pytest.approx(2 * got["stray"]["metrics"]["macro_f1"] - 1)


def test_scoring_files_also_gives_the_metrics_on_the_answered_rows():
    answers = {"gaps": np.array([1.5, 2.5, np.nan, 4.5]), "whole": np.array([1.0, 2, 3, 4])}
    got = lines(score_files({"y": [1.25, 2.25, 3.25, 4.25]}, answers, label="y", kind="regression"))
    assert got["gaps"]["answered_metrics"]["mae"] == 0.25 and "answered_metrics" not in got["whole"]
