"""A round's result and the overall weights, as types. docs/results.md explains each field.

A field that was never set is left out of the JSON. So a record that is read and written again keeps its
hash, whichever fields were added to its type since it was signed.
"""

from enum import Enum, auto
from typing import Annotated, Any, Self

import pydantic

from meritnet.protocol.records.schema import Since, Stored, key
from meritnet.protocol.records.signing import VERSION, Record
from meritnet.protocol.wire.encoding import validate


class Audit(Enum):
    """What an audit does with a field. The recomputed ones are compared in this order, causes first."""

    FROM_ANSWER = auto()  # recomputed from the node's own answer
    ONLY_IF_SET = auto()  # prose, of which only the presence is recomputed
    FROM_ROUND = auto()  # recomputed from the rules and the labels
    FROM_SCORES = auto()  # recomputed from the above, and the earlier results
    FROM_WEIGHTS = auto()  # recomputed exactly, from the published weights
    VERIFIED = auto()  # not recomputed, but checked against a signature, the chain or the announcement
    NOT_CHECKED = auto()  # prose, timestamps, and what only the coordinator can know


class Published(Stored):
    model_config = pydantic.ConfigDict(strict=True, extra="allow")  # a later version may add fields

    @classmethod
    def parse(cls, record: Record) -> Self:
        return validate(cls, record)

    @classmethod
    def under_rules(cls, rules_version: int, **fields: Any) -> Self:
        """Without the fields that these rules did not have yet."""
        for name in cls.added_after(rules_version).intersection(fields):
            del fields[name]
        valid: Self = cls.__pydantic_validator__.validate_python(fields)
        return valid

    def to_record(self) -> Record:
        return self.model_dump(by_alias=True, exclude_unset=True)


class Audited(Published):
    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        super().__pydantic_init_subclass__()
        if forgotten := cls.model_fields.keys() - cls.marked(Audit):
            raise TypeError(f"{cls.__name__}.{min(forgotten)} must declare what the audit does with it")


class NodeResult(Audited):
    id: Annotated[str, key("id"), Audit.FROM_ANSWER]
    name: Annotated[str, key("name"), Audit.FROM_ANSWER]
    status: Annotated[str, key("status"), Audit.FROM_ANSWER]
    reason: Annotated[str | None, key("reason"), Audit.NOT_CHECKED]
    answer: Annotated[str | None, key("answer"), Audit.FROM_ANSWER]
    revision: Annotated[int, key("revision"), Audit.FROM_ANSWER, Since(2)] = 0
    metrics: Annotated[dict[str, float | None] | None, key("metrics"), Audit.FROM_ANSWER]
    classes: Annotated[dict[str, list[float]] | None, key("classes"), Audit.FROM_ANSWER]
    outputs: Annotated[
        dict[str, dict[str, float | None]] | None, key("outputs"), Audit.FROM_ANSWER, Since(2)
    ] = None
    calibration: Annotated[list[list[float]] | None, key("calibration"), Audit.FROM_ANSWER, Since(2)] = None
    skills: Annotated[dict[str, float] | None, key("skills"), Audit.FROM_SCORES]
    epsilon: Annotated[float | None, key("epsilon"), Audit.FROM_SCORES] = None
    delta: Annotated[float | None, key("delta"), Audit.FROM_SCORES] = None
    epsilon_loss: Annotated[float | None, key("epsilon_loss"), Audit.FROM_SCORES] = None
    delta_loss: Annotated[float | None, key("delta_loss"), Audit.FROM_SCORES] = None
    round_score: Annotated[float | None, key("round_score"), Audit.FROM_SCORES]
    task_score: Annotated[float, key("task_score"), Audit.FROM_SCORES]
    absences: Annotated[int, key("absences"), Audit.FROM_SCORES]
    performance: Annotated[float, key("performance"), Audit.FROM_SCORES]
    group: Annotated[str | None, key("group"), Audit.FROM_SCORES]
    contribution: Annotated[float | None, key("contribution"), Audit.FROM_SCORES, Since(2)] = None
    weight: Annotated[float, key("weight"), Audit.FROM_SCORES]
    payout: Annotated[int, key("payout"), Audit.FROM_WEIGHTS]
    stake: Annotated[float | None, key("stake"), Audit.FROM_ROUND] = None

    @property
    def privacy_loss(self) -> float:
        return (self.epsilon_loss or 0.0) + (self.delta_loss or 0.0)


class PayRules(Published):
    """The rules that turn scores into weights."""

    pay_by: Annotated[dict[str, float], key("pay_by")]
    pay_for: Annotated[str, key("pay_for"), Since(2)] = "skill"
    skill: Annotated[bool, key("skill")]
    smoothing: Annotated[float, key("smoothing")]
    luck_sigmas: Annotated[float, key("luck_sigmas")]
    power: Annotated[float, key("power")]
    top: Annotated[int | None, key("top")]
    max_weight: Annotated[float | None, key("max_weight")]


class BaselineError(Published):
    """A node with the error e has the skill (error - e) / scale."""

    error: Annotated[float, key("error")]
    scale: Annotated[float, key("scale")]
    outputs: Annotated[dict[str, "BaselineError"] | None, key("outputs")] = (
        None  # the two above are their means
    )


class ChanceVariance(Published):
    """The two parts of the variance that chance gives a guesser's task score."""

    rows: Annotated[float, key("rows")]  # from the choice of rows
    noise: Annotated[float, key("noise")]  # from privacy noise


