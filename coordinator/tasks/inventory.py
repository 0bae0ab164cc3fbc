"""Telling new rows from used rows that were edited. An edit changes a row's key, so the row would seem fresh.

The ledger keeps an inventory of the rows that a task's data last had, and of the used rows that have left it.
New rows are in doubt while used rows are missing, since nothing can prove that they are not the same. Used rows
that went with a whole file, or that the operator has counted in `removed_rows`, are not missing. For those, and for
an edited copy beside the original, there is only the weaker test of whether the new rows resemble used ones.
"""

import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.datasets.dataset import Dataset
from meritnet.coordinator.datasets.fuzzy_hashes import NO_RUN, share_too_many
from meritnet.coordinator.domain.keys import KeyIndex, Keys, are_among
from meritnet.coordinator.ledger import Ledger, Part
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.protocol.text import counted
from meritnet.tables.table import BadRows

# It is stored, so another layout needs a new `Part`.
ENTRY = np.dtype([("key", "<u8"), ("features", "<u8"), ("labels", "<u8"), ("file", "<u4")])
REMOVED_FILE, ONLY_FILE = 0, 1  # the other numbers are hashes of the names in a folder
Entries = NDArray[Any]


@dataclass(frozen=True)
class EditCheck:
    inventory: bytes | None = None  # to be stored, if it has changed. Rows in doubt never enter it
    doubted: BadRows | None = None


def check_for_edits(task: ResolvedTask, ledger: Ledger) -> EditCheck:
    if task.config.reuse:
        return EditCheck()
    now, stored = _entries(task.dataset), ledger.rounds.large_part(task.name, Part.INVENTORY)
    drawn = (keys for _, keys in ledger.rounds.draws(task.name))
    used = np.concatenate([ledger.routes.checked_keys(task.name), *drawn])
    is_used = are_among(now["key"], used)
    # A ledger without an inventory knows only the used rows.
    before = np.frombuffer(stored, ENTRY) if stored else now[is_used]
    gone = _gone_entries(before, now, used, _file_numbers(task.dataset))
    absent = np.unique(used[~are_among(used, now["key"])])
    missing = len(absent) - int(np.count_nonzero(gone["file"] == REMOVED_FILE))
    is_new = ~is_used & ~are_among(now["key"], before["key"])
    if is_new.any() and missing > task.config.removed_rows:
        problem = (
            f"it may be a used row that was edited, since the data lacks {counted(missing, 'used row')}. Undo the "
            "edit of the file or of its reading settings, or if you removed used rows and the new ones are "
            f"really others, set removed_rows = {missing}"
        )
        return EditCheck(doubted=BadRows(np.flatnonzero(is_new), None, problem))
    if len(rows := _like_used_rows(task, now, is_used, before[are_among(before["key"], used)], before)):
        problem = (
            "many of the new or changed rows seem to be used rows, saved in another way or under other ids. "
            "Undo that, or if these are new observations, set keep_repeats = true"
        )
        return EditCheck(doubted=BadRows(rows, None, problem))
    inventory = np.concatenate([now, gone]).tobytes()
    return EditCheck(None if inventory == stored else inventory)


def _gone_entries(before: Entries, now: Entries, used: Keys, files: list[int]) -> Entries:
    """Of the used rows that are not in the data."""
    gone = before[~are_among(before["key"], now["key"])]
    gone = gone[are_among(gone["key"], used)]
    if ONLY_FILE not in files:
        is_removed = ~np.isin(before["file"], [*files, ONLY_FILE, REMOVED_FILE])
        # Equal rows are numbered through all files, so the keys that go with a file may have been another file's.
        gone["file"][are_among(gone["features"], before["features"][is_removed])] = REMOVED_FILE
    return gone


def _like_used_rows(
    task: ResolvedTask, now: Entries, is_used: NDArray[np.bool_], used: Entries, before: Entries
) -> NDArray[np.intp]:
    """All the new and changed rows, if too many of them resemble used ones."""
    if task.config.keep_repeats or not len(used):
        return np.empty(0, np.intp)
    is_changed = ~is_used & ~_are_unchanged(now, before)
    changed = now[is_changed & task.askable]
    # Under ids, equal features are normal, unless they have left the id that was asked.
    others = used[~_are_unchanged(used, now)] if task.dataset.fingerprint.keyed_by_id else used
    runs = (one["labels"][one["labels"] != NO_RUN] for one in (changed, used))
    is_copy = share_too_many(changed["features"], others["features"]) or share_too_many(*runs)
    return np.flatnonzero(is_changed & is_copy)


def _are_unchanged(entries: Entries, others: Entries) -> NDArray[np.bool_]:
    places = KeyIndex(others["key"]).find(entries["key"])
    return np.asarray((places >= 0) & (others["features"][places] == entries["features"]))


def _entries(dataset: Dataset) -> Entries:
    entries = np.empty(len(dataset), ENTRY)
    entries["key"], (entries["features"], entries["labels"]) = dataset.keys, dataset.fuzzy_keys
    entries["file"] = np.array(_file_numbers(dataset))[dataset.table.origin.file_places()]
    return entries


def _file_numbers(dataset: Dataset) -> list[int]:
    """Without suffixes, so that a file which is saved in another format stays the same file."""
    stems = (Path(part.path.name.removesuffix(".gz")).stem for part, _ in dataset.table.origin.parts)
    return [max(ONLY_FILE + 1, zlib.crc32(os.fsencode(stem))) for stem in stems] or [ONLY_FILE]
