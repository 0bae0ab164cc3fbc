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
