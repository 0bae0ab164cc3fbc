"""Why a connection to a broker failed, in words that name the way out."""

import asyncio
import logging
import math
import re
import socket
import ssl

import aiomqtt

from meritnet.protocol.text import printable
from meritnet.protocol.transport.broker import Address, tls_reason
from meritnet.protocol.transport.mqtt import HungUp
from meritnet.protocol.transport.packets import Packet

log = logging.getLogger("meritnet.connection")

_CREDENTIALS_REFUSED = (4, 5, 134, 135)
_MAY_BE_FULL = "it hangs up at once, so it may be full; see its limits on connections and open files"
JUST_AFTER_SECONDS = 1.0  # a hang-up this soon after a publish may be the broker's reply to it
SHORT_SESSION_SECONDS = 10.0
SUSPICIOUS_DISCONNECTS = 3
MAX_PAUSE_SECONDS = 30.0


class Denied(aiomqtt.MqttError):
    """The broker refused a subscription."""


def permanent_cause(error: Exception, address: Address) -> str | None:
    """Why trying this address again would not help, if that is so."""
    if isinstance(error, Denied):
        return str(error)
    code = error.rc if isinstance(error, aiomqtt.exceptions.MqttConnectError) else None
    if getattr(code, "value", code) in _CREDENTIALS_REFUSED:
        if address.username is None:
            return f"the broker at {address} wants a user name and password: put user:password@ in its URL"
        return f"the broker at {address} refused the user name or password of {address.username!r}"
    origin = error.__cause__ or error.__context__
    if isinstance(origin, ssl.SSLCertVerificationError):
        return (
            f"the certificate of {address} is not trusted ({origin.verify_message}); "
            "name its authority with --ca-file, and use the host name that it was made for"
        )
    if isinstance(origin, ssl.SSLError) and re.search("ALERT_.*(CERTIFICATE|UNKNOWN_CA)", str(origin.reason)):
        problem = f"the broker at {address} wants another client certificate ({tls_reason(origin)})"
        return f"{problem}; see --cert-file and --key-file"
    return None


async def transient_cause(error: Exception, address: Address) -> str:
    origin = error.__cause__ or error.__context__
    if isinstance(origin, ConnectionRefusedError):
        return "nothing listens there yet"
    if isinstance(origin, socket.gaierror):
        return "unknown host"
    if not address.tls and await _speaks_tls(address):
        return f"it speaks TLS, so its URL must start with {address.scheme}s://"
    if isinstance(error, HungUp) or isinstance(origin, ssl.SSLEOFError | ConnectionError):
        other = "It may also not speak TLS" if address.tls else "It may also be a port for another protocol"
        return f"{_MAY_BE_FULL}. {other}"
    if isinstance(origin, ssl.SSLError):
        return f"TLS failed: {tls_reason(origin)}; does it speak TLS on this port?"
    return f"{printable(error)}; does it speak {address.scheme}:// on this port?"


async def _speaks_tls(address: Address) -> bool:
    """Only the handshake is tried, so the certificate need not be trusted."""
    try:
        async with asyncio.timeout(2):
            _, writer = await asyncio.open_connection(
                address.host, address.port, ssl=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            )
    except ssl.SSLCertVerificationError:
        return True
    except OSError:
        return False
    writer.close()
    return True


class DisconnectTracker:
    """MQTT 3.1.1 has no way to refuse a publish, so brokers hang up. This finds out what they object to."""

    def __init__(self) -> None:
        self.may_retain = True
        self.in_a_row = 0
        self._after_retained = 0
        self.connected(0.0)

    def connected(self, now: float) -> None:
        self._connected_at, self._sent_at, self._first_retained_at = now, -math.inf, math.inf
        self._largest: Packet | None = None

    def sent(self, batch: list[Packet], now: float) -> None:
        self._sent_at, self._largest = now, max(batch, key=lambda packet: len(packet.payload))
        if self.may_retain and any(packet.retain for packet in batch):
            self._first_retained_at = min(self._first_retained_at, now)

    def lost(self, address: Address, now: float) -> None:
        is_short = now - self._connected_at < SHORT_SESSION_SECONDS
        self.in_a_row = self.in_a_row + 1 if is_short and now - self._sent_at < JUST_AFTER_SECONDS else 0
        if self._first_retained_at <= now:
            is_just_after = now - self._first_retained_at < JUST_AFTER_SECONDS
            self._after_retained = self._after_retained + 1 if is_just_after else 0
        if self.may_retain and self._after_retained >= 2:
            self.may_retain, self.in_a_row = False, 0
            log.warning(
                "the broker at %s hangs up on retained messages, so they are sent as plain ones", address
            )
        elif self.in_a_row == SUSPICIOUS_DISCONNECTS and self._largest:
            what = f"{len(self._largest.payload):,} bytes on {self._largest.topic}"
            hint = "it may refuse that topic or size, or QoS 1"
            log.error(
                "the broker at %s keeps hanging up, last after a publish of %s; %s", address, what, hint
            )

    @property
    def pause(self) -> float:
        """In seconds, before the next try."""
        beyond = self.in_a_row - SUSPICIOUS_DISCONNECTS
        return min(2.0 ** min(beyond + 1, 10), MAX_PAUSE_SECONDS) if beyond >= 0 else 0.0
