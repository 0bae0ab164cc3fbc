"""`meritnet ask`: the network's answer to a table of rows."""

import asyncio
import json
import logging
import os
import secrets
import sys
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any

from meritnet.cli.customer_files import read_rows
from meritnet.cli.options import ClientOptions, CustomerOptions, ReadingOptions
from meritnet.cli.progress import progress_bar
from meritnet.cli.running import run
from meritnet.protocol.clients.customer import Customer, Refused, TimedOut
from meritnet.protocol.clients.row_answers import to_records
from meritnet.protocol.errors import MeritnetError, UsageError
from meritnet.protocol.files import data_folder, read_document, refuse_if_taken, write_document, write_new
from meritnet.protocol.text import counted
from meritnet.protocol.wire.columns import Array, to_fields
from meritnet.protocol.wire.encoding import digest, pack
from meritnet.tables.csv_output import csv_text
from meritnet.tables.suffixes import is_other_than_csv

log = logging.getLogger("meritnet.ask")

_JOURNAL = "unfinished request"
_HOW_TO_RESUME = "run the command again to go on, and no row is counted twice"


def connect_customer(
    connect: ClientOptions, task: str, key: Path | None, timeout: float | None
) -> AbstractAsyncContextManager[Customer]:
    broker, network = connect.broker(), connect.checked_network
    return Customer.connect(broker, network, connect.trust(), task, key, timeout, is_patient=True)


def run_ask(
    path: Path,
    task: str,
    reading: ReadingOptions,
    out: Path | None,
    asking: CustomerOptions,
    connect: ClientOptions,
    as_json: bool,
) -> None:
    if out:
        refuse_if_taken(out)
    if out and not as_json and is_other_than_csv(out):
        raise UsageError(f"--out writes CSV, or JSON Lines with --json; name it {out.with_suffix('.csv')}")
    if out and (out.is_dir() or not os.access(out.parent, os.W_OK)):
        raise UsageError(f"cannot write {out}: it must be a file in a folder that you may write to")
    if not path.exists():
        raise UsageError(f"cannot read {path}: there is no such file")
    is_done = False

    async def work() -> None:
        nonlocal is_done
        async with connect_customer(connect, task, asking.key, asking.seconds) as customer:
            rows = await asyncio.to_thread(read_rows, path, customer.terms.columns, task, reading)
            journal, request_id, is_new = _journal(customer, rows.columns)
            with customer.call(asking.seconds) as call:
                try:
                    with progress_bar(task, len(rows.ids) - len(rows.left_out)) as show:
                        answers = await call.ask(rows.columns, request_id, show)
                except Refused as error:
                    if call.answered:
                        raise MeritnetError(f"{error}. Later, {_HOW_TO_RESUME}") from None
                    if is_new:
                        journal.unlink(missing_ok=True)
                    raise
                except TimedOut as error:
                    raise MeritnetError(f"{error}; {_HOW_TO_RESUME}") from None
                _write(to_records(answers, rows.ids, rows.left_out), out, as_json)
            journal.unlink(missing_ok=True)
            is_done = True

    run(work())
    if not is_done:
        raise MeritnetError(f"stopped before the answer came; {_HOW_TO_RESUME}")


def _journal(customer: Customer, columns: dict[str, Array]) -> tuple[Path, str, bool]:
    """A request's id is kept until its answers are written, so that a command that was cut short can be run again."""
    hashes = [digest(pack(to_fields(values))) for values in columns.values()]
    subject = [customer.id, customer.offer.name, *hashes]
    path = data_folder() / "requests" / f"{digest(pack(subject))[:32]}.json"
    if document := read_document(path, _JOURNAL):
        log.info("going on with an unfinished request for these rows")
        return path, str(document.get("request_id")), False
    write_document(path, _JOURNAL, {"request_id": (request_id := secrets.token_hex(16))})
    return path, request_id, True


def _write(records: list[dict[str, Any]], out: Path | None, as_json: bool) -> None:
    if as_json:
        text = "".join(json.dumps(record) + "\n" for record in records)
    else:
        text = csv_text([list(records[0]), *(list(record.values()) for record in records)])
    if out is None:
        sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()
        return
    write_new(out, text.encode())
    log.info("wrote %s to %s", counted(len(records), "answer"), out)
