"""A node's file of receipts: one JSON object a line, each with the coordinator's signed message."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from meritnet.protocol import limits
from meritnet.protocol.errors import BadMessage, UsageError, file_errors
from meritnet.protocol.wire.envelope import Envelope, Signed
from meritnet.protocol.wire.messages import Receipt

VERSION = 1


def receipts_path(key: Path) -> Path:
    return key.with_name(f"{key.stem}.receipts.jsonl")


def keep_receipts(path: Path, network: str, payloads: list[bytes]) -> None:
    lines = [json.dumps({"version": VERSION, "network": network, "receipt": raw.hex()}) for raw in payloads]
    with path.open("a+b") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
        torn = file.read(1) not in (b"", b"\n")  # by a crash; it must not spoil the next line too
        file.write(("\n" * torn + "\n".join(lines) + "\n").encode())


def read_receipts(path: Path) -> Iterator[tuple[int, Signed | None]]:
    """Each line's number and verified receipt, or None where a line holds none."""
    with file_errors(f"cannot read {path}"), path.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(limits.MAX_PACKET_BYTES), b""), start=1):
            if line.strip():
                yield number, _parse(line, path)


def _parse(line: bytes, path: Path) -> Signed | None:
    try:
        entry = json.loads(line)
        if entry["version"] > VERSION:
            raise UsageError(f"{path} was written by a newer meritnet; upgrade to read it")
        signed = Envelope.read(bytes.fromhex(entry["receipt"])).open(entry["network"])
    except (BadMessage, ValueError, KeyError, TypeError, RecursionError):
        return None
    return signed if isinstance(signed.message, Receipt) and signed.sender == signed.coordinator else None
