"""Finding rows that were added a second time. Without an id, such a row would count as fresh.

Equal rows are normal in a table with few possible values. So a row counts as added twice only if a whole file or a
long run of rows is repeated, or if the task's rows were nearly all different when it began.
"""

import functools

import numpy as np

from meritnet.coordinator.datasets.dataset import Dataset
from meritnet.coordinator.datasets.row_keys import combine, count_earlier, hashes_and_repeats, row_hashes
from meritnet.coordinator.domain.keys import Keys, are_among
from meritnet.coordinator.domain.labels import has_label
from meritnet.tables.source import Source
from meritnet.tables.table import BadRows

FEWEST_ROWS = 20  # fewer rows could all be different, or match another file's, by chance
RARE_SHARE = 0.01
MOST_REMEMBERED = 1000
_WAY_OUT = "if these are new observations, set keep_repeats = true"


def rare_repeats(dataset: Dataset) -> list[int] | None:
    """The keys of the rows that repeat another, or None if repeats are normal in this data."""
    if dataset.fingerprint.keyed_by_id or len(dataset) < FEWEST_ROWS:
        return None
    if not dataset.has_equal_rows:
        return []
    _, earlier = hashes_and_repeats(dataset.table, dataset.fingerprint.key_columns)
    is_rare = np.count_nonzero(earlier) <= min(RARE_SHARE * len(dataset), MOST_REMEMBERED)
    return list(dataset.keys[earlier > 0].tolist()) if is_rare else None


def repeated_rows(dataset: Dataset, known: list[int] | None) -> list[BadRows]:
    """The labelled rows with the features of an earlier one, besides those that `rare_repeats` gave at first."""
    if known is None or not dataset.has_equal_rows:
        return []
    hashes, _ = hashes_and_repeats(dataset.table, dataset.fingerprint.key_columns)
    labelled = np.flatnonzero(has_label(dataset.labels))
    rows = labelled[count_earlier(hashes[labelled]) > 0]
    rows = rows[~are_among(dataset.keys[rows], np.array(known, np.uint64))]
    return [BadRows(rows, None, f"it repeats an earlier row; {_WAY_OUT}")] if len(rows) else []


def repeated_runs(dataset: Dataset) -> list[BadRows]:
    """The rows that repeat a run of earlier rows, in the same order."""
    if not dataset.has_equal_rows or len(dataset) < 2 * FEWEST_ROWS:
        return []
    windows = np.lib.stride_tricks.sliding_window_view(_hashes(dataset), FEWEST_ROWS)
    is_repeat = count_earlier(functools.reduce(combine, windows.T)) > 0
    # A run with few different rows can repeat by chance.
    is_repeat[is_repeat] = np.count_nonzero(np.diff(np.sort(windows[is_repeat])), axis=1) >= FEWEST_ROWS // 2
    rows = np.flatnonzero(np.convolve(is_repeat, np.ones(FEWEST_ROWS, bool)))
    return [BadRows(rows, None, f"it and the next rows repeat earlier ones; {_WAY_OUT}")] if len(rows) else []


def repeated_files(dataset: Dataset) -> list[BadRows]:
    """For each file that begins with all the rows of another, in any order, those rows."""
    origin = dataset.table.origin
    if not dataset.has_equal_rows or not origin.parts:
        return []
    hashes, files = _hashes(dataset), range(len(origin.parts))
    rows_of = np.split(np.arange(len(dataset)), np.searchsorted(origin.file_places(), files[1:]))
    found = []
    sums: dict[int, Source] = {}  # by the sum of a file's hashes, which does not depend on their order
    for file in sorted(files, key=lambda file: len(rows_of[file])):
        running = np.cumsum(hashes[rows_of[file]]).tolist()
        if same := max((count for count, total in enumerate(running, 1) if total in sums), default=0):
            problem = f"this file repeats the {same:,} rows of {sums[running[same - 1]].name}; {_WAY_OUT}"
            found.append(BadRows(rows_of[file][:same], None, problem))
        if len(running) >= FEWEST_ROWS:
            sums.setdefault(running[-1], origin.parts[file][0].path)
    return found


def _hashes(dataset: Dataset) -> Keys:
    """Of the features and the label."""
    table, fingerprint = dataset.table.keyed, dataset.fingerprint
    return row_hashes(table, [*fingerprint.key_columns, *filter(table.match, fingerprint.labels)])
