"""One task at run time: it carries out the effects of its state machine on the ledger."""

import logging
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field

import numpy as np

from meritnet.coordinator.domain.rounds import Opening, Secret, rules_hash
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.domain.status import Counts
from meritnet.coordinator.ledger.ledger import Ledger
from meritnet.coordinator.ledger.rounds import StoredRound, dump_keys
from meritnet.coordinator.network.outbox import Post
from meritnet.coordinator.network.roster import Roster
from meritnet.coordinator.rounds.answers import answer_limit
from meritnet.coordinator.rounds.closing import ClosedRound, Courier, close_round
from meritnet.coordinator.rounds.schedule import OpenRound, Rounds, Terms
from meritnet.coordinator.scoring.samples import Trace
from meritnet.coordinator.tasks.resolved import Plan
from meritnet.coordinator.tasks.samplers import Supply, make_supply
from meritnet.protocol import limits
from meritnet.protocol.errors import MeritnetError
from meritnet.protocol.text import counted, listed
from meritnet.protocol.transport.chunks import Upload
from meritnet.protocol.wire.encoding import digest, pack
from meritnet.protocol.wire.messages import Announcement, Call, Line, TaskStatus

log = logging.getLogger("meritnet.coordinator")
NO_MORE = "no more rounds for now"
Entropy = Callable[[int], bytes]


@dataclass(frozen=True)
class Moment:
    now: float  # monotonic, for schedules
    wall: float  # for the record, and for waits that outlast a process


@dataclass
class Broadcast:
    """What is on the air while a round is open."""

    stored: StoredRound
    rules: Rules
    opening: Opening
    rows: Upload
    shared_chunks: set[int] = field(default_factory=set)


