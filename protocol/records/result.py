"""A round's result and the overall weights, as types. docs/results.md explains each field.

A field that was never set is left out of the JSON. So a record that is read and written again keeps its
hash, whichever fields were added to its type since it was signed.
"""

from enum import Enum, auto
from typing import Annotated, Any, Self

import pydantic

from meritnet.protocol.records.schema import Since, Stored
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
        if forgotten := cls.model_fields.keys() - cls.marked(Audit):
            raise TypeError(f"{cls.__name__}.{min(forgotten)} must declare what the audit does with it")


class Fee(Published):
    """What a node has answered at one price."""

    price: int
    rows: int  # of customers
    checks: int


class FeeTotals(Published):
    """The two parts of a result's fees, in units."""

    for_rows: int
    for_checks: int


class NodeResult(Audited):
    id: Annotated[str, Audit.FROM_ANSWER]
    name: Annotated[str, Audit.FROM_ANSWER]
    status: Annotated[str, Audit.FROM_ANSWER]
    reason: Annotated[str | None, Audit.NOT_CHECKED]
    answer: Annotated[str | None, Audit.FROM_ANSWER]
    revision: Annotated[int, Audit.FROM_ANSWER, Since(2)] = 0
    answered: Annotated[float | None, Audit.FROM_ANSWER, Since(3)] = None
    metrics: Annotated[dict[str, float | None] | None, Audit.FROM_ANSWER]
    # Only when files are scored. In a round, the difference from `metrics` could reveal one row's label.
    answered_metrics: Annotated[dict[str, float | None] | None, Audit.NOT_CHECKED] = None
    classes: Annotated[dict[str, list[float]] | None, Audit.FROM_ANSWER]
    outputs: Annotated[dict[str, dict[str, float | None]] | None, Audit.FROM_ANSWER, Since(2)] = None
    calibration: Annotated[list[list[float]] | None, Audit.FROM_ANSWER, Since(2)] = None
    skills: Annotated[dict[str, float] | None, Audit.FROM_SCORES]
    epsilon: Annotated[float | None, Audit.FROM_SCORES] = None
    delta: Annotated[float | None, Audit.FROM_SCORES] = None
    epsilon_loss: Annotated[float | None, Audit.FROM_SCORES] = None
    delta_loss: Annotated[float | None, Audit.FROM_SCORES] = None
    round_score: Annotated[float | None, Audit.FROM_SCORES]
    task_score: Annotated[float, Audit.FROM_SCORES]
    absences: Annotated[int, Audit.FROM_SCORES]
    performance: Annotated[float, Audit.FROM_SCORES]
    group: Annotated[str | None, Audit.FROM_SCORES]
    contribution: Annotated[float | None, Audit.FROM_SCORES, Since(2)] = None
    weight: Annotated[float, Audit.FROM_SCORES]
    payout: Annotated[int, Audit.FROM_WEIGHTS]
    stake: Annotated[float | None, Audit.FROM_ROUND] = None
    # An audit takes these two as they are given, and recomputes what follows from them.
    suspended: Annotated[bool, Audit.FROM_ROUND] = False
    fees: Annotated[list[Fee] | None, Audit.FROM_ROUND] = None

    @property
    def privacy_loss(self) -> float:
        return (self.epsilon_loss or 0.0) + (self.delta_loss or 0.0)


class PayRules(Published):
    """The rules that turn scores into weights."""

    pay_by: dict[str, float]
    pay_for: Annotated[str, Since(2)] = "skill"
    skill: bool
    smoothing: float
    luck_sigmas: float
    power: float
    top: int | None
    max_weight: float | None


class BaselineError(Published):
    """A node with the error e has the skill (error - e) / scale."""

    error: float
    scale: float
    outputs: dict[str, "BaselineError"] | None = None  # the two above are their means


class ChanceVariance(Published):
    """The two parts of the variance that chance gives a guesser's task score."""

    rows: float  # from the choice of rows
    noise: float  # from privacy noise


class PrivacyReport(Published):
    epsilon: float
    delta: float
    budget: dict[str, float]
    noise: dict[str, float]


class ConsensusSummary(Published):
    rows: int
    agreed: float | None
    voters: int
    warning: bool


