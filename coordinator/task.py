"""One task at run time: it carries out the effects of its state machine on the ledger."""

import logging
from collections.abc import Callable, Set
from dataclasses import dataclass

import numpy as np

from meritnet.coordinator.answers import answer_limit
from meritnet.coordinator.commitment import Opening, Secret, rules_hash
from meritnet.coordinator.ledger.ledger import Ledger
from meritnet.coordinator.ledger.rounds import StoredRound, dump_keys
from meritnet.coordinator.plan import Plan
from meritnet.coordinator.post import Post
from meritnet.coordinator.roster import Roster
from meritnet.coordinator.rounds import OpenRound, Rounds, Terms
from meritnet.coordinator.scoring.marking import Truth
from meritnet.coordinator.scoring.rules import Rules
from meritnet.coordinator.supply import Supply
from meritnet.protocol import limits
from meritnet.protocol.encoding import digest, pack
from meritnet.protocol.errors import MeritnetError
from meritnet.protocol.messages import Announcement, Call, TaskStatus
from meritnet.protocol.text import counted
from meritnet.protocol.transfer import Upload

log = logging.getLogger("meritnet.coordinator")
Entropy = Callable[[int], bytes]


@dataclass(frozen=True)
class Moment:
    now: float  # monotonic, for schedules
    wall: float  # for the record only


@dataclass
class Broadcast:
    """What is on the air while a round is open."""

    stored: StoredRound
    rules: Rules
    opening: Opening
    rows: Upload
    shared_chunks: set[int]


