"""A wild label or answer may spoil its own row and its own round, and nothing after."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.scoring.joint.consensus import find_consensus
from meritnet.coordinator.scoring.kinds import KINDS, kind_of
from tests.coordinator.scoring.kinds.test_invariance import configured
from tests.support.data import by_name
from tests.support.scoring import Series, number_rules, submissions_of

ROWS, WILD_ROUND = 150, 5
ERRORS = {"a": 0.1, "b": 0.1, "c": 0.11}
SIZES = st.sampled_from([1e3, -999999999, 1e9, 1e30, -1e100, 1e149])
CASES = [(name, "skill") for name in KINDS] + [
    (name, "contribution") for name, kind in KINDS.items() if kind().answers.has_vectors
]


def play(name, pay_for, seed, spoil=None, wild_round=WILD_ROUND):
    series, results = Series(configured(name, pay_for=pay_for)[0]), []
    for number in range(wild_round + 3):
        x, random = np.arange(ROWS) + number * ROWS, np.random.default_rng([seed, number])
        labels = configured(name, x)[1].copy()
        answers = {node: KINDS[name].example_answer(x, error, random) for node, error in ERRORS.items()}
        if spoil and number == wild_round:
            labels, answers = spoil(labels, answers)
        results.append(series.play(labels, answers, with_ensemble=True))
    return results


def with_wild_cell(values, row, size):
    """As wild as the type allows. Of quantiles, the one is moved that keeps them in order."""
    if values.dtype.kind in "UO":
        return np.where(np.arange(len(values)) == row, f"{size} " * 40, values).astype(object)
    values = values.astype(np.float64)
    values.reshape(len(values), -1)[row, -1 if size > 0 else 0] = size
    return values


@pytest.mark.parametrize(
    ("name", "pay_for"),
    [pytest.param(*case, marks=[pytest.mark.long] * (case[0] == "text")) for case in CASES],
)
@settings(max_examples=settings().max_examples // 6)
@given(seed=st.integers(0, 10**6), size=SIZES, row=st.integers(0, ROWS - 1), in_label=st.booleans())
def test_the_rounds_after_a_wild_value_are_as_if_its_round_had_only_been_lost(
    name, pay_for, seed, size, row, in_label
):
    def spoil(labels, answers):
        if not in_label:
            return labels, answers | {"a": with_wild_cell(answers["a"], row, size)}
        if labels.dtype == object and labels[row].startswith("["):  # marks that reach very far
            labels[row] = re.sub(r'("end"|"width"): ?[\d.]+', r"\1:1000000", labels[row])
            return labels, answers
        if labels.dtype.kind in "fO":
            return with_wild_cell(labels, row, float(np.clip(size, -1e100, 1e100))), answers
        labels[row] = 1 - labels[row]
        return labels, answers

    clean, spoilt = play(name, pay_for, seed), play(name, pay_for, seed, spoil)
    for usual, after in zip(clean[WILD_ROUND + 1 :], spoilt[WILD_ROUND + 1 :], strict=True):
        assert after["ensemble"]["score"] > usual["ensemble"]["score"] - 0.03
        assert after["unallocated"] == 0 and after["pay_threshold"] < 1.1 * usual["pay_threshold"]
        for node, line in by_name(after).items():
            expected = by_name(usual)[node]
            assert (line["round_score"], line["group"]) == (expected["round_score"], None)
            assert line["task_score"] >= expected["task_score"] - 2 * 0.2 * 0.8
            assert line.get("contribution", 1) > 0.4 * expected.get("contribution", 1)


@pytest.mark.parametrize(
    ("name", "pay_for"), [case for case in CASES if KINDS[case[0]]().metrics.is_unbounded]
)
@pytest.mark.parametrize(("wild_round", "rows"), [(0, 10), (3, 4), (3, ROWS // 2), (3, ROWS - 1)])
def test_many_wild_labels_spoil_only_their_round(name, pay_for, wild_round, rows):
    def spoil(labels, answers):
        labels[:rows] = 999999999
        return labels, answers

    clean, spoilt = (play(name, pay_for, 0, one, wild_round)[-2:] for one in (None, spoil))
    assert [result["unallocated"] for result in spoilt] == [0, 0]
    assert [line["group"] for result in spoilt for line in result["nodes"] if line["payout"]] == [None] * 6
    for usual, after in list(zip(clean, spoilt, strict=True))[not wild_round :]:
        assert after["ensemble"]["score"] > usual["ensemble"]["score"] - 0.03


@pytest.mark.parametrize("new", [1000, 0.001])
def test_learnt_weights_follow_labels_that_change_their_unit(new):
    random, series = np.random.default_rng(0), Series(number_rules(pay_for="contribution"))
    for unit in (1, 1, 1, 1, new, new, new):
        parts = unit * random.normal(0.1, size=(2, 400))
        result = series.play(parts.sum(axis=0), dict(zip("ab", parts, strict=True)), with_ensemble=True)
        assert result["unallocated"] == 0
    assert result["ensemble"]["score"] > 0.95


def three_outputs(random, rows=200):
    labels = random.normal(size=(rows, 3)) * [1, 1000, 1e-6]
    return labels, {node: labels + random.normal(0, 0.3, labels.shape) * [1, 1000, 1e-6] for node in "abc"}


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("pay_for", ["skill", "contribution"])
def test_a_huge_cell_in_a_tiny_output_is_settled(pay_for, version):
    rules = configured("multi_regression", pay_for=pay_for, version=version)[0]
    random, series = np.random.default_rng(0), Series(rules.model_copy(update={"outputs": list("xyz")}))
    for number in range(4):
        labels, answers = three_outputs(random)
        answers["a"][0, 2] = 1e149 if number == 1 else answers["a"][0, 2]
        result = series.play(labels, answers, with_ensemble=True)
        assert result["unallocated"] == 0 and all(line["payout"] for line in result["nodes"])
    assert result["ensemble"]["score"] > result["ensemble"]["best_node_score"]


def test_a_node_that_foresees_rare_large_labels_keeps_its_contribution():
    random, series = np.random.default_rng(0), Series(number_rules(pay_for="contribution"))
    for _ in range(6):
        usual, rare = random.normal(size=400), 100.0 * (np.arange(400) < 2)
        answers = {
            "usual": usual + random.normal(0, 0.1, 400),
            "both": usual + rare + random.normal(0, 0.7, 400),
        }
        lines = by_name(series.play(usual + rare, answers))
    assert lines["both"]["weight"] > 0.8


@pytest.mark.parametrize("days", [1, 6])
def test_a_forecast_is_paid_in_the_rounds_after_wild_labels(days):
    def skills(wild):
        random = np.random.default_rng(0)
        series = Series(number_rules(pay_by={"mae": 1}, smoothing=0.02, luck_sigmas=0.5))
        for day in range(90):
            label, naive = random.normal(size=(2, 1))
            answers = {node: label + random.normal(0, 0.3, 1) for node in "ab"}
            result = series.play(label + wild * (50 - days < day <= 50), answers, baseline=naive)
            yield [(line["round_score"], line["group"]) for line in by_name(result).values()]

    for clean, spoilt in list(zip(skills(0), skills(999999999), strict=True))[51:]:
        assert sorted(one for one, _ in spoilt) == pytest.approx(
            sorted(one for one, _ in clean), rel=0.05 * days
        )
        assert [group for _, group in spoilt] == [None, None]


def test_plain_metrics_pay_again_soon_after_a_wild_answer():
    random, series = np.random.default_rng(0), Series(number_rules(pay_by={"r2": 1}, skill=False))
    for number in range(4):
        labels = random.normal(size=100)
        answer = labels + 1e9 * (number == 1) * (np.arange(100) == 0)
        [line] = series.play(labels, {"a": answer})["nodes"]
    assert line["payout"] == 1_000_000


@pytest.mark.parametrize("name", [name for name, kind in KINDS.items() if kind().metrics.is_unbounded])
@pytest.mark.parametrize("voters", [2, 3])
@pytest.mark.parametrize("labelled", [0, 100, 400])
def test_one_voters_wild_value_does_not_ruin_the_joint_answer(name, voters, labelled):
    x = np.arange(labelled + 20)
    (rules, labels), random = configured(name, x), np.random.default_rng(0)
    kind = kind_of(rules)
    answers = {f"n{place}": KINDS[name].example_answer(x, 0.1, random) for place in range(voters)}
    truth = Truth(np.concatenate([labels[:labelled], kind.labels.blank(20)]))
    clean, spoilt = (
        find_consensus(rules, truth, x[labelled:], submissions_of(answers | more))
        for more in ({}, {"n0": with_wild_cell(answers["n0"], labelled, 1e9)})
    )
    assert spoilt.voters > 1 and spoilt.joint.vote.answers[1:] == pytest.approx(clean.joint.vote.answers[1:])
    assert (
        2 * labels.std(axis=0) > np.abs(spoilt.joint.vote.answers[0] - clean.joint.vote.answers[0]).T
    ).all()
