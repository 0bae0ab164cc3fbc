"""The metrics of the kinds with larger answers, against scikit-learn and jiwer."""

import itertools

import jiwer
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn import metrics as sk

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.kinds import KINDS
from tests.support.scoring import score

SEEDS, ROWS = st.integers(0, 10**6), st.integers(2, 40)


def measured(kind, labels, answer, **rules):
    rules = Rules(kind=kind, pay_by={KINDS[kind]().metrics.row_metric: 1}, **rules)
    return score(rules, labels, {"a": answer})["nodes"][0]


def close(expected):
    return pytest.approx(expected, rel=1e-9, abs=1e-12)


@given(SEEDS, ROWS, st.integers(2, 5), st.booleans())
def test_probabilities(seed, rows, classes, has_ties):
    random, every = np.random.default_rng(seed), list(range(classes))
    labels = random.integers(0, classes, rows)
    answer = (
        random.multinomial(4, np.ones(classes) / classes, rows) / 4
        if has_ties
        else random.dirichlet([1] * classes, rows)
    )
    assume(len(present := np.unique(labels)) > 1)
    ranked, positive = ([1], 1) if classes == 2 else (present, None)
    line = measured("probability", labels, answer, classes=every, positive=positive)
    expected = {
        "brier": sk.brier_score_loss(labels, answer, labels=every),
        "log_loss": sk.log_loss(labels, answer, labels=every),
        "auc": np.mean([sk.roc_auc_score(labels == k, answer[:, k]) for k in ranked]),
        "average_precision": np.mean([sk.average_precision_score(labels == k, answer[:, k]) for k in ranked]),
        "accuracy": sk.accuracy_score(labels, answer.argmax(axis=1)),
        "macro_f1": sk.f1_score(labels, answer.argmax(axis=1), labels=present, average="macro"),
    }
    assert {name: line["metrics"][name] for name in expected} == close(expected)
    shares = np.tile(np.bincount(labels, minlength=classes) / rows, (rows, 1))
    assert line["round_score"] == close(
        max(-1, 1 - expected["brier"] / sk.brier_score_loss(labels, shares, labels=every))
    )


@pytest.mark.parametrize("positive", [0, 1])
def test_a_lone_probability_is_that_of_the_positive_class(positive):
    labels, own = np.array([0, 1, 1, 0, 1]), np.array([0.1, 0.8, 0.3, 0.3, 0.9])
    metrics = measured("probability", labels, own, classes=["a", "b"], positive=positive)["metrics"]
    assert metrics["brier"] == close(sk.brier_score_loss(labels == positive, own))
    assert metrics["average_precision"] == close(sk.average_precision_score(labels == positive, own))


@given(SEEDS, ROWS, st.integers(2, 5), st.sampled_from([0.05, 0.5]))
def test_tags(seed, rows, classes, share):
    labels, answer = (np.random.default_rng(seed).random((2, rows, classes)) < share).astype(int)
    assume(labels.any())
    present = np.flatnonzero(labels.any(axis=0))
    assert measured("multilabel", labels, answer, classes=list("abcde"[:classes]))["metrics"] == close(
        {
            "micro_f1": sk.f1_score(labels, answer, average="micro"),
            "macro_f1": sk.f1_score(labels, answer, average="macro", labels=present),
            "hamming": sk.hamming_loss(labels, answer),
            "exact_match": sk.accuracy_score(labels, answer),
        }
    )


@given(SEEDS, st.sampled_from(["micro_f1", "macro_f1", "hamming", "exact_match"]))
def test_the_best_of_all_constant_sets_has_no_skill(seed, metric):
    labels = np.random.default_rng(seed).random((30, 3)) < [0.1, 0.4, 0.7]
    constants = {str(tags): np.tile(tags, (30, 1)) for tags in itertools.product((0, 1), repeat=3)}
    rules = Rules(kind="multilabel", classes=list("abc"), pay_by={metric: 1})
    assert max(line["round_score"] for line in score(rules, labels, constants)["nodes"]) == 0


@given(SEEDS, ROWS)
def test_quantiles_and_several_outputs(seed, rows):
    random, levels, outputs = np.random.default_rng(seed), [0.05, 0.5, 0.8], ["small", "large"]
    labels = random.integers(0, 5, (rows, 2)) * [1, 1000.0]
    answer = np.sort(random.integers(0, 5, (rows, 2, 3))) * np.array([[1], [1000.0]])
    line = measured("multi_quantiles", labels, answer, quantiles=levels, outputs=outputs)
    losses = np.mean(
        [
            sk.mean_pinball_loss(labels, answer[..., k], alpha=q, multioutput="raw_values")
            for k, q in enumerate(levels)
        ],
        axis=0,
    )
    covered = ((answer[..., 0] <= labels) & (labels <= answer[..., -1])).mean(axis=0)
    assert line["metrics"] == close(
        {"pinball": losses.mean(), "coverage": covered.mean(), "wis": 2 * losses.mean()}
    )
    for place, name in enumerate(outputs):
        alone = measured("quantiles", labels[:, place], answer[:, place], quantiles=levels)["metrics"]
        assert line["outputs"][name] == close(alone) and alone == close(
            {"pinball": losses[place], "coverage": covered[place], "wis": 2 * losses[place]}
        )

    points = answer[..., 1]
    functions = sk.mean_absolute_error, sk.mean_squared_error, sk.root_mean_squared_error, sk.r2_score
    metrics = measured("multi_regression", labels, points, outputs=outputs)["metrics"]
    assert list(metrics.values()) == close([function(labels, points) for function in functions])


