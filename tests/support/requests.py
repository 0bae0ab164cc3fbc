"""A simulated network that is ready for customers."""

import random

import numpy as np

from meritnet.coordinator.audit.statement import used
from tests.support.data import TASK, perfect

ASKED = 100_000  # customers' rows have an x from here on, so that a test can tell them from the checks
OPEN = TASK | {"customers": "anyone", "interval": 10**6}


def noisy(seed, error=0.1):
    """A model whose mistakes follow from the row and the seed, so that it is no copy of another."""

    def predict(batch):
        draws = np.array([random.Random(int(x) * 1000 + seed).random() for x in batch["x"]])
        right = perfect(batch)
        return (
            np.where(draws < error, 1 - right, right)
            if batch.kind == "classification"
            else right + 40 * error * (draws - 0.5)
        )

    return predict


def warmed_up(net, models=None):
    """With three nodes, and one settled round."""
    net.nodes = [
        net.node(name, model)
        for name, model in (models or {name: noisy(ord(name)) for name in "abc"}).items()
    ]
    net.run_rounds(1)
    return net


def rows(count, start=0):
    return ASKED + start + np.arange(count)


def spent(net):
    return sum(len(keys) for _, keys in net.ledger.rounds.draws("t"))


def billed(net):
    return {one.id: one.rows for one in used(net.ledger, None, None)}
