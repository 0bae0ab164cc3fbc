"""The key that had a model first keeps its pay."""

import numpy as np
import pytest

from meritnet.coordinator.scoring.kinds import KINDS
from meritnet.protocol.crypto.identity import Identity
from tests.coordinator.scoring.kinds.test_invariance import configured
from tests.support.data import by_name, write_csv, wrong_on
from tests.support.scoring import Series, class_rules, score, with_accuracy

ERRORS = {"best": 0.05, "fair": 0.15, "equal": 0.05, "rival": 0.1, "junk": 0.9, "new": 0.01}


def play(keys, rounds, kind="classification", rows=500, seed=0, **rules):
    """Each round's lines. `keys(round)` names the model of each key that answers; a rival is always there."""
    series, lines = Series(configured(kind, **rules)[0]), []
    for number in range(rounds):
        x = np.arange(rows) + number * rows
        answers = {
            model: KINDS[kind].example_answer(x, error, np.random.default_rng([seed, number, place]))
            for place, (model, error) in enumerate(ERRORS.items())
        }
        given = {key: answers[model] for key, model in ({"rival": "rival"} | keys(number)).items()}
        lines.append(by_name(series.play(configured(kind, x)[1], given)))
    return lines


def kept_by_the_first(keys, unchanged, start, rounds=16, **options):
    """Its weight in its worst round from `start` on, over what it has if the other keys are `unchanged`."""
    with_copies, without = (play(one, rounds, **options)[start:] for one in (keys, unchanged))
    pairs = zip(with_copies, without, strict=True)
    return min(one["first"]["weight"] / other["first"]["weight"] for one, other in pairs)


def later_keys(number, start=2):
    return {"first": "best"} | dict.fromkeys("abcd" if number >= start else "", "best")


def only_first(_):
    return {"first": "best"}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.long
def test_four_later_keys_take_nothing_from_the_first(kind):
    assert kept_by_the_first(later_keys, only_first, 2, 9, kind=kind, rows=400) == pytest.approx(1)


@pytest.mark.parametrize("rules", [{}, {"pay_for": "contribution"}, {"power": 2}])
def test_the_order_outlasts_the_answers_that_showed_it(rules):
    assert kept_by_the_first(later_keys, only_first, 2, 30, **rules) == pytest.approx(1)


@pytest.mark.parametrize(
    ("kind", "rows", "old_model"),
    [
        *((kind, 400, "fair") for kind in KINDS),
        ("classification", 3000, "fair"),
        ("classification", 500, "junk"),
    ],
)
@pytest.mark.long
def test_an_older_key_that_changes_to_a_newcomers_model_comes_after_it(kind, rows, old_model):
    def keys(number, changes=True):
        old = dict.fromkeys("ab", "best" if number >= 7 and changes else old_model)
        return old | ({"first": "best"} if number >= 5 else {})

    kept = kept_by_the_first(keys, lambda number: keys(number, False), 7, 14, kind=kind, rows=rows)
    assert kept >= 0.95
    lines = play(keys, 14, kind=kind, rows=rows)[-1]
    assert lines["a"]["group"] == lines["first"]["group"] == "first"
    assert lines["first"]["weight"] > 5 * (lines["a"]["weight"] + lines["b"]["weight"])


def test_an_older_key_that_was_away_while_the_newcomer_began_comes_after_it():
    def keys(number):
        old = {"old": "fair"} if number < 5 else {"old": "best"} if number > 14 else {}
        return old | ({"first": "best"} if number > 6 else {})

    lines = play(keys, 18)[-1]
    assert (lines["old"]["group"], lines["old"]["payout"]) == ("first", 0)


def test_the_first_key_is_first_again_after_an_absence():
    def keys(number):
        return {
            key: model for key, model in later_keys(number).items() if key != "first" or not 4 < number < 20
        }

    rounds = play(keys, 45)
    assert rounds[10]["a"]["weight"] == rounds[10]["b"]["weight"] > 0.1
    assert rounds[-1]["first"]["weight"] > 0.5 and rounds[-1]["a"]["weight"] < 0.001


