"""Private scores for probabilities, by a noised Brier score."""

import math
from dataclasses import replace

import numpy as np

from meritnet.coordinator.scoring.kinds.parts.noise_models import CLEAR_OF_NOISE, NoisedCounts, NoiseModel
from meritnet.coordinator.scoring.kinds.parts.probability_metrics import (
    ProbabilityMetrics,
    ProbabilitySums,
    brier_scale,
)


class NoisedBrier(NoiseModel[ProbabilitySums, ProbabilityMetrics]):
    """Counted in whole steps, like `NoisedErrorSums`. A row is a whole `unit` in the counts of the classes."""

    public_setting = "classes"
    unit = 2**20
    covers = ("brier",)
    _STEPS = unit - 2**6  # a row's probabilities may add up to slightly more than 1

    @staticmethod
    def squared_sensitivity(nodes: int) -> int:
        return nodes + 2  # a label moves each node's sum, and two counts of the classes

    def split(self, statistics: ProbabilitySums) -> tuple[list[int], list[int]]:
        counts = [int(count) * self.unit for count in statistics.counts.actual]
        return counts, [round(statistics.squared * self._STEPS)]

    def rebuild(self, shared: list[int], own: list[int], exact: ProbabilitySums) -> ProbabilitySums:
        rows = exact.counts.rows
        return replace(self.guesser(shared, rows), squared=min(max(own[0] / self._STEPS, 0.0), rows))

    def guesser(self, shared: list[int], rows: int) -> ProbabilitySums:
        counts = NoisedCounts(self.rules, self.metrics).guesser(shared, rows)
        return ProbabilitySums(counts, math.fsum(count * (1 - count / rows) for count in counts.actual) / 2)

    def is_too_noisy(self, guesser: ProbabilitySums) -> bool:
        return guesser.squared < CLEAR_OF_NOISE * self.sigma

    def nudged(self, guesser: ProbabilitySums) -> list[ProbabilitySums]:
        counts, rows = guesser.counts.actual, guesser.counts.rows
        steps = np.rint((counts + self.sigma * np.eye(len(counts))) * self.unit).astype(int).tolist()
        others = [replace(guesser, counts=self.guesser(shared, rows).counts) for shared in steps]
        return [replace(guesser, squared=guesser.squared + self.sigma), *others]

    def metric_noise(self, rows: int) -> dict[str, float]:
        return {"brier": self.sigma / rows * brier_scale(len(self.metrics.classes))}

    def score_noise_factor(self) -> float:
        return 4  # on two even classes, a constant's Brier score is a quarter
