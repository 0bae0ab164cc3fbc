"""A customer's rows on their way in, and its answers on their way out."""

import itertools

import pytest

from meritnet.protocol.clients.row_answers import concatenate, of_request, to_records
from meritnet.protocol.clients.typed_rows import complete_rows, typed_columns
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.column_types import as_column, conform
from meritnet.protocol.wire.columns import encode_column
from meritnet.protocol.wire.messages import ColumnType
from meritnet.protocol.wire.serving import RowAnswers

NUMBERS = [0, -0.0, 3, 3.0, 2.5, 2**53 - 1, 2**53 + 1, 2**63, 10**400, 1e39, float("inf"), float("nan")]
VALUES = [*NUMBERS, None, True, False, "", " ", "\x1c", "a", " a ", "7", "e\u0301", "\ud800", [1]]


def outcome(work, *arguments):
    try:
        values = work(*arguments)
    except UsageError as error:
        return str(error)
    return values.dtype, encode_column(values)


@pytest.mark.parametrize("kind", ["float64", "int64", "text", "boolean"])
def test_the_short_way_for_few_rows_gives_what_the_full_check_gives(kind):
    for flag, value in itertools.product([False, True], VALUES):
        wanted = ColumnType(name="x", type=kind, whole=flag, composed=flag, missing=not flag)
        for given in ([value], [value, 1], ["a", value]):
            short = outcome(lambda cells, one: typed_columns({"x": cells}, [one], "t")["x"], given, wanted)
            assert short == outcome(lambda cells, one: conform(as_column(cells, one), one), given, wanted)


def test_rows_that_lack_a_value_are_left_out_and_the_others_get_their_usual_bytes():
    types = {"text": "text", "count": "int64", "flag": "boolean"}
    wanted = [ColumnType(name=name, type=kind) for name, kind in types.items()]
    wanted += [ColumnType(name="pair", type="float64", shape=[2])]
    wanted += [ColumnType(name="spare", type="float64", missing=True)]
    rows = {
        "text": [" ", "a", "b", "c", "d"],
        "count": [1, None, 3, 4, 5],
        "flag": [True, True, False, None, True],
        "pair": [[1, 2]] * 4 + [[1, None]],
        "spare": [None] * 5,
    }
    columns, left_out = complete_rows(rows, wanted, "t")
    alone = typed_columns({name: cells[2:3] for name, cells in rows.items()}, wanted, "t")
    assert left_out == {0, 1, 3, 4}
    assert list(map(encode_column, columns.values())) == list(map(encode_column, alone.values()))
    with pytest.raises(UsageError, match="row 1, column 'text': the value is missing"):
        complete_rows(rows | {"text": [" "] * 5}, wanted, "t")
    with pytest.raises(UsageError, match="row 5, column 'count': 'x' is not a number"):
        complete_rows(rows | {"count": [1, None, 3, 4, "x"]}, wanted, "t")


def test_later_columns_take_no_class_s_name():
    first = RowAnswers(
        answers=["a"],
        agreement=[1.0],
        values={"confidence": [0.2]},
        uncertainty={"confidence": [0.9]},
        cost=[3],
        answered_at=255,
    )
    second = RowAnswers(answers=[None], agreement=[0.0])
    answered, gap = to_records(
        concatenate([of_request("0" * 32, first), of_request("1" * 32, second)]), [1, 2]
    )
    assert list(answered.items()) == [
        ("id", 1),
        ("answer", "a"),
        ("agreement", 1),
        ("confidence", 0.2),
        ("confidence_", 0.9),
        ("cost", 3),
        ("answer_id", f"aff-{'0' * 32}-0"),
    ]
    assert gap == dict.fromkeys(answered) | {"id": 2}
    assert to_records(concatenate([]), []) == []
