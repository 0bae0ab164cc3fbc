import pytest

from tests.support.requests import OPEN, warmed_up


@pytest.fixture
def ready(network):
    """Makes a network that has settled one round, and has its route."""

    def make(models=None, folder=None, settings=None, **task):
        net = warmed_up(network(OPEN | task, folder=folder, settings=settings), models)
        net.run_for(4)
        return net

    return make
