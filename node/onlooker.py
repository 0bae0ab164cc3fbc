"""Fetching the rows of the rounds that are open now, without entering them."""

import logging
import random

from meritnet.node.batch import Batch
from meritnet.node.entry import Entry
from meritnet.protocol.client import Client
from meritnet.protocol.identity import Identity
from meritnet.protocol.messages import Call, Chunk, Message, Peek, Status
from meritnet.protocol.topics import Topics
from meritnet.protocol.trust import Trust

PEEKS_BEFORE_WARNING = 4


class Onlooker(Client):
    role = "node"  # rows are for node accounts only

    def __init__(self, network: str, trust: Trust, coordinators: int) -> None:
        super().__init__(Identity(), network, trust, logging.getLogger("meritnet.tasks"))
        self.batches: list[tuple[tuple[str, int], Batch]] = []  # with coordinator and round
        self._coordinators = coordinators
        self._wanted: dict[str, dict[str, Entry | None]] = {}
        self._peeks = 0

    @property
    def done(self) -> bool:
        return len(self._wanted) == self._coordinators and not any(self._wanted.values())

    def on_message(self, coordinator: str, message: Message, raw: bytes, now: float) -> None:
        if isinstance(message, Status):
            self._on_status(coordinator, message)
        wanted = self._wanted[coordinator]
        if isinstance(message, Call):
            entry = Entry(message)
            if wanted.get(entry.announcement.task, entry) is None:
                wanted[entry.announcement.task] = entry
        elif isinstance(message, Chunk):
            for known in filter(None, wanted.values()):
                if message.resource == known.resource("rows"):
                    known.add_chunk(message, now)

    def on_time(self, now: float) -> float:
        wake_at = float("inf")
        for coordinator, wanted in self._wanted.items():
            for entry in filter(None, list(wanted.values())):
                if entry.rows is not None:
                    self.batches.append(((coordinator, entry.announcement.round), entry.decode(entry.rows)))
                    del wanted[entry.announcement.task]
                elif request := entry.due(now, random.Random()):
                    self.send(coordinator, request)
                wake_at = min(wake_at, entry.wake_at)
        return wake_at

    def _on_status(self, coordinator: str, status: Status) -> None:
        open_now = {name: task.round for name, task in status.tasks.items() if task.open}
        wanted = self._wanted.setdefault(coordinator, dict.fromkeys(open_now))
        for task, entry in list(wanted.items()):
            if task not in open_now:
                del wanted[task]
            elif entry is None or entry.announcement.round < open_now[task]:
                wanted[task] = None
                self.send(coordinator, Peek(task=task))
        self._peeks += None in wanted.values()
        if self._peeks == PEEKS_BEFORE_WARNING:
            self.log.warning(
                "no rows yet; the broker may deny this account %s",
                Topics(self.network, coordinator).up("node"),
            )
