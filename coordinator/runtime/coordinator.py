"""The whole coordinator, with no socket or clock in it.

The driver calls `receive` with whatever arrived and `advance` after that, again by `wake_at`, and sends
what each returns. Both store before they return. If either raises a storage error, memory may be ahead
of the ledger: the driver must drop this object and make a new one, as after a crash.
"""

import logging
import secrets
import sqlite3
from collections import deque
from collections.abc import Iterable, Mapping

from meritnet.coordinator.ledger.ledger import Ledger
from meritnet.coordinator.network.admission import Admission
from meritnet.coordinator.network.broker_probe import LinkWatch
from meritnet.coordinator.network.fork_guard import OwnRecords
from meritnet.coordinator.network.outbox import Post
from meritnet.coordinator.privacy.budget import refuse_leaks
from meritnet.coordinator.rounds.intake import Intake
from meritnet.coordinator.rounds.pruning import prune
from meritnet.coordinator.rounds.schedule import Effect
from meritnet.coordinator.rounds.settler import Books, Settled
from meritnet.coordinator.rounds.task_runner import Entropy, Moment, Task
from meritnet.coordinator.runtime.requests import Enquiries, line_message
from meritnet.coordinator.runtime.setup import Setup
from meritnet.coordinator.tasks.resolved import Plan
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import BadMessage, MeritnetError, UsageError
from meritnet.protocol.records.signing import Record
from meritnet.protocol.text import counted, short
from meritnet.protocol.throttled_log import Complaints
from meritnet.protocol.transport.packets import Event, Link, Packet
from meritnet.protocol.transport.topics import Role, Topics, section
from meritnet.protocol.wire import messages as m
from meritnet.protocol.wire.envelope import ANY, Envelope

log = logging.getLogger("meritnet.coordinator")

