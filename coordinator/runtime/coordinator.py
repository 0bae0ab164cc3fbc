"""The whole coordinator, with no socket or clock in it. It connects the parts, and passes packets to them.

The driver calls `receive` with whatever has arrived, and then `advance`. It calls `advance` again by
`wake_at`, and sends what both return. Both store before they return. If either raises StorageError, memory
may be ahead of the ledger. The driver must then drop this object and make a new one, as after a crash.
"""

import logging
import math
import secrets
from collections.abc import Iterable, Mapping

from meritnet.coordinator.domain.rounds import Moment
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.network.admission import Admission
from meritnet.coordinator.network.broker_probe import BrokerProbe
from meritnet.coordinator.network.fork_guard import ForkGuard
from meritnet.coordinator.network.outbox import Outbox
from meritnet.coordinator.rounds.intake import Intake
from meritnet.coordinator.rounds.opening import Entropy, RoundOpener
from meritnet.coordinator.rounds.pruning import prune
from meritnet.coordinator.rounds.publisher import ResultPublisher
from meritnet.coordinator.rounds.request_answers import RequestAnswerer
from meritnet.coordinator.rounds.request_intake import RequestIntake
from meritnet.coordinator.rounds.request_queue import RequestQueue
from meritnet.coordinator.rounds.runner import RoundRunner
from meritnet.coordinator.rounds.settler import Settler
from meritnet.coordinator.rounds.task_state import TaskState
from meritnet.coordinator.runtime.heartbeat import Heartbeat
from meritnet.coordinator.runtime.replies import Responder
from meritnet.coordinator.runtime.setup import Setup
from meritnet.coordinator.runtime.watermark import Watermark
from meritnet.coordinator.tasks.samplers import RowSampler
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.text import counted
from meritnet.protocol.throttled_log import ThrottledLog
from meritnet.protocol.transport.packets import BUSY_SECONDS, Event, Link, Packet
from meritnet.protocol.transport.topics import Topics, role_of, section
from meritnet.protocol.wire import messages as m
from meritnet.protocol.wire.envelope import ANY

log = logging.getLogger("meritnet.coordinator")

PRUNE_SECONDS = 10.0


def subscriptions(network: str, coordinator: str) -> list[str]:
    own = Topics(network, coordinator)
    return [own.up("+"), Topics(network, ANY).up("+"), own.results("+"), own.weights()]


