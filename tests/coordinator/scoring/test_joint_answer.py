"""The joint answer, how sure it is, and the `ensemble` of a result."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from meritnet.coordinator import score
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.ledger import Part
from meritnet.coordinator.scoring.joint import labelled, panel
from meritnet.coordinator.scoring.joint.labelled import LabelledRound
from meritnet.coordinator.scoring.joint.panel import SettledPanels, choose_voters, fit_panel
from meritnet.coordinator.scoring.kinds import KINDS, kind_of
from tests.coordinator.scoring.kinds.test_invariance import configured
from tests.support import joint_fields
from tests.support.data import perfect, wrong_on
from tests.support.mark_fields import unscored
from tests.support.scoring import Series, class_rules, consensus_after, number_rules, with_gaps

CLASSES = class_rules(range(3))
TEXT = Rules(kind="text", pay_by={"exact_match": 1})


def consensus(rules, labels, answers, labelled, confidence=None):
    return consensus_after(rules, labels, answers, labelled, confidence).joint.vote


def accuracy(labels, answers, labelled, confidence=None, rules=CLASSES):
    return np.mean(consensus(rules, labels, answers, labelled, confidence).answers == labels[labelled:])


def knowing(random, labels, share):
    """It knows this share of the rows, and guesses the others."""
    return np.where(random.random(len(labels)) < share, labels, random.permutation(labels))


def example_field(name, rows, errors=(0.1, 0.12, 0.2)):
    random = np.random.default_rng(0)
    x = random.permutation(rows)
    answers = {
        f"n{place}": KINDS[name].example_answer(x, error, random) for place, error in enumerate(errors)
    }
    return *configured(name, x), answers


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
    x = np.column_stack([answers["left"], answers["right"]])
    fitted = LinearRegression(positive=True).fit(x[:1000], labels[:1000])
    joint = consensus(number_rules(), labels, answers, 1000).answers
    assert joint == pytest.approx(fitted.predict(x[1000:]), abs=1e-5)


def test_with_few_labels_the_answer_is_a_mean_weighted_by_skill():
    random = np.random.default_rng(0)
    labels = random.normal(0, 10, 201)
    signs = random.choice([-1, 1], (2, 201))
    answers = {"a": labels + signs[0], "b": labels + signs[1] * np.where(np.arange(201) % 2, 0.3, 1.9)}
    ratios = (200 * np.array([1, 1.1]) + 200 * 1.05) / (400 * 1.05)
    expected = np.average([answers["a"][200], answers["b"][200]], weights=ratios**-8)
    assert consensus(number_rules(), labels, answers, 200).answers[0] == pytest.approx(expected, abs=1e-6)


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


def test_a_weak_node_that_knows_one_class_helps_the_best():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=3000)
    mixes_up = np.where((labels == 2) & (random.random(3000) < 0.5), 1, labels)
    knows_twos = np.where(labels == 2, 2, random.integers(2, size=3000))
    assert np.mean(mixes_up == labels) < 0.85
    assert accuracy(labels, {"best": mixes_up, "weak": knows_twos}, 1000) > 0.99


@pytest.mark.parametrize("rules", [CLASSES, TEXT])
def test_a_node_counts_more_where_it_is_sure_and_a_liar_loses_only_that(rules):
    random = np.random.default_rng(0)
    labels, knows = random.integers(3, size=3000), random.random(3000) < 0.5
    answers = {
        "steady": knowing(random, labels, 0.7),
        "told": np.where(knows, labels, random.permutation(labels)),
    }
    if rules is TEXT:
        labels, answers = (
            labels.astype(str).astype(object),
            {name: one.astype(str) for name, one in answers.items()},
        )
    honest = knows + random.random(3000)
    silent, told, inverted, made_up = (
        accuracy(labels, answers, 1500, own is not None and {"told": own}, rules)
        for own in (None, honest, -honest, 1e300 * random.random(3000))
    )
    assert told > silent + 0.06 and inverted == pytest.approx(told, abs=0.01)
    assert made_up == pytest.approx(silent, abs=0.01)


def test_a_node_that_begins_or_stops_to_give_its_confidence_still_counts():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=1500)
    answers = {"a": knowing(random, labels, 0.8), "b": knowing(random, labels, 0.3)}
    for told in (np.arange(1500) < 1000, np.arange(1500) >= 1000):
        assert accuracy(labels, answers, 1000, {"a": np.where(told, random.random(1500), np.nan)}) > 0.83


@pytest.mark.parametrize("rules", [CLASSES, TEXT])
def test_many_weak_nodes_outvote_a_better_one_but_not_if_they_are_guessers(rules):
    random = np.random.default_rng(0)
    labels = random.integers(3, size=1200)
    labels = labels.astype(str).astype(object) if rules is TEXT else labels
    best = {"best": knowing(random, labels, 0.75)}
    weak, blind = ({f"n{n}": knowing(random, labels, share) for n in range(12)} for share in (0.5, 0))
    alone = np.mean(best["best"][600:] == labels[600:])
    assert accuracy(labels, best | weak, 600, rules=rules) > alone + 0.1
    assert accuracy(labels, best | blind, 600, rules=rules) > alone - 0.01


@pytest.mark.parametrize(("rules", "labelled"), [(class_rules(range(10)), 50), (TEXT, 50)])
def test_on_few_labels_weak_nodes_that_err_alike_do_not_outvote_a_strong_one(rules, labelled):
    lost = []
    for seed in range(3):
        random = np.random.default_rng(seed)
        labels, trap, ease = random.integers(10, size=600), random.integers(10, size=600), random.random(600)
        answers = {
            f"weak {n}": np.where(
                ease + random.normal(0, 0.25, 600) > 0.6, labels, knowing(random, trap, 0.5)
            )
            for n in range(12)
        } | {"strong": knowing(random, labels, 0.72)}
        if rules is TEXT:
            labels = labels.astype(str).astype(object)
            answers = {name: one.astype(str) for name, one in answers.items()}
        alone = np.mean(answers["strong"][labelled:] == labels[labelled:])
        lost.append(alone - accuracy(labels, answers, labelled, rules=rules))
    assert np.mean(lost) < 0.005


def test_a_slightly_weaker_node_seldom_overrules_the_best_on_few_labels():
    overruled = []
    for seed in range(10):
        random = np.random.default_rng(seed)
        labels = random.integers(7, size=1110)
        answers = {"best": knowing(random, labels, 0.7), "other": knowing(random, labels, 0.55)}
        joint = consensus(class_rules(range(7)), labels, answers, 110).answers
        given = np.array(list(answers.values()))
        chosen = given[(given == labels)[:, :110].sum(axis=1).argmax()]
        overruled.append(np.mean(joint != chosen[110:]))
    assert np.mean(overruled) < 0.03


def test_a_node_does_not_become_the_best_by_luck_on_the_few_rows_that_it_answered():
    labels, row = np.arange(60) % 10, np.arange(60)
    answers = {
        "steady": np.where(row < 3, labels + 1, labels),
        "gappy": with_gaps(
            np.where((row == 5) | (row >= 50), (labels + 1) % 10, labels), (row > 30) & (row < 45)
        ),
    }
    assert accuracy(labels, answers, 50, rules=class_rules(range(10))) == 1


def winner(rules, *nodes):
    """Whose answer wins a new row. Each node has its wrong rows and its gaps among 50, and its new answer."""
    labels, row, answers = np.arange(51) % 10, np.arange(51), {}
    written = (lambda codes: codes.astype(str).astype(object)) if rules is TEXT else np.asarray
    for place, (wrong, gaps, new) in enumerate(nodes):
        own = np.where(np.isin(row, wrong), (labels + 1) % 10, labels)
        own[50] = new or 0
        answers[f"n{place}"] = with_gaps(written(own), np.isin(row, gaps) | (row == 50) & (new is None))
    rules = rules.model_copy(update={"discount_duplicates": False})
    return int(consensus(rules, written(labels), answers, 50).answers[0])


@pytest.mark.parametrize("rules", [class_rules(range(10)), TEXT])
def test_on_few_labels_a_gap_counts_as_an_error_and_loses_a_tie(rules):
    assert winner(rules, ([], [0], 1), ([], [], 2)) == 2
    assert winner(rules, ([0], range(1, 7), 1), ([7, 8, 9], [], 2)) == 2
    assert winner(rules, (range(10), range(10, 15), 1), (range(20, 35), [], 2)) == 2


@pytest.mark.parametrize("rules", [class_rules(range(10)), TEXT])
def test_the_best_node_is_followed_only_if_the_vote_does_worse_on_the_labels(rules):
    best, alike, apart = range(10), [*range(10, 21)], [*range(21, 32)]
    assert winner(rules, (best, [], 1), (alike, [], 2), (alike, [], 2)) == 1
    assert winner(rules, (best, [], None), (alike, [], 2), (alike, [], 2)) == 2
    assert winner(rules, (best, [], 1), (alike, [], 2), (alike[:9] + apart[:2], [], 2)) == 2
    assert winner(rules, ([], [], 1), ([], [], 2), ([], [], 2)) == 2


@pytest.mark.parametrize("name", ["regression", "multi_regression", "quantiles"])
def test_weak_nodes_do_not_keep_numbers_from_being_agreed(name):
    rules, labels, answers = example_field(name, 400, (0, 0.2, 0.25))
    found = consensus_after(rules, labels, answers, 200)
    assert found.voters == 3 and found.joint.vote.agreement.mean() < 0.6 and found.agreed.mean() > 0.95


def test_intervals_are_wider_where_the_good_node_has_a_gap():
    random = np.random.default_rng(0)
    labels, is_gap = random.normal(0, 5, 6000), np.arange(6000) % 5 == 0
    answers = {
        "good": with_gaps(labels + random.normal(0, 0.3, 6000), is_gap),
        "weak": labels + random.normal(0, 2, 6000),
    }
    ends = consensus_after(number_rules(), labels, answers, 2000).joint.uncertainty
    inside = (ends["lower"] <= labels[2000:]) & (labels[2000:] <= ends["upper"])
    assert [inside[is_gap[2000:]].mean(), inside.mean()] == pytest.approx([0.9, 0.9], abs=0.04)


def test_intervals_are_as_true_where_nodes_agree_only_by_chance():
    random = np.random.default_rng(0)
    labels = random.normal(0, 5, 6000)
    answers = {name: labels + random.normal(size=6000) for name in "ab"}
    joint = consensus_after(number_rules(), labels, answers, 2000).joint
    inside = (joint.uncertainty["lower"] <= labels[2000:]) & (labels[2000:] <= joint.uncertainty["upper"])
    close = np.abs(answers["a"] - answers["b"])[2000:] < 0.5
    assert [inside[close].mean(), inside[~close].mean()] == pytest.approx([0.9, 0.9], abs=0.025)


@pytest.mark.parametrize("name", KINDS)
def test_a_row_is_blank_only_if_no_node_with_skill_answered_it(name):
    rules, labels, answers = example_field(name, 403, (0, 0.15))
    row = np.arange(403)
    answers = {"best": with_gaps(answers["n0"], row >= 401), "weak": with_gaps(answers["n1"], row % 2 == 0)}
    joint, kind = consensus_after(rules, labels, answers, 400).joint, kind_of(rules)
    assert joint.answered.tolist() == [True, True, False]
    own = kind.answers.read(answers["weak"][401:402], 1)[0]
    assert unscored(np.ravel(joint.vote.answers[1])) == pytest.approx(unscored(np.ravel(own)))


@pytest.mark.parametrize("name", ["classification", "probability", "multilabel", "text"])
def test_the_confidence_is_how_often_the_answer_is_right(name):
    rules, labels, answers = example_field(name, 6000, (0.25, 0.3, 0.35))
    joint = consensus_after(rules, labels, answers, 3000).joint
    said = kind_of(rules).uncertainty.check(joint.vote.answers, joint.uncertainty, labels[3000:])
    assert said["confidence_gap"] < 0.03 and joint.uncertainty["confidence"].max() < 1
    assert said["share_right"] < 0.98 and np.ptp(joint.uncertainty["confidence"]) > 0.2


def test_with_too_few_labels_the_confidence_is_cautious_or_empty():
    labels = np.arange(60) % 3
    assert consensus_after(CLASSES, labels, {"a": labels}, 29).joint.uncertainty == {}
    assert (
        consensus_after(CLASSES, labels, {"a": labels}, 30).joint.uncertainty["confidence"].max() <= 31 / 32
    )


def test_a_lone_node_that_is_often_wrong_is_not_agreed():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=1100)
    found = consensus_after(CLASSES, labels, {"a": knowing(random, labels, 0.3)}, 1000)
    assert found.joint.vote.agreement.min() == 1 and not found.agreed.any()


@pytest.mark.parametrize("name", ["regression", "multi_regression"])
def test_intervals_hold_nine_in_ten_labels_and_are_wider_on_hard_rows(name):
    rules, labels, _ = example_field(name, 5000)
    random, hard = np.random.default_rng(1), np.arange(5000) % 2
    noise = random.normal(size=(4, *labels.shape)) * labels.std(axis=0)
    answers = {str(place): labels + (own.T * (0.05 + 0.3 * hard)).T for place, own in enumerate(noise)}
    joint = consensus_after(rules, labels, answers, 2000).joint
    ends = np.array(list(joint.uncertainty.values()))
    inside = (ends[::2] <= labels[2000:].T) & (ends[1::2] >= labels[2000:].T)
    assert inside.mean(axis=1) == pytest.approx(0.9, abs=0.02)
    assert np.mean((ends[1] - ends[0])[1::2]) > 2 * np.mean((ends[1] - ends[0])[::2])


def test_the_past_of_a_node_that_turns_to_guessing_is_forgotten():
    random, series = np.random.default_rng(0), Series(CLASSES)
    for share in (0.95, 0.95, 0.95, 0.95, 0, 0):
        labels = random.integers(3, size=500)
        answers = {"turns": knowing(random, labels, share), "steady": knowing(random, labels, 0.6)}
        result = series.play(labels, answers, with_ensemble=True)
    assert result["ensemble"]["score"] == pytest.approx(result["ensemble"]["best_node_score"], abs=0.01)


def test_the_fewest_nodes_are_those_that_the_answer_needs():
    series, (labels, answers) = Series(number_rules()), halves(1000)
    answers["echo"] = answers["left"] + np.random.default_rng(1).normal(0, 0.3, 1000)
    series.play(labels, answers, with_ensemble=True)
    whole = fit_panel(series.rules, list(answers), series.labelled)
    fewest, _ = choose_voters(kind_of(series.rules), series.rules, list(answers), series.labelled, True)
    assert (len(whole.nodes), sorted(fewest)) == (3, ["left", "right"])


@pytest.mark.parametrize("name", KINDS)
def test_what_is_remembered_of_a_round_is_stored_whole_and_within_its_limit(name, monkeypatch):
    monkeypatch.setattr(labelled, "ROUND_BYTES", 2000)
    rules, labels, answers = example_field(name, 300)
    series = Series(rules)
    series.play(
        labels, answers | {"n0": with_gaps(answers["n0"], np.arange(300) % 3 == 0)}, with_ensemble=True
    )
    kept = series.labelled[0]
    loaded = LabelledRound.load(kept.dump())
    assert 1000 < loaded.size < 2100 and loaded.sample.nodes == kept.sample.nodes
    np.testing.assert_equal([loaded.labels, *loaded.answers], [kept.labels, *kept.answers])


def test_scoring_files_cross_validates_the_joint_answer():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=600)

    def ensemble(share):
        answers = {f"n{n}": knowing(random, labels, share) for n in range(15)}
        return score({"y": labels}, answers, label="y", kind="classification")["ensemble"]

    assert ensemble(0)["metrics"]["accuracy"] < 0.39  # a fit on the same rows would seem to beat chance
    good = ensemble(0.4)
    assert good["score"] > good["best_node_score"] + 0.3 and good["nodes"] == 15
    assert good["share_right"] == good["metrics"]["accuracy"] and good["confidence_gap"] < 0.04


def test_a_majority_that_errs_together_shares_one_vote():
    """The six are as accurate as the others, so they are near the best, and they differ enough not to be copies."""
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
    last = {name: one[rounds[2]] for name, one in answers.items()}
    shifted = 2 * labels[rounds[2]] + 5
    third = series.play(shifted, last, with_ensemble=True)
    assert third["ensemble"]["metrics"]["mse"] == pytest.approx(
        np.mean((sum(last.values()) - shifted) ** 2), rel=0.01
    )
    assert second["ensemble"]["coverage"] > 0.85 and third["ensemble"]["coverage"] < 0.1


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
    monkeypatch.setattr(panel, "VALUES_AT_ONCE", 3333)
    assert second_ensemble() == whole


def test_a_kept_panel_serves_only_the_same_nodes_and_rules():
    series = Series(number_rules())
    series.play(*halves(1000), with_ensemble=True)
    panels = SettledPanels(series.labelled)
    both = panels.of(series.rules, ["left", "right"])
    assert panels.of(series.rules, ["left", "right"]) is both
    assert panels.of(number_rules(pay_by={"mae": 1}), ["left", "right"]) is not both
    assert list(panels.of(series.rules, ["left"]).nodes) == ["left"]


def test_private_scores_publish_no_ensemble_and_keep_no_labels(network):
    net = network(classes=[0, 1], rows=500, private_scores={"epsilon": 20.0, "nodes": 2})
    net.node("a", perfect), net.node("b", wrong_on(9))
    results = net.run_rounds(3)
    assert results[1]["unallocated"] == 0 and not any("ensemble" in result for result in results)
    assert not list(net.ledger.rounds.latest_parts("t", Part.LABELLED))


def test_the_first_gaps_of_some_nodes_do_not_speak_for_a_rare_class():
    random = np.random.default_rng(0)
    labels, row = (random.random(3001) < 0.03).astype(int), np.arange(3001)
    answers = {f"n{n}": np.where(random.random(3001) < 0.1, 1 - labels, labels) for n in range(5)}
    answers = {
        name: with_gaps(own * (row < 3000), (row == 3000) & (name != "n0")) for name, own in answers.items()
    }
    joint = consensus_after(class_rules(), labels, answers, 3000).joint
    assert joint.vote.answers.tolist() == [0] and joint.uncertainty["confidence"][0] > 0.9


@pytest.mark.parametrize("shares", [(0.1,), (0.1, 0.3), (0.1, 0.15, 0.15, 0.3)])
def test_numbers_that_are_mostly_exact_are_not_spoilt_by_a_mean(shares):
    random = np.random.default_rng(0)
    labels = random.integers(30, size=2000).astype(float)
    answers = {f"n{place}": knowing(random, labels, 1 - share) for place, share in enumerate(shares)}
    joint = consensus(number_rules(), labels, answers, 1000).answers
    assert np.abs(joint - labels[1000:]).mean() <= np.abs(answers["n0"] - labels)[1000:].mean()
