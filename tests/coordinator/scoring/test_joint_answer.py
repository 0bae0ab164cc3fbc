"""Learnt weights, the confusion vote, and the `ensemble` of a result."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics.pairwise import cosine_similarity

from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.rounds.history import samples_before
from meritnet.coordinator.scoring import ensemble
from meritnet.coordinator.scoring.consensus import find_consensus
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.panel import SettledPanels
from tests.support import joint_fields
from tests.support.data import perfect, wrong_on
from tests.support.scoring import Series, class_rules, number_rules, submissions_of

CLASSES = class_rules(range(3))


def consensus(rules, labels, answers, labelled):
    kind = kind_of(rules)
    known = np.concatenate([labels[:labelled], kind.labels.blank(len(labels) - labelled)])
    return find_consensus(rules, Truth(known), np.arange(labelled, len(labels)), submissions_of(answers)).vote


def halves(rows, seed=0):
    """Each node knows one of the label's two parts, so that their sum is far better than their mean."""
    random = np.random.default_rng(seed)
    parts = random.normal(size=(2, rows))
    return parts.sum(axis=0) + random.normal(0, 0.1, rows), {"left": parts[0], "right": parts[1]}


@pytest.mark.parametrize("name", ["two classes", "digits", "Friedman 1"])
@pytest.mark.long
def test_the_joint_answer_of_real_models_beats_the_best_of_them(name):
    assert joint_fields.loss_against_the_best_node(name, seed=0) < 0.95


def test_numbers_are_combined_by_non_negative_least_squares():
    labels, answers = halves(1100)
    answers["wrong way"] = -labels
    mean, x = labels[:1000].mean(), np.column_stack([answers["left"], answers["right"]])
    fitted = LinearRegression(fit_intercept=False, positive=True).fit(x[:1000] - mean, labels[:1000] - mean)
    joint = consensus(number_rules(), labels, answers, 1000).answers
    assert joint == pytest.approx(mean + fitted.predict(x[1000:] - mean), abs=1e-5)


def test_with_few_labels_the_voters_count_alike():
    labels, answers = halves(300)
    joint = consensus(number_rules(), labels, answers, 200).answers
    assert joint == pytest.approx((answers["left"] + answers["right"])[200:] / 2)


def test_one_wild_answer_does_not_ruin_a_row():
    random = np.random.default_rng(0)
    labels = random.normal(size=1010)
    answers = {name: labels + random.normal(0, 0.1, 1010) for name in "abc"}
    answers["a"][1000:] = 1e30
    assert np.abs(consensus(number_rules(), labels, answers, 1000).answers - labels[1000:]).max() < 1


def test_outputs_in_other_units_get_the_same_joint_answer_and_agreement():
    (first, left), (second, right) = halves(1002), halves(1002, seed=1)
    rules = Rules(kind="multi_regression", outputs=["a", "b"], pay_by={"r2": 1})
    plain, scaled = (
        consensus(
            rules,
            np.column_stack([first, unit * second]),
            {name: np.column_stack([left[name], unit * right[name]]) for name in left},
            1000,
        )
        for unit in (1, 1e6)
    )
    assert scaled.answers / [1, 1e6] == pytest.approx(plain.answers)
    assert scaled.agreement.tolist() == plain.agreement.tolist()


