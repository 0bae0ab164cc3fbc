"""`subscribe`: a coordinator's results, verified, in order and without gaps."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Sequence
from pathlib import Path

from meritnet.protocol.clients.follower import Follower
from meritnet.protocol.clients.trust import choose_trust
from meritnet.protocol.errors import BadMessage, ChainError, UsageError
from meritnet.protocol.files import data_folder, exclusive, read_document, write_document
from meritnet.protocol.records.signing import Record, dump_record, parse_record, verify_record
from meritnet.protocol.text import check_name, short
from meritnet.protocol.transport.broker import DEFAULT_URL, Broker, PathLike


async def subscribe(
    broker: str | Sequence[str] = DEFAULT_URL,
    *,
    network: str = "default",
    coordinator: str | Sequence[str] = (),
    task: str | None = None,
    start: int | None = None,
    count: int | None = None,
    cursor: PathLike | None = None,
    ca_file: PathLike | None = None,
    cert_file: PathLike | None = None,
    key_file: PathLike | None = None,
) -> AsyncGenerator[Record, None]:
    """Yield each result once, as the dictionary that was signed, until `count` have been yielded.

    It begins after the position in the `cursor` file, else at sequence `start`, else at 1 if there is a
    cursor and at the latest result if not. The cursor moves when the loop asks for the next result, so a
    result whose handling was cut short (by a crash, an exception or `break`) comes again.

    Raises `ChainError` if a coordinator contradicts itself.
    """
    if any(number is not None and number < 1 for number in (start, count)):
        raise UsageError("start and count must be at least 1")
    if task is not None:
        check_name(task, "the task")
    address = Broker.parse(broker, ca_file, cert_file, key_file)
    trust = choose_trust(address, check_name(network, "the network"), coordinator)
    path = None if cursor is None else Path(cursor)
    async with contextlib.AsyncExitStack() as stack:
        positions: dict[str, Record] = {}
        if path is not None:
            busy = f"another subscriber is using the cursor {path}; give each its own"
            stack.enter_context(exclusive(path, busy))
            positions = _read_cursor(path, network)
            start = start or 1
        follower = Follower(network, trust, time.monotonic(), start, positions, task)
        connection = await stack.enter_async_context(follower.connect(address))
        while count != 0:
            try:
                while (record := follower.pop()) is None:
                    await follower.exchange(connection)
            except ChainError as error:
                raise _with_proof(error, data_folder() if path is None else path.parent) from None
            if task in (None, record.get("task")):
                yield parse_record(dump_record(record))  # a copy: the chain's own is evidence
                count = count and count - 1
            if path is not None:
                positions[record["coordinator"]] = record
                await asyncio.to_thread(write_document, path, "cursor", {"last": list(positions.values())})


def _with_proof(error: ChainError, folder: Path) -> ChainError:
    record = error.records[-1]
    path = folder / f"proof-{short(str(record['coordinator']))}-{record['sequence']}.json"
    try:
        write_document(path, "proof", {"records": error.records})
        kept = f"both are kept in {path} as proof"
    except UsageError as problem:
        kept = f"the proof is not saved: {problem}"
    return ChainError(f"{error}, so pay no more on its word; {kept}", error.records)


def _read_cursor(path: Path, network: str) -> dict[str, Record]:
    document = read_document(path, "cursor")
    try:
        records = [parse_record(dump_record(record)) for record in document["last"]] if document else []
        for record in records:
            verify_record(record, network)
    except (BadMessage, KeyError, TypeError, ValueError) as error:
        raise UsageError(f"the cursor {path} cannot be used on network {network!r}: {error}") from None
    return {record["coordinator"]: record for record in records}
