"""Checking a bundle: every signature, commitment and link, and then every number through `settle`."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial

import numpy as np

from meritnet.coordinator.audit.bundle import Bundle
from meritnet.coordinator.audit.comparison import check_payouts
from meritnet.coordinator.audit.fees import check_fees
from meritnet.coordinator.audit.rescoring import rescore
from meritnet.coordinator.domain.keys import Keys, load_keys
from meritnet.coordinator.domain.labels import CommittedLabels, Truth, load_labels
from meritnet.coordinator.domain.privacy import Release, Spend
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.ledger import Part
from meritnet.coordinator.rounds.answers import as_submission, check_answer, why_unusable
from meritnet.coordinator.rounds.history import History
from meritnet.coordinator.scoring.earlier_pool.checks import Checks, PoolChange
from meritnet.coordinator.scoring.earlier_pool.pooling import PooledSettlement, settle_pooled
from meritnet.coordinator.scoring.evaluation import LazySubmissions, Submission, Submissions
from meritnet.coordinator.scoring.judging import Context
from meritnet.coordinator.scoring.pay.chance import remembered
from meritnet.coordinator.scoring.pay.standings import Standings
from meritnet.coordinator.scoring.private import noise_model
from meritnet.coordinator.scoring.samples import AnswerSample, latest
from meritnet.coordinator.scoring.scorer import LossError
from meritnet.coordinator.scoring.settlement import settle
from meritnet.coordinator.scoring.stacking import Stacking
from meritnet.coordinator.tasks.loss import LossFunction
from meritnet.protocol import limits
from meritnet.protocol.errors import BadMessage, MeritnetError
from meritnet.protocol.records.result import NodeResult, Result
from meritnet.protocol.records.signing import parse_record, verify_record
from meritnet.protocol.text import printable, short
from meritnet.protocol.wire.encoding import digest, unpack
from meritnet.protocol.wire.envelope import Signed
from meritnet.protocol.wire.messages import Announcement, Answer, Receipt

IMPOSSIBLE_NOISE = 10  # deviations
ROUND_FIELDS = ("network", "coordinator", "task", "round")
Round = tuple[str, int]


class AuditFailure(MeritnetError):
    pass


@dataclass
class TaskRecord:
    standings: Standings = field(default_factory=Standings)
    judged: Result | None = None  # which they come from
    history: History = field(default_factory=History)
    scored: list[tuple[Keys, float]] = field(default_factory=list)
    last_round: int | None = None  # unknown until a result of the task is seen, unless the bundle starts at 1
    declared: dict[str, Spend] = field(default_factory=dict)
    pool: Sequence[Checks] = ()  # under version 2 of the rules

    def take(self, judged: Result) -> None:
        self.standings, self.judged = Standings.after(judged), judged


class Auditor:
    def __init__(
        self, bundle: Bundle, receipts: Iterable[Signed] = (), losses: Iterable[LossFunction] = ()
    ) -> None:
        self._losses = {loss.hash: loss for loss in losses}
        self._bundle = bundle
        self._manifest = bundle.manifest
        self._tasks: dict[str, TaskRecord] = defaultdict(TaskRecord)
        self._previous: str | None = None
        self._settled: set[Round] = set()
        self._receipts: dict[Round, list[tuple[str, Receipt]]] = defaultdict(list)
        # What could not be checked, and in how many results. It is 0 for what is not counted by results.
        self.unchecked: Counter[str] = Counter()
        self.answers = self.receipts = self.other_receipts = 0
        for signed in receipts:
            is_ours = signed.sender == self._manifest.coordinator
            if is_ours and isinstance(signed.message, Receipt) and signed.to:
                self._receipts[signed.message.task, signed.message.round].append((signed.to, signed.message))
            self.other_receipts += 1

    def run(self) -> None:
        """Raises AuditFailure at the first thing that is wrong."""
        place = "before its first result"
        try:
            self._read_start()
            if self._manifest.end < self._manifest.start:
                raise BadMessage("it holds no result")
            for sequence in range(self._manifest.start, self._manifest.end + 1):
                place = f"result {sequence}"
                result = self._verified(f"{sequence}/result.json")
                place += f" ({result.task} {'fees' if result.fees else f'round {result.round}'})"
                self._check_result(sequence, result)
        except (BadMessage, LossError) as error:
            raise AuditFailure(printable(f"the audit fails at {place}: {error}", 600)) from None
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, AssertionError) as error:
            problem = f"it is malformed ({error!r})"
            raise AuditFailure(printable(f"the audit fails at {place}: {problem}")) from None
        self.other_receipts -= self.receipts

    def _verified(self, name: str) -> Result:
        record = parse_record(self._bundle.read(name))
        verify_record(record, self._manifest.network)
        if record["coordinator"] != self._manifest.coordinator or record.get("truncated"):
            raise BadMessage("it is not a whole result of this coordinator")
        return Result.parse(record)

    def _read_start(self) -> None:
        start = self._manifest.start
        earlier = map(self._verified, self._bundle.names_in("before"))
        for result in sorted(earlier, key=lambda result: result.sequence or 0):
            if (result.sequence or 0) >= start:
                raise BadMessage("its standings are not from before it")
            if result.void is None and not result.fees:
                self._tasks[result.task].take(result)
            self._previous = result.hash
        if start > 1:
            standings = f"the standings before result {start}"
            self.unchecked[f"{standings}, which are taken as the coordinator signed them"] += 0

    def _load_past(self, task: str, state: TaskRecord) -> None:
        def numbered(part: Part) -> Iterator[bytes]:
            contents = (self._bundle.find(f"before/{task}/{part}-{age}") for age in itertools.count())
            return iter(partial(next, contents), None)

        samples = list(map(AnswerSample.load, numbered(Part.SAMPLE)))
        state.history = History(samples)
        if self._manifest.lacks_earlier_answers:
            if stacking := self._bundle.find(f"before/{task}/{Part.STACKING}"):
                state.history = replace(state.history, stacking=Stacking.load(stacking))
                self.unchecked["the sums over earlier rounds, from which contribution goes on"] += 0
            if pool := self._bundle.find(f"before/{task}/{Part.POOL_CHANGE}"):
                state.pool = PoolChange.load(pool).adds
                self.unchecked["the answers to checks that were already in the pool"] += 0
        smoothings = self._manifest.smoothings.get(task, ())
        state.scored = list(zip(map(load_keys, numbered(Part.SCORED_KEYS)), smoothings, strict=True))
        if samples:
            self.unchecked["the earlier rounds' samples, by which duplicates and baselines are judged"] += 0

    def _check_result(self, sequence: int, result: Result) -> None:
        if (result.sequence, result.previous) != (sequence, self._previous):
            raise BadMessage("it does not follow from the result before it")
        self._previous = result.hash
        if result.fees:
            check_fees(result, self._tasks[result.task].judged)
            self.unchecked["the rows, checks and prices that fees are for, which cannot be recomputed"] += 1
            return
        announcement = self._bundle.read(f"{sequence}/announcement")
        announced = Announcement.parse(unpack(announcement))
        is_same_round = all(getattr(announced, name) == getattr(result, name) for name in ROUND_FIELDS)
        if not is_same_round or digest(announcement) != result.announcement:
            raise BadMessage("it does not belong to the announcement in the bundle")
        rules, rules_hash = _read_rules(self._bundle.read(f"{sequence}/rules.json"))
        if rules_hash != announced.rules_hash:
            raise BadMessage("its rules are not the ones that were announced before the answers")
        state = self._tasks[announced.task]
        self._check_order(announced, state, rules)
        truth = self._truth(sequence, announced, rules)
        self._check_receipts(result)
        if sequence <= self._manifest.pruned_to:
            self.unchecked["metrics, scores and weights whose answers were pruned"] += 1
            content = self._bundle.find(f"{sequence}/{Part.SAMPLE}")
            sample = AnswerSample.load(content) if content else None
            keys = truth.row_keys if rules.peer_scored else truth.scored_keys
            if result.void is None:
                if result.checks:
                    keys = load_keys(self._bundle.read(f"{sequence}/{Part.SCORED_KEYS}"))
                samples = latest([sample, *state.history.samples]) if sample else []
                state.history = replace(state.history, samples=samples)
        else:
            submissions = self._submissions(result, announced, rules, state)
            context = self._context(sequence, result, rules, state)
            again = settle if rules.pool_rows is None else partial(settle_pooled, state.pool)
            settlement = rescore(
                again, result, rules, truth, submissions, context, self._losses, self.unchecked
            )
            if isinstance(settlement, PooledSettlement):
                state.pool = settlement.pool_change.applied_to(state.pool)
            self.answers += len(self._bundle.names_in(f"{sequence}/answers"))
            state.history, keys = state.history.after(settlement), settlement.scored_keys
        check_payouts(result)
        if result.consensus:
            self.unchecked["the summary of the consensus, on which no pay depends"] += 1
        if result.ensemble:
            self.unchecked["the metrics of the joint answer, on which no pay depends"] += 1
        if suspended := {line.id for line in result.nodes if line.suspended}:
            when = "before" if suspended <= set(rules.suspended or ()) else "after"
            self.unchecked[f"suspensions from {when} a round opened, which cannot be recomputed"] += 1
        if result.void is None:
            state.take(result)
            state.scored = list(remembered([(keys, rules.smoothing), *state.scored]))

    def _check_order(self, announced: Announcement, state: TaskRecord, rules: Rules) -> None:
        task, number = announced.task, announced.round
        if state.last_round is None:
            self._load_past(task, state)
            state.last_round = 0 if self._manifest.start == 1 else number - 1
        if (task, number) in self._settled:
            raise BadMessage("that round has been settled before")
        self._settled.add((task, number))
        if rules.delayed_labels:
            late = "labels that came after the round, and whether a round that awaits them is being kept back"
            self.unchecked[late] += 1
        elif number > state.last_round + 1:
            raise BadMessage(f"round {state.last_round + 1} of the task has been dropped")
        state.last_round = max(state.last_round, number)

    def _truth(self, sequence: int, announced: Announcement, rules: Rules) -> Truth:
        secret = self._bundle.read(f"{sequence}/{Part.COMMITTED_LABELS}")
        if digest(secret) != announced.commitment:
            raise BadMessage("its labels are not the ones that were committed to before the answers")
        truth = CommittedLabels.load(secret).truth
        if len(truth.labels) != announced.rows:
            raise BadMessage("its labels are not one for each announced row")
        if not rules.delayed_labels:
            return truth
        return truth.completed(load_labels(self._bundle.read(f"{sequence}/{Part.FINAL_LABELS}")))

    def _check_receipts(self, result: Result) -> None:
        lines = {line.id: line for line in result.nodes}
        for node, receipt in self._receipts.get((result.task, result.round), ()):
            if result.announcement != receipt.announcement:
                proof = "the coordinator signed a receipt for another announcement of this round"
                raise BadMessage(f"{proof}: it was run twice")
            # Only the node itself can sign a higher revision.
            line = lines.get(node)
            is_revised = line and line.revision > (receipt.revision or 0)
            if not (line and line.answer and (line.answer == receipt.answer or is_revised)):
                raise BadMessage(
                    f"the coordinator signed a receipt for an answer of node {node}, and left that answer out"
                )
            self.receipts += 1

    def _submissions(
        self, result: Result, announced: Announcement, rules: Rules, state: TaskRecord
    ) -> Submissions:
        lines, folder = {line.id: line for line in result.nodes}, f"{result.sequence}/answers"

        def read(node: str) -> Submission:
            signed = self._bundle.read(f"{folder}/{node}")
            try:
                signer, answer = check_answer(signed, announced, result.announcement or "")
            except BadMessage as error:
                raise BadMessage(f"the answer of node {short(node)} is not authentic: {error}") from None
            if signer != node:
                raise BadMessage(f"the answer of node {short(node)} was signed by another")
            spend = self._spend(node, answer, lines.get(node), rules, state)
            submission = as_submission(node, answer, digest(signed), spend)
            if submission.revision and (reason := why_unusable(submission, rules, announced.rows)):
                raise BadMessage(f"the revision of node {short(node)} should have been refused: {reason}")
            return submission

        return LazySubmissions((name.rpartition("/")[2] for name in self._bundle.names_in(folder)), read)

    def _spend(
        self, node: str, answer: Answer, line: NodeResult | None, rules: Rules, state: TaskRecord
    ) -> Spend | None:
        if rules.privacy_loss is None:
            return None
        charged = Spend(line.epsilon or 0.0, line.delta or 0.0) if line else Spend()
        if rules.privacy_loss.metered:
            self.unchecked["what the meter charged"] += 0
            return charged
        if answer.epsilon is None:
            return None
        before = state.declared.get(node, Spend())
        # A spend never falls, so a higher charge may come from a declaration outside this bundle.
        if self._manifest.lacks_earlier_answers or rules.delayed_labels:
            self.unchecked["charges for spends that were declared outside these results"] += 0
            before = charged
        state.declared[node] = before.at_least(answer.epsilon, answer.delta or 0.0)
        return state.declared[node]

    def _context(self, sequence: int, result: Result, rules: Rules, state: TaskRecord) -> Context:
        return Context(
            standings=state.standings,
            live_nodes={line.id: line.name for line in result.nodes if line.status == "absent"},
            suspended=frozenset(line.id for line in result.nodes if line.suspended),
            history=state.history.samples,
            stacking=state.history.stacking,
            earlier_rows=state.scored,
            add_noise=partial(self._release, sequence, rules),
            epsilon_spent=result.privacy.epsilon if result.privacy else 0.0,
            other_tasks=[
                (reward, self._tasks[task].standings)
                for task, reward in (result.tasks or {}).items()
                if task != result.task
            ],
        )

    def _release(self, sequence: int, rules: Rules, exact: Release) -> Release:
        assert rules.private is not None
        release = Release.load(self._bundle.read(f"{sequence}/{Part.RELEASE}"))
        if len(release.nodes) != min(len(exact.nodes), rules.private.nodes):
            raise BadMessage("it does not fill its places under private scores")
        true = [exact.shared, *(exact.nodes[node] for node in release.nodes)]
        pairs = zip([release.shared, *release.nodes.values()], true, strict=True)
        noise = [noised - value for both in pairs for noised, value in zip(*both, strict=True)]
        if np.abs(noise).max() > IMPOSSIBLE_NOISE * rules.private.sigma * noise_model(rules).unit:
            raise BadMessage("its noised statistics are further from the true ones than noise could be")
        self.unchecked["that the privacy noise and places were drawn fairly, and the budget spent"] += 1
        return release


@lru_cache(maxsize=limits.MAX_TASKS)
def _read_rules(content: bytes) -> tuple[Rules, str]:
    rules = Rules.load(content)
    return rules, rules.digest()
