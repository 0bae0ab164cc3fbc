"""The real coordinator, ledger, nodes and subscriber on a simulated broker and clock."""

import heapq
import itertools
import logging
import os
import random
import zipfile
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import lru_cache

import numpy as np
from paho.mqtt.client import topic_matches_sub

from meritnet.coordinator.audit.auditor import Auditor
from meritnet.coordinator.audit.bundle import Bundle
from meritnet.coordinator.audit.export import write_bundle
from meritnet.coordinator.config.schema import Config
from meritnet.coordinator.domain.rounds import Moment
from meritnet.coordinator.ledger import StorageError
from meritnet.coordinator.runtime.core import CoordinatorCore, subscriptions
from meritnet.coordinator.runtime.setup import load_setup, prepare_change
from meritnet.coordinator.runtime.state import open_state, take_lead
from meritnet.coordinator.runtime.status import take_snapshot
from meritnet.coordinator.tasks.samplers import make_sampler
from meritnet.node.models.predictions import Predictions, join_parts, read_predictions
from meritnet.node.session import Session
from meritnet.protocol.clients.feedback import labelled_rows
from meritnet.protocol.clients.follower import Follower
from meritnet.protocol.clients.requester import Requester
from meritnet.protocol.clients.row_answers import of_request
from meritnet.protocol.clients.trust import Trust
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.transport.broker import DEFAULT_URL, Broker
from meritnet.protocol.transport.packets import Link, Packet
from meritnet.protocol.transport.topics import Topics, section
from meritnet.protocol.wire.envelope import Envelope, wrap
from meritnet.protocol.wire.messages import Failure
from tests.support.data import TASK, write_task
from tests.support.processes import wait_for

LATENCY = 0.005
EPOCH = 1_800_000_000


def message_of(packet):
    return (
        Envelope.read(packet.payload).reopen("default", 10**6)
        if section(packet.topic) in ("up", "down")
        else None
    )


@lru_cache(maxsize=4096)
def matches(filters, topic):
    return any(topic_matches_sub(pattern, topic) for pattern in filters)


@contextmanager
def claim_state(config):
    with open_state(config) as (identity, ledger):
        # PostgreSQL frees a lock a moment after its connection has closed.
        wait_for(lambda: take_lead(config, identity, ledger))
        yield identity, ledger


def fail_to_store(*_):
    raise StorageError("the disk is full")


class Party:
    def __init__(self, network, filters):
        self.network = network
        self.filters = filters
        self.online = False
        self.wake_at = float("inf")

    def hears(self, topic):
        return self.online and matches(tuple(self.filters), topic)

    def connect(self):
        self.online = True
        self.turn([Link.UP])
        for packet in self.network.retained.values():
            if self.hears(packet.topic):
                self.network.deliver(self, packet, LATENCY)

    def disconnect(self):
        self.online = False
        self.turn([Link.DOWN])


class NodeParty(Party):
    def __init__(self, network, name, model, delay, identity, capacity=1, **options):
        log = logging.getLogger(f"meritnet.node.{name}")
        jitter = random.Random(network.random.random())
        self.session = Session(
            identity, "default", Trust(), log, name=name, jitter=jitter, capacity=capacity, **options
        )
        super().__init__(network, self.session.subscriptions())
        self.id, self.identity, self.model, self.delay = identity.id, identity, model, delay
        self.clock_offset = network.random.uniform(0, 1e6)
        self.batches = []  # of rounds
        self.jobs = []  # the batches of jobs

    def turn(self, events):
        packets = self.session.step(events, self.network.now + self.clock_offset)
        self.wake_at = self.session.wake_at - self.clock_offset + 1e-6
        self.network.publish(packets if self.online else [])
        while self.session.ready:
            entry = self.session.ready.pop()
            self.batches.append(batch := entry.decode(entry.rows))
            self.network.later(self.delay, lambda entry=entry, batch=batch: self._predict(entry, batch))
        while self.session.jobs.ready:
            held = self.session.jobs.ready.popleft()
            self.jobs.append(batch := held.decode())
            self.network.later(self.delay, lambda held=held, batch=batch: self._serve(held, batch))

    def _serve(self, held, batch):
        def predict(rows):
            part = batch._part(slice(rows.start, rows.stop))
            return read_predictions(self.model(part), len(rows), batch._form, held.job.answer_shape)

        try:
            outcome = predict(range(len(batch)))
        except ZeroDivisionError:
            parts = []
            for row in range(len(batch)):
                with suppress(ZeroDivisionError):
                    parts.append((range(row, row + 1), predict(range(row, row + 1))))
            gaps = Predictions(np.full((len(batch), *held.job.answer_shape), np.nan))
            outcome = join_parts(parts, len(batch), batch._form) if parts else gaps
        self.session.jobs.finish(held, outcome, self.network.now + self.clock_offset)
        self.turn([])

    def _predict(self, entry, batch):
        try:
            outcome = read_predictions(self.model(batch), len(batch), batch._form, entry.answer_shape)
        except ZeroDivisionError:
            outcome = Failure(status="error", reason="the model raised ZeroDivisionError")
        self.session.submit(entry, outcome)
        self.turn([])


