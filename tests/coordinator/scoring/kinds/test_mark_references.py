"""The metrics of spans and boxes, against seqeval and pycocotools."""

import contextlib
import io
import itertools

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from seqeval.metrics import f1_score, precision_score, recall_score
from seqeval.scheme import IOB2

from meritnet.coordinator.scoring.kinds import kind_of
from tests.support.marks import CLASSES, as_texts, box, mark_rules

SEEDS = st.integers(0, 10**6)
WORDS = ["Zoë", "👩‍🔬", "東京", "x", "🇸🇪", "e\u0301"]
ALL = [*CLASSES, "stray", "other"]


def measure(name, labels, answers):
    metrics = kind_of(mark_rules(name)).metrics
    statistics = metrics.summariser(as_texts(labels))(as_texts(answers))
    return {key: metric.value(statistics) for key, metric in metrics.table.items()}


def random_tags(random, length, classes):
    tags = []
    for _ in range(length):
        if tags and tags[-1] != "O" and random.random() < 0.4:
            tags.append("I" + tags[-1][1:])
        else:
            tags.append("O" if random.random() < 0.5 else f"B-{random.choice(classes)}")
    return tags


def as_spans(words, tags):
    spans, start = [], 0
    for word, tag in zip(words, tags, strict=True):
        if tag[0] == "B":
            spans.append([start, start + len(word), tag[2:]])
        elif tag[0] == "I":
            spans[-1][1] = start + len(word)
        start += len(word) + 1
    return spans


@given(seed=SEEDS)
def test_the_strict_metrics_of_spans_are_those_of_seqeval(seed):
    random = np.random.default_rng(seed)
    texts = [random.choice(WORDS, random.integers(1, 9)).tolist() for _ in range(random.integers(1, 30))]
    known, used = CLASSES[: random.integers(1, 4)], ALL[: random.integers(1, 6)]
    true = [random_tags(random, len(words), known) for words in texts]
    true[0][0:] = ["B-a", *["O"] * (len(true[0]) - 1)]
    cuts = [random.integers(len(tags) + 1) for tags in true]
    said = [
        tags[:cut] + random_tags(random, len(tags) - cut, used) for tags, cut in zip(true, cuts, strict=True)
    ]
    ours = measure("spans", *(list(map(as_spans, texts, tags)) for tags in (true, said)))
    strict = {"mode": "strict", "scheme": IOB2, "zero_division": 0}
    expected = {
        "micro_f1": f1_score(true, said, average="micro", **strict),
        "macro_f1": f1_score(true, said, average="macro", **strict),
        "precision": precision_score(true, said, **strict),
        "recall": recall_score(true, said, **strict),
    }
    assert {name: ours[name] for name in expected} == pytest.approx(expected, abs=1e-9)


@given(seed=SEEDS)
def test_overlap_f1_pairs_as_many_spans_as_can_be_paired(seed):
    random = np.random.default_rng(seed)
    true, said = (
        [
            [int(start), int(start + random.integers(1, 7)), "a"]
            for start in random.choice(14, 4, replace=False)
        ]
        for _ in range(2)
    )
    most = max(
        sum(max(one[0], other[0]) < min(one[1], other[1]) for one, other in zip(true, order, strict=True))
        for order in itertools.permutations(said)
    )
    assert measure("spans", [true], [said])["overlap_f1"] == most / 4


def evaluate_with_coco(labels, answers):
    def annotations(rows):
        found = [(image, one) for image, row in enumerate(rows) for one in row]
        return [
            {
                "id": number,
                "image_id": image,
                "category_id": ALL.index(one["label"]),
                "bbox": [one["x"], one["y"], one["width"], one["height"]],
                "area": one["width"] * one["height"],
                "iscrowd": 0,
                "score": one.get("score", 1),
            }
            for number, (image, one) in enumerate(found, 1)
        ]

    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {
            "images": [{"id": image} for image in range(len(labels))],
            "categories": [{"id": code} for code in range(len(CLASSES))],
            "annotations": annotations(labels),
        }
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(annotations(answers)), "bbox")
        evaluation.params.areaRng, evaluation.params.areaRngLbl = evaluation.params.areaRng[:1], ["all"]
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation


def random_images(seed):
    """Small whole numbers make ties in overlap, and overlaps that are exactly at a threshold."""
    random = np.random.default_rng(seed)
    known, is_whole, is_crowded = CLASSES[: random.integers(1, 4)], seed % 2, seed % 7 == 0

    def numbers(low, high):
        return (random.integers(low, high, 2) if is_whole else random.uniform(low, high, 2)).tolist()

    def scored(one):
        scores = [{}, {"score": int(random.integers(4)) / 3}, {"score": random.random()}]
        return one | scores[random.integers(3) if seed % 4 == 3 else seed % 4]

    def moved(one):
        (right, down), (wider, taller) = numbers(-1, 2), numbers(-1, 2)
        return box(
            one["x"] + right, one["y"] + down, one["width"] + wider, one["height"] + taller, one["label"]
        )

    def some(count, classes):
        return [box(*numbers(0, 6), *numbers(4, 11), str(random.choice(classes))) for _ in range(count)]

    labels = [some(random.integers(image == 0, 6), known) for image in range(random.integers(1, 10))]
    answers = [
        [moved(one) for one in row for _ in range(random.integers(3))] + some(random.integers(not at, 3), ALL)
        for at, row in enumerate(labels)
    ]
    answers[0] = [box(50, 50, 5, 5, known[0])] * 99 * is_crowded + answers[0]
    return labels, [list(map(scored, row)) for row in answers]


@given(seed=SEEDS)
@example(seed=0)
@example(seed=7)
@example(seed=21)
def test_the_metrics_of_boxes_are_those_of_pycocotools(seed):
    labels, answers = random_images(seed)
    ours, theirs = measure("boxes", labels, answers), evaluate_with_coco(labels, answers)
    assert [ours["map"], ours["map_50"]] == pytest.approx(theirs.stats[:2], abs=1e-9)
    if len(answers[0]) <= 100:
        found = sum(np.count_nonzero(one["dtMatches"][0]) for one in theirs.evalImgs if one)
        assert ours["f1"] == pytest.approx(2 * found / sum(map(len, labels + answers)), abs=1e-9)


@given(seed=SEEDS)
def test_a_part_of_the_rows_has_the_metrics_that_it_has_alone(seed):
    labels, answers = random_images(seed)
    rows = np.flatnonzero(
        np.random.default_rng(seed).random(len(labels)) < 0.6 + (np.arange(len(labels)) == 0)
    )
    metrics = kind_of(mark_rules("boxes")).metrics
    [part] = metrics.part_summariser([as_texts(answers)], as_texts(labels))(rows)
    alone = measure("boxes", [labels[row] for row in rows], [answers[row] for row in rows])
    assert {name: metric.value(part) for name, metric in metrics.table.items()} == alone
