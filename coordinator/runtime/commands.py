"""Carrying out `meritnet reload`, `meritnet members` and SIGHUP in a running coordinator."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from meritnet.coordinator.network.admission import Admission
from meritnet.coordinator.runtime import control
from meritnet.coordinator.runtime.live_setup import LiveSetup, Worker
from meritnet.protocol.errors import MeritnetError, UsageError

log = logging.getLogger("meritnet.coordinator")


@dataclass
class CommandHandler:
    live: LiveSetup
    reload: threading.Event  # a signal handler may set it
    admission: Callable[[], Admission | None]  # None while it does not lead
    work: Worker

    async def run(self, inbox: control.Inbox) -> None:
        while True:
            if self.reload.is_set():
                self.reload.clear()
                await self._obey("reload")
            for verb, path in list(inbox.take()):
                reply = await self._obey(verb)
                with suppress(UsageError):  # the disk may be full
                    await asyncio.to_thread(control.write_reply, path, reply)
            await asyncio.sleep(control.POLL_SECONDS)

    async def _obey(self, verb: str) -> control.Reply:
        if verb == "keys":
            admission = self.admission()
            return control.Reply(keys=await self.work(partial(_known_keys, admission)) if admission else None)
        try:
            changes = await (self.live.reload_members() if verb == "members" else self.live.reload())
        except Exception as error:
            problem = control.refusal(error)
            log.error("%s", problem, exc_info=not isinstance(error, MeritnetError))
            return control.Reply(problem=problem)
        for change in changes or ["nothing has changed"]:
            log.info("reloaded: %s", change)
        return control.Reply(changes=changes)


def _known_keys(admission: Admission) -> list[control.KnownKey]:
    online = [control.KnownKey(id=node, name=name) for node, name in admission.roster.online().items()]
    now, refused = time.monotonic(), reversed(admission.applicants.items())
    return online + [
        control.KnownKey(id=node, name=one.name, asked_ago=now - one.asked_at) for node, one in refused
    ]
