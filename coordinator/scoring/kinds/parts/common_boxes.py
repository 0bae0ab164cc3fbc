"""The boxes that are right in the most images. No formula gives them, so they are searched for among the labels."""

import numpy as np

from meritnet.coordinator.scoring.kinds.parts.mark_matching import Floats, box_overlaps
from meritnet.coordinator.scoring.kinds.parts.marks import MarkTable

MOST_BOXES = 100
TRIALS = 100  # true boxes of each class from which the search starts
TRIAL_BOXES = 1_000  # of each class, on which those are improved
PAIRS = 2_000_000  # of a trial and a true box, for one class


def find_common_boxes(truth: MarkTable, least_overlap: float) -> MarkTable:
    """As one row, the best first. A box's score is the number of true boxes that it finds, and no earlier one."""
    truth = truth.take(np.lexsort((*truth.place.T, truth.code)))  # so that the rows' order does not matter
    found = [
        (hits, code, *place)
        for code in np.unique(truth.code).tolist()
        for hits, place in _of_class(truth.take(truth.code == code), least_overlap)
    ]
    best = np.array(sorted(found, key=lambda box: -box[0])[:MOST_BOXES], np.float64).reshape(-1, 6)
    return MarkTable(np.zeros(len(best), np.intp), best[:, 1].astype(np.int64), best[:, 2:], best[:, 0])


def _of_class(truth: MarkTable, least_overlap: float) -> list[tuple[int, Floats]]:
    trials = _trials(truth.place, least_overlap)
    trial, true = np.nonzero(box_overlaps(trials[:, None], truth.place) >= least_overlap)
    # A box finds one true box in an image, so the pairs are grouped by trial and image.
    order = np.lexsort((truth.row[true], trial))
    trial, true, chosen = trial[order], true[order], list[tuple[int, Floats]]()
    while len(true) and len(chosen) < MOST_BOXES:
        is_first = (np.diff(trial, prepend=-1) != 0) | (np.diff(truth.row[true], prepend=-1) != 0)
        best = np.bincount(trial[is_first]).argmax()
        taken = np.zeros(len(truth.row), bool)
        taken[true[is_first & (trial == best)]] = True
        chosen.append((int(taken.sum()), trials[best]))
        is_left = ~taken[true] & (trial != best)
        trial, true = trial[is_left], true[is_left]
    return chosen


def _trials(places: Floats, least_overlap: float) -> Floats:
    """Some true boxes, and each moved to the middle of those near it, where it is near to more."""
    shuffled = places[np.random.default_rng(0).permutation(len(places))]
    some = shuffled[:TRIAL_BOXES]
    trials = [shuffled[: min(TRIALS, 1 + PAIRS // (3 * len(places)))]]
    for _ in range(2):
        trial, true = np.nonzero(box_overlaps(trials[-1][:, None], some) >= 0.8 * least_overlap)
        sizes = np.bincount(trial, minlength=len(trials[0])).clip(1)
        trials.append(np.column_stack([np.bincount(trial, one, len(sizes)) / sizes for one in some[true].T]))
    return np.concatenate(trials)
