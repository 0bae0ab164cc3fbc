"""Choosing the doubtful rows, and writing them as a project for Label Studio."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from meritnet.coordinator.config.schema import Config
from meritnet.coordinator.review.answers import Line
from meritnet.coordinator.review.controls import NAME, Control
from meritnet.coordinator.review.display import Pane, panes_of
from meritnet.coordinator.review.journal import JournalEntry, Outcome, Ticket, journal_path, open_journal
from meritnet.coordinator.review.work import Work, load_work, refuse_as_input
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError, file_errors
from meritnet.protocol.files import write_new

TICKET = "meritnet"  # its key in a task's data
TASKS, CONFIG = "tasks.json", "config.xml"


@dataclass(frozen=True)
class Sent:
    rows: int
    answers: int  # that could be reviewed
    without_confidence: int  # among the rows
    reviewed: int  # earlier
    waiting: int  # since an earlier review
    no_room: int
    left_out: int  # since they have a label now, or have left the data
    accuracy_now: float | None
    accuracy_after: float | None


def send(config: Config, name: str, below: float, folder: Path, column: str | None, again: bool) -> Sent:
    """With `again`, rows that were sent and never answered are sent too."""
    if not 0 <= below <= 1:
        raise UsageError("--below is a confidence from 0 to 1, such as 0.9")
    refuse_as_input(config, folder / TASKS)
    work = load_work(config, name)
    panes = panes_of(work.task.dataset, work.control.marks, column)
    with open_journal(journal_path(work.consensus_file), name, work.control.agree) as journal:
        lines, known = work.unlabelled(), {row_id for row_id, _ in journal.rows}
        outcomes = {
            line.id: journal.outcome(line.id, work.content(line.id) or "") if line.id in known else Outcome()
            for line in lines
        }
        reviewed = {row_id for row_id, one in outcomes.items() if one.answer is not None}
        waiting = {row_id for row_id, one in outcomes.items() if one.is_waiting and not again}
        open_lines = [line for line in lines if line.id not in reviewed and line.id not in waiting]
        # A row that people disputed, or that was edited after it was sent, is doubtful at any confidence.
        doubtful = [one for one in open_lines if one.chance is None or one.chance < below or one.id in known]
        doubtful.sort(key=lambda line: (line.answer is not None, line.chance or 0))
        tasks, size = list[bytes](), 0
        for line in doubtful[: limits.MAX_REVIEW_ROWS]:
            review = journal.last_review + (not tasks)
            ticket = Ticket(task=name, id=line.id, content=work.content(line.id) or "", review=review)
            size += len(task := _task(work, panes, line, ticket))
            if tasks and size > limits.MAX_REVIEW_BYTES:
                break
            tasks.append(task)
            journal.add(JournalEntry(ticket=ticket))
        if tasks:
            _write(folder, b"[\n" + b",\n".join(tasks) + b"\n]\n", _configuration(work.control, panes))
            journal.save()
    sent = doubtful[: len(tasks)]
    return Sent(
        rows=len(sent),
        answers=len(lines),
        without_confidence=sum(line.chance is None for line in sent),
        reviewed=len(reviewed),
        waiting=len(waiting),
        no_room=len(doubtful) - len(sent),
        left_out=len(work.lines) - len(lines),
        accuracy_now=expected_accuracy(lines, reviewed),
        accuracy_after=expected_accuracy(lines, reviewed | waiting | {line.id for line in sent}),
    )


def expected_accuracy(lines: Sequence[Line], reviewed: set[str]) -> float | None:
    """People are taken to be right. None if an answer has no confidence."""
    chances = [1.0 if line.id in reviewed else line.chance for line in lines]
    return None if None in chances or not chances else sum(filter(None, chances)) / len(chances)


def _task(work: Work, panes: Sequence[Pane], line: Line, ticket: Ticket) -> bytes:
    control, shown = work.control, [pane.show(work.task.dataset, work.rows[line.id]) for pane in panes]
    data = {pane.name: one.value for pane, one in zip(panes, shown, strict=True)}
    task: dict[str, object] = {"data": data | {TICKET: ticket.model_dump()}}
    if line.answer is not None:
        names = {"from_name": NAME, "to_name": panes[0].name, "type": control.tag.lower()}
        results = control.results(control.clipped(control.read(line.answer, line.place), shown[0]), shown[0])
        prediction = {"result": [{"id": f"r{place}"} | names | one for place, one in enumerate(results)]}
        score = {} if line.confidence is None else {"score": line.confidence}
        task["predictions"] = [{"model_version": "meritnet", **score, **prediction}]
    return json.dumps(task, ensure_ascii=False).encode(errors="replace")


def _configuration(control: Control, panes: Sequence[Pane]) -> bytes:
    view, question = ElementTree.Element("View"), control.element()
    question.attrib = {"name": NAME, "toName": panes[0].name} | question.attrib
    shown = [element for pane in panes for element in pane.elements()]
    view.extend([question, *shown] if control.marks else [*shown, question])
    ElementTree.indent(view)
    return ElementTree.tostring(view, "unicode").encode() + b"\n"


def _write(folder: Path, tasks: bytes, configuration: bytes) -> None:
    with file_errors(f"cannot write {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
    write_new(folder / CONFIG, configuration)
    write_new(folder / TASKS, tasks)
