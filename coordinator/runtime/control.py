"""Commands for a running coordinator.

They pass through its `state` folder, so only those who may write there can give one.

A caller makes the empty file `command-<verb>-<nonce>`. The coordinator removes it, and writes
`reply-<verb>-<nonce>`.
"""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Literal

import filelock

from meritnet.protocol.errors import MeritnetError, file_errors
from meritnet.protocol.files import read_document, write_document
from meritnet.protocol.records.schema import Stored, key

POLL_SECONDS = 0.1
STALE_SECONDS = 600  # for a reply whose caller has gone
_LOCK, _KIND = "commands.lock", "reply"

Verb = Literal["reload", "members", "keys"]


class KnownKey(Stored):
    id: Annotated[str, key("id")]
    name: Annotated[str, key("name")]
    asked_ago: Annotated[float | None, key("asked_ago")] = None  # in seconds, if it was turned away


class Reply(Stored):
    problem: Annotated[str | None, key("problem")] = None
    changes: Annotated[list[str], key("changes")] = []
    keys: Annotated[list[KnownKey], key("keys")] = []  # of the nodes that are online, or have asked to join


def is_running(state: Path) -> bool:
    if not (path := state / _LOCK).exists():
        return False
    with file_errors(f"cannot reach the coordinator in {state}"):
        try:
            with filelock.FileLock(path, blocking=False):
                return False
        except filelock.Timeout:
            return True


def send_command(state: Path, verb: Verb) -> Reply | None:
    """None if no coordinator is running there. It waits for as long as that one needs."""
    if not is_running(state):
        return None
    name = f"{verb}-{secrets.token_hex(8)}"
    command, reply = state / f"command-{name}", state / f"reply-{name}"
    try:
        with file_errors(f"cannot reach the coordinator in {state}"):
            command.touch()
        while (document := read_document(reply, _KIND)) is None:
            if not is_running(state):
                raise MeritnetError(
                    "the coordinator stopped before it replied; it reads its files when it starts"
                )
            time.sleep(POLL_SECONDS / 2)
        return Reply.model_validate(document["reply"])
    finally:
        for path in (command, reply):
            with suppress(OSError):
                path.unlink()


@contextmanager
def taking_commands(state: Path) -> Iterator[None]:
    """Commands from before now are dropped, since their callers have been told that nobody is there."""
    for path in state.glob("command-*"):
        path.unlink(missing_ok=True)
    with filelock.FileLock(state / _LOCK, thread_local=False):  # a caller holds it only for a moment
        yield


def take_commands(state: Path) -> Iterator[tuple[str, Path]]:
    """Each one's verb, and where its reply goes."""
    with suppress(OSError):
        for path in state.glob("reply-*"):
            if path.stat().st_mtime < time.time() - STALE_SECONDS:
                path.unlink()
    for path in state.glob("command-*-*"):
        with suppress(OSError):
            path.unlink()
            yield path.name.split("-")[1], path.with_name(path.name.replace("command", "reply", 1))


def write_reply(path: Path, reply: Reply) -> None:
    write_document(path, _KIND, {"reply": reply.model_dump(by_alias=True)})
