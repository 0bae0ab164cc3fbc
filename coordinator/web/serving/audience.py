"""Who is asking, and so which status they get. Only the key of the operator's link makes a reader the operator."""

import hmac
import time

from aiohttp import web

from meritnet.coordinator.domain.status import StatusSnapshot
from meritnet.coordinator.web.serving.public import PublicStatus
from meritnet.protocol.text import short

COOKIE_SECONDS = 30 * 86_400


class Audience:
    def __init__(self, snapshot: StatusSnapshot, key: str | None) -> None:
        """Without a key, nobody is the operator."""
        self._key, self._filter = key, PublicStatus()
        self._cookie = f"meritnet-{short(snapshot.coordinator)}"  # a host's ports share their cookies
        self.update(snapshot)

    def update(self, snapshot: StatusSnapshot) -> None:
        self._whole, self.public = snapshot, self._filter.follow(snapshot, time.monotonic())

    def is_operator(self, request: web.Request) -> bool:
        bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
        return self._is_key(request.cookies.get(self._cookie, "")) or self._is_key(bearer)

    def status_for(self, request: web.Request) -> StatusSnapshot:
        return self._whole if self.is_operator(request) else self.public

    def admit(self, request: web.Request) -> web.Response | None:
        """Moves the link's key into a cookie, so that the address of a page can be passed on. None for a wrong key."""
        if not self._is_key(request.query.get("key", "")):
            return None
        # With no Path, the browser takes the link's folder, which is right under any path of a proxy.
        cookie = f"{self._cookie}={self._key}; Max-Age={COOKIE_SECONDS}; HttpOnly; SameSite=Lax"
        return web.Response(status=303, headers={"Location": "./", "Set-Cookie": cookie})

    def _is_key(self, given: str) -> bool:
        return self._key is not None and given.isascii() and hmac.compare_digest(given, self._key)
