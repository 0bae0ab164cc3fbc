"""The whole coordinator, with no socket or clock in it. It connects the parts, and passes packets to them.

The driver calls `receive` with whatever has arrived, and then `advance`. It calls `advance` again by
`wake_at`, and sends what both return. Both store before they return. It also runs the `jobs` (see domain/jobs.py).
After a StorageError, memory may be ahead of the ledger. The driver must then drop this object with its jobs, and
make a new one, as after a crash.
"""

import logging
import math
import secrets
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack

from meritnet.coordinator.config.members import Members
from meritnet.coordinator.domain.jobs import JobQueue
from meritnet.coordinator.domain.rounds import Moment
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.network.admission import Admission
from meritnet.coordinator.network.broker_probe import BrokerProbe
from meritnet.coordinator.network.fork_guard import ForkGuard
from meritnet.coordinator.network.outbox import Outbox
from meritnet.coordinator.rounds.earlier_requests import owes_checks
from meritnet.coordinator.rounds.intake import Intake
from meritnet.coordinator.rounds.opening import Entropy, RoundOpener
from meritnet.coordinator.rounds.pruning import prune
from meritnet.coordinator.rounds.publisher import ResultPublisher
from meritnet.coordinator.rounds.runner import RoundRunner
from meritnet.coordinator.rounds.settler import Settler
from meritnet.coordinator.rounds.task_state import TaskState
from meritnet.coordinator.runtime.heartbeat import Heartbeat
from meritnet.coordinator.runtime.replies import Responder
from meritnet.coordinator.runtime.setup import Setup
from meritnet.coordinator.runtime.watermark import Watermark
from meritnet.coordinator.serving.service import Service
from meritnet.coordinator.serving.task_view import OpenRows, TaskView
from meritnet.coordinator.tasks.samplers import RowSampler, make_sampler
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.text import counted
from meritnet.protocol.throttled_log import ThrottledLog
from meritnet.protocol.transport.accounts import IsDenied, wrong_account
from meritnet.protocol.transport.packets import BUSY_SECONDS, Event, Link, Packet
from meritnet.protocol.transport.topics import Role, Topics, role_of, section
from meritnet.protocol.wire import messages as m
from meritnet.protocol.wire.envelope import ANY, Signed

log = logging.getLogger("meritnet.coordinator")

PRUNE_SECONDS = 10.0


def subscriptions(network: str, coordinator: str) -> list[str]:
    own = Topics(network, coordinator)
    return [own.up("+"), Topics(network, ANY).up("+"), own.results("+"), own.weights()]


async def check_account(network: str, coordinator: str, is_denied: IsDenied) -> list[str]:
    # Only this coordinator's account may write there, and nobody listens.
    if await is_denied(Topics(network, coordinator).direct("node", coordinator)):
        raise wrong_account(
            f"meritnet/{network}/down/{coordinator}/#", "the account of this coordinator's id"
        )
    return subscriptions(network, coordinator)


