"""python -m benchmarks.intervals [TRIALS [CASE]...]: how often intervals hold the truth, and equal models differ."""

import sys

import numpy as np

from benchmarks.measuring import finish, report
from tests.support.comparing import CASES, clustered, independent, run_trials, true_metrics, weekly

IN_TIME = "30 weeks, by --time"
DESIGNS = {
    "200 rows": independent(200),
    "40 clusters of 10": clustered([10] * 40),
    "8 clusters of 50": clustered([50] * 8),
    "20 clusters of 4 to 80": clustered(np.geomspace(4, 80, 20).astype(int)),
    IN_TIME: weekly(30),
}

if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 2_000
    for case in sys.argv[2:] or CASES:
        true = true_metrics(case)
        for name, design in DESIGNS.items():
            is_slow = case == "texts" and name != IN_TIME
            held, alarms = run_trials(
                case, design, trials * 3 // 10 if is_slow else trials, true, in_time=name == IN_TIME
            )
            for metric, share in held.items():
                report(f"{case}, {name}: intervals that hold {metric}", 100 * share, "%", least=93, most=97)
            report(f"{case}, {name}: equal models that differ", 100 * alarms, "%", most=6)
    finish()
