"""The vectors in docs/protocol.md. Other implementations rely on them, so they may never change."""

import re

import rfc8785

from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.records.signing import parse_record, sign_record
from meritnet.protocol.wire.encoding import unpack
from meritnet.protocol.wire.envelope import wrap
from meritnet.protocol.wire.messages import StatusRequest
from tests.support.processes import ROOT

VECTORS = dict(re.findall(r"^(\w+)  +(\S+)$", (ROOT / "docs" / "protocol.md").read_text(), re.MULTILINE))
KEY = Identity(bytes(range(32)))


def test_the_envelope():
    envelope = unpack(wrap(KEY, "default", "any", StatusRequest()))
    assert [KEY.id, envelope["body"].hex(), envelope["signature"].hex()] == [
        VECTORS[name] for name in ("id", "body", "signature")
    ]


def test_the_record():
    record = parse_record(VECTORS["record"].encode())
    unsigned = {key: value for key, value in record.items() if key not in ("hash", "signature")}
    assert (sign_record(KEY, unsigned), rfc8785.dumps(unsigned).decode()) == (record, VECTORS["canonical"])
