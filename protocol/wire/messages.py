"""Every message of protocol version 1. docs/protocol.md says when each is sent.

Each class is a msgpack map, and its `tag` is its `type`. A field with a default may be absent. Bytes travel as bin.
A class may be renamed freely, since it declares its tag. The names of its fields are the protocol itself.
"""

from collections.abc import Callable
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, ConfigDict, Field, JsonValue, ValidationError, WrapValidator

from meritnet.protocol import limits
from meritnet.protocol.text import NAME_PATTERN, printable
from meritnet.protocol.wire.columns import ClassName, Column
from meritnet.protocol.wire.encoding import Wire

Name = Annotated[str, Field(pattern=f"^{NAME_PATTERN}$")]
Id = Annotated[str, Field(pattern="^[a-z2-7]{52}$")]
Hash = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Count = Annotated[int, Field(ge=0, lt=2**53)]
Price = Annotated[int, Field(ge=0, le=limits.MAX_PRICE_UNITS)]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Nonce = Annotated[bytes, Field(max_length=32)]
Resource = Annotated[str, Field(pattern="^[A-Za-z0-9_/-]{1,128}$")]
ShortText = Annotated[str, Field(max_length=limits.MAX_CLASS_CHARS)]
DisplayName = Annotated[str, AfterValidator(lambda text: printable(text, limits.MAX_NAME_CHARS))]
Reason = Annotated[str, AfterValidator(printable)]


MESSAGE_TYPES: dict[str, type["Message"]] = {}  # by tag


class Message(Wire):
    tag: ClassVar[str]  # its `type` on the wire

    def __init_subclass__(cls, tag: str | None = None) -> None:
        super().__init_subclass__()
        if tag is not None:
            cls.tag, MESSAGE_TYPES[tag] = tag, cls


class AboutRound(Message):
    task: Name
    round: Count


class StatusRequest(Message, tag="who"):
    """Asks every coordinator for its status."""


class TaskStatus(Wire):
    kind: str
    round: Count  # the latest that was opened
    open: bool
    ended: Reason | None = None  # why no further round will open
    waiting: Reason | None = None  # why the next has not opened yet


class Status(Message, tag="status"):
    """A coordinator's heartbeat. It is also a roll call: each live node replies with a `Hello`."""

    run: Nonce  # new at every connection
    nonce: Nonce  # new at every roll call
    beat: Seconds  # between two roll calls
    uptime: Seconds
    started_at_sequence: Count  # its latest result when it started
    sequence: Count  # its latest result
    tasks: Annotated[dict[Name, TaskStatus], Field(max_length=limits.MAX_TASKS)]


class Hello(Message, tag="hello"):
    nonce: Nonce  # of the status
    count: Count  # rises, so that a replayed hello cannot undo a later one
    name: DisplayName
    tasks: Annotated[list[Name], Field(max_length=limits.MAX_TASKS)]
    greet: bool = False  # asks for a welcome
    # The jobs that it works on at once. An earlier release leaves it out, and takes none.
    capacity: Annotated[int, Field(ge=0, le=limits.MAX_CAPACITY)] | None = None
    price: Price | None = None  # for each row of a job; 0 if absent
    decrypts: bool | None = None  # it can read rows that are encrypted for members


class Welcome(Message, tag="welcome"):
    run: Nonce
    refusal: Reason | None = None  # why this node may not take part


class Echo(Message, tag="echo"):
    """A coordinator's round trip to itself. Deadlines run only while these return."""

    run: Nonce
    number: Count
    padding: bytes = b""


class Announcement(Wire):
    network: Name
    coordinator: Id
    task: Name
    round: Count
    kind: str  # a node need not know it, since the rows say what to answer
    rows: Annotated[int, Field(ge=1, le=limits.MAX_ROUND_ROWS)]
    rows_hash: Hash  # as they travel, so that it cannot confirm a guess at encrypted rows
    key_hash: Hash | None = None  # of the key that they are encrypted under, if they are
    rules_hash: Hash  # of the scoring rules
    commitment: Hash  # of the salted labels
    max_answer: Count  # the most bytes of a sealed answer
    # Of the answer to one row. It is left out where that is a single value.
    answer_shape: Annotated[list[Count], Field(max_length=limits.MAX_DIMENSIONS - 1)] | None = None