class Coordinator:
    def __init__(
        self,
        setup: Setup,
        identity: Identity,
        ledger: Ledger,
        moment: Moment,
        stop_after: Mapping[str, int] | None = None,
        entropy: Entropy = secrets.token_bytes,
    ) -> None:
        """`stop_after` gives the last round to open, by task."""
        self.id, self.setup = identity.id, setup
        self.wake_at = math.inf
        self.finished = False  # whether no task has anything more to do
        self._ledger, self._entropy, self._prune_at = ledger, entropy, 0.0
        self._watermark, stop_after = Watermark(setup.config, ledger), stop_after or {}
        kinds = {name: task.rules.kind for name, task in setup.tasks.items()}
        for name in {stored.task: None for stored in ledger.rounds.unsettled() if stored.task not in kinds}:
            kinds[name] = ledger.fingerprints()[name].kind
        self.tasks = tasks = {name: TaskState(name, kinds[name], stop_after.get(name)) for name in kinds}

        self._outbox = outbox = Outbox(identity, setup.config.network, setup.config.max_packet)
        self._admission = admission = Admission(setup.members)
        self._guard = ForkGuard(ledger, outbox)
        self.roster, self.probe, self.refusals = admission.roster, BrokerProbe(outbox), ThrottledLog(log)
        rewards = {name: task.rules.reward for name, task in setup.tasks.items()}
        self.settler = Settler(ledger, identity, tasks, rewards)
        self._publisher = ResultPublisher(ledger, outbox, self.roster, self._guard)
        self.results = self._publisher.results  # newly settled, for the driver to take
        self._intake = Intake(tasks, ledger, outbox, admission, self.refusals)
        self._heartbeat = Heartbeat(
            tasks, outbox, admission, self.probe, self.settler, self.refusals, entropy, moment.now
        )
        opener, remind = RoundOpener(ledger, outbox, admission, entropy), self._heartbeat.broadcast
        requests = RequestQueue(ledger, outbox, self.roster, self.settler)
        self._requests = RequestIntake(tasks, requests, admission, self.refusals)
        self._runner = RoundRunner(
            tasks,
            ledger,
            outbox,
            admission,
            self.probe.clock,
            opener,
            self.settler,
            self._publisher,
            requests,
            RequestAnswerer(requests),
            remind,
        )
        self.responder = Responder(self._runner, self._heartbeat, self._requests, moment.now)
        for name, task in tasks.items():
            self._runner.restore(task, setup.tasks.get(name), moment)

    def adopt(self, sampler: RowSampler) -> None:
        """Take a task's changed data, from `prepare_change`."""
        task = sampler.task
        if len(task.dataset) != len(self.setup.tasks[task.name].dataset):
            log.info("%s: its data now has %s", task.name, counted(len(task.dataset), "row"))
        self.setup = self.setup.with_task(task)
        self._runner.adopt(sampler)
        self.responder.catalogue.cache_clear()
        self.wake_at = 0

    def receive(self, events: Iterable[Event], moment: Moment) -> list[Packet]:
        now = moment.now
        with self._ledger.transaction():
            for event in events:
                try:
                    if event is Link.BUSY:
                        self._intake.busy_until = now + BUSY_SECONDS
                    elif isinstance(event, Link):
                        self._on_link(event, now)
                    elif self.probe.up:
                        self._on_packet(event, moment)
                except BadMessage as error:
                    self.refusals.add(now, "dropped a message", error)
        return self._collect()

    def advance(self, moment: Moment) -> list[Packet]:
        now, runner, tasks = moment.now, self._runner, self.tasks.values()
        if not self.probe.up:
            self.wake_at = math.inf
            return []
        if now >= self._heartbeat.due_at:
            self._heartbeat.call_roll(now)
        if not runner.running and now >= self.probe.ready_at:
            runner.start(now)
        self._publisher.send_lines()
        wakes = [runner.advance(task, moment) for task in tasks] if runner.running else []
        all_done = runner.running and all(task.failure or task.is_finished(moment.wall) for task in tasks)
        self.finished = all_done and not self._publisher.unsent_lines
        if runner.running and now >= self._prune_at:
            keep = self.setup.config.keep_answers
            has_more = prune(self._ledger, moment.wall, keep)
            self._prune_at = now if has_more else now + min(PRUNE_SECONDS, keep)
        deadline = min((current.closes_at for current in runner.open_rounds()), default=None)
        wakes += [
            self._intake.pull(now),
            self._requests.pull(now, self._intake.busy_until),
            self.probe.tick(now, deadline),
            self._guard.tick(now),
        ]
        self.wake_at = min(now if self._publisher.unsent_lines else math.inf, self._heartbeat.due_at, *wakes)
        return self._collect()

    def _collect(self) -> list[Packet]:
        self._watermark.raise_to_ledger()
        return self._outbox.collect()

    def _on_link(self, event: Link, now: float) -> None:
        self._runner.running = False
        if event is Link.DOWN:
            self.probe.lost()
        else:
            self.probe.connected(self._entropy(8), now)
            self._heartbeat.call_roll(now)

    def _on_packet(self, packet: Packet, moment: Moment) -> None:
        now = moment.now
        if section(packet.topic) != "up":
            self._guard.hear(packet.payload)
            return
        signed = self._admission.open_packet(packet, self.id, self._outbox.network, now)
        match message := signed.message:
            case m.Echo():
                if self.probe.hear(message, now):
                    self._runner.extend_after_stall(now)
            case m.Hello():
                self._heartbeat.hear(signed.sender, message, now)
            case m.Submit():
                self._intake.submit(signed.sender, message, now)
            case m.Request():
                if self._runner.running:  # not before the ledger is known to be the latest
                    self._requests.submit(signed.sender, message, moment)
            case m.Chunk() if role_of(packet.topic) == "reader":
                self._requests.add_chunk(signed.sender, message, moment)
            case m.Chunk():
                self._intake.add_chunk(signed.sender, message, now)
            case _:
                self.responder.handle(signed.sender, role_of(packet.topic), message, now)
