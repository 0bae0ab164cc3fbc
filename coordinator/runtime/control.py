"""Commands for a running coordinator.

They pass through its `state` folder, so only those who may write there can give one.

Each coordinator on the folder, such as a leader and its standby, holds the lock `running-<process>`. A caller
makes the empty file `command-<process>-<verb>-<nonce>`. The coordinator removes it, and writes a file whose name
starts with `reply`.
"""

import secrets
import time
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Literal, Self

import filelock

from meritnet.protocol.errors import MeritnetError, UsageError, file_errors
from meritnet.protocol.files import read_document, write_document
from meritnet.protocol.records.schema import Stored

POLL_SECONDS = 0.1
STALE_SECONDS = 600  # for a file whose owner has gone
_KIND = "reply"

Verb = Literal["reload", "members", "keys"]


class KnownKey(Stored):
    id: str
    name: str
    asked_ago: float | None = None  # in seconds, if it was turned away


class Reply(Stored):
    problem: str | None = None
    changes: list[str] = []
    keys: list[KnownKey] | None = None  # online, or asking to join. Only a leader knows


def _is_held(lock: Path) -> bool:
    with file_errors(f"cannot reach the coordinator in {lock.parent}"):
        try:
            with filelock.FileLock(lock, blocking=False) if lock.exists() else nullcontext():
                return False
        except filelock.Timeout:
            return True


def send_command(state: Path, verb: Verb) -> Reply | None:
    """To every coordinator that is running there, or None if there is none. It waits for as long as they need."""
    replies = [_send(lock, verb) for lock in sorted(state.glob("running-*")) if _is_held(lock)]
    if not replies:
        return None
    problem = next((reply.problem for reply in replies if reply.problem), None)
    changes = list(dict.fromkeys(change for reply in replies for change in reply.changes))
    keys = next((reply.keys for reply in replies if reply.keys is not None), None)
    return Reply(problem=problem, changes=changes, keys=keys)


def _send(lock: Path, verb: Verb) -> Reply:
    name = f"{lock.name.partition('-')[2]}-{verb}-{secrets.token_hex(8)}"
    command, reply = lock.with_name(f"command-{name}"), lock.with_name(f"reply-{name}")
    try:
        with file_errors(f"cannot reach the coordinator in {lock.parent}"):
            command.touch()
        while (document := read_document(reply, _KIND)) is None:
            if not _is_held(lock):
                raise MeritnetError(
                    "the coordinator stopped before it replied; it reads its files when it starts"
                )
            time.sleep(POLL_SECONDS / 2)
        return Reply.model_validate(document["reply"])
    finally:
        for path in (command, reply):
            with suppress(OSError):
                path.unlink()


class Inbox:
    """One coordinator's commands."""

    def __init__(self, state: Path) -> None:
        self._state, self._process = state, secrets.token_hex(4)
        self._lock = filelock.FileLock(state / f"running-{self._process}", thread_local=False)

    def __enter__(self) -> Self:
        for path in (
            path for kind in ("running", "command", "reply") for path in self._state.glob(f"{kind}-*")
        ):
            with suppress(OSError, UsageError):
                if path.stat().st_mtime < time.time() - STALE_SECONDS and not _is_held(path):
                    path.unlink()
        with file_errors(f"cannot write in {self._state}"):
            self._lock.acquire()  # a caller holds it only for a moment
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()
        with suppress(OSError):
            Path(self._lock.lock_file).unlink()

    def take(self) -> Iterator[tuple[str, Path]]:
        """Each one's verb, and where its reply goes."""
        for path in self._state.glob(f"command-{self._process}-*"):
            with suppress(OSError):
                path.unlink()
                yield path.name.split("-")[2], path.with_name(path.name.replace("command", "reply", 1))


def write_reply(path: Path, reply: Reply) -> None:
    write_document(path, _KIND, {"reply": reply.model_dump(by_alias=True)})


def refusal(error: Exception) -> str:
    ending = "" if str(error).endswith("?") else "."
    return f"{error}{ending} The coordinator is unchanged, and the old settings stay"