class Call(Message, tag="call"):
    announcement: bytes  # a packed `Announcement`
    remaining: Seconds  # until the deadline
    max_packet: Annotated[int, Field(ge=limits.MIN_PACKET_BYTES, le=limits.MAX_PACKET_BYTES)]
    shared: bool = False  # it was broadcast, so all nodes are fetching the rows together
    close_early: bool = True  # False if the round runs to its deadline whoever answers
    revisions: Count | None = None  # how often an answer may be replaced
    rows: bytes | None = None  # if they fit this message


class CallRequest(Message, tag="peek"):
    """Asks for the call of a task's open round."""

    task: Name


class KeyRequest(AboutRound, tag="unlock"):
    """Asks for the key to an open round's rows."""


class RoundKey(AboutRound, tag="key"):
    encrypted: Annotated[bytes, Field(max_length=limits.KB)] | None = None  # to one member
    refusal: Reason | None = None


class Fetch(Message, tag="fetch"):
    resource: Resource
    chunks: Annotated[list[Count], Field(max_length=limits.CHUNKS_PER_FETCH)]  # their indices, from 0
    shared: bool = False  # broadcast them, unless that has been done


class Chunk(Message, tag="chunk"):
    resource: Resource
    hash: Hash  # of all the transferred bytes, which is not a record's own hash
    size: Count  # of the same
    stride: Annotated[int, Field(ge=limits.KB, le=limits.MAX_PACKET_BYTES)]
    index: Count
    data: bytes


class Failure(Wire):
    status: Literal["error", "invalid"]
    reason: Reason  # it is published with the round


def _or_none(value: object, validate: Callable[[object], object]) -> object:
    try:
        return validate(value)
    except ValidationError:
        return None


# A number for each row. It is never scored, so a malformed one is dropped and the answer stands.
Confidence = Annotated[Column | None, WrapValidator(_or_none)]


class Answer(AboutRound, tag="answer"):
    """Travels signed, then sealed, inside a `Submit`. It has either `predictions` or `failure`."""

    announcement: Hash
    nonce: Nonce  # 16 random bytes
    name: DisplayName
    predictions: Column | None = None
    confidence: Confidence = None
    failure: Failure | None = None
    epsilon: float | None = None  # the privacy that its model spent, by its own account
    delta: float | None = None
    revision: Count | None = None  # 0 if absent, here and below. Only a higher one replaces an answer


class Submit(AboutRound, tag="submit"):
    hash: Hash  # of the sealed answer
    size: Count  # of the same
    sealed: bytes | None = None  # left out when it needs chunks
    revision: Count | None = None


class Receipt(AboutRound, tag="receipt"):
    """Sent once the answer is on disk."""

    announcement: Hash
    answer: Hash  # of the answer's envelope, before sealing
    revision: Count | None = None  # that is held


class Refusal(AboutRound, tag="refusal"):
    hash: Hash  # from the submit
    reason: Reason
    is_unusable: bool | None = None  # the round is still open, and would take a mended answer


class LineRequest(AboutRound, tag="ask"):
    """Asks for one's own line of a round."""


class NodeLine(Wire):
    """The part of a node's line in a result that the node itself reads."""

    model_config = {"extra": "allow"}

    status: Reason
    reason: Reason | None = None
    metrics: dict[Name, float | None] | None = None
    epsilon_loss: float | None = None
    delta_loss: float | None = None
    task_score: float
    contribution: float | None = None
    weight: float
    payout: Count


class Line(AboutRound, tag="line"):
    sequence: Count | None = None
    waiting: bool = False  # for its labels; another line follows when it settles
    void: Reason | None = None
    line: NodeLine | None = None


