"""Three teams. Each returns the quantiles of the admissions, as plain counts."""

from statistics import NormalDist

import numpy as np


def forecast(batch, damping, spread):
    """The last week's growth goes on, as far as `damping` says."""
    ahead = batch["horizon"] + 1
    middle = np.log(batch["latest"]) + damping * ahead * np.log(batch["latest"] / batch["before"])
    steps = [NormalDist().inv_cdf(level) for level in batch.quantiles]
    return np.exp(middle[:, None] + spread * ahead[:, None] * steps)


def trend(batch):
    return forecast(batch, 0.85, 0.1)


def flat(batch):
    return forecast(batch, 0, 0.2)


def holiday(batch):
    """NaN leaves a row unanswered, and this team leaves all rows so in every fourth week."""
    week = (batch["reference_date"][0] - np.datetime64("2026-10-10")) // np.timedelta64(7, "D")
    return forecast(batch, 0.6, 0.12) * (np.nan if week % 4 == 3 else 1)
