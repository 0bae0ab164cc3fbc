"""How far answers are from labels or from each other, in units that do not depend on the few rows at hand."""

from dataclasses import dataclass

import numpy as np

from meritnet.coordinator.domain.routes import Quality
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.serving.given import Given
from meritnet.protocol.wire.columns import Array


@dataclass(frozen=True)
class ErrorScale:
    kind: Kind
    units: Array | None  # of each output, if there are several

    @classmethod
    def like(cls, kind: Kind, labels: Array) -> "ErrorScale":
        return cls(kind, kind.metrics.output_units(labels) if len(labels) else None)

    def losses(self, answers: Array, labels: Array) -> Array:
        if self.units is None:
            return self.kind.metrics.row_losses(answers, labels)
        return np.asarray((self.kind.metrics.output_losses(answers, labels) / self.units).mean(axis=1))

    def distances(self, first: Array, second: Array) -> Array:
        if self.units is None:
            return self.kind.voting.disagreement(np.array([first, second]))
        return np.asarray((np.atleast_3d(np.abs(first - second)).mean(axis=2) / self.units).mean(axis=1))

    def quality(self, given: Given, labels: Array) -> dict[str, Quality]:
        """Of the joint answer and each node, on the rows that it answered."""
        return {
            node: Quality(int(rows.sum()), float(self.losses(own[rows], labels[rows]).sum()))
            for node, own, rows in zip(given.nodes, given.answers.values, given.answers.answered, strict=True)
            if rows.any()
        }
