"""Opening a round: drawing its rows, committing to its rules and labels, and storing it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.keys import dump_keys
from meritnet.coordinator.domain.labels import CommittedLabels
from meritnet.coordinator.domain.rounds import RoundSettings, StoredRound
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.ledger import Ledger, Part
from meritnet.coordinator.network.admission import Admission
from meritnet.coordinator.network.outbox import Outbox
from meritnet.coordinator.privacy.meter import open_table_account
from meritnet.coordinator.rounds.answers import answers_at_once
from meritnet.coordinator.rounds.early_scoring import EarlyScoring
from meritnet.coordinator.rounds.schedule import OpenRound, Schedule
from meritnet.coordinator.rounds.stragglers import Stragglers
from meritnet.coordinator.tasks.pool import Draw
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.coordinator.tasks.samplers import RowSampler
from meritnet.protocol import limits
from meritnet.protocol.crypto.row_cipher import KEY_BYTES, encrypt_rows
from meritnet.protocol.errors import MeritnetError
from meritnet.protocol.transport.chunks import Upload
from meritnet.protocol.wire.encoding import digest, pack
from meritnet.protocol.wire.messages import Announcement

Entropy = Callable[[int], bytes]  # this many random bytes
ANSWER_OVERHEAD_BYTES = 8 * limits.KB
CONFIDENCE_BYTES = 8  # for each row


@dataclass(frozen=True)
class RoundOpener:
    ledger: Ledger
    outbox: Outbox
    admission: Admission
    entropy: Entropy

    def open(
        self, sampler: RowSampler, rules: Rules, schedule: Schedule, stragglers: Stragglers, wall: float
    ) -> OpenRound:
        """The round is in the ledger when this returns, and its rows count as used."""
        task, number = sampler.task, schedule.latest + 1
        draw = sampler.draw(np.random.default_rng(int.from_bytes(self.entropy(32))))
        # A label that is committed to cannot be revised.
        truth = task.dataset.truth(draw.rows) if task.config.settle_after else task.truth(draw.rows)
        kind = task.dataset.kind
        content = task.dataset.pack(draw.rows, task.config.share_ids)
        key = self.entropy(KEY_BYTES) if self.admission.members else None
        rows = self._upload(task.name, number, encrypt_rows(key, content) if key else content)
        if len(rows.content) > limits.MAX_ROWS_BYTES:
            most = limits.MAX_ROWS_BYTES // limits.MB
            raise MeritnetError(f"a round's rows are over {most} MB; lower `rows`")
        labels = CommittedLabels(self.entropy(32), truth).dump()
        announcement = Announcement(
            network=self.outbox.network,
            coordinator=self.outbox.identity.id,
            task=task.name,
            round=number,
            kind=kind.name,
            rows=len(truth.labels),
            rows_hash=rows.hash,
            key_hash=digest(key) if key else None,
            rules_hash=rules.digest(),
            commitment=digest(labels),
            max_answer=min(
                limits.MAX_ANSWER_BYTES,
                ANSWER_OVERHEAD_BYTES + len(truth.labels) * (kind.answers.max_bytes + CONFIDENCE_BYTES),
            ),
            answer_shape=list(kind.form.shape) or None,
        )
        stored = StoredRound(
            task.name, number, "open", wall, None, draw.shuffles, draw.reused, pack(announcement.fields())
        )
        parts = {
            Part.ROWS: rows.content,
            Part.KEYS: dump_keys(task.dataset.keys[draw.rows]),
            Part.COMMITTED_LABELS: labels,
        }
        if key:
            parts[Part.ROWS_KEY] = key
        if task.loss:
            parts[Part.LOSS] = task.loss.dump()
        if sampler.feature_keys is not None:
            parts[Part.FEATURE_KEYS] = dump_keys(sampler.feature_keys[draw.rows])
        with self.ledger.transaction():
            account = open_table_account(self.ledger, task.training) if task.training else None
            expected = self._expected(stored, schedule, stragglers)
            settings = self._settings(sampler, draw, expected, account, wall)
            if number == 1:
                self.ledger.change_formats(task.name, {}, task.formats)
            self.ledger.set_fingerprint(task.name, task.dataset.fingerprint)
            self.ledger.rounds.add(stored, rules)
            self.ledger.rounds.put_parts(stored, parts | {Part.SETTINGS: settings.dump()})
        sampler.pool.mark(draw)
        return OpenRound(stored, rules, settings, rows, key, EarlyScoring(rules, truth))

    def resume(self, stored: StoredRound) -> OpenRound:
        """A round that was open when the coordinator stopped."""
        store, task, number = self.ledger.rounds, stored.task, stored.number
        answers = {
            node: digest(signed) for node, signed, _ in store.answers(task, number, answers_at_once(stored))
        }
        rows = self._upload(task, number, store.part(task, number, Part.ROWS))
        key, rules = store.find_part(task, number, Part.ROWS_KEY), store.rules(stored)
        scoring = EarlyScoring(rules, store.committed_truth(stored))
        return OpenRound(
            stored, rules, store.settings(stored), rows, key, scoring, answers, store.revisions(task, number)
        )

    def _upload(self, task: str, number: int, content: bytes) -> Upload:
        return Upload(f"rows/{task}/{number}", content, self.outbox.max_packet)

    def _expected(self, stored: StoredRound, schedule: Schedule, stragglers: Stragglers) -> list[str]:
        roster = self.admission.roster
        live = roster.serving(stored.task)
        nodes = {*live, *filter(self.admission.admits, schedule.answered_last)}
        members = self.admission.members
        nodes |= {node for node in members if not roster.serves_only_other_tasks(node, stored.task)}
        return sorted(
            node for node in nodes if stragglers.worth_waiting_for(node, stored.number, node in live)
        )

    def _row_names(self, task: ResolvedTask, rows: NDArray[np.intp], work: list[int]) -> list[str]:
        names = task.dataset.names(rows) if work or task.config.labels_file else []
        if work and task.dataset.ids is None:  # another row may have had the same number in earlier data
            numbers, keys = task.dataset.numbers(rows[work]), task.dataset.keys[rows[work]]
            turns = self.ledger.work.take_numbers(task.name, numbers, keys)
            for place, turn in zip(work, turns, strict=True):
                names[place] += f"#{turn}" if turn > 1 else ""
        return names

    def _settings(
        self, sampler: RowSampler, draw: Draw, expected: list[str], account: str | None, wall: float
    ) -> RoundSettings:
        task, config, roster = sampler.task, sampler.task.config, self.admission.roster
        live, work = roster.serving(task.name), task.work(draw.rows)
        closes_at = config.closes_at.timestamp() if config.closes_at else None
        moments = task.dataset.moments and task.dataset.moments.take(draw.rows)
        return RoundSettings(
            deadline=closes_at - wall if closes_at and config.runs_to_closing else config.deadline,
            closes_at=closes_at,
            close_early=config.close_early,
            expected=expected,
            live_nodes=live,
            epsilon_spent=sampler.epsilon_after(draw),
            meter_account=account,
            ids=self._row_names(task, draw.rows, work),
            work=work,
            asks_again=config.mixes_work,
            writes_consensus=config.consensus_file is not None,
            awaits_labels=config.labels_file is not None,
            labels_timeout=config.labels_timeout,
            settle_after=config.settle_after,
            forecasts=bool(config.time and (config.known_at or config.labels_file)),
            moment=float(moments.asked[0]) if moments else None,
            known_at=moments.known.tolist() if moments else [],
        )
