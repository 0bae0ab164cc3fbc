"""Commands for a running coordinator.

They pass through its `state` folder, so only those who may write there can give one.

Each coordinator on the folder, such as a leader and its standby, holds the lock `running-<process>`. A caller makes
the empty file `command-<process>-<verb>-<nonce>`. The coordinator removes it, and writes `reply-` with the same ending.
"""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Literal

import filelock

from meritnet.protocol.errors import MeritnetError, UsageError, file_errors
from meritnet.protocol.files import read_document, write_document
from meritnet.protocol.records.schema import Stored

POLL_SECONDS = 0.1
STALE_SECONDS = 600  # for a file whose owner has gone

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
    try:
        with filelock.FileLock(lock, blocking=False) if lock.exists() else nullcontext():
            return False
    except filelock.Timeout:
        return True


def send_command(state: Path, verb: Verb) -> Reply | None:
    """To every coordinator that is running there, or None if there is none. It waits for as long as they need."""
    with file_errors(f"cannot reach the coordinator in {state}"):
        replies = [_send(lock, verb) for lock in sorted(state.glob("running-*")) if _is_held(lock)]
    # A failure must not go unseen, and otherwise the one that knows most speaks for all.
    return max(
        replies, key=lambda one: (bool(one.problem), one.keys is not None, len(one.changes)), default=None
    )


def _send(lock: Path, verb: Verb) -> Reply:
    ending = f"{lock.name.removeprefix('running-')}-{verb}-{secrets.token_hex(8)}"
    command, reply = lock.with_name(f"command-{ending}"), lock.with_name(f"reply-{ending}")
    try:
        command.touch()
        while (document := read_document(reply, "reply")) is None:
            if not _is_held(lock):
                raise MeritnetError(
                    "the coordinator stopped before it replied; it reads its files when it starts"
                )
            time.sleep(POLL_SECONDS / 2)
        return Reply.model_validate(document["reply"])
    finally:
        command.unlink(missing_ok=True)
        reply.unlink(missing_ok=True)


@contextmanager
def running_in(state: Path) -> Iterator[Path]:
    """Holds this coordinator's lock, and clears away what killed processes have left."""
    for path in (*state.glob("running-*"), *state.glob("command-*"), *state.glob("reply-*")):
        with suppress(OSError):
            if path.stat().st_mtime < time.time() - STALE_SECONDS and not _is_held(path):
                path.unlink()
    lock = state / f"running-{secrets.token_hex(4)}"
    with file_errors(f"cannot write in {state}"):
        held = filelock.FileLock(lock, thread_local=False).acquire()  # a caller holds it only for a moment
    try:
        with held:
            yield lock
    finally:
        with suppress(OSError):
            lock.unlink()


async def take_commands(lock: Path, obey: Callable[[str], Awaitable[Reply]]) -> None:
    while True:
        for command in lock.parent.glob(f"{lock.name.replace('running', 'command')}-*"):
            with suppress(OSError, UsageError):  # its caller has gone, or the disk is full
                command.unlink()
                reply = await obey(command.name.split("-")[2])
                path = command.with_name(command.name.replace("command", "reply"))
                await asyncio.to_thread(write_document, path, "reply", {"reply": reply.model_dump()})
        await asyncio.sleep(POLL_SECONDS)


def refusal(error: Exception) -> str:
    ending = "" if str(error).endswith("?") else "."
    return f"{error}{ending} The coordinator is unchanged, and the old settings stay"
