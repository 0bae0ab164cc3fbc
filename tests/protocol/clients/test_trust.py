from meritnet.protocol.clients.trust import choose_trust
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.transport.broker import Broker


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