class Task:
    def __init__(self, name: str, plan: Plan | None, ledger: Ledger, post: Post, moment: Moment) -> None:
        """Without a plan the task has left the configuration, and only finishes its rounds."""
        self.name = name
        self.kind: str = plan.rules.kind if plan else ledger.imprints()[name].kind
        self.rounds = Rounds()
        self.broadcast: Broadcast | None = None
        unsettled = ledger.rounds.unsettled()
        self.closed = [
            ClosedRound(ledger, stored)
            for stored in unsettled
            if (stored.task, stored.state) == (name, "closed")
        ]
        self.courier = Courier(ledger)
        self.counts = Counts()
        self.stop_after: int | None = None  # a number of rounds, over all runs
        self.retry_at = 0.0  # after a failure
        self.failure: str | None = None
        self.plan: Plan | None = None
        self.supply: Supply | None = None
        self._ledger = ledger
        self._post = post
        self._lack: str | None = None
        self.waiting_for: str | None = None
        if plan is not None:
            self.adopt(plan)
        if waiting := [closed.stored.number for closed in self.closed if not closed.has_labels]:
            log.info("%s: still waiting for the labels of round %s", name, listed(waiting))
        if (latest := ledger.rounds.latest(name)) is not None:
            self._resume(latest, moment)

    @property
    def status(self) -> TaskStatus:
        is_open = self.rounds.current is not None
        return TaskStatus(
            kind=self.kind, round=self.rounds.latest, open=is_open, ended=None if is_open else self.ended
        )

    @property
    def ended(self) -> str | None:
        """Why no further round will open, if none will until something changes."""
        if self.plan is None:
            return "it is no longer configured"
        if self.plan.config.max_rounds is not None and self.rounds.latest >= self.plan.config.max_rounds:
            return f"it has run its {counted(self.plan.config.max_rounds, 'round')}"
        if len(self.closed) >= limits.MAX_WAITING_ROUNDS:
            return f"{len(self.closed):,} rounds are waiting for their labels"
        asked = self.stop_after is not None and self.rounds.latest >= self.stop_after
        return self._lack or ("it has run the rounds that were asked for" if asked else None)

    def is_finished(self, wall: float) -> bool:
        if self.rounds.current is not None or self.next_to_settle(wall):
            return False
        settled_enough = (
            self.stop_after is not None and self.rounds.latest - len(self.closed) >= self.stop_after
        )
        return settled_enough or self.plan is None or bool(self.ended and not self.closed)

    def adopt(self, plan: Plan) -> None:
        self.supply = make_supply(plan, self._ledger)
        self.plan, self._lack = plan, self.supply.lack()
        for closed in self.closed:
            closed.look_for_labels(plan)

    def next_to_settle(self, wall: float) -> ClosedRound | None:
        return next((closed for closed in self.closed if closed.is_ready(wall)), None)

    def may_open(self, roster: Roster, wall: float) -> bool:
        """Also says what the task is waiting for, whenever that changes."""
        if self.rounds.current is not None or self.next_to_settle(wall):
            return False
        waiting_for = None
        if self.ended and self.waiting_for != f"{NO_MORE}: {self.ended}":
            self._release_held_work()
        if ended := self.ended:
            waiting_for = f"{NO_MORE}: {ended}"
        elif self.plan and (live := len(roster.serving(self.name))) < (wanted := self.plan.config.min_nodes):
            waiting_for = f"waiting for {counted(wanted, 'node')}" + (
                f" ({live} so far)" if 0 < live < 10 else ""
            )
        if waiting_for and waiting_for != self.waiting_for:
            log.info("%s: %s", self.name, waiting_for)
        self.waiting_for = waiting_for
        return waiting_for is None

    def open(
        self, roster: Roster, members: Set[str], moment: Moment, link_time: float, entropy: Entropy
    ) -> None:
        plan, supply = self.plan, self.supply
        assert plan is not None and supply is not None
        if lack := supply.lack():
            self._lack = lack
            return
        config, dataset, number = plan.config, plan.dataset, self.rounds.latest + 1
        draw = supply.draw(np.random.default_rng(int.from_bytes(entropy(32))))
        rows = Upload(
            f"rows/{self.name}/{number}", dataset.pack(draw.rows, config.share_ids), self._post.max_packet
        )
        if len(rows.content) > limits.MAX_ROWS_BYTES:
            raise MeritnetError(
                f"a round's rows are over {limits.MAX_ROWS_BYTES // limits.MB} MB; lower `rows`"
            )
        truth = plan.truth(draw.rows)
        secret = Secret(entropy(32), truth).dump()
        announcement = Announcement(
            network=self._post.network,
            coordinator=self._post.identity.id,
            task=self.name,
            round=number,
            kind=plan.rules.kind,
            rows=len(draw.rows),
            rows_hash=rows.hash,
            rules_hash=rules_hash(plan.rules),
            commitment=digest(secret),
            max_answer=answer_limit(plan.rules, len(draw.rows)),
        )
        stored = StoredRound(
            self.name, number, "open", moment.wall, None, draw.lap, draw.reused, pack(announcement.fields())
        )
        served = roster.serving(self.name)
        awaited_members = {member for member in members if not roster.busy_elsewhere(member, self.name)}
        work, training = plan.work(draw.rows), plan.training
        with self._ledger.transaction():
            opening = Opening(
                deadline=config.deadline,
                close_early=config.close_early,
                expected=sorted(self.rounds.expect(served.keys(), awaited_members)),
                served=served,
                epsilon_spent=supply.epsilon_after(draw),
                meter_account=self._ledger.spends.table_account(training.source, training.header)
                if training
                else None,
                ids=dataset.names(draw.rows) if work or config.labels_file else [],
                work=work,
                asks_again=config.mixes_work,
                delivers=config.consensus_file is not None,
                awaits_labels=config.labels_file is not None,
                labels_timeout=config.labels_timeout,
            )
            self._ledger.set_imprint(self.name, dataset.imprint)
            terms = opening.model_dump_json().encode()
            self._ledger.rounds.add(
                stored,
                plan.rules,
                {"rows": rows.content, "terms": terms, "keys": dump_keys(truth.row_keys), "secret": secret},
            )
            if supply.likeness is not None:
                self._ledger.rounds.put_part(
                    self.name, number, "likeness", dump_keys(supply.likeness[draw.rows])
                )
        supply.pool.mark(draw)
        self.rounds.opened(_terms(opening), moment.now, link_time, config.interval)
        self.broadcast = Broadcast(stored, plan.rules, opening, rows)
        self._post.broadcast(self._post.topics.task(self.name), self.call(link_time, shared=True))
        log.info(
            "%s round %d: %s sent to %s",
            self.name,
            number,
            counted(len(draw.rows), "row"),
            counted(len(served), "node"),
        )

    def call(self, link_time: float, *, shared: bool = False) -> Call:
        assert self.broadcast is not None and self.rounds.current is not None
        stored, rows = self.broadcast.stored, self.broadcast.rows
        fits = len(rows.content) + len(stored.announcement) <= rows.stride
        return Call(
            announcement=stored.announcement,
            remaining=self.rounds.current.remaining(link_time),
            max_packet=self._post.max_packet,
            shared=shared,
            close_early=self.rounds.current.terms.close_early,
            rows=rows.content if fits else None,
        )

    def close(self, moment: Moment, history: Sequence[Trace]) -> None:
        broadcast = self.broadcast
        assert broadcast is not None
        finished = close_round(
            self._ledger, broadcast.stored, broadcast.rules, broadcast.opening, history, moment.wall
        )
        stored = self._ledger.rounds.get(self.name, self.rounds.latest)
        assert stored is not None
        self.rounds.closed()
        self.counts.add_duration(max(0.0, moment.wall - stored.opened_at))
        self.broadcast, self.courier.due_at = None, 0
        self.closed.append(closed := ClosedRound(self._ledger, stored))
        if self.supply:
            self.supply.finish_work(finished)
            self._lack = self.supply.lack()
        closed.look_for_labels(self.plan)
        if not closed.has_labels:
            log.info("%s round %d: closed, and waiting for its labels", self.name, stored.number)
            for node in self.rounds.answered_last:
                self._post.direct(node, Line(task=self.name, round=stored.number, waiting=True))

    def _release_held_work(self) -> None:
        """Rows that reached no agreement get their latest answer once they cannot be asked again."""
        plan, work = self.plan, self._ledger.work
        if plan is None or self.supply is None or not plan.config.mixes_work:
            return
        if self._lack or self.rounds.latest >= (plan.config.max_rounds or float("inf")):
            held = work.keys(self.name, finished=False)
            with self._ledger.transaction():
                work.release_held(self.name, plan.config.consensus_file is not None)
            self.supply.finish_work(held)
            self._lack, self.courier.due_at = self.supply.lack(), 0

    def _resume(self, latest: StoredRound, moment: Moment) -> None:
        store, rounds, number = self._ledger.rounds, self.rounds, latest.number
        interval = self.plan.config.interval if self.plan else 0
        rounds.latest = number
        rounds.opens_at = moment.now + min(interval, interval - (moment.wall - latest.opened_at))
        if latest.state != "open":
            rounds.answered_last = frozenset(store.answerers(self.name, number))
            return
        opening = Opening.model_validate_json(store.part(self.name, number, "terms"))
        answers = {
            node: digest(store.answer(self.name, number, node) or b"")
            for node in store.answerers(self.name, number)
        }
        rounds.current = OpenRound(number, _terms(opening), answers)
        rows = Upload(
            f"rows/{self.name}/{number}", store.part(self.name, number, "rows"), self._post.max_packet
        )
        self.broadcast = Broadcast(latest, store.rules(latest.announced.rules_hash), opening, rows)
        log.info(
            "%s round %d: carrying on, with %s so far", self.name, number, counted(len(answers), "answer")
        )


def _terms(opening: Opening) -> Terms:
    return Terms(opening.deadline, opening.close_early, frozenset(opening.expected))
