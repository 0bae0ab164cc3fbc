"""Changing the members table, so that it is never half written, and never left in a form that cannot be read."""

import csv
import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from meritnet.coordinator.config.members import load_members
from meritnet.protocol.errors import BadOption, UsageError, file_errors
from meritnet.protocol.files import exclusive, sync
from meritnet.protocol.text import fold
from meritnet.tables.reader import read_table
from meritnet.tables.suffixes import is_other_than_csv
from meritnet.tables.table import ReadOptions

Rows = dict[str, dict[str, str | None]]  # each member's cells, by its id and their column
_BY_HAND = "edit it, and run `meritnet reload`"


def add_member(path: Path, node: str, stake: float | None, account: str | None) -> None:
    """For a key that is a member already, this changes what is given."""
    if stake is not None and not 0 <= stake < math.inf:
        raise BadOption("stake", "must be a number, 0 or more")
    with _editing(path) as rows:
        has_stakes = any(row.get("stake") for row in rows.values())
        if has_stakes and stake is None and node not in rows:
            raise BadOption("stake", f"is needed, since the members in {path} have stakes")
        if stake is not None and not has_stakes and rows.keys() - {node}:
            problem = f"the other members in {path} have no stake, and would earn nothing"
            raise UsageError(f"{problem}; give all of them one in that file, and run `meritnet reload`")
        row = rows.setdefault(node, {"id": node})
        if stake is not None:
            row["stake"] = _spelt(stake)
        if account is not None:
            row["account"] = account


def remove_member(path: Path, node: str) -> None:
    with _editing(path) as rows:
        if rows.pop(node, None) is None:
            raise UsageError(f"{node} is not among the members in {path}")
        if not rows:
            raise UsageError("that is the last member, and the table cannot be empty; add another first")


@contextmanager
def _editing(path: Path) -> Iterator[Rows]:
    if is_other_than_csv(path):
        raise UsageError(
            f"only a CSV table can be edited by this command; edit {path}, and run `meritnet reload`"
        )
    with exclusive(path, f"{path} is being edited by another command; try again", wait=10):
        rows = _read(path) if path.exists() else {}
        yield rows
        _write(path.resolve(), rows)


def _read(path: Path) -> Rows:
    members = load_members(path)
    names = list(read_table(path, ReadOptions(expect=["id"], labels_only=True)).columns)
    table = read_table(path, ReadOptions(text=names))
    if table.origin.numbers[0] > 2:
        raise UsageError(f"{path} has lines above its rows that would be lost; {_BY_HAND}")
    columns = {
        fold(name) if fold(name) in ("id", "stake", "account") else name: table.series(name).to_list()
        for name in names
    }
    if members.stakes:  # the file may have had a decimal comma
        columns["stake"] = list(map(_spelt, members.stakes.values()))
    return {
        node: {name: cells[row] for name, cells in columns.items()}
        for row, node in enumerate(members.accounts)
    }


def _write(path: Path, rows: Rows) -> None:
    draft = path.with_name(f".{path.name}.part")
    try:
        with file_errors(f"cannot write {path}"):
            with draft.open("w", newline="", encoding="utf-8") as file:
                writer = csv.DictWriter(file, list({name: None for row in rows.values() for name in row}))
                writer.writeheader()
                writer.writerows(rows.values())
                file.flush()
                sync(file.fileno())
            if load_members(draft).accounts.keys() != rows.keys():
                raise UsageError(f"{path} would not read back as it was written; {_BY_HAND}")
            if path.exists():  # the coordinator may run as another user, and must still be able to read it
                shutil.copymode(path, draft)
                with suppress(OSError, AttributeError):
                    os.chown(draft, path.stat().st_uid, path.stat().st_gid)
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _spelt(stake: float) -> str:
    return repr(stake).removesuffix(".0")
