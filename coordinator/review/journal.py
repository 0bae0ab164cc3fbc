"""What was sent to people, and what they answered. It lies beside the consensus file, and is only appended to."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pydantic

from meritnet.protocol.errors import UsageError, file_errors
from meritnet.protocol.files import exclusive, sync
from meritnet.protocol.records.schema import Stored
from meritnet.tables.decoding import check_size

Agree = Callable[[str, str], bool]  # whether two cells are the same answer


class Ticket(Stored):
    """It goes to Label Studio with a row, and comes back in the export."""

    task: str
    id: str
    content: str  # a hash of the row, so that what was said about it does not outlive an edit
    review: pydantic.PositiveInt


class Opinion(Stored):
    annotator: str
    time: float
    answer: str  # as a cell
    is_ground_truth: bool = False

    @property
    def recency(self) -> tuple[float, bool]:
        """A star may be given without a change of the time."""
        return self.time, self.is_ground_truth


class JournalEntry(Stored):
    """Without an opinion, it says that the row was sent."""

    ticket: Ticket
    opinion: Opinion | None = None


class Outcome(NamedTuple):
    answer: str | None = None  # if people have settled it
    is_waiting: bool = False  # it was sent, and nobody has answered that
    is_disputed: bool = False


class Journal:
    def __init__(self, path: Path, task: str, agree: Agree, entries: Iterable[JournalEntry]) -> None:
        self.path, self.task, self.last_review, self._agree = path, task, 0, agree
        # By id and content, then by review, then by annotator. Several, if nothing says which is the latest.
        self._rows = defaultdict[tuple[str, str], dict[int, dict[str, list[Opinion]]]](dict)
        self._unsaved: list[JournalEntry] = []
        for entry in entries:
            self.add(entry)
        self._unsaved.clear()

    @property
    def rows(self) -> list[tuple[str, str]]:
        """Their ids and contents."""
        return list(self._rows)

    def add(self, entry: JournalEntry) -> None:
        """Each person's latest opinion counts, so exports may be merged twice, and in any order."""
        ticket, new = entry.ticket, entry.opinion
        if ticket.task != self.task:
            return
        self.last_review = max(self.last_review, ticket.review)
        opinions = self._rows[ticket.id, ticket.content].setdefault(ticket.review, {})
        if new:
            own = opinions.get(new.annotator, [])
            if new in own or any(old.recency > new.recency for old in own):
                return
            opinions[new.annotator] = [*(old for old in own if old.recency == new.recency), new]
        self._unsaved.append(entry)

    def outcome(self, row_id: str, content: str) -> Outcome:
        """The latest review that anyone answered decides."""
        reviews = [opinions for _, opinions in sorted(self._rows.get((row_id, content), {}).items())]
        answered = list(filter(None, reviews))
        answer = _majority(answered[-1].values(), self._agree) if answered else None
        is_waiting = answer is None and bool(reviews) and not reviews[-1]
        return Outcome(answer, is_waiting, answer is None and bool(answered) and not is_waiting)

    def save(self) -> None:
        if not self._unsaved:
            return
        with file_errors(f"cannot write {self.path}"), self.path.open("a+b") as file:
            file.seek(0)
            file.truncate(file.read().rfind(b"\n") + 1)  # a crash may have left half a line
            file.writelines(entry.dump() + b"\n" for entry in self._unsaved)
            file.flush()
            sync(file.fileno())
        self._unsaved.clear()


def _majority(people: Collection[Sequence[Opinion]], agree: Agree) -> str | None:
    """A person whose own answers differ votes for none."""
    counted = [own for own in people if own[0].is_ground_truth] or people
    votes, _, answer = max(
        (sum(all(agree(one.answer, other.answer) for other in own) for own in counted), one.time, one.answer)
        for person in counted
        for one in person
    )
    return answer if 2 * votes > len(counted) else None


def journal_path(consensus_file: Path) -> Path:
    """No table has this suffix, so a folder of data ignores the file."""
    return consensus_file.with_name(f"{consensus_file.name}.reviews")


@contextmanager
def open_journal(path: Path, task: str, agree: Agree) -> Iterator[Journal]:
    with exclusive(path, f"another `meritnet review` is using {path}; wait until it has ended"):
        yield Journal(path, task, agree, _entries(path))


def _entries(path: Path) -> Iterator[JournalEntry]:
    if not path.exists():
        return
    with file_errors(f"cannot read {path}"):
        check_size(path, path.stat().st_size)
        lines = path.read_bytes().split(b"\n")[:-1]
    for number, line in enumerate(lines, start=1):
        try:
            yield JournalEntry.load(line)
        except pydantic.ValidationError:
            way_out = "move the file away, and merge all your exports again"
            raise UsageError(f"{path}, line {number} is damaged; {way_out}") from None
