"""What each node adds to the best combination of all the nodes' answers.

With the stacking weights w, the answers x and the labels t, node i adds w_i * max(0, x_i·t) / t·t. Near equals then
share that, and each node's part is multiplied by 3a² - 2a³ for its attendance a.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from meritnet.coordinator.scoring.pay.sharing import share_values
from meritnet.coordinator.scoring.stacking import LABELS, Stacking, error_products
from meritnet.protocol.wire.columns import Array

MOST_NODES = 1_000  # with merit, best first
NEGLIGIBLE = 1e-9  # rounding alone must not decide who is among the paid


class Contribution(NamedTuple):
    value: float  # a share of the squared error of a constant answer
    attendance: float
    closest: str | None  # the node with a weight whose errors are most like its own
    correlation: float  # between their errors


def find_values(stacking: Stacking, attendance: Array) -> Array:
    """For its first nodes. `attendance` is the share of each one's value that counts."""
    present = slice(len(attendance))
    added = stacking.weights[present] * stacking.gram[present, LABELS].clip(0)
    if not added.any():  # as when all labels are equal
        return np.zeros(len(attendance))
    return attendance * share_values(stacking, added / stacking.gram[LABELS, LABELS])


def find_contributions(
    stacking: Stacking, present: int, values_of: Callable[[Stacking, Array], Array] = find_values
) -> dict[str, Contribution]:
    """For the first `present` of its nodes."""
    gram, places = stacking.gram, np.arange(present)
    if not present:
        return {}
    attended, weights = stacking.attendance[places], stacking.weights[places]
    # An S-curve: keys that come and go get less than their attendance, and one that stays is soon paid in full.
    attendance = attended**2 * (3 - 2 * attended)
    values = values_of(stacking, attendance)
    values[~(values >= NEGLIGIBLE)] = 0
    errors = error_products(gram, places)
    norms = np.sqrt(errors.diagonal().clip(1e-300))
    errors /= norms
    errors /= norms[:, None]
    errors[:, weights == 0] = 0
    np.fill_diagonal(errors, 0)
    return {
        stacking.nodes[own]: Contribution(
            float(values[own]),
            float(attendance[own]),
            stacking.nodes[other] if errors[own, other] > 0 else None,
            min(1.0, float(errors[own, other])),
        )
        for own, other in enumerate(errors.argmax(axis=1).tolist())
    }