class Task:
    def __init__(self, name: str, plan: Plan | None, ledger: Ledger, post: Post, moment: Moment) -> None:
        """Without a plan the task has left the configuration, and only finishes its rounds."""
        self.name = name
        self.plan = plan
        self.supply = Supply(plan, ledger) if plan else None
        self.rounds = Rounds()
        self.broadcast: Broadcast | None = None
        self.closed = [
            stored for stored in ledger.rounds.unsettled() if (stored.task, stored.state) == (name, "closed")
        ]
        self.stop_after: int | None = None  # a round's number
        self.retry_at = 0.0  # after a failure
        self.failure: str | None = None
        self._ledger = ledger
        self._post = post
        self._waiting_for: str | None = None
        self.kind: str = plan.rules.kind if plan else ledger.imprints()[name].kind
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
        """Why no further round will open, if none will."""
        if self.plan is None:
            return "it is no longer configured"
        if self.plan.config.max_rounds is not None and self.rounds.latest >= self.plan.config.max_rounds:
            return f"it has run its {counted(self.plan.config.max_rounds, 'round')}"
        if self.stop_after is not None and self.rounds.latest >= self.stop_after:
            return "it has run the rounds that were asked for"
        return self.supply.lack if self.supply else None

    def may_open(self, roster: Roster) -> bool:
        """Also says what the task is waiting for, whenever that changes."""
        if self.rounds.current is not None or self.closed:
            return False
        waiting_for = None
        if ended := self.ended:
            waiting_for = f"no more rounds: {ended}"
        elif self.plan and (live := len(roster.serving(self.name))) < (wanted := self.plan.config.min_nodes):
            waiting_for = f"waiting for {counted(wanted, 'node')}" + (
                f" ({live} so far)" if 0 < live < 10 else ""
            )
        if waiting_for and waiting_for != self._waiting_for:
            log.info("%s: %s", self.name, waiting_for)
        self._waiting_for = waiting_for
        return waiting_for is None

    def open(
        self, roster: Roster, members: Set[str], moment: Moment, link_time: float, entropy: Entropy
    ) -> None:
        plan, supply = self.plan, self.supply
        assert plan is not None and supply is not None
        supply.take_stock()
        if supply.lack:
            return
        config, dataset, number = plan.config, plan.dataset, self.rounds.latest + 1
        draw = supply.pool.draw(np.random.default_rng(int.from_bytes(entropy(32))))
        rows = Upload(
            f"rows/{self.name}/{number}", dataset.pack(draw.rows, config.share_ids), self._post.max_packet
        )
        if len(rows.content) > limits.MAX_ROWS_BYTES:
            raise MeritnetError(
                f"a round's rows are over {limits.MAX_ROWS_BYTES // limits.MB} MB; lower `rows`"
            )
        keys = dataset.keys[draw.rows]
        secret = Secret(entropy(32), keys, Truth(dataset.labels[draw.rows])).dump()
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
        terms = Terms(config.deadline, config.close_early, self.rounds.expect(served.keys(), awaited_members))
        with self._ledger.transaction():
            training = plan.training
            opening = Opening(
                deadline=terms.deadline,
                close_early=terms.close_early,
                expected=sorted(terms.expected),
                served=served,
                epsilon_spent=supply.epsilon_after(draw),
                meter_account=(
                    training and self._ledger.spends.table_account(training.source, training.header)
                )
                or None,
            )
            self._ledger.set_imprint(self.name, dataset.imprint)
            self._ledger.rounds.add(
                stored,
                plan.rules,
                {
                    "rows": rows.content,
                    "terms": opening.model_dump_json().encode(),
                    "keys": dump_keys(keys),
                    "secret": secret,
                },
            )
        supply.pool.mark(draw)
        supply.take_stock()
        self.rounds.opened(terms, moment.now, link_time, config.interval)
        self.broadcast = Broadcast(stored, plan.rules, opening, rows, set())
        self._post.broadcast(self._post.topics.task(self.name), self.call(link_time, shared=True))
        log.info(
            "%s round %d: %s sent to %s",
            self.name,
            number,
            counted(len(keys), "row"),
            counted(len(served), "node"),
        )

    def call(self, link_time: float, *, shared: bool = False) -> Call:
        assert self.broadcast is not None and self.rounds.current is not None
        stored, rows = self.broadcast.stored, self.broadcast.rows
        fits = len(rows.content) + len(stored.announcement) <= rows.stride
        remaining = min(self.rounds.current.closes_at - link_time, self.rounds.current.terms.deadline)
        return Call(
            announcement=stored.announcement,
            remaining=max(0.0, remaining),
            max_packet=self._post.max_packet,
            shared=shared,
            rows=rows.content if fits else None,
        )

    def close(self, moment: Moment) -> None:
        with self._ledger.transaction():
            self._ledger.rounds.close(self.name, self.rounds.latest, moment.wall)
            stored = self._ledger.rounds.get(self.name, self.rounds.latest)
        assert stored is not None
        self.rounds.closed()
        self.closed.append(stored)
        self.broadcast = None

    def _resume(self, latest: StoredRound, moment: Moment) -> None:
        store, rounds = self._ledger.rounds, self.rounds
        interval = self.plan.config.interval if self.plan else 0
        rounds.latest = latest.number
        rounds.opens_at = moment.now + min(interval, interval - (moment.wall - latest.opened_at))
        if latest.state != "open":
            rounds.answered_last = frozenset(store.answerers(self.name, latest.number))
            return
        opening = Opening.model_validate_json(store.part(self.name, latest.number, "terms"))
        answers = {
            node: digest(store.answer(self.name, latest.number, node) or b"")
            for node in store.answerers(self.name, latest.number)
        }
        rounds.current = OpenRound(
            latest.number,
            Terms(opening.deadline, opening.close_early, frozenset(opening.expected)),
            answers,
        )
        rows = Upload(
            f"rows/{self.name}/{latest.number}",
            store.part(self.name, latest.number, "rows"),
            self._post.max_packet,
        )
        self.broadcast = Broadcast(latest, store.rules(latest.announced.rules_hash), opening, rows, set())
        log.info(
            "%s round %d: carrying on, with %s so far",
            self.name,
            latest.number,
            counted(len(answers), "answer"),
        )