class Ensemble(Published):
    """How the network's joint answer did on a round's rows. It was fitted on other rows."""

    metrics: dict[str, float | None]
    score: float  # as a node's round score, without privacy losses
    best_node_score: float  # the same, of the node that did best in this round
    nodes: int  # whose answers went into it
    # How true its `confidence` was, if it had one.
    mean_confidence: float | None = None
    share_right: float | None = None
    confidence_gap: float | None = None  # between those two, as the mean over ten bins of the confidence
    coverage: float | None = None  # for numbers, the share of the labels between `lower` and `upper`


class CheckCount(Published):
    """The labelled rows of a round that carried customers' rows, under version 2 of the rules."""

    rows: int
    waiting: int  # in the pool, after this round
    needed: int  # for the pool to be judged
    discarded: int  # from the pool, because the form of the answer has changed


class ResultHead(Audited):
    """A result without its nodes. When files are scored with no coordinator, what only it knows is null."""

    version: Annotated[int, Audit.VERIFIED]
    network: Annotated[str | None, Audit.VERIFIED]
    coordinator: Annotated[str | None, Audit.VERIFIED]
    sequence: Annotated[int | None, Audit.VERIFIED]
    task: Annotated[str, Audit.VERIFIED]
    round: Annotated[int, Audit.VERIFIED]
    reused: Annotated[bool, Audit.NOT_CHECKED]
    closed_at: Annotated[str | None, Audit.NOT_CHECKED]
    kind: Annotated[str, Audit.FROM_ROUND]
    rows: Annotated[int, Audit.FROM_ROUND]
    void: Annotated[str | None, Audit.ONLY_IF_SET]
    reward: Annotated[int, Audit.FROM_ROUND]
    unallocated: Annotated[int, Audit.FROM_WEIGHTS]
    reason: Annotated[str | None, Audit.NOT_CHECKED]
    rules: Annotated[PayRules, Audit.FROM_ROUND]
    baseline: Annotated[dict[str, BaselineError] | None, Audit.FROM_ROUND]
    loss: Annotated[str | None, Audit.VERIFIED, Since(2)] = None  # the hash of the operator's function
    pay_threshold: Annotated[float, Audit.FROM_ROUND]
    paid_share: Annotated[float, Audit.FROM_SCORES]
    luck: Annotated[ChanceVariance, Audit.FROM_ROUND]
    privacy: Annotated[PrivacyReport | None, Audit.FROM_ROUND] = None
    consensus: Annotated[ConsensusSummary | None, Audit.NOT_CHECKED] = None
    ensemble: Annotated[Ensemble | None, Audit.NOT_CHECKED] = None
    checks: Annotated[CheckCount | None, Audit.FROM_ROUND, Since(2)] = None
    fees: Annotated[FeeTotals | None, Audit.FROM_ROUND] = None  # then it is no round; see fees.py
    settled_at: Annotated[str | None, Audit.NOT_CHECKED]
    tasks: Annotated[dict[str, int] | None, Audit.NOT_CHECKED]
    announcement: Annotated[str | None, Audit.VERIFIED]
    previous: Annotated[str | None, Audit.VERIFIED]
    hash: Annotated[str | None, Audit.VERIFIED]
    signature: Annotated[str | None, Audit.VERIFIED]

    @property
    def carries_only_requests(self) -> bool:
        """Whether it is void because its checks still wait in the pool."""
        return (
            self.checks is not None and self.void is not None and 0 < self.checks.rows <= self.checks.waiting
        )


class Result(ResultHead):
    nodes: Annotated[list[NodeResult], Audit.VERIFIED]  # each is audited field by field

    @classmethod
    def unsigned(cls, rules_version: int, **fields: Any) -> Self:
        """As scoring leaves it. A coordinator fills in the rest before it signs."""
        unknown = ("network", "coordinator", "sequence", "closed_at", "settled_at", "tasks", "announcement")
        blank = dict.fromkeys((*unknown, "previous", "hash", "signature"))
        return cls.under_rules(rules_version, version=VERSION, reused=False, **blank, **fields)


class Weights(Published):
    """Each node's weight across all tasks, as of one result."""

    version: int
    network: str
    coordinator: str
    sequence: int
    settled_at: str
    result: str
    weights: dict[str, float]
