"""Consensus answers on their way to the operator's file, exactly once."""

import codecs
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.scoring.joint.consensus import Consensus
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.protocol.errors import UsageError
from meritnet.protocol.files import sync
from meritnet.tables.csv_output import csv_text, with_width

log = logging.getLogger("meritnet.coordinator")

RETRY_SECONDS = 5.0


def consensus_columns(kind: Kind, *more: str) -> list[str]:
    return ["id", "answer", "agreement", "agreed", *more, *kind.voting.columns, *kind.uncertainty.columns]


def consensus_lines(consensus: Consensus, ids: Sequence[str], kind: Kind, *more: object) -> Iterator[str]:
    """One line of CSV for each row of the work. `more` are the cells under the header's further columns."""
    (vote, answered, uncertainty), agreed = consensus.joint, consensus.agreed.tolist()
    columns = [*map(vote.extras.get, kind.voting.columns), *map(uncertainty.get, kind.uncertainty.columns)]
    votes = zip(vote.answers.tolist(), vote.agreement.tolist(), answered.tolist(), strict=True)
    for row, (answer, agreement, is_answered) in enumerate(votes):
        cells = [values[row].item() if is_answered and values is not None else None for values in columns]
        cells = [
            cell if cell == cell else None for cell in cells
        ]  # NaN is an uncertainty that is not yet known
        spelt = kind.answers.spell(answer) if is_answered else None
        yield csv_text([[ids[row], spelt, round(agreement, 6), agreed[row], *more, *cells]])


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
            path = task.config.consensus_file
            _append_queued(ledger, task.name, path, _columns_to_write(path, task.dataset.kind))
            self.problem = None
        except UsageError as error:
            if self.problem is None:
                log.error("%s: %s", task.name, error)
            self.problem, self.due_at = str(error), now + RETRY_SECONDS


def _append_queued(ledger: Ledger, task: str, path: Path, columns: list[str]) -> None:
    """Append what the ledger has queued. The offset is stored first, so that a write can be resumed after a crash."""
    while (queued := ledger.work.next_delivery(task)) is not None:
        number, offset, lines = queued
        heading, content = csv_text([columns]), with_width(lines.decode(), len(columns)).encode()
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


def _columns_to_write(path: Path, kind: Kind) -> list[str]:
    """A file that was begun without the columns of uncertainty stays without them."""
    columns = consensus_columns(kind, "round")
    earlier, header = columns[: len(columns) - len(kind.uncertainty.columns)], csv_text([columns]).encode()
    with suppress(OSError), path.open("rb") as file:
        start = file.read(len(codecs.BOM_UTF8 + header)).removeprefix(codecs.BOM_UTF8)
        if start.replace(b"\r", b"").startswith(csv_text([earlier]).encode().replace(b"\r", b"")):
            return earlier
        # Where columns are named for classes or quantiles, a change of those would put values under wrong names.
        if kind.form.shape and not header.startswith(start[: len(header)]):
            problem = f"{path} has other columns than the task now gives"
            raise UsageError(f"{problem}; move it away. The answers wait in the ledger")
    return columns
