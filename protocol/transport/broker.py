"""Where a broker is, and how to be let in."""

import ipaddress
import math
import os
import re
import ssl
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from meritnet.protocol.errors import UsageError

DEFAULT_URL = "mqtt://127.0.0.1:1883"
PathLike = str | os.PathLike[str]
_FORM = "mqtt://[user:password@]host[:port] or mqtts://…, ws://… or wss://…"
_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    scheme: str
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    path: str = ""  # of a WebSocket
    client_id_prefix: str = "meritnet"
    publish_rate: float = math.inf  # packets a second

    @classmethod
    def parse(cls, url: str) -> "Address":
        # No message quotes the URL: a malformed one may hold a password anywhere.
        try:
            parts = urlsplit(url.strip())
            port = parts.port
            (parts.hostname or "").encode("idna")
        except ValueError:
            parts = None
        if parts is None or parts.scheme not in _PORTS or not parts.hostname or port == 0:
            raise UsageError(f"a broker's URL must look like {_FORM}")
        path = parts.path.rstrip("/") and parts.path
        if (path and not parts.scheme.startswith("ws")) or parts.fragment or "@" in path + parts.query:
            raise UsageError(
                f"a broker's URL must look like {_FORM}; percent-encode / ? # and , in a password"
            )
        username, password = (text and unquote(text) for text in (parts.username, parts.password))
        address = cls(
            parts.hostname, port or _PORTS[parts.scheme], parts.scheme, username, password, quote(path, "/%")
        )
        return address._with_settings(parts.query)

    def _with_settings(self, query: str) -> "Address":
        settings = dict(parse_qsl(query, keep_blank_values=True))
        prefix = settings.pop("client_id_prefix", self.client_id_prefix)
        rate = settings.pop("publish_rate", None)
        if settings:
            raise UsageError(
                "after ?, a broker's URL may have only client_id_prefix=… and publish_rate=…, joined by &"
            )
        if not re.fullmatch(r"[\w:.-]{1,100}", prefix, re.ASCII):
            raise UsageError("client_id_prefix must be 1 to 100 letters, digits or any of _ - . :")
        if rate is not None and not re.fullmatch("[1-9][0-9]{0,8}", rate):
            raise UsageError("publish_rate must be a whole number of packets a second, 1 or more")
        return replace(self, client_id_prefix=prefix, publish_rate=float(rate or math.inf))

    @property
    def tls(self) -> bool:
        return self.scheme in ("mqtts", "wss")

    @property
    def is_websocket(self) -> bool:
        return self.scheme in ("ws", "wss")

    @property
    def is_loopback(self) -> bool:
        return is_loopback(self.host)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}{self.path}"


def parse_addresses(urls: str | Sequence[str]) -> tuple[Address, ...]:
    listed = [urls] if isinstance(urls, str) else urls
    return tuple(Address.parse(url) for entry in listed for url in entry.split(","))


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
        addresses = parse_addresses(urls)
        if not addresses:
            raise UsageError(f"no broker is given; its URL looks like {_FORM}")
        if any(address.tls for address in addresses):
            return cls(addresses, _tls_context(ca_file, cert_file, key_file))
        if ca_file or cert_file or key_file:
            raise UsageError(
                "TLS files are given, but the broker's URL does not start with mqtts:// or wss://"
            )
        return cls(addresses)

    @property
    def is_loopback(self) -> bool:
        return all(address.is_loopback for address in self.addresses)

    def __str__(self) -> str:
        return ",".join(map(str, self.addresses))


def tls_reason(error: OSError) -> str:
    """The TLS library's own words, such as "key values mismatch"."""
    return str(getattr(error, "reason", None) or error.strerror or error).replace("_", " ").lower()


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
    except OSError as error:
        raise UsageError(
            f"{ca_file} holds no readable certificate in PEM form ({tls_reason(error)})"
        ) from None
    if cert_file:
        try:
            context.load_cert_chain(cert_file, key_file, password="")
        except OSError as error:
            files = f"{cert_file} and {key_file or 'its key'}"
            raise UsageError(
                f"{files} are not a usable certificate and its unencrypted key ({tls_reason(error)})"
            ) from None
    return context
