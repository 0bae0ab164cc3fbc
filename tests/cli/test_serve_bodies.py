"""Bodies that an MLflow server takes, and so `meritnet serve` must too; and those that would cost it too much."""

import base64
import gzip
import json
import tracemalloc

import pytest

from meritnet.cli.gateway.bodies import read_csv, read_json, write_json
from meritnet.protocol.clients.row_answers import of_request
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.columns import File
from meritnet.protocol.wire.messages import ColumnType
from meritnet.protocol.wire.serving import RowAnswers

PHOTO = bytes(range(200))
X = [ColumnType(name="x", type="float64", missing=True)]
WIDE = [ColumnType(name=f"c{number}", type="float64", missing=True) for number in range(1000)]
PAIR = [ColumnType(name="x", type="float64", shape=[2])]
DIFFERENT_KEYS = [{f"k{number}": 1} for number in range(9000)]


def read(body, **types):
    wanted = [ColumnType(name=name, type=kind, missing=True) for name, kind in types.items()]
    columns = read_json(json.dumps(body).encode(), wanted, "t")
    return {name: values.tolist() for name, values in columns.items()}


@pytest.mark.parametrize(
    ("value", "kind"), [("a review", "text"), (0, "int64"), (2.5, "float64"), (True, "boolean")]
)
def test_a_plain_value_is_one_row(value, kind):
    assert read({"inputs": value}, x=kind) == {"x": [value]}
    assert read({"inputs": {"x": value, "y": 1}}, x=kind, y="int64") == {"x": [value], "y": [1]}
    with pytest.raises(UsageError, match="a list of 2 values"):
        read({"inputs": value}, x=kind, y="int64")


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_base64_may_have_line_breaks(end):
    text = base64.encodebytes(PHOTO).decode().replace("\n", end)
    assert read({"dataframe_records": [{"Photo": text}]}, photo="file") == {"photo": [File(PHOTO, "")]}


@pytest.mark.parametrize("cell", ["photos/cat.png", "é", 7, ["YQ=="]])
def test_a_file_that_is_not_base64_is_named(cell):
    with pytest.raises(UsageError, match=r"^row 2, column 'photo': a file must be its bytes in base64"):
        read({"inputs": {"photo": ["YQ==", cell]}}, photo="file")


def test_a_record_may_leave_out_a_key_and_have_others():
    records = [{"A": "a", "own": 1}, {"b": "b"}]
    assert read({"instances": records}, a="text", b="text") == {"a": ["a", None], "b": [None, "b"]}


@pytest.mark.parametrize(
    ("reader", "body"), [(read_json, b'{"inputs": ["a", " "]}'), (read_csv, b"x,y\na,1\n,2\n")]
)
def test_a_missing_value_that_the_task_never_has_fails_the_call(reader, body):
    with pytest.raises(UsageError, match="column 'x': the value is missing"):
        reader(body, [ColumnType(name="x", type="text")], "t")


def as_json(body):
    return json.dumps(body).encode()


COSTLY = {
    "different keys": (read_json, as_json({"dataframe_records": DIFFERENT_KEYS}), X, "lack the column x"),
    "empty records": (
        read_json,
        as_json({"instances": [{one.name: 1 for one in WIDE}, *[{}] * 25_000]}),
        WIDE,
        "leaves out most",
    ),
    "a long text in a list": (
        read_json,
        as_json({"inputs": [["a" * 9000, 1], *[[1, 2]] * 9000]}),
        PAIR,
        "is not a number",
    ),
    "a long text for a list": (read_json, as_json({"inputs": ["a" * 9000, *[1] * 9000]}), PAIR, "one value"),
    "JSON as CSV": (read_csv, b"\n " + as_json(DIFFERENT_KEYS), X, "not CSV"),
    "JSON in UTF-16 as CSV": (read_csv, json.dumps(DIFFERENT_KEYS).encode("utf-16"), X, "not CSV"),
    "gzip as CSV": (read_csv, gzip.compress(b"x\n" + b"1\n" * 10**6), X, "not CSV"),
    "short lines": (
        read_csv,
        ",".join(one.name for one in WIDE).encode() + b"\n1" * 20_000,
        WIDE,
        "1 cells where",
    ),
    "empty names": (read_csv, b"x" + b"," * 1000 + b"\n1" * 20_000, X, "leaves out most"),
}


@pytest.mark.parametrize("name", COSTLY)
def test_a_small_body_cannot_unfold_into_a_large_table(name):
    reader, body, wanted, problem = COSTLY[name]
    tracemalloc.start()
    try:
        with pytest.raises(UsageError, match=problem):
            reader(body, wanted, "t")
        assert tracemalloc.get_traced_memory()[1] < 20 * 2**20
    finally:
        tracemalloc.stop()


def test_a_row_without_an_answer_is_null_in_every_list():
    answers = RowAnswers(
        answers=["a", None],
        agreement=[1 / 3, 0.0],
        values={"a": [0.75, None], "b": [0.25, None]},
        uncertainty={"confidence": [0.7, None]},
    )
    assert json.loads(write_json(of_request("0" * 32, answers))) == {
        "predictions": [{"a": 0.75, "b": 0.25}, None],
        "agreement": [0.333333, None],
        "confidence": [0.7, None],
        "cost": [0, None],
        "answer_id": [f"a0-{'0' * 32}-0", None],
    }


def test_a_matrix_of_one_column_is_read_by_rows():
    assert read({"inputs": [[1], [-1]]}, x="int64") == read({"inputs": [1, -1]}, x="int64") == {"x": [1, -1]}
