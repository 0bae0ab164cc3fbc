"""Telling the operator from everyone else, by a secret link in the state folder.

The address of a request proves nothing, since a proxy connects from loopback on anyone's behalf.
"""

import logging
import secrets
from pathlib import Path

from meritnet.protocol.errors import UsageError
from meritnet.protocol.files import read_document, write_document

log = logging.getLogger("meritnet.web")

FILE_NAME, KIND = "dashboard.json", "dashboard"
KEY_BYTES = 32


class OperatorLink:
    """The key stays the same until its file is deleted."""

    def __init__(self, state: Path) -> None:
        self._path = state / FILE_NAME
        try:
            self._stored = read_document(self._path, KIND) or {}
        except UsageError:
            log.warning("%s cannot be read, so the operator gets a new link", self._path)
            self._stored = {}
        key = self._stored.get("key")
        self.key = key if isinstance(key, str) and len(key) >= KEY_BYTES else secrets.token_urlsafe(KEY_BYTES)

    def at(self, site: str) -> str:
        return f"{site}operator?key={self.key}"

    def store(self, site: str) -> None:
        """The log gets only the path, since logs are often sent elsewhere."""
        link = self.at(site)
        try:
            if self._stored.get("link") != link:
                write_document(self._path, KIND, {"key": self.key, "link": link})
        except UsageError as error:
            log.error("the operator's link to the dashboard is not stored: %s", error)
        else:
            log.info("the operator's link, which also shows the customers, is in %s", self._path)