class SubscriberParty(Party):
    def __init__(self, network, start, resume):
        self.follower = Follower("default", Trust(), network.now, start, resume)
        super().__init__(network, self.follower.subscriptions())
        self.results = []

    def turn(self, events):
        self.network.publish(self.follower.step(events, self.network.now))
        self.results += iter(self.follower.pop, None)
        self.wake_at = self.follower.wake_at


class CustomerParty(Party):
    def __init__(self, network, identity, task):
        self.requester = Requester(identity, "default", Trust(), task, network.random.randbytes)
        super().__init__(network, self.requester.subscriptions())
        self.id, self.identity = identity.id, identity

    def turn(self, events):
        packets = self.requester.step(events, self.network.now)
        self.wake_at = self.requester.wake_at + 1e-6
        self.network.publish(packets if self.online else [])

    def send(self, salt=None, more_rows=0, wait=500, **columns):
        """Just as they are, with none of a client's own checks."""
        self.network.run_until(lambda: self.requester.offer)
        columns = {name: np.asarray(values) for name, values in columns.items()}
        request = self.requester.add(columns, self.network.now, wait, salt=salt, more_rows=more_rows)
        self.turn([])
        return request

    def report_undelivered(self, request):
        """`requester.undelivered` is empty again once the coordinator has noted it."""
        self.requester.report_undelivered(request)
        self.turn([])

    def ask(self, **options):
        request = self.send(**options)
        self.network.run_until_done(request)
        return request

    def answer_ids(self, request):
        return of_request(request.id, request.answer).answer_ids

    def send_feedback(self, answer_ids, labels):
        """One message, which has a `reply` once the network has run."""
        self.network.run_until(lambda: self.requester.offer)
        rows = labelled_rows({"answer_id": answer_ids, "label": labels}, self.requester.offer)
        part = self.requester.add_feedback(rows)
        self.turn([])
        return part

    def feedback(self, answer_ids, labels):
        """The coordinator's reply."""
        part = self.send_feedback(answer_ids, labels)
        self.network.run_until(lambda: part.reply)
        return part.reply


class CoordinatorParty(Party):
    @property
    def core(self):
        return self.network.coordinator

    def guard(self, work):
        """Whatever the coordinator's process does goes through here, so that a subclass can let it crash."""
        work()

    def turn(self, events):
        if self.core:
            self.guard(lambda: self.step(events))
        self.wake_at = self.core.wake_at if self.core else float("inf")

    def step(self, events):
        network, core = self.network, self.core
        network.publish(core.receive(events, network.moment))
        network.publish(core.advance(network.moment))
        network.results += [result.to_record() for result in core.results]
        core.results.clear()
        for job in core.jobs.take():
            self._start_job(core, job)

    def _start_job(self, core, job):
        """It runs at one moment, and is handed back at a later one. It is lost with its core."""

        def run():
            if self.core is core:
                self.guard(lambda: job.run(lambda call: call()))
                self.network.later(self.network.job_delay(job), hand_back)

        def hand_back():
            if self.core is core:
                job.is_done = True
                self.turn([])

        self.network.later(self.network.job_delay(job), run)


