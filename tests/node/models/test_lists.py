"""Answers that are lists of any length."""

import numpy as np
import pytest

from meritnet.node.models.predictions import read_predictions
from meritnet.protocol.wire.answer_form import LIST, AnswerForm

FORM = AnswerForm(type=LIST)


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
