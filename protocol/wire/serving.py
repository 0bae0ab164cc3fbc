"""The messages with customers' rows and their answers. Each travels encrypted, in one or more `Parcel`s.

A time `expires` is by the coordinator's clock: it is compared with the `uptime` of the status that has this `run`.
So work that has waited in a broker, or for a frozen process, is known to be too old.
"""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

from meritnet.protocol import limits
from meritnet.protocol.wire.columns import Column
from meritnet.protocol.wire.encoding import Wire
from meritnet.protocol.wire.messages import Confidence, Count, Failure, Name, Nonce, Price, Reason, Seconds

RequestId = Annotated[str, Field(pattern="^[0-9a-f]{32,64}$")]
Attempt = Annotated[bytes, Field(min_length=8, max_length=8)]
# Why a request is refused.
Cause = Literal[
    "busy",  # too many rows wait. Only this one is worth trying again soon
    "not_a_customer",
    "quota",
    "bad_rows",  # they do not fit the task, or are too many
    "no_nodes",  # none can serve now
    "unanswered",  # no node could answer any of the rows
    "open_round",  # too many of the rows are the open round's, which a node could ask about to copy the answers
    "closed",  # the task takes no requests
]

PRIVATE_TYPES: dict[str, type["Private"]] = {}  # by tag


class Private(Wire):
    tag: ClassVar[str]

    def __init_subclass__(cls, tag: str) -> None:
        super().__init_subclass__()
        cls.tag, PRIVATE_TYPES[tag] = tag, cls


class Request(Wire):
    id: RequestId  # a request with a known id gets the stored answer, and is not billed again
    attempt: Attempt  # new for each caller that waits for it, and the same when it is sent again
    rows: Annotated[int, Field(ge=1)]  # their number
    more_rows: Count = 0  # in later parts of the same call, for which the quotas must have room
    expires: Seconds


class Undelivered(Wire):
    """The caller did not get the answer. This is said only once the attempt is answered or has expired."""

    id: RequestId
    attempt: Attempt


class Requests(Private, tag="requests"):
    """From a customer. It sends a request again, with a growing pause, until it has a reply or has expired."""

    task: Name
    run: Nonce
    requests: Annotated[list[Request], Field(max_length=limits.MAX_BATCH_REQUESTS)] = []
    columns: Annotated[list[Column], Field(max_length=limits.MAX_COLUMNS)] = []  # their rows, in that order
    undelivered: Annotated[list[Undelivered], Field(max_length=limits.MAX_BATCH_REQUESTS)] = []


class RowAnswers(Wire):
    """Each list has an entry for each row of a request. A row that no node answered has None, and is not billed."""

    answers: list[Any]
    agreement: list[float]
    values: dict[str, list[float | None]] = {}  # each probability, quantile or output
    uncertainty: dict[str, list[float | None]] = {}  # `confidence`, or the ends of intervals
    cost: list[Count] = []  # in fees; empty if no row cost any
    answered_at: Count = 0  # in whole seconds since 1970, as in its answer ids


class Reply(Wire):
    id: RequestId
    attempt: Attempt
    answer: bytes | None = None  # packed `RowAnswers`
    cause: Cause | None = None
    refusal: Reason | None = None


class Replies(Private, tag="replies"):
    """To a customer."""

    replies: list[Reply] = []
    noted: list[Undelivered] = []  # which need not be sent again


class Feedback(Private, tag="feedback"):
    """From a customer: true labels. It is sent again with the same id, with a growing pause, until it has a reply."""

    id: Attempt
    task: Name
    answer_ids: Annotated[
        list[Annotated[str, Field(max_length=limits.MAX_ANSWER_ID_CHARS)]],
        Field(max_length=limits.MAX_FEEDBACK_ROWS),
    ]
    # Each as a table's cell would have it. One for several columns is a JSON object or list.
    labels: Annotated[list[str | None], Field(max_length=limits.MAX_FEEDBACK_ROWS)]


class Verdict(Wire):
    """What became of one row's label."""

    outcome: Literal["accepted", "repeated", "unknown", "late", "foreign", "outdated", "bad_label"]
    reason: Reason | None = None  # unless it is accepted


class FeedbackReply(Private, tag="feedback_reply"):
    """To a customer."""

    id: Attempt
    verdicts: list[Verdict] = []  # all different
    rows: list[Count] = []  # for each row, the place of its verdict
    refusal: Reason | None = None  # of the whole message

    @classmethod
    def of(cls, message_id: bytes, by_row: Sequence[Verdict]) -> Self:
        places = {verdict: place for place, verdict in enumerate(dict.fromkeys(by_row))}
        return cls(id=message_id, verdicts=list(places), rows=[places[one] for one in by_row])

    @property
    def by_row(self) -> list[Verdict]:
        return [self.verdicts[place] for place in self.rows]


class Job(Private, tag="job"):
    """To a node. One that is sent again has the same id, and gets the same answer."""

    id: Nonce
    task: Name
    kind: str
    run: Nonce
    expires: Seconds
    rows: bytes  # in the form of a round's
    row_count: Annotated[int, Field(ge=1, le=limits.MAX_ROUND_ROWS)]
    answer_shape: Annotated[list[Count], Field(max_length=limits.MAX_DIMENSIONS - 1)] = []
    max_packet: Annotated[int, Field(ge=limits.MIN_PACKET_BYTES, le=limits.MAX_PACKET_BYTES)]
    price: Price = 0  # that the node earns for each row that it answers
    is_trial: bool = False  # unpaid checks, by which a suspended node can return


class Placement(Private, tag="placement"):
    """To a node that takes jobs, when it arrives and whenever its place on a task's route changes."""

    task: Name
    on_route: bool
    is_suspended: bool = False
    reason: Reason  # which rows it gets, or why it gets none


class JobAnswer(Private, tag="job_answer"):
    """From a node. Besides the job's id, it has what a round's `Answer` has."""

    id: Nonce
    predictions: Column | None = None
    confidence: Confidence = None
    failure: Failure | None = None