class Network:
    def __init__(self, folder, tasks, seed=0, settings=None):
        self.folder = folder
        self.random = random.Random(seed)
        self.now = 0.0
        self.wall_offset = 0.0
        self.results = []
        self.sent = []  # every packet, including those that were then lost
        self.retained = {}
        self.delays = lambda packet: [LATENCY]  # one for each copy that is delivered
        self.job_delay = lambda job: 0  # before it runs, and again before it is handed back
        self.parties = []
        self.coordinator = None
        self._agenda = []
        self._order = itertools.count()
        self._stack = ExitStack()
        if not (folder / "data.csv").exists():
            write_task(folder / "data.csv")
        self.configure(tasks, settings or {})

    def __enter__(self):
        self.identity, self.ledger = self.open_state()
        self.topics = Topics("default", self.identity.id)
        self.seat = self.make_seat(subscriptions("default", self.identity.id))
        self.parties.append(self.seat)
        try:
            self.start()
        except BaseException:
            self._stack.close()
            raise
        return self

    def __exit__(self, *_):
        self._stack.close()

    def open_state(self):
        return self._stack.enter_context(claim_state(self.config))

    def make_seat(self, filters):
        return CoordinatorParty(self, filters)

    @property
    def moment(self):
        return Moment(self.now, EPOCH + self.now + self.wall_offset)

    def configure(self, tasks, settings=None):
        tasks = [{key: value for key, value in (TASK | task).items() if value is not None} for task in tasks]
        ledger = {"ledger": url} if (url := os.environ.get("MERITNET_LEDGER")) else {}
        self.config = Config.model_validate(
            {"task": tasks, **ledger, **(settings or {})}, context={"folder": self.folder}
        )

    def start(self, setup=None):
        self.setup = setup or load_setup(self.config, self.ledger)
        self.coordinator = CoordinatorCore(
            self.setup, self.identity, self.ledger, self.moment, entropy=self.random.randbytes
        )
        self.seat.connect()

    def stop(self):
        self.coordinator, self.seat.online, self.seat.wake_at = None, False, float("inf")

    def restart(self, *tasks, **settings):
        self.stop()
        if tasks:
            self.configure(tasks, settings)
        self.start()

    def refresh(self):
        """Take up changed files, as the daemon does."""
        for loader in self.setup.loaders.values():
            if task := loader.refresh():
                samplers = prepare_change(self.coordinator.setup, task, self.ledger)
                self.coordinator.configure(
                    self.coordinator.setup.with_samplers(samplers), samplers, self.moment, {}
                )
        self.setup, self.seat.wake_at = self.coordinator.setup, self.now

    def reload(self, *tasks, **settings):
        self.configure(tasks, settings)
        self.setup = load_setup(self.config, self.ledger, self.coordinator.setup)
        samplers = [make_sampler(task, self.ledger) for task in self.setup.tasks.values()]
        self.coordinator.configure(self.setup, samplers, self.moment, {})
        self.seat.wake_at = self.now

    def snapshot(self):
        return take_snapshot(
            self.coordinator, self.identity.id, "default", self.moment, Broker.parse(DEFAULT_URL), None
        )

    def audit(self):
        """Raises if any result so far differs from what an auditor computes."""
        heads = {n: self.ledger.results.head(n) for n in range(1, self.ledger.results.latest() + 1)}
        with zipfile.ZipFile(path := self.folder / "audited.zip", "w") as archive:
            write_bundle(archive, self.ledger, heads)
        with closing(Bundle(path)) as bundle:
            Auditor(bundle, (), [task.loss for task in self.setup.tasks.values() if task.loss]).run()

    def node(self, name, model, delay=0.0, identity=None, **options):
        identity = identity or Identity(self.random.randbytes(32))
        return self._join(NodeParty(self, name, model, delay, identity, **options))

    def customer(self, identity=None, task="t"):
        return self._join(CustomerParty(self, identity or Identity(self.random.randbytes(32)), task))

    def subscriber(self, start=1, resume=None):
        return self._join(SubscriberParty(self, start, resume or {}))

    def _join(self, party):
        self.parties.append(party)
        party.connect()
        return party

    def remove(self, party):
        party.online = False
        self.parties.remove(party)

    def later(self, delay, action):
        heapq.heappush(self._agenda, (self.now + delay, next(self._order), action))

    def deliver(self, party, packet, delay):
        self.later(delay, lambda: party.online and party.turn([packet]))

    def publish(self, packets):
        for packet in packets:
            self.sent.append(packet)
            if packet.retain:
                self.retained[packet.topic] = packet
            for party in self.parties:
                for delay in self.delays(packet) if party.hears(packet.topic) else ():
                    self.deliver(party, packet, delay)

    def send_up(self, identity, message, network="default", coordinator=None):
        payload = wrap(identity, network, coordinator or self.identity.id, message)
        self.publish([Packet(self.topics.up("node"), payload)])

    def messages(self, kind, to=None):
        signed = [message_of(packet) for packet in self.sent if self._readable(packet)]
        return [s.message for s in signed if isinstance(s.message, kind) and to in (None, s.to)]

    @staticmethod
    def _readable(packet):
        try:
            return message_of(packet) is not None
        except BadMessage:
            return False

    def run_until(self, condition, limit=600):
        give_up_at = self.now + limit
        while not condition():
            waker = min(self.parties, key=lambda party: party.wake_at)
            next_at = self._agenda[0][0] if self._agenda else float("inf")
            self.now = max(self.now, min(next_at, waker.wake_at))
            assert self.now < give_up_at, "the network did not get there in time"
            if next_at <= max(waker.wake_at, self.now):
                heapq.heappop(self._agenda)[2]()
            else:
                waker.turn([])

    def run_for(self, seconds):
        passed = []
        self.later(seconds, lambda: passed.append(True))
        self.run_until(lambda: passed, seconds + 1)

    def run_to_end(self):
        self.run_until(lambda: self.coordinator and self.coordinator.finished)

    def run_until_done(self, *requests):
        self.run_until(lambda: all(request.is_done for request in requests))

    def run_rounds(self, count):
        """The results of the next `count` rounds."""
        start = len(self.results)
        self.run_until(lambda: len(self.results) >= start + count, limit=600 + 20 * count)
        return self.results[start : start + count]

    def open_round(self, task="t"):
        self.run_until(lambda: self.coordinator.tasks[task].schedule.current)
        return self.coordinator.tasks[task].schedule.current
