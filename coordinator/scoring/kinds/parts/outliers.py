"""Outliers among numbers, such as a label of 999999999 that stands for "unknown".

A round's metrics count them in full. But later rounds, and a mean over several nodes, must not follow them.
"""

import numpy as np
from numpy.typing import NDArray

from meritnet.protocol.wire.columns import Array

OUTLIER_FACTOR = 5  # times the largest ordinary value; on normal data, about 13 standard deviations
FEWEST_SUSPECTS, SUSPECT_SHARE = 3, 0.01  # this many of the largest values may be outliers
ROUND_FACTOR = 10  # a round with many outliers is itself this many times wider than the other rounds
VOTE_ERRORS = 10  # how far from the other nodes an answer counts, in typical errors
VOTE_SPREADS = 4  # or in the nodes' median distance on that row, if that is more


def outlier_limit(sizes: Array) -> float:
    """Above it, one of these distances is an outlier. Zeros say nothing about the scale, so they are left out."""
    sizes = sizes[sizes > 0]
    if len(sizes) < 2:
        return 0.0
    suspects = min(max(FEWEST_SUSPECTS, int(SUSPECT_SHARE * len(sizes))), len(sizes) // 2)
    return OUTLIER_FACTOR * float(np.partition(sizes, -1 - suspects)[-1 - suspects])


def round_limit(sizes: Array) -> float:
    """The same for one size from each round, of which up to half may be outliers."""
    return ROUND_FACTOR * float(np.quantile(sizes[sizes > 0], 0.5, method="lower")) if sizes.any() else 0.0


def label_shrinkage(labels: Array) -> NDArray[np.float64]:
    """For each label, the factor that brings its distance from the median within the limit. Most have 1."""
    distances = np.abs(labels - np.median(labels, axis=0))
    limits = np.apply_along_axis(outlier_limit, 0, distances)
    return np.asarray(np.divide(limits, distances, out=np.ones(labels.shape), where=distances > limits))


def clip_errors(errors: Array) -> None:
    """In place, each row within its own limit."""
    sizes = np.abs(errors)
    largest = sizes.max(axis=1, keepdims=True, initial=0)
    is_large = sizes >= largest / OUTLIER_FACTOR
    may_have_outliers = is_large.sum(axis=1) <= max(FEWEST_SUSPECTS, SUSPECT_SHARE * sizes.shape[1])
    for row in np.flatnonzero(may_have_outliers).tolist():
        limit = outlier_limit(sizes[row])
        errors[row] = errors[row].clip(-limit, limit)


def middle_values(values: Array, answered: NDArray[np.bool_]) -> tuple[Array, Array]:
    """The two in the middle of each row's answers, which are by node and row. Of all nodes, where none answered."""
    counts = answered | ~answered.any(axis=0)
    ordered, rows = np.sort(np.where(counts.T, values.T, np.inf).T, axis=0), np.arange(values.shape[1])
    return ordered[(counts.sum(axis=0) - 1) // 2, rows], ordered[counts.sum(axis=0) // 2, rows]


def median_of(values: Array, answered: NDArray[np.bool_]) -> Array:
    low, high = middle_values(values, answered)
    return np.asarray((low + high) / 2)


def near_median(answers: Array, answered: NDArray[np.bool_], typical_error: float) -> Array:
    """Answers by node, row and value, clipped around the nodes' median. On a row of large numbers all are far apart."""
    # Of two middle values either may be the outlier, and it is seldom the one nearer to 0.
    middle = np.clip(0, *middle_values(answers, answered))
    distances = np.abs(answers - middle).mean(axis=2)
    if not typical_error and (apart := distances[answered & (distances > 0)]).size:  # no labels show it
        typical_error = float(np.quantile(apart, 0.5, method="lower"))
    reach = np.maximum(VOTE_ERRORS * typical_error, VOTE_SPREADS * middle_values(distances, answered)[0])[
        :, None
    ]
    return np.asarray(answers.clip(middle - reach, middle + reach))
