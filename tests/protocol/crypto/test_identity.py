import json

import pytest

from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import UsageError


def test_a_key_is_made_once_for_its_owner_alone(tmp_path):
    path = tmp_path / "keys" / "a.key"
    assert Identity.load(path).id == Identity.load(path).id
    assert (path.stat().st_mode & 0o777, [file.name for file in path.parent.iterdir()]) == (0o600, ["a.key"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"seed": "00" * 32}, "damaged"), ({"version": 2}, "newer"), ({"format": "pem"}, "not a meritnet key")],
)
def test_a_key_that_cannot_be_used_is_left_alone(tmp_path, changes, message):
    path = tmp_path / "a.key"
    Identity.load(path)
    path.write_text(content := json.dumps(json.loads(path.read_text()) | changes))
    with pytest.raises(UsageError, match=message):
        Identity.load(path)
    assert path.read_text() == content
