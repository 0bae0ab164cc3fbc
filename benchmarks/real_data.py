"""Real models' answers, from the folder in MERITNET_REAL_DATA. docs/performance.md says where they come from.

vendors/NAME.csv.gz     label, and for each model MODEL and MODEL_confidence
mmlu-pro.csv.gz         question_id, category, answer, and a column for each model
flusight-2023.parquet   model, reference_date, target_end_date, location, horizon, the truth y, and a column for
                        each quantile, such as 0.5
"""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.measuring import finish

VENDORS = ("ferplus", "expw", "yelp", "audiomnist", "command")
FACES = {"google": 15, "facepp": 5, "microsoft": 10, "local": 0.001}
SPEECH = {"google": 60, "microsoft": 41, "ibm": 25, "local": 0.02}
REVIEWS = {"google": 2.5, "baidu": 3.5, "amazon": 0.75, "local": 0.001}
PRICES = {"ferplus": FACES, "expw": FACES, "yelp": REVIEWS, "audiomnist": SPEECH, "command": SPEECH}
# For nodes, whose prices are whole.
WHOLE_PRICES = {
    name: {one: round(1000 * price) for one, price in own.items()} for name, own in PRICES.items()
}


class Models(NamedTuple):
    """Their answers by model and row, with -1 for one that is no class."""

    labels: np.ndarray
    answers: np.ndarray
    confidence: np.ndarray
    names: list[str]

    @classmethod
    def read(cls, path, label, others=()):
        table = pl.read_csv(path)
        names = [one for one in table.columns if one not in (label, *others) and "_confidence" not in one]
        codes = {name: code for code, name in enumerate(sorted(set(table[label])))}
        labels, *answers = ([codes.get(cell, -1) for cell in table[name]] for name in (label, *names))
        told = [table.get_column(f"{name}_confidence", default=[None] * len(table)) for name in names]
        return cls(np.array(labels), np.array(answers), np.array(told, float), names)

    @classmethod
    def of_vendors(cls, folder, name):
        return cls.read(folder / "vendors" / f"{name}.csv.gz", "label")

    def only(self, models):
        names = [self.names[place] for place in models]
        return Models(self.labels, self.answers[list(models)], self.confidence[list(models)], names)


def data_folder():
    """Without one, the benchmark ends here."""
    if not (given := os.environ.get("MERITNET_REAL_DATA")):
        print("       skipped: set MERITNET_REAL_DATA to a folder of real answers; see docs/performance.md")
        finish()
    return Path(given)
