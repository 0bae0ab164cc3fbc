"""Consensus answers on their way to the operator's file, exactly once."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.scoring.consensus import Consensus
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.protocol.errors import UsageError
from meritnet.protocol.files import sync
from meritnet.tables.csv_output import csv_text

log = logging.getLogger("meritnet.coordinator")

RETRY_SECONDS = 5.0


def consensus_header(kind: Kind, *more: str) -> str:
    return csv_text([["id", "answer", "agreement", "agreed", *more, *kind.voting.columns]])


def consensus_lines(consensus: Consensus, ids: Sequence[str], kind: Kind, *more: object) -> Iterator[str]:
    """One line of CSV for each row of the work. `more` are the cells under the header's further columns."""
    vote, agreed = consensus.vote, consensus.agreed.tolist()
    votes = zip(vote.answers.tolist(), vote.agreement.tolist(), strict=True)
    for row, (answer, agreement) in enumerate(votes):
        extras = [vote.extras[key][row].item() if consensus.voters else None for key in kind.voting.columns]
        spelt = kind.answers.spell(answer) if consensus.voters else None
        yield csv_text([[ids[row], spelt, round(agreement, 6), agreed[row], *more, *extras]])


@dataclass
class ConsensusWriter:
    """A file that cannot be written holds up no round. Its answers wait in the ledger."""

    due_at: float = 0.0
    problem: str | None = None

    def write(self, ledger: Ledger, task: ResolvedTask | None, now: float) -> None:
        if now < self.due_at:
            return
        self.due_at = float("inf")
        if task is None or task.config.consensus_file is None:
            return
        try:
            header = consensus_header(task.dataset.kind, "round")
            if task.dataset.kind.form.shape:
                _refuse_other_header(task.config.consensus_file, header)
            _append_queued(ledger, task.name, task.config.consensus_file, header)
            self.problem = None
        except UsageError as error:
            if self.problem is None:
                log.error("%s: %s", task.name, error)
            self.problem, self.due_at = str(error), now + RETRY_SECONDS


def _append_queued(ledger: Ledger, task: str, path: Path, heading: str) -> None:
    """Append what the ledger has queued. The offset is stored first, so that a write can be resumed after a crash."""
    while (queued := ledger.work.next_delivery(task)) is not None:
        number, offset, content = queued
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            # Not in append mode. A leader that was frozen here then writes the same bytes in the same place.
            with path.open("r+b") as file:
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
                    offset = size
                file.seek((offset or 0) + len(written))
                file.write(wanted[len(written) :])
                file.flush()
                sync(file.fileno())
        except OSError as error:
            problem = f"cannot write {path}: {error.strerror}"
            raise UsageError(f"{problem}; the answers wait in the ledger") from None
        with ledger.transaction():
            ledger.work.end_delivery(number)


def _refuse_other_header(path: Path, header: str) -> None:
    """Where columns are named for classes or quantiles, a change of those would put values under wrong names."""
    with suppress(OSError), path.open("rb") as file:
        if not header.encode().startswith(file.read(len(header.encode()))):
            problem = f"{path} has other columns than the task now gives"
            raise UsageError(f"{problem}; move it away. The answers wait in the ledger")
