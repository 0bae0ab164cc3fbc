"""A node sends whole numbers in the smallest type, and that changes no answer."""

import numpy as np
import pytest

from meritnet.coordinator.scoring.kinds import kind_of
from meritnet.protocol.wire.classes import ClassIndex
from meritnet.protocol.wire.columns import decode_column, downcast_integers, encode_column
from tests.support.scoring import class_rules, number_rules, score


@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        ([0, 0], "int8"),
        ([-128, 127], "int8"),
        ([[0, 1], [1, 0]], "int8"),
        ([128], "int16"),
        ([-129], "int16"),
        ([-(2**31), 2**31 - 1], "int32"),
        ([2**31], "int64"),
        ([-(2**63), 2**63 - 1], "int64"),
        ([1.0, 2.0], "float64"),
    ],
)
def test_the_smallest_type_keeps_every_value(values, wanted):
    column = downcast_integers(encode_column(np.array(values)))
    assert (column.type, decode_column(column).tolist()) == (wanted, values)


@pytest.mark.parametrize(
    "classes",
    [[0, 1], [-1, 1], [False, True], ["no", "yes"], [-128, 127, 128, 255], ["01", 2.0, 2.5, "a", "A"]],
)
def test_every_byte_is_the_class_that_its_number_is(classes):
    index, values = ClassIndex(classes), np.arange(-128, 128)
    assert index.codes(values.astype(np.int8)).tolist() == [index.code(value) for value in values.tolist()]


@pytest.mark.parametrize("rules", [number_rules(), class_rules([-120, 0, 120])])
def test_scores_do_not_overflow_in_a_small_type(rules):
    random = np.random.default_rng(0)
    labels = random.integers(3, size=300)
    answers = {name: np.where(random.random(300) < 0.8, labels, 2 - labels) * 120 - 120 for name in "ab"}
    labels = labels if kind_of(rules).form.classes else labels * 120 - 120
    small = {name: values.astype(np.int8) for name, values in answers.items()}
    assert score(rules, labels, small) == score(rules, labels, answers)
