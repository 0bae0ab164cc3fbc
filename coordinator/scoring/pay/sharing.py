"""How nearly equal models share what one of them adds. The best weighted sum would give it all to the luckiest."""

import numpy as np

from meritnet.coordinator.scoring.stacking import ALWAYS_ABSENT, LABELS, Stacking
from meritnet.protocol.wire.columns import Array

WIDEST_GAP = 0.1  # a model this far behind another gets nothing of its value
DISTANCE_IN_GAP = 1 / 3
RADII = 4.0 ** np.arange(-7, -1)  # within which keys count as one model, from fine to coarse
SMALLEST_UNIT, LEAST_PRESENCE = 1e-6, 1e-3  # below these, rounding would decide


def share_values(stacking: Stacking, values: Array) -> Array:
    """`values` are those of its first nodes. Their sum stays the same."""
    distances, excess = _compare(stacking, len(values))
    counts, shared = _count_models(distances), np.zeros(len(values))
    for giver in np.flatnonzero(values):
        closeness = (1 - (excess[giver] + DISTANCE_IN_GAP * distances[giver]) / WIDEST_GAP).clip(0)
        shared += values[giver] * _split(closeness, counts)
    return shared


def _compare(stacking: Stacking, size: int) -> tuple[Array, Array]:
    """For each pair, the squared distance of their answers, and by how much the second one's error is larger."""
    gram = _without_absences(stacking, size)
    squares, with_labels = gram.diagonal()[:size], gram[:size, LABELS]
    errors = 1 - 2 * with_labels + squares
    # Where little can be known all errors are alike, so a difference must also be small beside what a model knows.
    own = np.minimum(errors, with_labels**2 / squares.clip(SMALLEST_UNIT)).clip(SMALLEST_UNIT)
    units = np.minimum.outer(own, own)
    distances = (np.add.outer(squares, squares) - 2 * gram[:size, :size]).clip(0)
    return distances / units, (errors - errors[:, None]).clip(0) / units


def _without_absences(stacking: Stacking, size: int) -> Array:
    """An estimate of the Gram matrix had the nodes always answered, in units of the labels' own product.

    Absent nodes are all given the same answers, which must not make them look alike.
    """
    places = np.r_[:size, ALWAYS_ABSENT, LABELS]
    gram = stacking.gram[np.ix_(places, places)] / stacking.gram[LABELS, LABELS]
    presence = np.append(stacking.answered[:size] / stacking.rows, [1, 1]).clip(LEAST_PRESENCE)
    # What is left without these is 0 on the rows that either node missed.
    common = np.add.outer(gram[ALWAYS_ABSENT], gram[ALWAYS_ABSENT]) - gram[ALWAYS_ABSENT, ALWAYS_ABSENT]
    return np.asarray(common + (gram - common) / np.minimum.outer(presence, presence))


def _count_models(distances: Array) -> Array:
    """How much of a model each key is: each of ten copies is a tenth.

    With one radius, ten copies of a model would also make its near rival count less.
    """
    counts = np.ones(len(distances))
    for radius in RADII:
        counts /= np.exp(distances / -radius) @ counts
    return counts


def _split(closeness: Array, counts: Array) -> Array:
    """Each slice of 0 to 1 goes to the models whose closeness reaches it, which limits what a crowd can take."""
    order = np.argsort(-closeness)
    slices = -np.diff(closeness[order], append=0)
    parts = np.empty(len(order))
    parts[order] = np.cumsum((slices / np.cumsum(counts[order]))[::-1])[::-1]
    return parts * counts
