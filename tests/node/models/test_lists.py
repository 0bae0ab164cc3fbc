"""Answers that are lists of any length."""

import json

import numpy as np
import pytest

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.outputs import answer_from_rows
from meritnet.node.models.adapters.replies import ReplyReader
from meritnet.node.models.marks import Word, from_pipeline, join_words
from meritnet.node.models.predictions import read_predictions
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.answer_form import LIST, AnswerForm

FORM = AnswerForm(type=LIST)
MARKS = AnswerForm(type=LIST, classes=["per", "LOC", "traffic_light"])


@pytest.mark.parametrize(
    ("returned", "sent"),
    [
        ([[3, 7], []], ["[3, 7]", "[]"]),
        (np.array([[1], [2]]), ["[1]", "[2]"]),
        ([[{"start": np.int64(0)}], "[4]"], ['[{"start": 0}]', "[4]"]),
    ],
)
def test_each_row_is_sent_as_json(returned, sent):
    assert read_predictions(returned, 2, FORM).values.tolist() == sent


def test_a_row_that_is_no_json_is_invalid():
    assert "not a list" in read_predictions([[object()], []], 2, FORM).reason


def sent(*rows, form=MARKS):
    return [row and json.loads(row) for row in read_predictions(list(rows), len(rows), form).values]


def span(start, end, label):
    return {"start": start, "end": end, "label": label}


@pytest.mark.parametrize(
    ("tags", "spans"),
    [
        ("B-A I-A O B-A B-A I-B", [(0, 2, "A"), (3, 4, "A"), (4, 5, "A"), (5, 6, "B")]),
        ("I-A I-A B-A O I-A", [(0, 2, "A"), (2, 3, "A"), (4, 5, "A")]),
        ("B-A E-A I-A S-A I-A", [(0, 2, "A"), (2, 3, "A"), (3, 4, "A"), (4, 5, "A")]),
        ("B-A L-A U-A O O", [(0, 2, "A"), (2, 3, "A")]),
        ("DATE DATE O ID-CARD", [(0, 2, "DATE"), (3, 4, "ID-CARD")]),
    ],
)
def test_tags_become_spans(tags, spans):
    words = [Word(place, place + 1, tag) for place, tag in enumerate(tags.split())]
    assert join_words(words) == [span(*one) for one in spans]


def test_a_pipelines_tokens_become_whole_names():
    tokens = [("B-PER", 1, "Ada", 0, 3), ("I-PER", 2, "Love", 4, 8), ("B-LOC", 3, "##lace", 8, 12)]
    tokens += [("I-PER", 5, "Bo", 17, 19), ("I-LOC", 8, "##ton", 25, 28)]
    row = [dict(zip(("entity", "index", "word", "start", "end"), one, strict=True)) for one in tokens]
    assert sent(row, [], None) == [[span(0, 12, "per"), span(17, 19, "per")], [], None]


def test_a_pipelines_groups_stay_apart_and_a_label_that_the_task_lacks_is_logged_once(caplog):
    groups = [("LOC", 0, 5), ("LOC", 6, 12), ("NATION", 13, 19)]
    row = [{"entity_group": a, "score": np.float32(0.9), "start": b, "end": c} for a, b, c in groups]
    assert sent(row, row) == [[span(0, 5, "LOC"), span(6, 12, "LOC")]] * 2
    assert len(caplog.messages) == 1 and "NATION" in caplog.text


def test_a_pipelines_group_keeps_a_name_that_looks_as_if_it_had_a_prefix():
    row = [{"entity_group": "E-MAIL", "start": 0, "end": 5}]
    assert from_pipeline(row, ["MAIL", "E-MAIL"]) == [span(0, 5, "E-MAIL")]


def test_a_pipelines_corners_become_a_place_and_a_size():
    corners = {"xmin": 10, "ymin": np.int64(20), "xmax": 15, "ymax": 50}
    row = [{"score": np.float32(0.5), "label": name, "box": corners} for name in ("traffic light", "cat")]
    row.append({"score": 0.5, "label": "per", "box": corners | {"xmax": 10}})
    assert sent(row) == [
        [{"x": 10, "y": 20, "width": 5, "height": 30, "label": "traffic_light", "score": 0.5}]
    ]


def test_half_of_a_pipelines_answer_is_invalid():
    assert "lacks 'start'" in read_predictions([[{"entity": "B-PER"}]], 1, MARKS).reason


def test_a_functions_own_labels_are_left_for_the_coordinator_to_judge():
    rows = [(np.int64(0), np.int32(3), np.str_("other"))], [span(1, 2, "other")]
    assert sent(*rows) == [[[0, 3, "other"]], [span(1, 2, "other")]]


@pytest.mark.parametrize(
    "rows", [[[span(0, 3, "per")], [span(1, 2, "LOC")]], [[], []], [[[0, 3, "per"]], None]]
)
@pytest.mark.parametrize("is_named", [False, True])
def test_a_server_may_answer_with_lists(rows, is_named):
    batch = Batch({}, ids=["a", "b"], task="t", kind="spans", classes=MARKS.classes)
    batch._form = MARKS
    said = [{"prediction": row, "confidence": 0.5} for row in rows] if is_named else rows
    answer = read_predictions(answer_from_rows(said, batch), 2, MARKS)
    assert [row and json.loads(row) for row in answer.values] == rows


def test_a_language_model_is_refused():
    with pytest.raises(UsageError, match="cannot mark spans or boxes"):
        ReplyReader(MARKS)