def test_keys_that_cannot_be_told_apart_tie():
    began_together = play(lambda _: dict.fromkeys("ab", "best"), 3)[-1]
    as_good_before = play(lambda number: {"a": "best", "b": "equal" if number < 5 else "best"}, 20)[-1]
    both_changed = play(
        lambda number: {"a": "best", "b": "fair"} if number < 5 else dict.fromkeys("ab", "new"), 20
    )[-1]
    for lines in (began_together, as_good_before, both_changed):
        assert lines["a"]["weight"] == lines["b"]["weight"] > 0 and "tie for first" in lines["b"]["reason"]


def test_an_old_order_does_not_count_for_a_later_model():
    def keys(number):
        return {"a": "best" if number < 9 else "new"} | (
            {"b": "best" if number < 5 else "new"} if number else {}
        )

    rounds = play(keys, 12, rows=1000)
    assert [rounds[number]["b"]["group"] for number in (4, 8, 11)] == ["a", None, "b"]


def test_a_later_key_earns_the_merit_that_it_has_above_the_first():
    lines = play(
        lambda number: (
            {"old": "best" if number >= 7 else "fair"} | only_first(0) if number > 4 else {"old": "fair"}
        ),
        8,
    )[-1]
    first, old, rival = (lines[name] for name in ("first", "old", "rival"))
    per_merit = (first["weight"] + old["weight"] - rival["weight"]) / (
        old["task_score"] - rival["task_score"]
    )
    assert (
        old["weight"] == pytest.approx(per_merit * (old["task_score"] - first["task_score"]))
        and old["payout"]
    )
    assert "first had this model first" in old["reason"] and "it had this model first" in first["reason"]


def test_similar_models_that_agree_on_one_round_by_chance_are_no_copies():
    random, series = np.random.default_rng(0), Series(class_rules())
    for _ in range(60):
        labels = random.integers(0, 2, 100)
        one = with_accuracy(random, labels, 0.85)
        lines = series.play(labels, {"a": one, "b": with_accuracy(random, one, 0.98)})["nodes"]
        assert not any(line["group"] for line in lines) or series.history[1:] == []


def weak_field(*shares):
    """Each of the weak models differs from the one before on that share of the rows, at random."""
    random, labels = np.random.default_rng(0), np.arange(3000) % 2
    hard = random.random(3000) < 0.4
    answers = {f"good{n}": labels ^ (hard & (random.random(3000) < 0.4)) for n in range(10)}
    answers["weak0"] = labels ^ (hard & (random.random(3000) < 0.7))
    for place, share in enumerate(shares):
        answers[f"weak{place + 1}"] = with_accuracy(random, answers[f"weak{place}"], 1 - share)
    return {name: line["group"] for name, line in by_name(score(class_rules(), labels, answers)).items()}


def test_links_do_not_chain():
    groups = weak_field(0.08, 0.08)
    assert [groups[f"weak{place}"] for place in range(3)] == ["weak0", "weak0", None]


def test_answers_that_differ_on_over_a_tenth_of_the_rows_are_no_copies():
    assert weak_field(0.09)["weak1"] == "weak0" and weak_field(0.12)["weak1"] is None


def test_keys_that_tie_split_their_pay_by_account_and_the_order_survives_a_restart(network, tmp_path):
    keys = {name: Identity(name.encode() * 32) for name in "abcde"}
    accounts = zip((key.id for key in keys.values()), ["many", "many", "many", "one", "late"], strict=True)
    write_csv(tmp_path / "members.csv", ["id", "account"], accounts)
    net = network(folder=tmp_path, min_nodes=4, settings={"members": "members.csv"})
    for name in "abcd":
        net.node(name, wrong_on(8), identity=keys[name])
    net.run_rounds(1)
    net.node("e", wrong_on(8), identity=keys["e"])
    net.run_rounds(1)
    net.restart()
    lines = by_name(net.run_rounds(2)[-1])
    assert [lines[name]["weight"] for name in "abcde"] == pytest.approx([1 / 6] * 3 + [1 / 2, 0])
