"""Bodies that an MLflow server takes, and so `meritnet serve` must too."""

import base64
import json
from types import SimpleNamespace

import pytest

from meritnet.cli.commands.serve import Gateway
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.messages import ColumnType

PHOTO = bytes(range(200))


def read(body, **types):
    terms = SimpleNamespace(columns=[ColumnType(name=name, type=kind) for name, kind in types.items()])
    customer = SimpleNamespace(terms=terms, typed_columns=dict)
    return Gateway(customer, None, None)._read(json.dumps(body).encode(), False)


@pytest.mark.parametrize("value", ["a review", "", 0, 2.5, True])
def test_a_plain_value_is_one_row(value):
    assert read({"inputs": value}, x="text") == {"x": [value]}
    assert read({"inputs": {"x": value, "y": 1}}, x="text", y="int64") == {"x": [value], "y": [1]}
    with pytest.raises(UsageError, match="a list of 2 values"):
        read({"inputs": value}, x="text", y="int64")


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_base64_may_have_line_breaks(end):
    text = base64.encodebytes(PHOTO).decode().replace("\n", end)
    assert read({"dataframe_records": [{"photo": text}]}, photo="file") == {"photo": [PHOTO]}
    with pytest.raises(UsageError):
        read({"inputs": "photos/cat.png"}, photo="file")
