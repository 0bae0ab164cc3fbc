import pytest

from meritnet.protocol.errors import UsageError
from meritnet.protocol.transport.broker import Address, Broker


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


def test_a_websocket_url_has_a_path_and_any_url_may_have_settings():
    address = Address.parse("wss://host/a/b?client_id_prefix=acme-&publish_rate=90")
    assert (str(address), address.tls, address.client_id_prefix, address.publish_rate) == (
        "wss://host:443/a/b",
        True,
        "acme-",
        90,
    )


@pytest.mark.parametrize(
    "query", ["secret", "publish_rate=0", "publish_rate=secret", "client_id_prefix=secret/"]
)
def test_a_bad_setting_is_refused_without_quoting_it(query):
    with pytest.raises(UsageError, match=r"publish_rate|client_id_prefix") as caught:
        Broker.parse(f"mqtt://host?{query}")
    assert "secret" not in str(caught.value)