class Query(Message, tag="query"):
    """A metered question about a task's training data. A node repeats it until a reply comes."""

    task: Name
    kind: Literal["count", "histogram", "sum", "mean", "spent"]
    columns: Annotated[list[ShortText], Field(max_length=limits.MAX_DIMENSIONS)] = []
    bins: Annotated[int, Field(ge=1, le=limits.MAX_QUERY_CELLS)] = 10
    where: Annotated[
        dict[ShortText, bool | int | float | ShortText], Field(max_length=limits.MAX_DIMENSIONS)
    ] = {}
    epsilon: float
    delta: float = 0.0


class QueryResult(Wire):
    """Travels sealed to the node that asked, inside a `QueryReply`."""

    values: list[float]  # last index fastest
    epsilon: float  # the node's total, with this query
    delta: float


class QueryReply(Message, tag="reply"):
    query: Query
    sealed: bytes | None = None
    refusal: Reason | None = None


class Parcel(Message, tag="parcel"):
    """A part of an encrypted message from serving.py."""

    id: Nonce  # the same in all its parts
    index: Count  # from 0
    count: Annotated[int, Field(ge=1, le=2 * limits.MAX_PRIVATE_BYTES // limits.MIN_PACKET_BYTES)]
    data: bytes


class EarlierRequest(Message, tag="request"):
    """From a customer of an earlier release, which is only told to upgrade."""

    id: Hash
    attempt: Nonce


class EarlierOutcome(Message, tag="outcome"):
    request: Hash
    attempt: Nonce
    refusal: Reason


class TrainingOffer(Wire):
    rows: Count
    bounds: dict[str, list[float]]
    categories: dict[str, list[ClassName]]


class ColumnOffer(Wire):
    name: str
    type: str
    shape: list[int] = []  # of one row


class ColumnType(ColumnOffer):
    """What the task's own rows hold in a column. A customer's rows may hold nothing else."""

    missing: bool = False  # whether a value may be
    whole: bool = False  # only whole numbers, or dates without a time
    composed: bool = False  # only text in Unicode's form NFC
    exact: bool = False  # answers count its characters, so a client must not trim it
    date_format: str | None = None  # for strftime
    suffixes: list[str] = []  # of its files, the commonest first


class RequestOffer(Wire):
    columns: list[ColumnType]
    rows: Annotated[int, Field(ge=1)]  # the most in one request
    rows_per_day: Count
    anyone: bool
    max_packet: Annotated[int, Field(ge=limits.MIN_PACKET_BYTES, le=limits.MAX_PACKET_BYTES)] | None = None


class TrialSettings(Wire):
    """The keys of a task by which its public data is read and scored. Its kind's settings stand beside these."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, JsonValue]

    label: str | list[str]
    kind: str
    pay_by: dict[Name, float] | None = None  # without the operator's own loss, which is not published
    pays_by_own_loss: bool = False
    skill: bool
    baseline: str | list[str] | None = None
    text: list[str]
    missing: list[str] = []
    date_order: str | None = None


class PublicOffer(Wire):
    rows: Count
    size: Count
    hash: Hash
    format: Literal["csv", "parquet"]
    settings: TrialSettings


class TaskOffer(Wire):
    name: Name
    description: str | None = None
    kind: str
    columns: list[ColumnOffer]
    classes: list[ClassName] | None = None
    quantiles: list[float] | None = None
    outputs: list[str] | None = None
    predict: str | None = None  # what a model must return for a row, in words
    rows: Count
    interval: Seconds
    deadline: Seconds
    reward: Count
    pay_by: dict[Name, float]
    share_ids: bool
    members_only: bool
    private_scores: dict[Name, float] | None = None
    privacy_loss: dict[Name, float] | None = None
    training: TrainingOffer | None = None
    public_data: PublicOffer | None = None
    pay_for: str | None = None
    opens_at: str | None = None
    closes_at: str | None = None
    runs_to_closing: bool | None = None  # its `deadline` does not apply
    revisions: Count | None = None
    requests: RequestOffer | None = None  # if it takes customers


class Catalogue(Wire):
    """The `tasks` resource."""

    tasks: Annotated[list[TaskOffer], Field(max_length=limits.MAX_TASKS)]
