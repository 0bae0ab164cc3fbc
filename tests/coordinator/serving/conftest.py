from contextlib import ExitStack

import numpy as np
import pytest

from meritnet.coordinator.scoring.kinds import KINDS
from tests.coordinator.scoring.kinds.test_invariance import SETTINGS
from tests.support.data import write_csv
from tests.support.requests import OPEN, warmed_up
from tests.support.vendors import Market, Vendors

PRICES = {"small": 1, "medium": 10, "large": 30}


@pytest.fixture
def ready(network):
    """Makes a network that has settled one round, and has its route."""

    def make(models=None, folder=None, settings=None, **task):
        net = warmed_up(network(OPEN | task, folder=folder, settings=settings), models)
        net.run_for(4)
        return net

    return make


@pytest.fixture
def of_kind(network, tmp_path):
    """Makes a network with no node yet, whose task is of that kind."""

    def make(name, size=300, **keys):
        labels = KINDS[name].example_columns(x := np.arange(size))
        write_csv(tmp_path / "data.csv", ["x", *labels], zip(x, *labels.values(), strict=True))
        task = {
            "label": list(labels),
            "drop": [],
            "kind": name.removeprefix("multi_"),
            **SETTINGS.get(name, {}),
        }
        return network(OPEN | task | keys, folder=tmp_path)

    return make


@pytest.fixture
def market(tmp_path):
    """Makes a network of priced vendors. A dearer one is better."""
    with ExitStack() as stack:

        def make(prices=PRICES, **task):
            vendors = Vendors.generated(prices, labelled=1800)
            return stack.enter_context(Market(tmp_path, vendors, **{"budget_per_row": 12} | task))

        yield make
