import pytest

from meritnet.tables.reader import read_table
from meritnet.tables.table import ReadOptions


@pytest.fixture
def read(tmp_path):
    def read(content, options=None, **settings):
        (tmp_path / "data").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "data", options or ReadOptions(**settings))

    return read
