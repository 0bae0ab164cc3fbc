import random

import pytest

from meritnet.protocol import limits
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.transport.parcels import KEEP_SECONDS, ParcelReader, make_parcels
from meritnet.protocol.wire.encoding import pack
from meritnet.protocol.wire.envelope import wrap
from meritnet.protocol.wire.messages import Parcel
from meritnet.protocol.wire.serving import Replies, Reply

SENDER, READER, OTHER = (Identity(bytes([n]) * 32) for n in range(3))


def message_of(size):
    return Replies(replies=[Reply(id="a" * 32, attempt=bytes(8), answer=b"secret" * (size // 6))])


def parcels_of(size):
    return make_parcels(SENDER, READER.id, message_of(size), limits.MIN_PACKET_BYTES)


def read(reader, parcels, now=0.0, sender=SENDER):
    return [message for parcel in parcels if (message := reader.add(sender.id, parcel, now))]


@pytest.mark.parametrize("size", [6, 15_200, 15_360, 100_000])
def test_a_message_arrives_once_in_any_order_and_fits_its_packets(size):
    parcels = parcels_of(size)
    random.Random(size).shuffle(parcels)
    packets = [wrap(SENDER, "n" * 64, SENDER.id, parcel, READER.id) for parcel in parcels]
    assert all(len(packet) <= limits.MIN_PACKET_BYTES and b"secret" not in packet for packet in packets)
    assert read(ParcelReader(READER), parcels[:-1] + parcels) == [message_of(size)]


def test_only_its_reader_can_read_it_and_only_as_its_senders():
    for reader, sender in [(OTHER, SENDER), (READER, OTHER)]:
        with pytest.raises(BadMessage, match="not encrypted it to this key"):
            read(ParcelReader(reader), parcels_of(6), sender=sender)


def test_another_senders_part_does_not_spoil_a_message():
    reader, parcels = ParcelReader(READER), parcels_of(40_000)
    read(reader, [parcels[0].model_copy(update={"data": b"wrong"})], sender=OTHER)
    assert read(reader, parcels) == [message_of(40_000)]


@pytest.mark.parametrize(("pause", "count"), [(KEEP_SECONDS - 1, 1), (KEEP_SECONDS + 1, 0)])
def test_parts_are_kept_for_a_while_after_the_latest(pause, count):
    reader = ParcelReader(READER)
    arrivals = [read(reader, [parcel], n * pause) for n, parcel in enumerate(parcels_of(40_000))]
    assert sum(map(len, arrivals)) == count


def test_the_stalest_parts_make_room(monkeypatch):
    monkeypatch.setattr(limits, "MAX_PARTIAL_PARCELS_BYTES", 40_000)
    reader, messages = ParcelReader(READER), [parcels_of(20_000) for _ in range(4)]
    read(reader, [parcels[0] for parcels in messages])
    assert [len(read(reader, parcels[1:])) for parcels in reversed(messages)] == [1, 1, 0, 0]


def test_a_message_has_a_limit(monkeypatch):
    parcels = parcels_of(100_000)
    monkeypatch.setattr(limits, "MAX_PRIVATE_BYTES", 50_000)
    with pytest.raises(BadMessage, match="over the limit"):
        read(ParcelReader(READER), parcels)


@pytest.mark.parametrize(
    ("content", "place", "problem"),
    [
        (pack({"type": "hello"}), (0, 1), "unknown type"),
        (pack({"type": ["job"]}), (0, 1), "unknown type"),
        (pack({"type": "job"}), (0, 1), "field 'id'"),
        (b"\xc1", (0, 1), "not msgpack"),
        (b"", (2, 2), "wrong place"),
    ],
)
def test_a_malformed_parcel_is_refused(content, place, problem):
    parcel = Parcel(id=b"id", index=place[0], count=place[1], data=SENDER.encrypt(READER.id, content))
    with pytest.raises(BadMessage, match=problem):
        read(ParcelReader(READER), [parcel])
