"""The joint answer of spans and boxes. `benchmarks/labelling.py` has the long form."""

import json

import numpy as np
import pytest

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.protocol import limits
from tests.support.mark_fields import TEAMS, Boxes, Marked, Spans, as_texts
from tests.support.scoring import vote_without_labels, with_gaps

SPANS = Rules(kind="spans", classes=["a", "b"], pay_by={"micro_f1": 1})
BOXES = Rules(kind="boxes", classes=["a", "b"], pay_by={"f1": 1})
both_shapes = pytest.mark.parametrize("shape", [Spans(), Boxes()], ids=["spans", "boxes"])


def box(x, label="a", **more):
    return {"x": x, "y": 0, "width": 100, "height": 100, "label": label, **more}


def voted(rules, *rows):
    """From each node's answer to one row."""
    return json.loads(vote_without_labels(rules, [as_texts([row]) for row in rows]).answers[0])


def spans(*rows):
    return [list(span.values()) for span in voted(SPANS, *rows)]


def places(*rows):
    return [one["x"] for one in voted(BOXES, *rows)]


def test_the_joint_spans_may_be_those_of_no_node():
    first, second, third = [0, 4, "a"], [10, 14, "b"], [20, 24, "a"]
    assert spans([first, second], [second, third], [third, first, [30, 34, "a"]]) == [first, second, third]
    assert spans([first], [], []) == []


def test_a_tie_goes_to_the_first_node():
    assert spans([[0, 4, "a"]], [[0, 5, "a"]]) == [[0, 4, "a"]]


def test_overlapping_spans_stay_only_if_the_nodes_give_them_together():
    outer, inner = [0, 9, "a"], [2, 5, "b"]
    assert spans([outer, inner], [outer, inner], [outer]) == [outer, inner]
    assert spans([outer, inner], [outer], [outer], [outer, inner], [inner], [inner], [outer]) == [outer]


def test_boxes_are_averaged_and_scored_by_their_backing():
    shared, lone = voted(BOXES, [box(0), box(300)], [box(6), box(310)], [box(12), box(600), box(300, "b")])
    assert (shared["x"], lone["x"], lone["label"]) == (6, 305, "a")
    assert 1 > shared["score"] > lone["score"] > 0.5


def test_crowded_boxes_stay_apart():
    assert places([box(0), box(25)], [box(27), box(2)], [box(1), box(26)]) == [1, 26]


def test_a_node_gains_no_votes_by_repeats_or_a_flood():
    flood = [box(x) for x in range(300, 700)]
    assert places([box(300)] * 50 + [box(0)], [box(0)], [box(0)]) == [0]
    assert places([box(0)], [box(0)], [box(9)] * 50 + flood) == [3]
    assert places([box(0)] * 3) == [0]
    assert spans([[0, 4, "a"]] * 50, [], []) == []
    assert spans([[0, 4, "a"]] * 2, [[0, 4, "a"]] * 2) == [[0, 4, "a"]]


def test_marks_that_cannot_be_right_are_left_out():
    assert spans([[4, 4, "a"], [9, 5, "a"], [0, 2, "unknown"], [0, 2, "b"]]) == [[0, 2, "b"]]
    assert spans(*[[[-1, 4, "a"], [-9, -5, "b"], [0, 2, "b"]]] * 3) == [[0, 2, "b"]]
    assert places([box(-5)], [box(-5)]) == [-5]  # a box may reach over the image's edge
    assert places([box(0, width=0), box(200, width=-5, height=-5), box(400)]) == [400]


def test_the_joint_answer_keeps_the_limits_of_an_answer():
    thirds = [[[10 * n, 10 * n + 4, "a"] for n in range(750) if n % 3 != left_out] for left_out in range(3)]
    assert len(spans(*thirds)) == limits.MAX_MARKS
    name = "n" * 100
    rules = Rules(kind="boxes", classes=[name], pay_by={"f1": 1})
    joint = vote_without_labels(rules, [as_texts([[box(200 * n, name) for n in range(490)]])]).answers
    assert 400 < len(json.loads(kind_of(rules).answers.read(joint, 1)[0])) < 490


def test_a_gap_is_passed_over_but_an_empty_answer_votes():
    found, empty = as_texts([[[0, 4, "a"]]] * 2), with_gaps(as_texts([[], []]), [True, False])
    vote = vote_without_labels(SPANS, [empty, empty, found])
    assert [len(json.loads(row)) for row in vote.answers] == [1, 0]
    assert vote.agreement == pytest.approx([1 / 3, 2 / 3])


def test_two_nodes_disagree_by_one_minus_their_f1():
    first, second = (
        as_texts([[], [box(0)], [box(0)], [box(0)]]),
        as_texts([[], [box(5)], [box(5), box(300)], []]),
    )
    assert kind_of(BOXES).voting.disagreement(np.array([first, second])) == pytest.approx([0, 0, 1 / 3, 1])


def test_a_nodes_own_scores_count_in_their_own_range():
    made = Marked(Boxes(), 0, 150)
    noisy = (
        [*(made.item(*one, 0.03) for one in true), made.item(*decoy, 0.02)]
        for true, decoy in zip(made.true, made.decoys, strict=True)
    )
    assert made.quality(made.joint({"noisy": as_texts(noisy)}, 100).vote.answers, 100) == 1


@both_shapes
def test_five_models_beat_the_best_of_them_beside_a_flood(shape):
    made = Marked(shape, 0, 300)
    answers = made.team(TEAMS["unequal"]) | {"flood": np.full(300, made.flood(20), object)}
    answers["gaps"] = with_gaps(made.model(TEAMS["unequal"][0]), np.arange(300) % 2 == 0)
    best = made.quality(answers["model 4"][150:], 150)
    assert made.quality(made.joint(answers, 150).vote.answers, 150) > best + 0.02


@both_shapes
@pytest.mark.parametrize(("team", "least"), [("equal", 2), ("one far ahead", -0.5)])
@pytest.mark.long
def test_the_gain_holds_and_the_confidence_is_true(shape, team, least):
    made = Marked(shape, 0, 7000)
    gain, gap = made.gain_and_gap(made.team(TEAMS[team]), 2000)
    assert gain >= least and gap <= 0.03
