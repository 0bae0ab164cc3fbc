import pytest
import rfc8785

from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.records.signing import parse_record, sign_record, verify_record

KEY = Identity(bytes(32))


def canonical(number):
    record = {"version": 1, "network": "default", "coordinator": KEY.id, "sequence": 1, "mse": [number]}
    return rfc8785.dumps(sign_record(KEY, record))


@pytest.mark.parametrize("number", [2.5e16, -2.5e16, 2.0**53, 1.2345678901234568e20, 1e21])
def test_a_record_with_a_large_number_verifies_in_canonical_form(number):
    record = parse_record(canonical(number))
    verify_record(record, "default")
    assert float(record["mse"][0]) == number


def test_an_integer_that_only_rounds_to_the_signed_number_does_not():
    with pytest.raises(BadMessage, match="does not match its hash"):
        verify_record(
            parse_record(canonical(2.5e16).replace(b"25000000000000000", b"25000000000000001")), "default"
        )
