"""A customer's values, in the types of the task's own."""

from datetime import date

import numpy as np
import pytest

from meritnet.protocol.wire.column_types import WrongValue, as_column, conform
from meritnet.protocol.wire.columns import File, encode_column
from meritnet.protocol.wire.messages import ColumnType


def typed(values, **column):
    wanted = ColumnType(name="c", **column)
    return conform(as_column(values, wanted), wanted)


@pytest.mark.parametrize(
    ("values", "column", "expected"),
    [
        ([1.0, "2", 2**62 + 1], {"type": "int64"}, np.array([1, 2, 2**62 + 1])),
        (
            [1, None, -0.0, -np.nan],
            {"type": "float32", "missing": True},
            np.array([1, np.nan, 0, np.nan], np.float32),
        ),
        ([1, "false"], {"type": "boolean"}, np.array([True, False])),
        ([True, np.nan], {"type": "boolean", "missing": True}, np.array([True, None])),
        (
            ["007", "o\u0308", " "],
            {"type": "text", "missing": True, "composed": True},
            np.array(["007", "ö", None]),
        ),
        (
            [date(2030, 1, 2), "2030-01-02T02:00+02:00", "02/01/2030"],
            {"type": "date", "date_format": "%d/%m/%Y", "whole": True},
            np.array(["2030-01-02"] * 3, "M8[us]"),
        ),
        ([[1, 2], [3, 4]], {"type": "uint8", "shape": [2]}, np.array([[1, 2], [3, 4]], np.uint8)),
        ([b"x"], {"type": "file", "suffixes": [".wav"]}, np.array([File(b"x", ".wav")])),
    ],
)
def test_values_get_the_very_bytes_that_the_task_s_own_would_have(values, column, expected):
    once = typed(values, **column)
    assert encode_column(once) == encode_column(expected) == encode_column(typed(once, **column))


@pytest.mark.parametrize(
    ("values", "column", "problem"),
    [
        ([0, 256], {"type": "uint8"}, "row 2, column 'c': '256' is out of range"),
        ([2**63], {"type": "int64"}, "out of range"),
        ([10**400], {"type": "float64"}, "not a number"),
        ([1e39], {"type": "float64"}, "out of range"),
        ([0.5], {"type": "float64", "whole": True}, "not a whole number"),
        ([True], {"type": "float64"}, "not a number"),
        ([2], {"type": "boolean"}, "not true or false"),
        ([""], {"type": "text"}, "missing"),
        ([7], {"type": "text"}, "not text"),
        ([20300102], {"type": "date"}, "not a date"),
        (["2030-01-02 10:00"], {"type": "date", "whole": True}, "has a time of day"),
        ([[1, 2], [3]], {"type": "int64", "shape": [2]}, "must have the shape"),
        ([[1, 2], [3, None]], {"type": "float64", "shape": [2]}, "row 2, column 'c': the value is missing"),
        ([File(b"x", ".exe")], {"type": "file", "suffixes": [".wav"]}, "not a file like the task's"),
        ("text", {"type": "text"}, "must be a list"),
    ],
)
def test_a_value_outside_the_task_s_types_is_refused(values, column, problem):
    with pytest.raises(WrongValue, match=problem):
        typed(values, **column)