RETRY_SECONDS = 30.0
PRUNE_SECONDS = 10.0
LINES_AT_ONCE = 100
NEVER = float("inf")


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
        self.wake_at = NEVER
        self.results: list[Record] = []  # newly settled, for the driver to take
        self.finished = False  # whether no task has anything more to do
        self.id, self.network = identity.id, setup.config.network
        self._setup = setup
        self._ledger = ledger
        self._entropy = entropy
        self._post = post = Post(identity, setup.config.network, setup.config.max_packet)
        names = dict.fromkeys([*setup.plans, *(stored.task for stored in ledger.rounds.unsettled())])
        self.tasks = {name: Task(name, setup.plans.get(name), ledger, post, moment) for name in names}
        for name, number in (stop_after or {}).items():
            self.tasks[name].stop_after = number
        self.link = LinkWatch(post)
        self.books = Books(ledger, identity, {name: plan.rules.reward for name, plan in setup.plans.items()})
        self._admission = Admission(setup.members, self.books, self.tasks)
        self.roster = self._admission.roster
        self.complaints = Complaints(log)
        self._intake = Intake(self.tasks, ledger, post, self._admission, self._note_refusal)
        self._enquiries = Enquiries(self.tasks, ledger, post)
        self._own_records = OwnRecords(ledger, post)
        self._started = (moment.now, self.books.sequence)
        self._roll_call_at = NEVER
        self._prune_at = 0.0
        self._lines: deque[tuple[Record, Record]] = deque()
        self._running = False  # whether deadlines have been started since the link came up
        self.asked_at = moment.now  # when a record or line was last asked for

    def adopt(self, plan: Plan) -> None:
        """Take a task's changed data. Its open and waiting rounds keep their own rules."""
        try:
            refuse_leaks(plan, list(self._setup.plans.values()), self._ledger)
        except UsageError as error:
            log.warning("%s (rounds go on without that change)", error)
            return
        before, self._setup.plans[plan.name] = len(self._setup.plans[plan.name].dataset), plan
        self.tasks[plan.name].adopt(plan)
        self._enquiries.catalogue.cache_clear()
        self.wake_at = 0
        if len(plan.dataset) != before:
            log.info("%s: its data now has %s", plan.name, counted(len(plan.dataset), "row"))

    def receive(self, events: Iterable[Event], now: float) -> list[Packet]:
        with self._ledger.transaction():
            for event in events:
                if isinstance(event, Link):
                    self._on_link(event, now)
                    continue
                try:
                    self._on_packet(event, now)
                except BadMessage as error:
                    self.complaints.add(now, "dropped a message", error)
        return self._post.collect()

    def advance(self, moment: Moment) -> list[Packet]:
        now = moment.now
        if not self.link.up:
            self.wake_at = NEVER
            return []
        if now >= self._roll_call_at:
            self._call_roll(now)
        if not self._running and now >= self.link.ready_at:
            self._start_running(now)
        self._send_lines()
        wakes = [self._advance_task(task, moment) for task in self.tasks.values()] if self._running else []
        self.finished = (
            self._running
            and not self._lines
            and all(task.failure or task.is_finished(moment.wall) for task in self.tasks.values())
        )
        if self._running and now >= self._prune_at:
            more = prune(self._ledger, moment.wall - self._setup.config.keep_answers)
            self._prune_at = now + (0 if more else min(PRUNE_SECONDS, self._setup.config.keep_answers))
        deadlines = [task.rounds.current.closes_at for task in self.tasks.values() if task.rounds.current]
        self.wake_at = min(
            self._roll_call_at,
            self._intake.pull(now),
            self.link.tick(now, min(deadlines, default=None)),
            self._own_records.tick(now),
            now if self._lines else NEVER,
            *wakes,
        )
        return self._post.collect()

    def _on_link(self, event: Link, now: float) -> None:
        self._running = False
        if event is Link.DOWN:
            self.link.lost()
        else:
            self.link.connected(self._entropy(8), now)
            self._call_roll(now)

    def _start_running(self, now: float) -> None:
        self._running = True
        # Only now: a ledger from an old backup must hear the broker's later records before it replaces them.
        self._own_records.republish(self.tasks, now)
        for task in self.tasks.values():
            if task.rounds.current is not None:
                task.rounds.current.start_clock(now, self.link.pulse.estimate(now))

    def _on_packet(self, packet: Packet, now: float) -> None:
        if not self.link.up:
            return
        if section(packet.topic) != "up":
            self._own_records.hear(packet.payload)
            return
        own_id = self._post.identity.id
        envelope = Envelope.read(packet.payload)
        if envelope.sender != own_id:
            self._admission.check_rate(envelope.sender, now)
        signed = envelope.open(self._post.network)
        sender, message = signed.sender, signed.message
        if signed.coordinator != (ANY if isinstance(message, m.Who) else own_id):
            raise BadMessage("it was made for another coordinator", "misdirected")
        if (sender == own_id) != isinstance(message, m.Echo):
            raise BadMessage("its sender may not send it")
        role: Role = "node" if packet.topic.endswith("/node") else "reader"
        if role == "reader" and not isinstance(message, m.Who | m.Fetch):
            raise BadMessage("only nodes may send it")
        match message:
            case m.Echo():
                self._on_echo(message, now)
            case m.Hello():
                self._on_hello(sender, message, now)
            case m.Submit():
                self._intake.submit(sender, message, now)
            case m.Chunk():
                self._intake.add_chunk(sender, message, now)
            case _:
                if not self._admission.allows_request(sender, message, now):
                    raise BadMessage("its key is asking too often", "rate")
                self._on_request(sender, role, message, now)

    def _on_request(self, sender: str, role: Role, request: m.Message, now: float) -> None:
        match request:
            case m.Who():
                self._post.direct(sender, self._status(now), role)
            case m.Peek():
                task = self.tasks.get(request.task)
                if task and task.broadcast:
                    self._post.direct(sender, task.call(self.link.pulse.estimate(now)), bulk=True)
            case m.Fetch():
                self._enquiries.fetch(sender, role, request, self.books.sequence)
            case m.Query():
                if self._running:  # not before the ledger is known to be the latest
                    self._enquiries.answer_query(sender, request, self._admission)
            case m.Ask():
                self._enquiries.tell_line(sender, request)
            case _:
                raise BadMessage("a coordinator takes no message of its type")
        self.asked_at = now

    def _on_echo(self, echo: m.Echo, now: float) -> None:
        if self.link.hear(echo, now):
            for task in self.tasks.values():
                if task.rounds.current is not None:
                    task.rounds.current.extend_after_stall(self.link.pulse.time)
                    task.rounds.current.remind_at = now

    def _on_hello(self, node: str, hello: m.Hello, now: float) -> None:
        if not self.roster.is_current(hello):
            return  # a straggler from before a restart, or a replay
        refusal = None
        try:
            known = hello.model_copy(update={"tasks": [name for name in self.tasks if name in hello.tasks]})
            self._admission.enrol(node, known)
        except BadMessage as error:
            refusal = str(error)
            self.complaints.add(now, f"refused node {hello.name} ({node})", error)
        if (hello.greet or refusal) and self._admission.allows_request(node, hello, now):
            self._post.direct(node, m.Welcome(run=self.link.run, refusal=refusal))

    def _note_refusal(self, now: float, node: str, error: BadMessage) -> None:
        self.complaints.add(now, f"refused an answer from {short(node)}", error)

    def _call_roll(self, now: float) -> None:
        self.roster.call_roll(self._entropy(16))
        self._roll_call_at = now + self.roster.beat
        self._post.broadcast(self._post.topics.status(), self._status(now))

    def _status(self, now: float) -> m.Status:
        return m.Status(
            run=self.link.run,
            nonce=self.roster.nonce,
            beat=self.roster.beat,
            uptime=now - self._started[0],
            started_at_sequence=self._started[1],
            sequence=self.books.sequence,
            tasks={name: task.status for name, task in self.tasks.items()},
        )

    def _advance_task(self, task: Task, moment: Moment) -> float:
        """Take one step, and return when the next is due. A failure holds up this task alone."""
        if moment.now < task.retry_at:
            return task.retry_at
        try:
            wake_at = self._step_task(task, moment)
        except sqlite3.Error:
            raise
        except Exception as error:
            task.failure, task.retry_at = str(error) or type(error).__name__, moment.now + RETRY_SECONDS
            unexpected = not isinstance(error, MeritnetError)
            log.error(
                "%s: %s; trying again in %d s", task.name, task.failure, RETRY_SECONDS, exc_info=unexpected
            )
            return task.retry_at
        task.failure = None
        return wake_at

    def _step_task(self, task: Task, moment: Moment) -> float:
        now, pulse = moment.now, self.link.pulse
        effect = task.rounds.due(now, pulse.time, task.may_open(self.roster, moment.wall))
        if effect is Effect.OPEN:
            task.open(self.roster, self._admission.members, moment, pulse.estimate(now), self._entropy)
        elif effect is Effect.REMIND:
            task.rounds.reminded(now)
            self._post.broadcast(self._post.topics.status(), self._status(now))
        elif effect is Effect.CLOSE:
            task.close(moment, self.books.history(task.name))
        if closed := task.next_to_settle(moment.wall):
            settled = self.books.settle(closed.stored, closed.truth(task.plan), moment.wall)
            task.closed.remove(closed)
            task.counts.add_result(settled.result)
            self._publish(settled, now)
        may_open = task.may_open(self.roster, moment.wall)
        task.courier.deliver(task.plan, now)
        # A timeout for labels needs no wake of its own: the roll call comes round often enough.
        return now if closed else min(task.rounds.wake_at(may_open), task.courier.due_at)

    def _publish(self, settled: Settled, now: float) -> None:
        result = settled.result
        self._own_records.publish(result, settled.result_content, now)
        self._post.rest_of_result(result["sequence"], settled.result_content)
        self._own_records.publish(settled.weights, settled.weights_content, now)
        listening = self.roster.serving(result["task"])
        self._lines += (
            (result, line) for line in result["nodes"] if line["answer"] or line["id"] in listening
        )
        self.results.append(result)

    def _send_lines(self) -> None:
        """A few at a time and after the result, which would otherwise wait for thousands of signatures."""
        for _ in range(min(LINES_AT_ONCE, len(self._lines))):
            result, line = self._lines.popleft()
            self._post.direct(line["id"], line_message(result, line))