def test_the_skill_on_several_outputs_is_the_mean_of_their_own_whatever_the_units():
    labels = np.array([[0, 0], [2, 2000], [4, 4000.0]])
    line = measured("multi_regression", labels, labels * [1, 0] + [0, 2000], outputs=["a", "b"])
    assert line["round_score"] == 0.5


@pytest.mark.parametrize("rows", [1, 40])
def test_quantiles_against_a_baseline(rows):
    labels = np.tile([10.0, 1000], (rows, 1))
    rules = Rules(kind="multi_quantiles", quantiles=[0.5], outputs=["a", "b"], pay_by={"pinball": 1})
    result = score(rules, labels, {"a": labels + np.array([1, 100])}, baseline=labels + np.array([2, 400]))
    assert result["nodes"][0]["round_score"] == (0.5 + 0.75) / 2
    assert result["baseline"]["pinball"]["outputs"]["b"] == {"error": 200, "scale": 200}


SENTENCES = st.lists(
    st.sampled_from(["a", "The", "cat", "cat,", "it's", "«é»", "$5", "—", ""]), max_size=6
).map(" ".join)
FOLDED = [jiwer.ToLowerCase(), jiwer.RemovePunctuation(), jiwer.RemoveMultipleSpaces(), jiwer.Strip()]


@given(st.lists(st.tuples(SENTENCES, SENTENCES), min_size=1, max_size=6))
def test_error_rates(pairs):
    labels, answer = (jiwer.Compose(FOLDED)(list(texts)) for texts in zip(*pairs, strict=True))
    metrics = measured("text", *zip(*pairs, strict=True), normalize="squad")["metrics"]
    assert [metrics["wer"], metrics["cer"]] == close([jiwer.wer(labels, answer), jiwer.cer(labels, answer)])


@pytest.mark.parametrize(
    ("label", "answer", "exact", "f1"),
    [
        ("The Eiffel Tower", "eiffel  tower!", 1, 1),
        ("red red fox", "red fox cub cub", 0, 4 / 7),
        ("Paris\x1ecity of Paris", "in city of Paris", 0, 6 / 7),
        ("Paris\x1eRome", "rome", 1, 1),
        ("", "", 1, 1),
        ("", "no", 0, 0),
        ("yes", "", 0, 0),
        ("1984", 1984.0, 1, 1),
    ],
)
def test_squads_metrics(label, answer, exact, f1):
    metrics = measured("text", [label], [answer])["metrics"]
    assert [metrics["exact_match"], metrics["token_f1"]] == close([exact, f1])


@pytest.mark.parametrize(
    ("kind", "rules", "answer", "reason"),
    [
        ("probability", {}, [[2.5, -1.0]] * 2, "logits"),
        ("probability", {}, [[80, 20]] * 2, "percentages"),
        ("probability", {}, [[0.8, 0.8], [0.5, 0.5]], "1 row do not sum to about 1"),
        ("probability", {}, [0.2, 0.8], "names no positive class"),
        ("probability", {}, [[0.2, 0.3, 0.5]] * 2, "shape (3,), not (2,)"),
        ("probability", {}, [[np.inf, 1]] * 2, "not finite"),
        ("multilabel", {}, [[0.2, 0.8]] * 2, "look like probabilities"),
        ("quantiles", {"quantiles": [0.1, 0.9]}, [[1, 2], [2, 1]], "1 row cross"),
        ("text", {}, ["a" * 5001, "b"], "over 5,000 characters"),
        ("text", {}, [None, None], "none of the 2 rows"),
    ],
)
def test_a_bad_answer_is_invalid_with_its_cause(kind, rules, answer, reason):
    labels = {"text": ["a", "b"], "multilabel": [[0, 1], [1, 0]]}.get(kind, [0, 1])
    line = measured(kind, labels, answer, classes=["a", "b"], **rules)
    assert line["status"] == "invalid" and reason in line["reason"]


def test_rounded_probabilities_are_scaled_to_sum_to_1():
    line = measured("probability", [0, 1], [[0.33] * 3] * 2, classes=list("abc"))
    assert line["metrics"]["log_loss"] == close(np.log(3))


@pytest.mark.parametrize("metric", ["auc", "average_precision"])
def test_the_pay_threshold_follows_the_number_of_positive_rows(metric):
    rules = Rules(kind="probability", classes=[0, 1], positive=1, pay_by={metric: 1}, smoothing=1)
    rare, even = (score(rules, np.arange(1000) < count, {})["pay_threshold"] for count in (4, 500))
    assert rare > 0.3 and even < 0.12
