"""Consensus answers on their way to the operator's file, exactly once."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.ledger.ledger import Ledger
from meritnet.coordinator.scoring.consensus import Consensus
from meritnet.protocol.errors import UsageError
from meritnet.tables.csv_output import csv_text


def header(rules: Rules, *more: str) -> str:
    return csv_text([["id", "answer", "agreement", "agreed", *more, *["spread"] * (rules.classes is None)]])


def answer_lines(consensus: Consensus, ids: Sequence[str], rules: Rules, *more: object) -> Iterator[str]:
    """One line of CSV for each row of the work. Only the task's own class names are written, never a node's text."""
    agreed = consensus.agreed.tolist()
    for row, (answer, agreement) in enumerate(
        zip(consensus.answers.tolist(), consensus.agreement.tolist(), strict=True)
    ):
        if not consensus.voters or (rules.classes and answer < 0):
            answer = None
        elif rules.classes:
            answer = rules.classes[answer]
        spread = [] if rules.classes else [None if consensus.spread is None else float(consensus.spread[row])]
        yield csv_text([[ids[row], answer, round(agreement, 6), agreed[row], *more, *spread]])


def deliver(ledger: Ledger, task: str, path: Path, heading: str) -> None:
    """Append what the ledger has queued. Where it will go is stored first, so that a crash can be made good."""
    while (queued := ledger.work.next_delivery(task)) is not None:
        number, offset, content = queued
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a+b") as file:
                size = file.seek(0, os.SEEK_END)
                wanted, written = b"", b""
                if offset is not None and offset <= size:
                    file.seek(offset)
                    wanted = heading.encode() * (offset == 0) + content
                    written = file.read(len(wanted))
                # A first try, or the file has been replaced since.
                if not wanted or not wanted.startswith(written):
                    file.seek(max(0, size - 1))
                    size += file.write(b"\r\n" * (file.read(1) not in (b"", b"\n")))
                    file.flush()
                    wanted, written = heading.encode() * (size == 0) + content, b""
                    with ledger.transaction():
                        ledger.work.begin_delivery(number, size)
                file.write(wanted[len(written) :])
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise UsageError(
                f"cannot write {path}: {error.strerror}; the answers wait in the ledger"
            ) from None
        with ledger.transaction():
            ledger.work.end_delivery(number)
