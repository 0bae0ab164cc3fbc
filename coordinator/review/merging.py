"""People's answers from Label Studio, put in the place of the network's."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pydantic

from meritnet.coordinator.config.schema import Config
from meritnet.coordinator.review.answers import Line
from meritnet.coordinator.review.controls import NAME, Control
from meritnet.coordinator.review.display import Pane, markable_panes
from meritnet.coordinator.review.journal import JournalEntry, Opinion, Ticket, journal_path, open_journal
from meritnet.coordinator.review.sending import TICKET, expected_accuracy
from meritnet.coordinator.review.work import Work, load_work, refuse_as_input
from meritnet.protocol.errors import UsageError
from meritnet.protocol.files import refuse_if_taken, write_new
from meritnet.protocol.text import fold, quoted
from meritnet.tables.csv_output import csv_text
from meritnet.tables.label_studio import read_export
from meritnet.tables.suffixes import is_other_than_csv


@dataclass(frozen=True)
class Merged:
    answers: int
    reviewed: int
    changed: int
    waiting: int
    disputed: list[str]
    edited: list[str]  # since people answered them
    accuracy: float | None


def merge(config: Config, name: str, exports: Sequence[Path], out: Path) -> Merged:
    """What earlier exports said counts too."""
    refuse_as_input(config, out)
    refuse_if_taken(out)
    if is_other_than_csv(out):
        raise UsageError(f"--merge writes CSV, so --out needs a name such as {out.with_suffix('.csv')}")
    work = load_work(config, name)
    panes = markable_panes(work.task.dataset, work.control.marks)
    with open_journal(journal_path(work.consensus_file), name, work.control.agree) as journal:
        for path in exports:
            for entry in _entries(path, name, work.control):
                journal.add(entry)
        outcomes, stale = {}, {}
        for row_id, content in journal.rows:
            outcome = journal.outcome(row_id, content)
            # A row that has left the data keeps its review.
            if work.content(row_id) in (content, None):
                if row_id not in outcomes or outcome.answer is not None:
                    outcomes[row_id] = outcome
            elif outcome.answer is not None:
                stale[row_id] = outcome
        answers = {row_id: one.answer for row_id, one in outcomes.items() if one.answer is not None}
        rows = list(_rows(work, answers))
        write_new(out, csv_text([_header(work), *rows]).encode())
        journal.save()
    return Merged(
        answers=len(rows),
        reviewed=len(answers),
        changed=sum(_differs(work, panes, one, answers[one.id]) for one in work.lines if one.id in answers),
        waiting=sum(one.is_waiting for one in outcomes.values()),
        disputed=[row_id for row_id, one in outcomes.items() if one.is_disputed],
        edited=[row_id for row_id in stale if row_id not in answers],
        accuracy=expected_accuracy(work.lines, set(answers)),
    )


def _entries(path: Path, name: str, control: Control) -> Iterator[JournalEntry]:
    for task in read_export(path):
        place = f"{path}, task {quoted(task.id)}"
        try:
            ticket = Ticket.model_validate(task.data.get(TICKET))
        except pydantic.ValidationError:
            raise UsageError(f"{place} was not made by `meritnet review`, so its row is unknown") from None
        if ticket.task != name:
            raise UsageError(f"{place} is a row of the task {quoted(ticket.task)}, not of {quoted(name)}")
        for one in task.annotations:
            given = one.answers.get(NAME)
            # Otherwise a renamed control would pass for a person who has cleared all items.
            if (given.type != control.exported_as) if given else one.answers:
                wanted = f"the <{control.tag}> named {quoted(NAME)}"
                raise UsageError(f"{place}: its answer is not from {wanted}; keep that as config.xml has it")
            if given and (problem := control.misfit(given.items, task.data)):
                raise UsageError(f"{place}: {problem}; mark it again in Label Studio")
            if (cell := control.cell(given.items if given else [], place)) is not None:
                time = one.time.timestamp() if one.time else 0
                opinion = Opinion(
                    annotator=one.annotator, time=time, answer=cell, is_ground_truth=one.is_ground_truth
                )
                yield JournalEntry(ticket=ticket, opinion=opinion)


def _header(work: Work) -> list[str]:
    """No column has the label's name, so that the file cannot pass for the task's data or labels."""
    labels = set(map(fold, work.task.config.label))
    return [f"final_{name}" if fold(name) in labels else name for name in (*work.columns, "reviewed")]


def _rows(work: Work, answers: dict[str, str]) -> Iterator[list[object]]:
    """The further columns are about the network's answer, so a reviewed row has none."""
    rows: dict[str, list[object]] = {one.id: [one.answer, *one.others, False] for one in work.lines}
    rows |= {row_id: [cell, *[None] * (len(work.columns) - 2), True] for row_id, cell in answers.items()}
    return ([row_id, *cells] for row_id, cells in rows.items())


def _differs(work: Work, panes: Sequence[Pane], line: Line, cell: str) -> bool:
    """From the network's answer, as the person saw it."""
    if line.answer is None:
        return True
    control = work.control
    if control.cell(items := control.read(line.answer, line.place), line.place) == cell:
        return False
    for pane in panes if items and line.id in work.rows else ():
        with suppress(UsageError):  # an image that cannot be opened is not the one that was marked
            shown = pane.show(work.task.dataset, work.rows[line.id])
            if control.cell(control.clipped(items, shown), line.place) == cell:
                return False
    return True
