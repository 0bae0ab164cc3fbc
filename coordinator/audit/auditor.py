"""Checking a bundle: every signature, commitment and link, and then every number through `settle`."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from meritnet.coordinator.audit.bundle import Bundle
from meritnet.coordinator.audit.comparison import check_payouts, compare
from meritnet.coordinator.domain.rounds import Secret, load_trace, rules_hash
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.ledger.rounds import load_keys
from meritnet.coordinator.rounds.answers import check_answer, read_submission
from meritnet.coordinator.scoring.evaluation import Submission, Truth
from meritnet.coordinator.scoring.pay.chance import Keys, remembered
from meritnet.coordinator.scoring.pay.losses import Spend
from meritnet.coordinator.scoring.private import Release, unit
from meritnet.coordinator.scoring.samples import Trace, latest
from meritnet.coordinator.scoring.settlement import Context, Memory, settle
from meritnet.protocol.errors import BadMessage, MeritnetError
from meritnet.protocol.records.signing import Record, parse_record, verify_record
from meritnet.protocol.text import printable, short
from meritnet.protocol.wire.columns import Column, decode_column
from meritnet.protocol.wire.encoding import digest, unpack
from meritnet.protocol.wire.envelope import Signed
from meritnet.protocol.wire.messages import Announcement, Answer, Receipt

IMPOSSIBLE_NOISE = 10  # deviations
Round = tuple[str, int]


class AuditFailure(MeritnetError):
    pass


@dataclass
class TaskState:
    memory: Memory = field(default_factory=Memory)
    history: list[Trace] = field(default_factory=list)
    scored: list[tuple[Keys, float]] = field(default_factory=list)
    last_round: int | None = None  # unknown until a result of the task is seen, unless the bundle starts at 1
    declared: dict[str, Spend] = field(default_factory=dict)


class Auditor:
    def __init__(self, bundle: Bundle, receipts: Iterable[Signed] = ()) -> None:
        self._bundle = bundle
        self._manifest = bundle.manifest
        self._tasks: dict[str, TaskState] = defaultdict(TaskState)
        self._previous: str | None = None
        self._settled: set[Round] = set()
        self._receipts: dict[Round, list[tuple[str, Receipt]]] = defaultdict(list)
        self.unchecked: Counter[str] = Counter()  # what could not be checked, and in how many results
        self.answers = self.receipts = self.other_receipts = 0
        for signed in receipts:
            if (
                isinstance(signed.message, Receipt)
                and signed.to
                and signed.sender == self._manifest.coordinator
            ):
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
                place += f" ({result['task']} round {result['round']})"
                self._check_result(sequence, result)
        except BadMessage as error:
            raise AuditFailure(printable(f"the audit fails at {place}: {error}", 600)) from None
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, AssertionError) as error:
            raise AuditFailure(
                printable(f"the audit fails at {place}: it is malformed ({error!r})")
            ) from None
        self.other_receipts -= self.receipts

    def _verified(self, name: str) -> Record:
        record = parse_record(self._bundle.read(name))
        verify_record(record, self._manifest.network)
        if record["coordinator"] != self._manifest.coordinator or record.get("truncated"):
            raise BadMessage("it is not a whole result of this coordinator")
        return record

    def _read_start(self) -> None:
        start = self._manifest.start
        for result in sorted(
            map(self._verified, self._bundle.names_in("before")), key=lambda record: record["sequence"]
        ):
            if result["sequence"] >= start:
                raise BadMessage("its standings are not from before it")
            if result["void"] is None:
                self._tasks[result["task"]].memory = Memory.after(result)
            self._previous = result["hash"]
        if start > 1:
            self.unchecked[
                f"the standings before result {start}, which are taken as the coordinator signed them"
            ] += 0

    def _load_past(self, task: str, state: TaskState) -> None:
        def numbered(kind: str) -> Iterator[bytes]:
            contents = (self._bundle.find(f"before/{task}/{kind}-{age}") for age in itertools.count())
            return iter(partial(next, contents), None)

        state.history = list(map(load_trace, numbered("trace")))
        state.scored = list(
            zip(map(load_keys, numbered("scored")), self._manifest.smoothings.get(task, ()), strict=True)
        )
        if state.history:
            self.unchecked["the earlier rounds' samples, by which duplicates and baselines are judged"] += 0

    def _check_result(self, sequence: int, result: Record) -> None:
        if (result["sequence"], result["previous"]) != (sequence, self._previous):
            raise BadMessage("it does not follow from the result before it")
        announcement = self._bundle.read(f"{sequence}/announcement")
        announced = Announcement.parse(unpack(announcement))
        named = (
            announced.network,
            announced.coordinator,
            announced.task,
            announced.round,
            digest(announcement),
        )
        if named != tuple(result[key] for key in ("network", "coordinator", "task", "round", "announcement")):
            raise BadMessage("it does not belong to the announcement in the bundle")
        rules = Rules.model_validate_json(self._bundle.read(f"{sequence}/rules.json"))
        if rules_hash(rules) != announced.rules_hash:
            raise BadMessage("its rules are not the ones that were announced before the answers")
        state = self._tasks[announced.task]
        self._check_order(announced, state, rules)
        truth = self._truth(sequence, announced, rules)
        self._check_receipts(result)
        if sequence <= self._manifest.pruned_to:
            self.unchecked["metrics, scores and weights whose answers were pruned"] += 1
            content = self._bundle.find(f"{sequence}/trace")
            trace, keys = (
                content and load_trace(content),
                truth.row_keys[slice(None) if rules.peer_scored else truth.scored],
            )
        else:
            submissions = self._submissions(result, announced, rules, state)
            settlement = settle(rules, truth, submissions, self._context(result, rules, state))
            compare(result, settlement.outcome)
            trace, keys = settlement.trace, settlement.scored_keys
        check_payouts(result)
        if "consensus" in result:
            self.unchecked["the summary of the consensus, on which no pay depends"] += 1
        self._previous = result["hash"]
        if result["void"] is None:
            state.memory = Memory.after(result)
            state.history = latest([trace, *state.history]) if trace else []
            state.scored = list(remembered([(keys, rules.smoothing), *state.scored]))

    def _check_order(self, announced: Announcement, state: TaskState, rules: Rules) -> None:
        task, number = announced.task, announced.round
        if state.last_round is None:
            self._load_past(task, state)
            state.last_round = 0 if self._manifest.start == 1 else number - 1
        if (task, number) in self._settled:
            raise BadMessage("that round has been settled before")
        self._settled.add((task, number))
        if rules.delayed_labels:
            self.unchecked[
                "labels that came after the round, and whether a round that awaits them is being kept back"
            ] += 1
        elif number > state.last_round + 1:
            raise BadMessage(f"round {state.last_round + 1} of the task has been dropped")
        state.last_round = max(state.last_round, number)

    def _truth(self, sequence: int, announced: Announcement, rules: Rules) -> Truth:
        secret = self._bundle.read(f"{sequence}/secret")
        if digest(secret) != announced.commitment:
            raise BadMessage("its labels are not the ones that were committed to before the answers")
        truth = Secret.load(secret).truth
        if len(truth.labels) != announced.rows:
            raise BadMessage("its labels are not one for each announced row")
        if not rules.delayed_labels:
            return truth
        return truth.completed(decode_column(Column.parse(unpack(self._bundle.read(f"{sequence}/labels")))))

    def _check_receipts(self, result: Record) -> None:
        answers = {line["id"]: line["answer"] for line in result["nodes"]}
        for node, receipt in self._receipts.get((result["task"], result["round"]), ()):
            if result["announcement"] != receipt.announcement:
                raise BadMessage(
                    "the coordinator signed a receipt for another announcement of this round: "
                    "it was run twice"
                )
            if answers.get(node) != receipt.answer:
                raise BadMessage(
                    f"the coordinator signed a receipt for an answer of node {node}, and left that answer out"
                )
            self.receipts += 1

    def _submissions(
        self, result: Record, announced: Announcement, rules: Rules, state: TaskState
    ) -> Iterator[Submission]:
        lines = {line["id"]: line for line in result["nodes"]}
        for name in self._bundle.names_in(f"{result['sequence']}/answers"):
            signed, node = self._bundle.read(name), name.rpartition("/")[2]
            try:
                signer, answer = check_answer(signed, announced, result["announcement"])
            except BadMessage as error:
                raise BadMessage(f"the answer of node {short(node)} is not authentic: {error}") from None
            if signer != node:
                raise BadMessage(f"the answer of node {short(node)} was signed by another")
            self.answers += 1
            yield read_submission(
                signed, announced, self._spend(node, answer, lines.get(node, {}), rules, state)
            )

    def _spend(self, node: str, answer: Answer, line: Record, rules: Rules, state: TaskState) -> Spend | None:
        if rules.privacy_loss is None:
            return None
        charged = Spend(line.get("epsilon") or 0.0, line.get("delta") or 0.0)
        if rules.privacy_loss.metered:
            self.unchecked["what the meter charged"] += 0
            return charged
        if answer.epsilon is None:
            return None
        before = state.declared.get(node, Spend())
        # A spend never falls, so a higher charge may stem from a declaration that this bundle cannot show.
        if max(1, self._manifest.pruned_to + 1, self._manifest.start) > 1 or rules.delayed_labels:
            self.unchecked["charges for spends that were declared outside these results"] += 0
            before = charged
        state.declared[node] = Spend(
            max(before.epsilon, answer.epsilon), max(before.delta, answer.delta or 0.0)
        )
        return state.declared[node]

    def _context(self, result: Record, rules: Rules, state: TaskState) -> Context:
        return Context(
            memory=state.memory,
            served={line["id"]: line["name"] for line in result["nodes"] if line["status"] == "absent"},
            history=state.history,
            earlier_rows=state.scored,
            publish=partial(self._release, result["sequence"], rules),
            epsilon_spent=result.get("privacy", {}).get("epsilon", 0.0),
            other_tasks=[
                (reward, self._tasks[task].memory.standings)
                for task, reward in result["tasks"].items()
                if task != result["task"]
            ],
        )

    def _release(self, sequence: int, rules: Rules, exact: Release) -> Release:
        assert rules.private is not None
        release = Release.model_validate_json(self._bundle.read(f"{sequence}/noised"))
        if len(release.nodes) != min(len(exact.nodes), rules.private.nodes):
            raise BadMessage("it does not fill its places under private scores")
        noise = np.subtract(
            [release.shared, *release.nodes.values()],
            [exact.shared, *(exact.nodes[node] for node in release.nodes)],
        )
        if np.abs(noise).max() > IMPOSSIBLE_NOISE * rules.private.sigma * unit(rules.kind):
            raise BadMessage("its noised statistics are further from the true ones than noise could be")
        self.unchecked["that the privacy noise and places were drawn fairly, and the budget spent"] += 1
        return release
