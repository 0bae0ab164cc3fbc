"""Two forecasters with the same median. Each returns an array of the shape (rows, 7 days, 3 quantiles)."""

from statistics import NormalDist

import numpy as np

USUAL = np.array([90, 110, 150, 70, 80, 80, 85])  # from Thursday, the weekday on which numpy's dates begin


def forecast(batch, spread):
    days = batch["date"].astype("datetime64[D]").astype(int)[:, None] + np.arange(1, 8)
    return USUAL[days % 7][..., None] + [NormalDist(0, spread).inv_cdf(level) for level in batch.quantiles]


def honest(batch):
    return forecast(batch, 12)


def overconfident(batch):
    return forecast(batch, 2)
