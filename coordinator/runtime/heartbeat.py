"""The coordinator's status, which it broadcasts as a roll call, and the nodes' replies to that."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice

from meritnet.coordinator.network.admission import Admission
from meritnet.coordinator.network.broker_probe import BrokerProbe
from meritnet.coordinator.network.outbox import Outbox
from meritnet.coordinator.rounds.opening import Entropy
from meritnet.coordinator.rounds.settler import Settler
from meritnet.coordinator.rounds.task_state import TaskState
from meritnet.protocol import limits
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.throttled_log import ThrottledLog
from meritnet.protocol.wire.messages import Hello, Status, Welcome


@dataclass
class Heartbeat:
    tasks: Mapping[str, TaskState]
    outbox: Outbox
    admission: Admission
    probe: BrokerProbe
    settler: Settler
    refusals: ThrottledLog
    entropy: Entropy
    started_at: float
    due_at: float = math.inf

    def __post_init__(self) -> None:
        self._started_at_sequence = self.settler.sequence

    def status(self, now: float) -> Status:
        return Status(
            run=self.probe.run,
            nonce=self.admission.roster.nonce,
            beat=self.admission.roster.beat,
            uptime=now - self.started_at,
            started_at_sequence=self._started_at_sequence,
            sequence=self.settler.sequence,
            tasks={name: task.status(now) for name, task in islice(self.tasks.items(), limits.MAX_TASKS)},
        )

    def broadcast(self, now: float) -> None:
        self.outbox.broadcast(self.outbox.topics.status(), self.status(now))

    def call_roll(self, now: float) -> None:
        self.admission.roster.call_roll(self.entropy(16))
        self.due_at = now + self.admission.roster.beat
        self.broadcast(now)

    def hear(self, node: str, hello: Hello, now: float) -> None:
        if not self.admission.roster.is_recent(hello.nonce):
            return  # it is from before a restart, or a replay
        refusal = None
        try:
            known = [name for name in self.tasks if name in hello.tasks]
            self.admission.register(node, hello.model_copy(update={"tasks": known}), now)
        except BadMessage as error:
            refusal = str(error)
            self.refusals.add(now, f"refused node {hello.name} ({node})", error)
        if (hello.greet or refusal) and self.admission.allows_request(node, hello, now):
            self.outbox.direct(node, Welcome(run=self.probe.run, refusal=refusal))
