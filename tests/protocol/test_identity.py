import json

import pytest

from meritnet.protocol.broker import Address, Broker
from meritnet.protocol.errors import UsageError
from meritnet.protocol.identity import Identity
from meritnet.protocol.trust import choose_trust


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


def test_a_url_keeps_its_password_to_itself():
    address = Address.parse("mqtts://ann:se%2Fcret@[::1]")
    assert (address.password, str(address)) == ("se/cret", "mqtts://[::1]:8883")
    assert "cret" not in repr(address)


@pytest.mark.parametrize(
    "url",
    ["http://a:secret@host", "host:1883", "mqtt://a:secret/x@host", "mqtt://a:secret@host:port", "mqtt://"],
)
def test_a_bad_url_is_refused_without_quoting_it(url):
    with pytest.raises(UsageError, match="must look like") as caught:
        Broker.parse(url)
    assert "secret" not in str(caught.value)


def test_trust_is_first_come_and_remembered_except_on_loopback(caplog):
    first, second = Identity().id, Identity().id
    # Never connected to.
    remote, local = (
        Broker.parse("mqtt://broker.example"),
        Broker.parse("mqtt://localhost"),
    )
    assert choose_trust(remote, "n", []).admit(first)
    later = choose_trust(remote, "n", [])
    assert (later.admit(second), later.admit(first)) == (False, True)
    assert f"--coordinator {second}" in caplog.text
    assert choose_trust(remote, "other", []).admit(second) and choose_trust(remote, "n", [second]).admit(
        second
    )
    assert all(choose_trust(local, "n", []).admit(party) for party in (first, second))
