"""The two packets of MQTT 3.1.1 that carry all traffic: PUBLISH and its acknowledgement, PUBACK."""

PUBLISH, PUBACK = 3, 4  # the upper half of a frame's first byte


def publish_head(topic: str, size: int, packet_id: int | None, retain: bool) -> bytes:
    """All that comes before a payload of `size` bytes. Without an id, it is sent with QoS 0."""
    name = topic.encode()
    fields = len(name).to_bytes(2) + name + (packet_id.to_bytes(2) if packet_id else b"")
    head, length = [PUBLISH << 4 | bool(packet_id) << 1 | retain], len(fields) + size
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length]) + fields


def puback(packet_id: bytes) -> bytes:
    return b"\x40\x02" + packet_id


def find_body(stream: memoryview, start: int) -> tuple[int, int] | None:
    """Where the body of the frame at `start` begins and ends. None while its length has not arrived."""
    length = 0
    for place, byte in enumerate(stream[start + 1 : start + 5]):
        length |= (byte & 127) << 7 * place
        if byte < 128:
            return start + place + 2, start + place + 2 + length
    if len(stream) >= start + 5:
        raise ValueError("a length takes at most four bytes")
    return None


def read_publish(first_byte: int, body: memoryview) -> tuple[str, bytes, bytes]:
    """The topic, the payload, and the id to acknowledge. That is empty for QoS 0."""
    qos, topic_end = first_byte >> 1 & 3, 2 + int.from_bytes(body[:2])
    start = topic_end + 2 * qos
    if qos > 1 or start > len(body):  # no subscription asks for QoS 2
        raise ValueError("it is no PUBLISH of QoS 0 or 1")
    return str(body[2:topic_end], "utf-8", "replace"), bytes(body[start:]), bytes(body[topic_end:start])
