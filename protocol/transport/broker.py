"""Where a broker is, and how to be let in."""

import ipaddress
import os
import ssl
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from meritnet.protocol.errors import UsageError

DEFAULT_URL = "mqtt://127.0.0.1:1883"
PathLike = str | os.PathLike[str]
_FORM = "mqtt://[user:password@]host[:port] or mqtts://…"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    tls: bool
    username: str | None = None
    password: str | None = field(default=None, repr=False)

    @classmethod
    def parse(cls, url: str) -> "Address":
        # No message quotes the URL: a malformed one may hold a password anywhere.
        try:
            parts = urlsplit(url.strip())
            port = parts.port
            (parts.hostname or "").encode("idna")
        except ValueError:
            parts = None
        if parts is None or parts.scheme not in ("mqtt", "mqtts") or not parts.hostname or port == 0:
            raise UsageError(f"a broker's URL must look like {_FORM}")
        if parts.path.strip("/") or parts.query or parts.fragment:
            raise UsageError(
                f"a broker's URL must look like {_FORM}; percent-encode / ? # and , in a password"
            )
        tls = parts.scheme == "mqtts"
        username, password = (text and unquote(text) for text in (parts.username, parts.password))
        return cls(parts.hostname, port or (8883 if tls else 1883), tls, username, password)

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.host)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"mqtt{'s' * self.tls}://{host}:{self.port}"


@dataclass(frozen=True)
class Broker:
    """One broker, or several addresses of one cluster."""

    addresses: tuple[Address, ...]
    tls: ssl.SSLContext | None = None

    @classmethod
    def parse(
        cls,
        urls: str | Sequence[str],
        ca_file: PathLike | None = None,
        cert_file: PathLike | None = None,
        key_file: PathLike | None = None,
    ) -> "Broker":
        listed = [urls] if isinstance(urls, str) else urls
        addresses = tuple(Address.parse(url) for entry in listed for url in entry.split(","))
        if not addresses:
            raise UsageError(f"no broker is given; its URL looks like {_FORM}")
        if any(address.tls for address in addresses):
            return cls(addresses, _tls_context(ca_file, cert_file, key_file))
        if ca_file or cert_file or key_file:
            raise UsageError("TLS files are given, but the broker's URL does not start with mqtts://")
        return cls(addresses)

    @property
    def is_loopback(self) -> bool:
        return all(address.is_loopback for address in self.addresses)

    def __str__(self) -> str:
        return ",".join(map(str, self.addresses))


def _tls_context(
    ca_file: PathLike | None, cert_file: PathLike | None, key_file: PathLike | None
) -> ssl.SSLContext:
    for path in (ca_file, cert_file, key_file):
        if path and not Path(path).is_file():
            raise UsageError(f"the TLS file {path} does not exist")
    if key_file and not cert_file:
        raise UsageError("a TLS key file needs its certificate: give --cert-file too")
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError:
        raise UsageError(f"{ca_file} holds no readable certificate in PEM form") from None
    if cert_file:
        try:
            context.load_cert_chain(cert_file, key_file, password="")
        except OSError:
            files = f"{cert_file} and {key_file or 'its key'}"
            raise UsageError(f"{files} are not a readable certificate and its unencrypted key") from None
    return context
