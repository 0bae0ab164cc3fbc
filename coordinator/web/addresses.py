"""The address on which an HTTP server listens."""

from urllib.parse import urlsplit

from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import quoted


def url_of(host: str, port: int) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/"


def parse_address(text: str, what: str = "the dashboard's address") -> tuple[str, int]:
    """HOST:PORT, where no host means loopback."""
    try:
        parts = urlsplit("//" + (text if ":" in text else f":{text}"))
        if parts.port is not None and not parts.path:
            return parts.hostname or "127.0.0.1", parts.port
    except ValueError:
        pass
    form = "HOST:PORT, such as 127.0.0.1:8080"
    raise UsageError(f"{what} must be {form}, not {quoted(text)}")
