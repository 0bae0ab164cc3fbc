"""Fetching the rows of the rounds that are open now, without entering them."""

import logging
import random

from meritnet.node.batch import Batch
from meritnet.node.entry import Entry
from meritnet.protocol.clients.client import Client
from meritnet.protocol.clients.trust import Trust
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.transport.topics import Topics
from meritnet.protocol.wire.messages import Call, Chunk, Message, Peek, Status

PEEKS_BEFORE_WARNING = 4


class RowDownloader(Client):
    """If no round is open, it waits for the first that opens."""

    role = "node"  # rows are for node accounts only

    def __init__(self, network: str, trust: Trust, coordinators: int) -> None:
        super().__init__(Identity(), network, trust, logging.getLogger("meritnet.tasks"))
        self.batches: list[tuple[tuple[str, int], Batch]] = []  # with coordinator and round
        self._coordinators = coordinators
        self._wanted: dict[str, dict[str, Entry | None]] = {}
        self._more_to_come: dict[str, bool] = {}
        self._peeks = 0
        self._said_waiting = False

    @property
    def done(self) -> bool:
        return self._idle and (bool(self.batches) or not any(self._more_to_come.values()))

    @property
    def _idle(self) -> bool:
        return len(self._wanted) == self._coordinators and not any(self._wanted.values())

    def subscriptions(self) -> list[str]:
        return [*super().subscriptions(), Topics(self.network, "+").task("+")]

    def on_message(self, coordinator: str, message: Message, raw: bytes, now: float) -> None:
        if isinstance(message, Status):
            self._on_status(coordinator, message)
        wanted = self._wanted[coordinator]
        if isinstance(message, Call):
            entry = Entry(message)
            if (self._idle and not self.batches) or wanted.get(entry.announcement.task, entry) is None:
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
                elif request := entry.due(now, random.Random(), self.busy_until):
                    self.send(coordinator, request)
                wake_at = min(wake_at, entry.wake_at)
        if self._idle and not self.done and not self._said_waiting:
            self._said_waiting = True
            self.log.info("no round is open; waiting for the next, which needs its task's `min_nodes`")
        return wake_at

    def _on_status(self, coordinator: str, status: Status) -> None:
        open_now = {name: task.round for name, task in status.tasks.items() if task.open}
        self._more_to_come[coordinator] = any(not task.ended for task in status.tasks.values())
        if (self._idle and not self.batches) or coordinator not in self._wanted:
            self._wanted[coordinator] = dict.fromkeys(open_now)
        wanted = self._wanted[coordinator]
        for task, entry in list(wanted.items()):
            if task not in open_now:
                del wanted[task]
            elif entry is None or entry.announcement.round < open_now[task]:
                wanted[task] = None
                self.send(coordinator, Peek(task=task))
        self._peeks = self._peeks + 1 if None in wanted.values() else 0
        if self._peeks == PEEKS_BEFORE_WARNING:
            topic = Topics(self.network, coordinator).up("node")
            self.log.warning("no rows yet; the broker may deny this account %s", topic)