class PrivacyReport(Published):
    epsilon: Annotated[float, key("epsilon")]
    delta: Annotated[float, key("delta")]
    budget: Annotated[dict[str, float], key("budget")]
    noise: Annotated[dict[str, float], key("noise")]


class ConsensusSummary(Published):
    rows: Annotated[int, key("rows")]
    agreed: Annotated[float | None, key("agreed")]
    voters: Annotated[int, key("voters")]
    warning: Annotated[bool, key("warning")]


class Ensemble(Published):
    """How the network's joint answer did on a round's rows. It was made from what earlier rounds showed."""

    metrics: Annotated[dict[str, float | None], key("metrics")]
    score: Annotated[float, key("score")]  # as a node's round score, without privacy losses
    best_node_score: Annotated[
        float, key("best_node_score")
    ]  # the same, of the node that did best in this round
    nodes: Annotated[int, key("nodes")]  # whose answers went into it


class CheckCount(Published):
    """The labelled rows of a round that carried customers' rows."""

    rows: Annotated[int, key("rows")]
    waiting: Annotated[int, key("waiting")]  # in the pool, after this round
    needed: Annotated[int, key("needed")]  # for the pool to be judged
    discarded: Annotated[int, key("discarded")]  # from the pool, because the form of the answer has changed


class ResultHead(Audited):
    """A result without its nodes. When files are scored with no coordinator, what only it knows is null."""

    version: Annotated[int, key("version"), Audit.VERIFIED]
    network: Annotated[str | None, key("network"), Audit.VERIFIED]
    coordinator: Annotated[str | None, key("coordinator"), Audit.VERIFIED]
    sequence: Annotated[int | None, key("sequence"), Audit.VERIFIED]
    task: Annotated[str, key("task"), Audit.VERIFIED]
    round: Annotated[int, key("round"), Audit.VERIFIED]
    reused: Annotated[bool, key("reused"), Audit.NOT_CHECKED]
    closed_at: Annotated[str | None, key("closed_at"), Audit.NOT_CHECKED]
    kind: Annotated[str, key("kind"), Audit.FROM_ROUND]
    rows: Annotated[int, key("rows"), Audit.FROM_ROUND]
    void: Annotated[str | None, key("void"), Audit.ONLY_IF_SET]
    reward: Annotated[int, key("reward"), Audit.FROM_ROUND]
    unallocated: Annotated[int, key("unallocated"), Audit.FROM_WEIGHTS]
    reason: Annotated[str | None, key("reason"), Audit.NOT_CHECKED]
    rules: Annotated[PayRules, key("rules"), Audit.FROM_ROUND]
    baseline: Annotated[dict[str, BaselineError] | None, key("baseline"), Audit.FROM_ROUND]
    loss: Annotated[str | None, key("loss"), Audit.VERIFIED, Since(2)] = (
        None  # the hash of the operator's function
    )
    pay_threshold: Annotated[float, key("pay_threshold"), Audit.FROM_ROUND]
    paid_share: Annotated[float, key("paid_share"), Audit.FROM_SCORES]
    luck: Annotated[ChanceVariance, key("luck"), Audit.FROM_ROUND]
    privacy: Annotated[PrivacyReport | None, key("privacy"), Audit.FROM_ROUND] = None
    consensus: Annotated[ConsensusSummary | None, key("consensus"), Audit.NOT_CHECKED] = None
    ensemble: Annotated[Ensemble | None, key("ensemble"), Audit.NOT_CHECKED] = None
    checks: Annotated[CheckCount | None, key("checks"), Audit.FROM_ROUND, Since(2)] = None
    settled_at: Annotated[str | None, key("settled_at"), Audit.NOT_CHECKED]
    tasks: Annotated[dict[str, int] | None, key("tasks"), Audit.NOT_CHECKED]
    announcement: Annotated[str | None, key("announcement"), Audit.VERIFIED]
    previous: Annotated[str | None, key("previous"), Audit.VERIFIED]
    hash: Annotated[str | None, key("hash"), Audit.VERIFIED]
    signature: Annotated[str | None, key("signature"), Audit.VERIFIED]

    @property
    def carries_only_requests(self) -> bool:
        """Whether it is void because its checks still wait in the pool."""
        return self.checks is not None and self.void is not None and self.checks.waiting >= self.checks.rows


class Result(ResultHead):
    nodes: Annotated[list[NodeResult], key("nodes"), Audit.VERIFIED]  # each is audited field by field

    @classmethod
    def unsigned(cls, rules_version: int, **fields: Any) -> Self:
        """As scoring leaves it. A coordinator fills in the rest before it signs."""
        unknown = ("network", "coordinator", "sequence", "closed_at", "settled_at", "tasks", "announcement")
        blank = dict.fromkeys((*unknown, "previous", "hash", "signature"))
        return cls.under_rules(rules_version, version=VERSION, reused=False, **blank, **fields)


class Weights(Published):
    """Each node's weight across all tasks, as of one result."""

    version: Annotated[int, key("version")]
    network: Annotated[str, key("network")]
    coordinator: Annotated[str, key("coordinator")]
    sequence: Annotated[int, key("sequence")]
    settled_at: Annotated[str, key("settled_at")]
    result: Annotated[str, key("result")]
    weights: Annotated[dict[str, float], key("weights")]
