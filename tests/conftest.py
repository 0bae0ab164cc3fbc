import os
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from tests.support.commands import run_here
from tests.support.examples import start_example
from tests.support.network import Network
from tests.support.postgres import Postgres
from tests.support.processes import Mosquitto, Processes

SEEDED = {"derandomize": True, "deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=8, **SEEDED)
settings.register_profile("thorough", max_examples=60, **SEEDED)  # for `make test-all`
settings.load_profile("quick")
QUICK_SEEDS = 2


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Real processes and all but the first seeds are left to `make test-all`."""
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        needs = {*item.fixturenames, parameters.get("either_ledger"), item.path.parent.name}
        has_processes = needs & {"processes", "postgres", "system"}
        if (has_processes or parameters.get("seed", 0) >= QUICK_SEEDS) and not item.get_closest_marker(
            "smoke"
        ):
            item.add_marker(pytest.mark.long)


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, monkeypatch):
    for name in [name for name in os.environ if name.startswith("MERITNET_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("MERITNET_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as started:
        yield started


@pytest.fixture
def mosquitto(processes):
    return Mosquitto(processes).start()


@pytest.fixture
def network(tmp_path_factory):
    """Makes simulated networks; the keyword arguments are the task's keys."""
    with ExitStack() as stack:

        def make(*tasks, seed=0, settings=None, folder=None, **task):
            folder = folder or tmp_path_factory.mktemp("network")
            return stack.enter_context(Network(folder, list(tasks) or [task], seed, settings or {}))

        yield make


@pytest.fixture
def meritnet(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: run_here(arguments, monkeypatch, capsys)


@pytest.fixture
def example(processes, mosquitto):
    return lambda name: start_example(name, processes, mosquitto.url)


@pytest.fixture(scope="session")
def postgres():
    with Postgres("fsync=off") as cluster:
        yield cluster.create()


@pytest.fixture(params=["sqlite", "postgres"])
def either_ledger(request, monkeypatch):
    """Whatever the test starts keeps its ledger in that database. Gives a function that swaps it for an empty one."""

    def renew():
        if request.param == "postgres":
            url = request.getfixturevalue("postgres").new_schema()
            monkeypatch.setenv("MERITNET_LEDGER", url)

    renew()
    return renew
