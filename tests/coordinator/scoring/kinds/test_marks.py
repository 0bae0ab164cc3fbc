"""What answers of spans and boxes earn."""

import itertools

import numpy as np
import pytest

from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.protocol import limits
from tests.support.marks import as_texts, box, lines_of, mark_rules
from tests.support.scoring import score

BOTH = pytest.mark.parametrize("kind", ["spans", "boxes"])


def mark(kind, place, label="a", size=5):
    return [place, place + size, label] if kind == "spans" else box(place, 0, size, size, label)


def labels_of(kind, rows=60):
    """The first row has no mark."""
    return [[], *([mark(kind, 10 * row)] for row in range(1, rows))]


@BOTH
def test_a_false_mark_or_a_gap_always_costs(kind):
    labels = labels_of(kind)

    def changed(row, answer):
        return [answer if place == row else one for place, one in enumerate(labels)]

    answers = {
        "elsewhere": changed(1, [*labels[1], mark(kind, 900)]),
        "twice": changed(1, labels[1] * 2),
        "other class": changed(1, [*labels[1], mark(kind, 10, "b")]),
        "no class": changed(1, [*labels[1], mark(kind, 10, "stray")]),
        "empty": changed(1, [*labels[1], mark(kind, 10, size=0)]),
        "negative": changed(1, [*labels[1], mark(kind, 15, size=-5)]),
        "on a row without any": changed(0, [mark(kind, 10)]),
        "gap on a row without any": changed(0, None),
    }
    flood = changed(1, labels[1] + [mark(kind, 900)] * (limits.MAX_MARKS - 1))
    lines = lines_of(
        kind, labels, answers | {"flood": flood, "gap": changed(1, None), "none": changed(1, [])}
    )
    f1 = {name: next(iter(line["metrics"].values())) for name, line in lines.items()}
    assert [f1[name] for name in answers] == [118 / 119] * len(answers)
    assert f1["flood"] == 118 / (118 + 499) and f1["gap"] == f1["none"] == 116 / 117
    assert all(line["round_score"] < 1 for line in lines.values())


@BOTH
def test_a_label_may_be_spelt_in_any_letter_case(kind):
    labels = labels_of(kind)
    answer = [[], *([mark(kind, 10 * row, " A")] for row in range(1, 60))]
    assert lines_of(kind, labels, {"n": answer})["n"]["round_score"] == 1


@BOTH
@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("secret", "is not a JSON list"),
        ("\ufffd", "is not a JSON list"),
        ('{"secret": 1}', "is not a JSON list"),
        ("[" * 50_000, "is not a JSON list"),
        ('["secret"]', "that is not"),
        (
            '[{"start": NaN, "end": 2, "x": NaN, "y": 0, "width": 1, "height": 1, "label": "a"}]',
            "that is not",
        ),
        (
            '[{"start": 0, "end": 1e99, "x": 1e99, "y": 0, "width": 1, "height": 1, "label": "a"}]',
            "that is not",
        ),
        (
            '[{"start": 0.5, "end": 2, "x": true, "y": 0, "width": 1, "height": 1, "label": "a"}]',
            "that is not",
        ),
        ('[{"start": 0, "end": 2, "x": 0, "y": 0, "width": 1, "height": 1, "label": ["a"]}]', "that is not"),
        (str([0] * (limits.MAX_MARKS + 1)), "over the limit of 500"),
        (f'["{"é" * 40_000}"]', "over the limit of 80,000 bytes"),
    ],
    ids=range(11),
)
def test_a_row_that_cannot_be_read_makes_the_answer_invalid(kind, row, reason):
    labels = as_texts(labels_of(kind, 5))
    [line] = score(mark_rules(kind), labels, {"n": np.array([*labels[:4], row], object)})["nodes"]
    assert line["status"] == "invalid" and "secret" not in line["reason"]
    assert line["reason"].startswith("1 of 5 predictions") and reason in line["reason"]


@BOTH
def test_a_round_without_any_mark_is_void(kind):
    labels = as_texts([[]] * 9)
    assert score(mark_rules(kind), labels, {"n": labels})["void"]


@pytest.mark.parametrize("metric", ["micro_f1", "macro_f1", "overlap_f1"])
def test_skill_at_spans_is_measured_against_the_best_of_all_constants(metric):
    random, spans = np.random.default_rng(0), [[0, 4, "a"], [0, 6, "b"], [8, 9, "a"], [12, 20, "b"]]
    labels = [list(itertools.compress(spans, random.random(4) < [0.7, 0.1, 0.5, 0.3])) for _ in range(80)]
    choices = [*spans, [0, 99, "a"], [0, 98, "a"], [0, 99, "b"]]
    constants = [list(itertools.compress(choices, kept)) for kept in itertools.product([0, 1], repeat=7)]
    metrics = kind_of(mark_rules("spans")).metrics
    summarise, paid = metrics.summariser(as_texts(labels)), metrics.table[metric]
    least = min(paid.error(summarise(as_texts([one] * 80))) for one in constants)
    assert paid.constant_error(summarise(as_texts(labels))) == pytest.approx(least)


@pytest.mark.parametrize("metric", ["f1", "map", "map_50", "row_f1"])
def test_a_box_in_the_middle_of_every_image_earns_nothing(metric):
    random = np.random.default_rng(0)
    labels = [[box(*random.normal(100, 22, 2), *random.normal(200, 35, 2))] for _ in range(300)]
    answers = {
        f"c{size}": [[box(200 - size / 2, 200 - size / 2, size, size)]] * 300 for size in (180, 200, 220)
    }
    lines = lines_of("boxes", labels, answers, pay_by={metric: 1})
    assert lines["c200"]["metrics"]["f1"] > 0.6
    assert [line["payout"] for line in lines.values()] == [0] * 3


def test_a_copy_cannot_hide_by_moving_its_boxes_or_changing_their_order_and_scores():
    random = np.random.default_rng(0)
    labels = [[box(100 * place + random.uniform(0, 50), 0, 40, 40) for place in range(4)] for _ in range(200)]

    def model():
        return [[one | {"y": 99 * (random.random() < 0.1)} for one in row] for row in labels]

    answers = {"first": model(), "other": model()}
    answers["copy"] = [
        [one | {"x": one["x"] + random.normal(), "score": random.random()} for one in reversed(row)]
        for row in answers["first"]
    ]
    lines = lines_of("boxes", labels, answers)
    assert lines["copy"]["group"] == lines["first"]["group"] is not None and lines["other"]["group"] is None
