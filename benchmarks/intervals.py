"""python -m benchmarks.intervals [TRIALS [CASE]...]: how often intervals hold the truth, and equal models differ."""

import sys

import numpy as np

from benchmarks.measuring import finish, report
from meritnet.coordinator.scoring.comparison.blocks import stretches
from tests.support.comparing import CASES, clustered, independent, run_trials, true_metrics


def weekly(weeks, places=10, ahead=4):
    """Half of each number's variance is common to its week, and lasts for `ahead` weeks, as forecasts' errors do."""
    moments = np.repeat(np.arange(weeks), places)

    def noise(random):
        common = np.convolve(random.normal(size=weeks + ahead - 1), np.ones(ahead), "valid") / ahead**0.5
        return (common[moments] + random.normal(size=len(moments))) / 2**0.5

    return lambda random: (stretches(moments), lambda: noise(random))


DESIGNS = {
    "200 rows": independent(200),
    "40 clusters of 10": clustered([10] * 40),
    "8 clusters of 50": clustered([50] * 8),
    "20 clusters of 4 to 80": clustered(np.geomspace(4, 80, 20).astype(int)),
    "30 weeks, by --time": weekly(30),
}

if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 2_000
    for case in sys.argv[2:] or CASES:
        true = true_metrics(case)
        for name, design in DESIGNS.items():
            held, alarms = run_trials(case, design, trials * 3 // 10 if case == "texts" else trials, true)
            for metric, share in held.items():
                report(f"{case}, {name}: intervals that hold {metric}", 100 * share, "%", least=93, most=97)
            report(f"{case}, {name}: equal models that differ", 100 * alarms, "%", most=6)
    finish()
