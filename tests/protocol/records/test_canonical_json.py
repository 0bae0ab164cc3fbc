import json
import math
from functools import partial

import numpy as np
import pytest
import rfc8785
from hypothesis import given, settings
from hypothesis import strategies as st

from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.records.canonical import canonical_json
from meritnet.protocol.records.signing import dump_record, sign_record

LOOK_LIKE_JSON = ['"', "\\", "1.0,", "-0.0]", "1e-6}", ":", "null", "\1", "\2", "\x7f", "\uffff", "é", "😀"]
TEXTS = st.text(max_size=4) | st.lists(st.sampled_from(LOOK_LIKE_JSON), max_size=4).map("".join)
NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.integers(1 - 2**53, 2**53 - 1)
VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | TEXTS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXTS, inner, max_size=4),
    max_leaves=10,
)


@settings(max_examples=10 * settings().max_examples)
@given(VALUES)
def test_any_value_is_written_as_the_reference_library_writes_it(value):
    assert canonical_json(value) == rfc8785.dumps(value)
    assert json.loads(dump_record(value)) == value


@pytest.mark.parametrize("powers", [range(-323, 15), range(15, 22), range(22, 307)])
def test_numbers_of_every_size(powers):
    digits = [1, 1.5, 9.999999999999998, *np.random.default_rng(0).uniform(1, 10, 20).tolist()]
    for power in powers:
        numbers = [sign * float(f"{one}e{power}") for one in digits for sign in (1, -1)]
        assert canonical_json([0.0, -0.0, True, *numbers]) == rfc8785.dumps([0, 0, True, *numbers])


@pytest.mark.parametrize(
    "write", [canonical_json, partial(sign_record, Identity())], ids=["hashed", "signed"]
)
@pytest.mark.parametrize(
    ("value", "cause"),
    [(math.nan, "not representable"), (math.inf, "not representable"), ("\ud800", "non-UTF-8")],
)
def test_what_json_cannot_hold_is_refused(write, value, cause):
    with pytest.raises(ValueError, match=cause):
        write({"score": [value]})


def test_an_integer_that_no_double_holds_is_refused():
    with pytest.raises(ValueError, match="too large to be exact"):
        canonical_json({"paid": 2**53 + 1})
