"""Without an id, a row is known by its cells as they were read. Read otherwise, a used row would be asked again."""

import shutil

import pytest

from meritnet.coordinator.config.file import load_config
from meritnet.coordinator.runtime.setup import load_setup
from tests.release.released import FIXTURES, read_fixture
from tests.support.data import write_config

TABLES = read_fixture("row_keys.json")


@pytest.mark.parametrize("name", TABLES)
def test_rows_keep_their_keys(name, tmp_path, monkeypatch):
    # A task that the first release began keeps that release's reader.
    monkeypatch.setattr("meritnet.coordinator.datasets.dataset.READER_VERSION", 1)
    shutil.copy(FIXTURES / "tables" / name, tmp_path)
    dataset = load_setup(load_config(write_config(tmp_path, TABLES[name]["task"])), None).tasks["t"].dataset
    # A ledger holds a task to these columns and types.
    assert dataset.fingerprint.key_columns == TABLES[name]["columns"]
    assert [f"{key:016x}" for key in dataset.keys.tolist()] == TABLES[name]["keys"]
