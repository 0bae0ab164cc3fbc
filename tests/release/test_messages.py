"""What the release sent means the same today, and is sent as the same bytes."""

import shutil

import msgpack
import pytest

from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.wire.columns import decode_column, pack_rows, unpack_rows
from meritnet.protocol.wire.envelope import Envelope, wrap
from meritnet.protocol.wire.messages import Announcement, Catalogue, QueryResult
from tests.release.released import FIXTURES, read_fixture

# As they are on the wire, whatever their classes are called.
TAGS = [
    *("who", "status", "hello", "welcome", "echo", "call", "peek", "fetch", "chunk"),
    *("answer", "submit", "receipt", "refusal", "ask", "line", "query", "reply"),
]
MESSAGES, PAYLOADS = read_fixture("messages.json"), read_fixture("payloads.json")


@pytest.fixture
def sender_of(tmp_path):
    return lambda tag: Identity.load(shutil.copy(FIXTURES / MESSAGES[tag]["key"], tmp_path / f"{tag}.key"))


@pytest.mark.parametrize("tag", TAGS)
def test_a_message_has_the_same_fields_and_bytes(tag, sender_of):
    sent, sender = MESSAGES[tag], sender_of(tag)
    assert msgpack.unpackb(msgpack.unpackb(sent["signed"])["body"])["type"] == tag
    heard = Envelope.read(sent["signed"]).open(sent["network"])
    assert (heard.sender, heard.coordinator, heard.to) == (sender.id, sent["coordinator"], sent["to"])
    assert heard.message.fields() == sent["fields"]
    assert wrap(sender, sent["network"], sent["coordinator"], heard.message, sent["to"]) == sent["signed"]


def test_what_was_sealed_opens(sender_of):
    node, coordinator = sender_of("submit"), sender_of("reply")
    assert coordinator.unseal(MESSAGES["submit"]["fields"]["sealed"]) == MESSAGES["answer"]["signed"]
    assert node.unseal(MESSAGES["reply"]["fields"]["sealed"]) == PAYLOADS["reading"]["packed"]


@pytest.mark.parametrize(
    ("name", "kind"), [("announcement", Announcement), ("catalogue", Catalogue), ("reading", QueryResult)]
)
def test_a_payload_has_the_same_fields_and_bytes(name, kind):
    sent = PAYLOADS[name]
    fields = kind.parse(msgpack.unpackb(sent["packed"])).fields()
    assert fields == sent["fields"] and msgpack.packb(fields) == sent["packed"]


def test_rows_have_the_same_values_and_bytes():
    sent = PAYLOADS["rows"]
    rows = unpack_rows(sent["packed"])
    assert rows.fields() == sent["fields"]
    columns = {column.name: decode_column(column) for column in rows.columns}
    assert pack_rows(columns, rows.ids, rows.form) == sent["packed"]
    columns["clip"][:] = [file and file.data + file.suffix.encode() for file in columns["clip"]]
    assert {name: [array.dtype.name, repr(array.tolist())] for name, array in columns.items()} == sent[
        "values"
    ]
