"""Results and weights: signed JSON that any language can verify."""

import json
from datetime import UTC, datetime
from typing import Any

import orjson

from meritnet.protocol import limits
from meritnet.protocol.crypto.identity import Identity, verify
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.records.canonical import canonical_json
from meritnet.protocol.wire.encoding import digest

VERSION = 1
Record = dict[str, Any]


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def in_utc(seconds: float) -> str:
    """A moment, for people."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def canonical_hash(value: Any) -> str:
    return digest(canonical_json(value))


def sign_record(identity: Identity, record: Record) -> Record:
    record_hash = _hash_of(record)
    return record | {"hash": record_hash, "signature": identity.sign(bytes.fromhex(record_hash)).hex()}


def dump_record(record: Record) -> bytes:
    """For a record that has been hashed, which shows that its numbers are finite."""
    try:
        return orjson.dumps(record)
    except TypeError:
        return json.dumps(record, allow_nan=False, ensure_ascii=False, separators=(",", ":")).encode()


def fit_record(identity: Identity, record: Record, content: bytes, max_bytes: int) -> bytes:
    """`content`, the dumped `record`, or if that is too long a signed excerpt with its leading nodes."""
    table = "nodes" if "nodes" in record else "weights"
    entries = list(record[table].items() if table == "weights" else record[table])
    while len(content) > max_bytes and entries:
        entries = entries[: int(len(entries) * max_bytes / len(content) * 0.95)]
        leading = dict(entries) if table == "weights" else entries
        excerpt = {table: leading, "truncated": True, "whole": record["hash"]}
        content = dump_record(sign_record(identity, record | excerpt))
    return content


def whole_hash(record: Record) -> str:
    """The hash that a record has in the chain, also when this is only its excerpt."""
    return str(record.get("whole") if record.get("truncated") else record["hash"])


def parse_record(content: bytes) -> Record:
    """Read a record's outline. It is not to be believed until `verify_record` has passed it."""
    if len(content) > limits.MAX_RECORD_BYTES:
        raise BadMessage(f"it is over the limit of {limits.MAX_RECORD_BYTES:,} bytes")
    try:
        record = orjson.loads(content)
    except (ValueError, RecursionError):
        raise BadMessage("it is not JSON") from None
    if not isinstance(record, dict) or record.get("version") != VERSION:
        raise BadMessage(f"it is not a record of version {VERSION}")
    sequence = record.get("sequence")
    named = all(isinstance(record.get(key), str) for key in ("network", "coordinator", "hash", "signature"))
    if not named or type(sequence) is not int or sequence < 1:
        raise BadMessage("it lacks its coordinator, sequence, hash or signature")
    return record


def verify_record(record: Record, network: str) -> None:
    if record["network"] != network:
        raise BadMessage("it was made for another network")
    try:
        claimed = bytes.fromhex(record["hash"])
        # The cheap check comes first, so that junk costs little.
        verify(record["coordinator"], claimed, bytes.fromhex(record["signature"]))
        intact = _hash_of(record) == record["hash"]
    except (ValueError, RecursionError):
        intact = False
    if not intact:
        raise BadMessage("its content does not match its hash")


def _hash_of(record: Record) -> str:
    return canonical_hash({key: value for key, value in record.items() if key not in ("hash", "signature")})
