"""Downloading a task's public data, and keeping it with the settings by which the task reads and scores it."""

import logging
import os
from pathlib import Path

from meritnet.protocol import limits
from meritnet.protocol.clients.client import Client
from meritnet.protocol.clients.trust import Trust
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import BadMessage, MeritnetError, UsageError, file_errors
from meritnet.protocol.files import content_hash, read_document, write_document
from meritnet.protocol.transport.chunks import Download
from meritnet.protocol.wire.messages import Chunk, Message, PublicOffer, TrialSettings

_KIND = "task settings"


class PublicDataClient(Client):
    roles = ("reader", "node")

    def __init__(self, network: str, coordinator: str, task: str, offer: PublicOffer) -> None:
        super().__init__(Identity(), network, Trust([coordinator]), logging.getLogger("meritnet.tasks"))
        self.content: bytes | None = None
        self.received = 0  # in bytes, for showing progress
        self._coordinator, self._hash = coordinator, offer.hash
        self._download = Download(f"public/{task}", limits.MAX_ROWS_BYTES, expected_hash=offer.hash)

    def on_message(self, coordinator: str, message: Message, raw: bytes, now: float) -> None:
        if self.content is not None:
            return
        if isinstance(message, Chunk) and message.resource == self._download.resource:
            if message.hash != self._hash:
                raise MeritnetError("the public data has changed during the download; run the command again")
            self._download.add(message, now)
            self.received = max(self.received, message.index * message.stride + len(message.data))
            if self._download.done:
                try:
                    self.content = self._download.take()
                except BadMessage as error:
                    raise MeritnetError(f"the public data is refused, since {error}") from None

    def on_time(self, now: float) -> float:
        if request := self._download.request(now, self.busy_until):
            self.send(self._coordinator, request)
        return self._download.wake_at


def refuse_to_overwrite(path: Path, offer: PublicOffer) -> None:
    """Only an earlier download, unchanged, may be replaced."""
    if os.path.lexists(path):
        earlier = read_document(_settings_path(path), _KIND) or {}
        with file_errors(f"cannot read {path}"):
            if content_hash(path) not in (offer.hash, earlier.get("hash")):
                raise UsageError(f"will not overwrite {path}; move it, or download into another folder")


def save_public_data(path: Path, content: bytes, offer: PublicOffer) -> None:
    with file_errors(f"cannot write {path}"):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.part")
        draft.write_bytes(content)
        draft.replace(path)
    write_document(_settings_path(path), _KIND, {"hash": offer.hash, "settings": offer.settings.fields()})


def settings_beside(path: Path) -> TrialSettings | None:
    """Those that were downloaded with this file."""
    document = read_document(_settings_path(path), _KIND) if path.is_file() else None
    try:
        return None if document is None else TrialSettings.parse(document.get("settings"))
    except BadMessage as error:
        raise UsageError(
            f"{_settings_path(path)} is damaged, since {error}; download the data again"
        ) from None


def _settings_path(path: Path) -> Path:
    return path.with_name(f"{path.stem}.meritnet")
