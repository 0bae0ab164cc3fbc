"""A task's answers, joined to the rows of its data."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from meritnet.coordinator.config.schema import Config
from meritnet.coordinator.datasets.row_keys import row_hashes
from meritnet.coordinator.domain.keys import Keys
from meritnet.coordinator.domain.labels import has_label
from meritnet.coordinator.review.answers import Line, read_answers, unguarded
from meritnet.coordinator.review.controls import Control, control_for
from meritnet.coordinator.tasks.loader import Loader
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import listed, quoted
from meritnet.protocol.wire.encoding import digest, pack


@dataclass(frozen=True)
class Work:
    task: ResolvedTask
    control: Control
    consensus_file: Path
    columns: list[str]
    lines: list[Line]
    rows: dict[str, int]  # of the data, by id
    hashes: Keys  # of each row's features

    def content(self, row_id: str) -> str | None:
        """Changes when the row does. None if it has left the data."""
        if (row := self.rows.get(row_id)) is None:
            return None
        files = (one.read(np.array([row]))[0] for one in self.task.dataset.attachments.values())
        return digest(pack([int(self.hashes[row]), *(digest(file.data) for file in files if file)]))[:16]

    def unlabelled(self) -> list[Line]:
        """Those whose row is still in the data, and has not been given a label since."""
        lines = [line for line in self.lines if line.id in self.rows]
        labels = self.task.truth(np.array([self.rows[line.id] for line in lines], np.intp)).labels
        return [line for line, is_known in zip(lines, has_label(labels), strict=True) if not is_known]


def load_work(config: Config, name: str) -> Work:
    """It only reads the ledger, so the coordinator may be running."""
    tasks = {task.name: task for task in config.task}
    if name not in tasks:
        raise UsageError(f"there is no task {quoted(name)}; the tasks are {listed(tasks)}")
    if (path := tasks[name].consensus_file) is None:
        raise UsageError(f"the task {quoted(name)} has no `consensus_file`, so there is nothing to review")
    known, formats, finished, holders = None, {}, None, {}
    if config.ledger_location.exists():
        with config.ledger_location.read() as ledger, ledger.transaction():
            known, formats = ledger.fingerprints().get(name), ledger.formats(name)
            finished = ledger.work.keys(name, finished=True) if known else None
            holders = ledger.work.first_holders(name)
    task = Loader(tasks[name], config.members_table is not None, known, formats).task
    dataset = task.dataset
    if (control := control_for(dataset.kind)) is None:
        problem = f"the task {quoted(name)} is of the kind {dataset.kind.name}"
        raise UsageError(f"{problem}, and only classes, tags, text, spans and boxes can be reviewed")
    columns, lines = read_answers(path)
    rows = _rows_by_id(dataset.names(np.arange(len(dataset))))
    if dataset.ids is None:
        places = [rows.get(line.id, -1) for line in lines]
        keys = dataset.keys[places]
        if (
            -1 in places
            or (finished is not None and not np.isin(keys, finished).all())
            or any(
                holders.get(int(line.id), key) != key for line, key in zip(lines, keys.tolist(), strict=True)
            )
        ):
            problem = f"{path} knows rows by their numbers, and the rows of {dataset.table.path} have changed"
            raise UsageError(f"{problem}; put them back as they were. A task with an `id` has no such limit")
    elif lines and not any(line.id in rows for line in lines):
        raise UsageError(f"no id of {path} is in {dataset.table.path}, so it answers other rows")
    # The task's first features, so that a later `drop` does not count as an edit of every row.
    features = filter(dataset.table.keyed.match, dataset.fingerprint.features)
    return Work(task, control, path, columns, lines, rows, row_hashes(dataset.table.keyed, features))


def _rows_by_id(ids: Iterable[str]) -> dict[str, int]:
    rows = dict[str, int]()
    for row, name in enumerate(ids):
        if rows.setdefault(plain := unguarded(name) if "'" in name else name, row) != row:
            raise UsageError(f"two ids differ only in an apostrophe before {quoted(plain)}; change one")
    return rows


def refuse_as_input(config: Config, file: Path) -> None:
    """Reviewed rows are the hard ones. As a round's labels, they would make every node look worse than it is."""
    for task in config.task:
        for key in ("data", "labels_file", "consensus_file", "public_data"):
            path = getattr(task, key)
            if isinstance(path, Path) and file.resolve().is_relative_to(path.resolve()):
                problem = f"{file} would be, or lie in, the `{key}` of the task {task.name}"
                raise UsageError(
                    f"{problem}, and reviewed rows must stay out of rounds; choose another place"
                )
