"""Fetching the rows of the rounds that are open now, without entering them."""

import logging
import random
import re

from meritnet.node.batch import Batch
from meritnet.node.entry import Entry
from meritnet.protocol.clients.client import Client
from meritnet.protocol.clients.trust import Trust
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.transport.topics import Topics
from meritnet.protocol.wire.messages import Call, CallRequest, Chunk, Message, RoundKey, Status

PEEKS_BEFORE_WARNING = 4


class RowDownloader(Client):
    """If no round is open, it waits for the first that opens."""

    roles = ("node",)  # rows are for node accounts only

    def __init__(self, network: str, coordinators: list[str], identity: Identity | None = None) -> None:
        super().__init__(
            identity or Identity(), network, Trust(coordinators), logging.getLogger("meritnet.tasks")
        )
        self.batches: list[tuple[tuple[str, int], Batch]] = []  # with coordinator and round
        self._wanted: dict[str, dict[str, Entry | None]] = {}  # by coordinator and task; None before its call
        self._more_to_come: dict[str, bool] = {}
        self._peeks = 0
        self.reasons: dict[str, str] = {}  # why each task has no open round
        self.refusals: dict[str, str] = {}  # why a task's rows may not be read
        self._logged: set[tuple[str, str]] = set()

    @property
    def done(self) -> bool:
        return self._idle and (bool(self.batches or self.refusals) or not any(self._more_to_come.values()))

    @property
    def _idle(self) -> bool:
        return len(self._wanted) == len(self.trust.named) and not any(self._wanted.values())

    def subscriptions(self) -> list[str]:
        return [*super().subscriptions(), Topics(self.network, "+").task("+")]

    def on_message(self, coordinator: str, message: Message, raw: bytes, now: float) -> None:
        if isinstance(message, Status):
            self._on_status(coordinator, message)
        wanted = self._wanted[coordinator]
        if isinstance(message, Call):
            entry = Entry(message, now=now)
            if (self._idle and not self.batches) or wanted.get(entry.announcement.task, entry) is None:
                wanted[entry.announcement.task] = entry
        elif isinstance(message, RoundKey) and (locked := wanted.get(message.task)):
            locked.add_key(message, self.identity)
            if message.refusal:
                self.refusals[message.task] = message.refusal
                del wanted[message.task]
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
                elif request := entry.next_message(now, random.Random(), self.busy_until):
                    self.send(coordinator, request)
                wake_at = min(wake_at, entry.wake_at)
        for task, reason in self.reasons.items() if self._idle and not self.done else ():
            # A countdown changes with every heartbeat, so the numbers are not compared.
            key = task, re.sub(r"in [\d.]+ \w+$", "", reason)
            if key not in self._logged and len(self._logged) < 1000:
                self._logged.add(key)
                self.log.info("%s: no round is open, so there are no rows to save yet; %s", task, reason)
        return wake_at

    def _on_status(self, coordinator: str, status: Status) -> None:
        open_now = {name: task.round for name, task in status.tasks.items() if task.open}
        self.reasons = {
            name: task.ended or task.waiting or "waiting for the next" for name, task in status.tasks.items()
        }
        self._more_to_come[coordinator] = any(not task.ended for task in status.tasks.values())
        if (self._idle and not self.batches) or coordinator not in self._wanted:
            self._wanted[coordinator] = dict.fromkeys(open_now)
        wanted = self._wanted[coordinator]
        for task, entry in list(wanted.items()):
            if task not in open_now:
                del wanted[task]
            elif entry is None or entry.announcement.round < open_now[task]:
                wanted[task] = None
                self.send(coordinator, CallRequest(task=task))
        self._peeks = self._peeks + 1 if None in wanted.values() else 0
        if self._peeks == PEEKS_BEFORE_WARNING:
            topic = Topics(self.network, coordinator).up("node")
            self.log.warning("no rows yet; the broker may deny this account %s", topic)
