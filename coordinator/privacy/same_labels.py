"""Evidence that two tasks have the same labels."""

import numpy as np

from meritnet.protocol.wire.columns import Array

SAME_LABELS = 0.9  # how much of one column of labels the other must explain


def are_same_labels(theirs: Array, ours: Array) -> bool:
    """Whether two tasks, of any kinds, have the same labels: in any coding or unit, and despite some corrections."""
    if theirs.ndim > 1:
        return any(are_same_labels(column, ours) for column in theirs.T)
    if ours.ndim > 1:
        return any(are_same_labels(theirs, column) for column in ours.T)
    if object in (theirs.dtype, ours.dtype):
        # Texts that all differ would explain any column, so each has to explain the other.
        first, second = (np.unique(labels, return_inverse=True)[1] for labels in (theirs, ours))
        return are_same_labels(first, second) and are_same_labels(second, first)
    if len(ours) < 2 or theirs.min() == theirs.max() or ours.min() == ours.max():
        return bool(len(ours)) and np.array_equal(theirs, ours)
    if "f" in (theirs.dtype.kind, ours.dtype.kind):
        mostly_equal = np.mean(theirs == ours) >= SAME_LABELS
        return bool(mostly_equal or abs(np.corrcoef(theirs, ours)[0, 1]) >= SAME_LABELS)
    pairs, counts = np.unique(np.stack([theirs, ours]), axis=1, return_counts=True)
    likeliest = np.zeros(theirs.max() + 1)
    np.maximum.at(likeliest, pairs[0], counts)
    constant = np.bincount(ours).max()
    return bool(likeliest.sum() - constant >= SAME_LABELS * (len(ours) - constant))
