"""Three forecasters. Only beating "same as yesterday" is paid."""

import numpy as np


def yesterday(batch):
    return batch["yesterday"]


def calendar(batch):
    day = (batch["date"] - batch["date"].astype("datetime64[Y]")) / np.timedelta64(1, "D")
    return 10 - 9 * np.cos(2 * np.pi * (day + 1) / 365)


def blend(batch):
    return (calendar(batch) + yesterday(batch)) / 2
