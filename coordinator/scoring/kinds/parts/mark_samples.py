"""The samples by which copies are found among answers of spans or boxes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from meritnet.coordinator.scoring.kinds.parts.mark_metrics import MarkMetrics, row_f1
from meritnet.coordinator.scoring.kinds.parts.samplers import BUCKETS, Mistakes, with_signatures
from meritnet.protocol.wire.columns import Array

_PRIME = 1_000_003


@dataclass(frozen=True)
class MarkMistakes(Mistakes):
    """A row's signature says which marks were missed, and the classes of the false ones.

    So a copy cannot hide by what costs it nothing: another order, other scores, or boxes that move by a pixel.
    """

    metrics: MarkMetrics

    def for_labels(self, labels: Array | None) -> Callable[[Array], Array]:
        assert labels is not None
        truth = self.metrics.marked(labels)
        rows = truth.marks.row
        of_missed = _hashed(np.arange(len(rows)) - np.searchsorted(rows, rows) + _PRIME // 2)

        def sample(answer: Array) -> Array:
            checked = self.metrics.check(answer, truth)
            (hits, _, found), losses = checked.matches, 1 - row_f1(checked, truth)
            assert found is not None
            false = checked.marks.take(~hits[0])
            sums = np.bincount(rows, of_missed * ~found, len(labels))
            sums = sums + np.bincount(false.row, _hashed(false.code.clip(-1) + 2), len(labels))
            return with_signatures(losses, (1 + sums % BUCKETS) * (losses > 0))

        return sample


def _hashed(numbers: Array) -> Array:
    """Never a multiple of BUCKETS, so that one more mistake always changes the signature."""
    return np.asarray(1 + (numbers * 7_919 % _PRIME) ** 2 % _PRIME % (BUCKETS - 1))