def test_the_confusion_vote_follows_its_formula():
    random = np.random.default_rng(0)
    labels, shared = random.integers(0, 3, 900), random.random(900)
    wrong = [shared < 0.3, shared < 0.31, *(random.random((3, 900)) < 0.3)]
    answers = np.array([np.where(errs, (labels + 1 + n // 3) % 3, labels) for n, errs in enumerate(wrong)])
    known, hot = labels[:600], np.eye(3)[answers[:, :600]]
    counts = np.array([hot[:, known == k].sum(axis=1) for k in range(3)]).transpose(1, 0, 2)
    sizes = np.bincount(known)[:, None]
    residuals = (hot - (counts / sizes)[:, known]).reshape(5, -1)
    shares = 1 / np.maximum(1, (cosine_similarity(residuals).clip(0) ** 2).sum(axis=1))
    logs = np.log((counts + 2 / 3) / (sizes + 2))
    scores = np.log(sizes + 1) + sum(shares[n] * logs[n][:, answers[n, 600:]] for n in range(5))
    rules = class_rules(range(3), discount_duplicates=False)
    vote = consensus(rules, labels, dict(zip("abcde", answers, strict=True)), 600)
    assert vote.answers.tolist() == scores.argmax(axis=0).tolist()
    assert vote.agreement == pytest.approx((answers[:, 600:] == vote.answers).mean(axis=0))


def test_a_majority_that_errs_together_shares_one_vote():
    """The six are as accurate as the others, so they are voters, and they differ enough not to be copies."""
    random = np.random.default_rng(0)
    labels, together = random.integers(0, 3, 4000), random.random(4000) < 0.15
    honest = {
        f"honest {n}": np.where(random.random(4000) < 0.2, (labels + 1 + n % 2) % 3, labels) for n in range(4)
    }
    ring = {
        f"ring {n}": np.where(together | (random.random(4000) < 0.04), (labels + 1) % 3, labels)
        for n in range(6)
    }
    alone, attacked = (
        np.mean(
            consensus(class_rules(range(3), discount_duplicates=False), labels, field, 1000).answers
            == labels[1000:]
        )
        for field in (honest, honest | ring)
    )
    assert attacked > alone - 0.01 > 0.9


def test_a_class_with_few_labelled_rows_keeps_the_plurality():
    labels = np.array([0, 1] * 50 + [2] * 10)
    assert consensus(CLASSES, labels, {"a": labels}, 100).answers.tolist() == [2] * 10


def test_the_ensemble_uses_only_earlier_rounds():
    series, (labels, answers) = Series(number_rules()), halves(1500)
    rounds = [slice(start, start + 500) for start in (0, 500, 1000)]
    first, second = (
        series.play(labels[rows], {name: one[rows] for name, one in answers.items()}, with_ensemble=True)
        for rows in rounds[:2]
    )
    assert "ensemble" not in first and second["ensemble"]["nodes"] == 2
    assert (
        second["ensemble"]["metrics"]["r2"]
        > 0.98
        > 0.6
        > max(line["metrics"]["r2"] for line in second["nodes"])
    )

    # Weights that were fitted to this round would undo its shift and its new scale.
    before, last = series.stacking, {name: one[rounds[2]] for name, one in answers.items()}
    weights = dict(zip(before.nodes, before.weights, strict=True))
    joint = before.mean + sum(weights[name] * (one - before.mean) for name, one in last.items())
    shifted = 2 * labels[rounds[2]] + 5
    third = series.play(shifted, last, with_ensemble=True)
    assert third["ensemble"]["metrics"]["mse"] == pytest.approx(np.mean((joint - shifted) ** 2))


@pytest.mark.parametrize("rules", [number_rules(), CLASSES])
def test_the_ensemble_is_the_same_when_its_rows_are_voted_on_in_parts(rules, monkeypatch):
    def second_ensemble():
        random, series = np.random.default_rng(0), Series(rules)
        for _ in range(2):
            labels = random.integers(3, size=1000)
            answers = {name: np.where(random.random(1000) < 0.7, labels, 0) for name in "abc"}
            result = series.play(labels, answers, with_ensemble=True)
        return result["ensemble"]

    whole = second_ensemble()
    monkeypatch.setattr(ensemble, "ROWS_AT_ONCE", 333)
    assert second_ensemble() == whole


def test_a_kept_panel_serves_only_the_same_nodes_and_rules():
    series = Series(number_rules())
    series.play(*halves(1000))
    panels = SettledPanels(series.history, series.stacking)
    both = panels.of(series.rules, ["left", "right"])
    assert panels.of(series.rules, ["left", "right"]) is both
    assert panels.of(number_rules(pay_by={"mae": 1}), ["left", "right"]) is not both
    assert list(panels.of(series.rules, ["left"]).nodes) == ["left"]


def test_private_scores_publish_no_ensemble_and_keep_no_labels(network):
    net = network(classes=[0, 1], rows=500, private_scores={"epsilon": 20.0, "nodes": 2})
    net.node("a", perfect), net.node("b", wrong_on(9))
    results = net.run_rounds(3)
    assert results[1]["unallocated"] == 0 and not any("ensemble" in result for result in results)
    assert [sample.labels for sample in samples_before(net.ledger, "t")] == [None] * 3
