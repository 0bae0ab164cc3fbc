"""Rows that a model leaves out, and how sure it says it is, from the model to the coordinator's scoring."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from meritnet.coordinator.rounds.answers import as_submission
from meritnet.node.models.predictions import read_predictions
from meritnet.protocol.wire.answer_form import LIST, PROBABILITIES, TAGS, TEXT, AnswerForm
from meritnet.protocol.wire.columns import decode_column, encode_column
from meritnet.protocol.wire.messages import Answer

NAN = float("nan")
CLASSES = AnswerForm(classes=["a", "b"])
SCORES = AnswerForm(type=PROBABILITIES, classes=["a", "b"], positive=1)
TAGGED = AnswerForm(type=TAGS, classes=["a", "b"])
OUTPUTS = AnswerForm(outputs=["x", "y"])


def sent(returned, form):
    read = read_predictions(returned, 2, form, form.shape)
    return decode_column(encode_column(read.values)).tolist(), read


@pytest.mark.parametrize("gap", [None, NAN, pd.NA])
@pytest.mark.parametrize("wrap", [list, iter, lambda rows: pd.Series(rows, dtype=object)])
@pytest.mark.parametrize(
    ("form", "row", "expected"),
    [
        (CLASSES, "a", [None, "a"]),
        (AnswerForm(), 1.5, [NAN, 1.5]),
        (AnswerForm(type=TEXT), "", [None, ""]),
        (AnswerForm(type=LIST), [], [None, "[]"]),
        (SCORES, 0.25, [NAN, 0.25]),
        (SCORES, [0.75, 0.25], [[NAN, NAN], [0.75, 0.25]]),
        (SCORES, {"b": 0.25, "a": 0.75}, [[NAN, NAN], [0.75, 0.25]]),
        (TAGGED, ["b"], [[NAN, NAN], [0, 1]]),
        (TAGGED, [], [[NAN, NAN], [0, 0]]),
        (TAGGED, "", [[NAN, NAN], [0, 0]]),
        (TAGGED, [True, False], [[NAN, NAN], [1, 0]]),
        (OUTPUTS, (1, 2), [[NAN, NAN], [1, 2]]),
        (AnswerForm(outputs=["x"], quantiles=[0.1, 0.9]), [[1, 2]], [[[NAN, NAN]], [[1, 2]]]),
    ],
)
def test_a_gap_is_passed_on_for_every_kind(form, row, expected, gap, wrap):
    values, read = sent(wrap([gap, row]), form)
    np.testing.assert_equal(values, expected)
    assert read.gaps == 1


@pytest.mark.parametrize(
    ("form", "returned"),
    [
        (TAGGED, [[NAN, NAN], [0, 1]]),
        (TAGGED, np.array([[None, None], [0, 1]])),
        (TAGGED, pl.Series([None, ["b"]])),
        (TAGGED, pd.DataFrame({"b": [None, True]})),
        (TAGGED, pd.DataFrame({"b": [None, True], "a": [None, False]}, dtype="boolean")),
        (OUTPUTS, pl.DataFrame({"y": [None, 1], "x": [None, 0]})),
    ],
)
def test_a_row_of_missing_values_is_a_gap(form, returned):
    np.testing.assert_equal(sent(returned, form)[0], [[NAN, NAN], [0, 1]])


def test_booleans_stay_booleans_beside_a_gap():
    assert sent([None, True], AnswerForm())[0] == [None, True]


@pytest.mark.parametrize("wrap", [dict, pd.DataFrame, pl.DataFrame, lambda d: pl.DataFrame(d).to_dicts()])
@pytest.mark.parametrize(
    ("form", "rows", "expected"),
    [
        (CLASSES, ["b", "a"], ["b", "a"]),
        (AnswerForm(), [1.5, 2.0], [1.5, 2]),
        (SCORES, [0.25, 0.5], [0.25, 0.5]),
        (TAGGED, [["b"], None], [[0, 1], [NAN, NAN]]),
        (OUTPUTS, [[1, 2], [3, 4]], [[1, 2], [3, 4]]),
    ],
)
def test_a_model_may_say_how_sure_it_is(form, rows, expected, wrap):
    values, read = sent(wrap({"confidence": [-1e300, None], "prediction": rows}), form)
    np.testing.assert_equal([values, read.confidence.tolist()], [expected, [-1e300, NAN]])


def test_a_confidence_may_stand_beside_named_columns_unless_it_is_one_of_them():
    frame = pd.DataFrame({"confidence": [5, 6], "y": [2, 4], "x": [1, 3]})
    values, read = sent(frame, OUTPUTS)
    assert (values, read.confidence.tolist()) == ([[1, 2], [3, 4]], [5, 6])
    values, read = sent(frame, AnswerForm(outputs=["x", "confidence"]))
    assert (values, read.confidence) == ([[1, 5], [3, 6]], None)


@pytest.mark.parametrize("confidence", [["high", "low"], [1], 0.5, np.eye(2), [{}, {}]])
def test_a_useless_confidence_does_not_spoil_the_predictions(confidence, caplog):
    values, read = sent({"prediction": ["a", "b"], "confidence": confidence}, CLASSES)
    assert (values, read.confidence) == (["a", "b"], None)
    assert "confidence is left out" in caplog.text


@pytest.mark.parametrize(
    ("confidence", "expected"),
    [
        (encode_column(np.array([3, np.inf], "f4")).fields(), [3, NAN]),
        (encode_column(np.array([3, 4], "i1")).fields(), [3, 4]),
        (encode_column(np.zeros(3)).fields(), None),
        (encode_column(np.array(["a", "b"])).fields(), None),
        ({"type": "float64", "shape": [2], "data": b"short"}, None),
        ({"type": 1}, None),
        ([0.5, 0.5], None),
    ],
)
def test_the_coordinator_reads_a_confidence_or_drops_it(confidence, expected):
    fields = {"task": "t", "round": 1, "announcement": "0" * 64, "nonce": b"n", "name": "n"}
    fields |= {"predictions": encode_column(np.ones(2)).fields(), "confidence": confidence}
    submission = as_submission("node", Answer.parse(fields), "hash")
    assert submission.predictions.tolist() == [1, 1]
    np.testing.assert_equal(submission.confidence, expected)
