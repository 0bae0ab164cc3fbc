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

import numpy as np

from meritnet.cli.options import ClientOptions, CustomerOptions, ReadingOptions
from meritnet.cli.progress import progress_bar
from meritnet.cli.running import run
from meritnet.coordinator.datasets.attachments import Attachments
from meritnet.coordinator.offline.options import log_notes, task_from_options
from meritnet.protocol.clients.customer import Customer, Refused, RowAnswer, TimedOut
from meritnet.protocol.errors import MeritnetError, UsageError
from meritnet.protocol.files import data_folder, read_document, refuse_if_taken, write_document, write_new
from meritnet.protocol.text import counted, quoted
from meritnet.protocol.wire.column_types import WrongValue
from meritnet.protocol.wire.columns import Array, to_fields
from meritnet.protocol.wire.encoding import digest, pack
from meritnet.tables.csv_output import csv_text
from meritnet.tables.reader import read_table
from meritnet.tables.suffixes import is_other_than_csv
from meritnet.tables.table import ReadOptions, family

log = logging.getLogger("meritnet.ask")

_JOURNAL = "unfinished request"
_HOW_TO_RESUME = "run the command again to go on, and no row is counted twice"


def connect_customer(
    connect: ClientOptions, task: str, key: Path | None, timeout: float | None
) -> AbstractAsyncContextManager[Customer]:
    return Customer.connect(connect.broker(), connect.checked_network, connect.trust(), task, key, timeout)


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
            ids, columns = await asyncio.to_thread(read_rows, path, customer, reading)
            journal, request_id = _journal(customer, columns)
            try:
                with progress_bar(task, len(ids)) as show:
                    answers = await customer.ask(columns, request_id, asking.seconds, show)
            except Refused as error:
                if not error.answered:
                    journal.unlink(missing_ok=True)
                    raise
                kept = f"{counted(error.answered, 'row')} are answered; run the command again later to go on"
                raise MeritnetError(f"{error}. {kept}") from None
            except TimedOut as error:
                raise MeritnetError(f"{error}; {_HOW_TO_RESUME}") from None
        _write(list(map(RowAnswer.to_record, answers, ids)), out, as_json)
        journal.unlink(missing_ok=True)
        is_done = True

    run(work())
    if not is_done:
        raise MeritnetError(f"stopped before the answer came; {_HOW_TO_RESUME}")


def read_rows(path: Path, customer: Customer, reading: ReadingOptions) -> tuple[list[Any], dict[str, Array]]:
    """The rows' ids, and the task's columns."""
    wanted = customer.terms.columns
    files = [one.name for one in wanted if one.type == "file"]
    text = [*filter(None, [reading.only_id]), *files, *(one.name for one in wanted if one.type == "text")]
    task = task_from_options(path, name="rows", **reading.keys())
    stated = task.model_dump(include={"missing", "decimal", "date_order"})
    options = ReadOptions(text=text, files=files, expect=[one.name for one in wanted], **stated)
    table = read_table(path, options)
    if not len(table):
        raise UsageError(f"{path} has a header but no rows")
    log_notes(path, table.notes)
    rows, given = np.arange(len(table)), {}
    for one in wanted:
        name = table.find(one.name, f"task {customer.offer.name}")
        has_paths = one.type == "file" and family(table.columns[name]) != "files"
        given[one.name] = Attachments(table, name).read(rows) if has_paths else table.take(name, rows)
    try:
        columns = customer.typed_columns(given)
    except WrongValue as error:
        if error.row is None:
            raise UsageError(f"{path}, column {quoted(error.column)}: {error.problem}") from None
        raise UsageError(f"{table.origin.of(error.row, error.column)}: {error.problem}") from None
    ids = table.series(table.find(task.id, "id")).to_list() if task.id else (rows + 1).tolist()
    return ids, columns


def _journal(customer: Customer, columns: dict[str, Array]) -> tuple[Path, str]:
    """A request's id is kept until its answers are written, so that a command that was cut short can be run again."""
    hashes = [digest(pack(to_fields(values))) for values in columns.values()]
    subject = [customer.id, customer.offer.name, *hashes]
    path = data_folder() / "requests" / f"{digest(pack(subject))[:32]}.json"
    if document := read_document(path, _JOURNAL):
        log.info("going on with an unfinished request for these rows")
        return path, str(document.get("request_id"))
    write_document(path, _JOURNAL, {"request_id": (request_id := secrets.token_hex(16))})
    return path, request_id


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
