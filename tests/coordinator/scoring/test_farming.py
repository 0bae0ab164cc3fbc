import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.scoring.joint.consensus import find_consensus
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.coordinator.scoring.kinds.classification import Classification
from meritnet.coordinator.scoring.kinds.regression import Regression
from tests.support import fields
from tests.support.data import by_name
from tests.support.scoring import Series, class_rules, number_rules, private_rules, score, submissions_of

LABELS = np.arange(400) % 2


def wrong_in(*rows):
    return LABELS ^ np.isin(np.arange(400), rows)


@pytest.fixture(scope="module")
def field():
    return fields.classifiers(seed=1)


@pytest.mark.parametrize("changed", [0, 0.01, 0.05])
def test_ten_copies_earn_what_one_does(field, changed):
    assert 0.9 < fields.gain_of_copies(*field, changed, seed=1) <= 1.15


def test_honest_models_are_not_linked_even_beside_guessers(field):
    labels, answers = field
    random = np.random.default_rng(0)
    guessers = {f"guess-{number}": random.integers(0, 3, len(labels)) for number in range(200)}
    assert (
        fields.linked_families(fields.play(labels, answers | guessers))
        == fields.linked_forecasters(seed=1)
        == []
    )


def test_a_good_forecaster_takes_the_pay():
    share, paid = fields.forecast_pay(seed=1)
    assert share > 0.8 and paid > 0.4


def test_colluders_do_not_move_the_consensus(field):
    honest, best = fields.consensus_accuracy(*field, 0, seed=1)
    assert honest >= best - 0.01 and fields.consensus_accuracy(*field, 0.6, seed=1)[0] >= honest - 0.03


def test_a_group_is_shown_explained_and_counts_once_for_top_and_max_weight():
    copy = wrong_in(*range(10))
    lines = by_name(
        score(
            class_rules(top=2, max_weight=0.4), LABELS, {"a": copy, "b": copy, "c": wrong_in(*range(50, 70))}
        )
    )
    assert [(line["group"], line["payout"]) for line in lines.values()] == [
        (None, 400_000),
        ("a", 200_000),
        ("a", 200_000),
    ]
    assert "share one model's pay" in lines["b"]["reason"]


def test_being_nearly_always_right_is_not_copying_however_often_the_rows_return():
    series, keys = Series(class_rules()), np.arange(400, dtype=np.uint64)
    for _ in range(6):
        outcome = series.play(
            LABELS, dict.fromkeys("abc", wrong_in(1, 2, 3, 4)) | {"worse": wrong_in(*range(9, 40))}, keys
        )
    assert [(line["id"], line["group"]) for line in outcome["nodes"]] == [
        (name, None) for name in ("a", "b", "c", "worse")
    ]


def test_a_copy_with_a_new_key_is_caught_on_the_rows_that_it_has_answered():
    series, copy = Series(class_rules()), wrong_in(*range(10))
    series.play(LABELS, {"a": copy})
    assert by_name(series.play(LABELS, {"a": copy, "new": copy}))["new"]["group"] == "a"


@pytest.mark.parametrize("rules", [{"discount_duplicates": False}, {"stakes": {"a": 1, "b": 1}}])
def test_no_discount_when_it_is_off_or_there_are_stakes(rules):
    assert [
        line["group"]
        for line in score(class_rules(**rules), LABELS, dict.fromkeys("ab", wrong_in(*range(10))))["nodes"]
    ] == [None] * 2


def test_near_copies_of_a_regressor_but_not_models_that_share_one_wild_label():
    random = np.random.default_rng(0)
    signal = random.normal(0, 1000, 400)
    a, b = signal + random.normal(size=400), signal + random.normal(size=400)
    labels = signal + 2000 * (np.arange(400) == 0)
    lines = by_name(score(number_rules(), labels, {"a": a, "copy": a + random.normal(0, 0.01, 400), "b": b}))
    assert lines["a"]["group"] == lines["copy"]["group"] is not None and lines["b"]["group"] is None