class CoordinatorCore:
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
        self.started_at, self.wake_at = moment.now, math.inf
        self.finished = False  # whether no task has anything more to do
        self._ledger, self._entropy, self._prune_at = ledger, entropy, 0.0
        self._only_serves = False  # whether all that was just received was for `serving`
        self._watermark = Watermark(setup.config, ledger)
        self.tasks = tasks = dict[str, TaskState]()
        self._outbox = outbox = Outbox(identity, setup.config.network, setup.config.max_packet)
        self.admission = admission = Admission()
        self._guard = ForkGuard(ledger, outbox)
        self.roster, self.probe, self.refusals = admission.roster, BrokerProbe(outbox), ThrottledLog(log)
        self.jobs = JobQueue()
        self._publisher = ResultPublisher(ledger, outbox, self.roster, self._guard)
        self.settler = Settler(tasks, ledger, admission, self._publisher, self.jobs)
        self.results = self._publisher.results  # newly settled, for the driver to take
        self._intake = Intake(tasks, ledger, outbox, admission, self.refusals)
        self._heartbeat = Heartbeat(
            tasks, outbox, admission, self.probe, self.settler, self.refusals, entropy, moment.now
        )
        opener, remind = RoundOpener(ledger, outbox, admission, entropy), self._heartbeat.broadcast
        self._runner = RoundRunner(
            tasks, ledger, outbox, admission, self.probe.clock, opener, self.settler, remind
        )
        self.responder = Responder(self._runner, self._heartbeat, moment.now)
        self.serving = Service(
            ledger, outbox, admission, self.jobs, self.refusals, self._view, entropy, moment.now
        )
        samplers = [make_sampler(task, ledger) for task in setup.tasks.values()]
        self.configure(setup, samplers, moment, stop_after or {})
        unsettled = {stored.task for stored in ledger.rounds.unsettled()}
        for name, fingerprint in sorted(ledger.fingerprints().items()):
            if name not in tasks and (name in unsettled or owes_checks(ledger, name)):
                # It has left the configuration, and still finishes its rounds.
                tasks[name] = TaskState(name, fingerprint.kind)
                self._runner.restore(tasks[name], None, moment)

    def configure(
        self, setup: Setup, samplers: Iterable[RowSampler], moment: Moment, stop_after: Mapping[str, int]
    ) -> None:
        """Take up a setup. `samplers` are those of the tasks that are new or have changed."""
        self.setup, self.wake_at = setup, 0
        self.settler.rewards = {name: task.rules.reward for name, task in setup.tasks.items()}
        self._set_members(setup.members)
        for sampler in samplers:
            name, kind = sampler.task.name, sampler.task.rules.kind
            if (task := self.tasks.get(name)) is None:
                self.tasks[name] = TaskState(name, kind, stop_after.get(name))
                self._runner.restore(self.tasks[name], sampler, moment)
                self._heartbeat.due_at = 0  # so that nodes hear of it
                continue
            if task.resolved and len(sampler.task.dataset) != len(task.resolved.dataset):
                log.info("%s: its data now has %s", name, counted(len(sampler.task.dataset), "row"))
            task.kind = kind
            self._runner.adopt(sampler, moment)
        for name in self.tasks.keys() - setup.tasks.keys():
            self.tasks[name].sampler = None
        self.responder.clear_caches()
        served = (name for name, task in setup.tasks.items() if task.requests)
        self.serving.configure(served, setup.config.keep_answers)

    def _view(self, name: str) -> TaskView | None:
        if (task := self.tasks.get(name)) is None or task.sampler is None:
            return None
        current = task.schedule.current
        open_rows = OpenRows(current.number, current.plain_rows) if current else None
        return TaskView(
            task.sampler.task,
            task.sampler,
            task.standings,
            task.history.labelled,
            open_rows,
            task.outside_opening_times,
        )

    def _set_members(self, members: Members | None) -> None:
        known, accounts = self._ledger.accounts(), members.accounts if members else {}
        if new := dict(accounts.items() - known.items()):
            with self._ledger.transaction():
                self._ledger.set_accounts(new)
        had_applicants = len(self.admission.applicants)
        for node in self.admission.set_members(members, known.keys() | new.keys()):
            self._outbox.direct(node, m.Welcome(run=self.probe.run, refusal=self.admission.why_refused(node)))
        if len(self.admission.applicants) < had_applicants:
            self._heartbeat.due_at = 0  # they ask again at the next roll call

    def receive(self, events: Sequence[Event], moment: Moment) -> list[Packet]:
        now = moment.now
        self._only_serves = bool(events)
        with ExitStack() as stack:
            for event in events:
                try:
                    signed = self._open(event, now)
                    if signed and isinstance(signed.message, m.Parcel):
                        self.serving.receive(signed.sender, signed.message, now)
                        continue
                    if self._only_serves:
                        self._only_serves = False
                        stack.enter_context(self._ledger.transaction())
                    self._on_event(event, signed, moment)
                except BadMessage as error:
                    self.refusals.add(now, "dropped a message", error)
        return [] if self._only_serves else self._collect()

    def advance(self, moment: Moment) -> list[Packet]:
        now, runner = moment.now, self._runner
        only_serves, self._only_serves = self._only_serves, False
        if not self.probe.up:
            self.wake_at = math.inf
            return []
        if (
            only_serves and runner.running and now < self.wake_at
        ):  # a request does not pay for a look at the rounds
            self.wake_at = min(self.wake_at, self.serving.advance(moment))
            return self._outbox.collect()
        if now >= self._heartbeat.due_at:
            self._heartbeat.call_roll(now)
        if not runner.running and now >= self.probe.ready_at:
            # Not earlier: a ledger from an old backup must hear the broker's later records before it replaces them.
            self._publisher.republish(self.tasks, now)
            runner.start(moment)
        self._publisher.send_lines()
        rounds_due_at = self._advance_rounds(moment) if runner.running else math.inf
        serving_due_at = self.serving.advance(moment) if runner.running else math.inf
        all_done = runner.running and all(task.failure or task.is_finished for task in self.tasks.values())
        self.finished = all_done and not self._publisher.unsent_lines
        deadline = min((current.closes_at for current in runner.open_rounds()), default=None)
        self.wake_at = min(
            now if self._publisher.unsent_lines else rounds_due_at,
            serving_due_at,
            self._intake.pull(now),
            self.probe.tick(now, deadline),
            self._guard.tick(now),
            self._heartbeat.due_at,
        )
        return self._collect()

    def stop(self, moment: Moment) -> list[Packet]:
        """At a clean stop, as the last call: it publishes the fees that are still pending."""
        if self._runner.running:
            self.settler.pay_last_fees(moment)
            self._publisher.send_lines()
        return self._collect()

    def note_ended_jobs(self) -> None:
        self.wake_at = 0

    def fewest_awaited(self) -> int:
        """How many nodes are still to be heard before any round can close. Customers wait for no crowd."""
        if self.serving.is_in_use:
            return 0
        return min((len(one.awaited) for one in self._runner.open_rounds()), default=len(self.roster.nodes))

    def _advance_rounds(self, moment: Moment) -> float:
        due_at = min((self._runner.advance(task, moment) for task in self.tasks.values()), default=math.inf)
        self.settler.pay_fees(moment)
        self.settler.sign_next(moment.wall)
        for task in list(self.tasks.values()):
            if not (task.sampler or task.schedule.current or task.closed or task.owes_checks):
                del self.tasks[task.name], self.admission.earning[task.name]
        if moment.now >= self._prune_at:
            keep = self.setup.config.keep_answers
            has_more = prune(self._ledger, moment.wall, keep)
            with self._ledger.transaction():
                has_more |= self._ledger.requests.drop_answers(moment.wall - keep, moment.wall)
            self._prune_at = moment.now + (0 if has_more else min(PRUNE_SECONDS, keep))
        return due_at

    def _collect(self) -> list[Packet]:
        self._watermark.raise_to_ledger()
        return self._outbox.collect()

    def _on_link(self, event: Link, now: float) -> None:
        self._runner.running = False
        if event is Link.DOWN:
            self.probe.lost()
        else:
            self.probe.connected(self._entropy(8), now)
            self.serving.start(self.probe.run, now)
            self._heartbeat.call_roll(now)

    def _open(self, event: Event, now: float) -> Signed | None:
        """The message in it, if it is one to this coordinator."""
        if isinstance(event, Link) or not self.probe.up or section(event.topic) != "up":
            return None
        return self.admission.open_packet(event, self.id, self._outbox.network, now)

    def _on_event(self, event: Event, signed: Signed | None, moment: Moment) -> None:
        if event is Link.BUSY:
            self._intake.busy_until = moment.now + BUSY_SECONDS
        elif isinstance(event, Link):
            self._on_link(event, moment.now)
        elif signed:
            self._on_message(signed, role_of(event.topic), moment)
        elif self.probe.up:
            self._guard.hear(event.payload)

    def _on_message(self, signed: Signed, role: Role, moment: Moment) -> None:
        now = moment.now
        match message := signed.message:
            case m.Echo():
                if self.probe.hear(message, now):
                    self._runner.extend_after_stall(moment)
            case m.Hello():
                self._heartbeat.hear(signed.sender, message, now)
            case m.Submit():
                self._intake.submit(signed.sender, message, now)
            case m.Chunk() if role == "node":
                self._intake.add_chunk(signed.sender, message, now)
            case _:
                self.responder.handle(signed.sender, role, message, now)