def test_near_copies_of_a_regressor_are_found_among_many_nodes_and_rows():
    random = np.random.default_rng(0)
    labels = random.normal(0, 10, 1200)
    answers = {f"n{place:02}": labels + random.normal(size=1200) for place in range(40)}
    answers["n39"] = answers["n00"] + random.normal(0, 0.01, 1200)
    answers["n38"][:-100] = answers["n01"][:-100]  # only the last rows tell these two apart
    lines = by_name(score(number_rules(), labels, answers))
    assert {name for name, line in lines.items() if line["group"]} == {"n00", "n39"}


def test_under_private_scores_only_equal_answers_are_linked():
    lines = by_name(
        score(
            private_rules(),
            LABELS,
            {"a": LABELS, "b": LABELS, "c": wrong_in(0)},
            add_noise=lambda exact: exact,
        )
    )
    assert [lines[name]["group"] for name in "abc"] == ["a", "a", None]


def test_a_one_row_round_is_judged_by_the_baselines_usual_loss():
    series = Series(number_rules(pay_by={"mae": 1}, smoothing=0.5, luck_sigmas=0))
    assert (
        series.play([10], {"a": [10], "same": [14]}, baseline=np.array([14.0]))["nodes"][0]["round_score"]
        == 1
    )
    lines = by_name(series.play([10], {"a": [13], "same": [12]}, baseline=np.array([12.0])))
    assert (lines["a"]["round_score"], lines["same"]["round_score"]) == (pytest.approx(-1 / 3), 0)
    assert lines["a"]["payout"] == 1_000_000


@given(st.lists(st.lists(st.integers(0, 3), min_size=3, max_size=3), min_size=2, max_size=7))
def test_the_others_answer_leaves_out_ones_own(rows):
    answers = np.array(rows)
    for place, (plurality, median) in enumerate(
        zip(
            Classification([0, 1, 2, 3]).peer_labels(answers, answers >= 0)[1],
            Regression().peer_labels(answers * 1.0, answers >= 0)[1],
            strict=True,
        )
    ):
        rest = np.delete(answers, place, axis=0)
        assert plurality.tolist() == [np.bincount(column).argmax() for column in rest.T]
        assert median.tolist() == np.median(rest, axis=0).tolist()


def consensus_of(rules, labels, answers):
    work = np.arange(len(labels), len(next(iter(answers.values()))))
    padded = np.concatenate([labels, np.full(len(work), -1 if kind_of(rules).form.classes else np.nan)])
    return find_consensus(rules, Truth(padded), work, submissions_of(answers))


def test_a_tie_goes_to_the_best_voter_and_copies_vote_once():
    copy = [*wrong_in(*range(6)), 0]
    consensus = consensus_of(
        class_rules(), LABELS, {"a": copy, "a2": copy, "best": [*wrong_in(*range(5)), 1]}
    )
    vote = consensus.joint.vote
    assert (vote.answers[0], vote.agreement[0], consensus.voters) == (1, 0.5, 2)


def test_equally_good_numbers_count_alike_and_one_wild_miss_buys_no_vote():
    labels = np.arange(100.0)
    answers = {
        name: [*labels + np.roll([1, -1, 1, 1], shift).tolist() * 25, value]
        for shift, (name, value) in enumerate(zip("abc", (5, 5.5, 7.5), strict=True))
    }
    consensus = consensus_of(number_rules(), labels, answers | {"wild": [1e9, *labels[1:] + 50, 1e6]})
    vote = consensus.joint.vote
    assert [vote.answers[0], vote.extras["spread"][0], vote.agreement[0]] == pytest.approx([6, 1, 2 / 3])
    assert consensus.voters == 3 and consensus.agreed[0]


def test_nodes_that_know_the_labelled_rows_raise_the_flag():
    random = np.random.default_rng(0)
    knowing = {name: [*LABELS, *random.integers(0, 2, 400)] for name in "abcde"}
    blind = {name: np.tile(LABELS, 2) ^ (random.random(800) < 0.1) for name in "abcde"}
    assert [consensus_of(class_rules(), LABELS, answers).recognised for answers in (knowing, blind)] == [
        True,
        False,
    ]
