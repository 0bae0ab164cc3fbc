"""A node's part in one round: fetch the rows, predict, hand in, and hear the outcome."""

import random
from enum import Enum, auto

from meritnet.node.batch import Batch, decode_batch
from meritnet.node.models.predictions import Predictions
from meritnet.protocol import limits
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.transport.chunks import Download, Upload
from meritnet.protocol.wire.encoding import digest, unpack
from meritnet.protocol.wire.messages import Announcement, Call, Chunk, Failure, LineRequest, Message, Submit

FIRST_RESEND_SECONDS = 1.5
MAX_RESEND_SECONDS = 8.0
LONG_ROUND_SECONDS = 120


class Stage(Enum):
    FETCHING = auto()
    PREDICTING = auto()
    SUBMITTING = auto()  # until a signed receipt or refusal
    RECEIPTED = auto()
    CLOSED = auto()  # known to be over; only the line is missing
    DONE = auto()


class Entry:
    def __init__(self, call: Call, beat: float = 0.0, now: float = 0.0) -> None:
        self.announcement = Announcement.parse(unpack(call.announcement))
        self.hash = digest(call.announcement)
        self.answer_shape = self.announcement.answer_shape or ()
        self.label = f"{self.announcement.task} round {self.announcement.round}"
        self.stage = Stage.FETCHING
        self.rows: bytes | None = None
        self.answer_hash: str | None = None
        self.upload: Upload | None = None
        self.revision, self.revisions = 0, call.revisions or 0  # its own, and the most that the round allows
        # Kept while it may have to be signed again, as a higher revision.
        self.outcome: Predictions | Failure | None = None
        # Receipts take longer in a large network, which is known by its slower heartbeat.
        self.resend_seconds = max(FIRST_RESEND_SECONDS, min(beat / 2, call.remaining / 3, MAX_RESEND_SECONDS))
        self.is_long = call.remaining > LONG_ROUND_SECONDS
        # A key may answer only once. In a long round that does not close early, a failure is therefore
        # not handed in, so that the owner can mend the model and answer later.
        self.allows_retry = self.is_long and not call.close_early
        self.max_packet = call.max_packet
        self.expires_at = now + call.remaining
        self.sends = 0  # of the message that is now awaiting its reply
        self.was_fetched = False  # whether the coordinator has begun to take in its answer
        self.wake_at = 0.0
        self._download: Download | None = None
        if call.rows is None:
            resource, expected = self.resource("rows"), self.announcement.rows_hash
            self._download = Download(
                resource, limits.MAX_ROWS_BYTES, expected_hash=expected, shared=call.shared
            )
        elif digest(call.rows) == self.announcement.rows_hash:
            self.rows = call.rows
        else:
            raise BadMessage("its rows are not the announced ones")

    def resource(self, kind: str) -> str:
        return f"{kind}/{self.announcement.task}/{self.announcement.round}"

    def add_chunk(self, chunk: Chunk, now: float) -> None:
        if self._download is not None:
            self._download.add(chunk, now)
            if self._download.done:
                download, self._download = self._download, None
                self.rows = download.take()

    def decode(self, rows: bytes) -> Batch:
        announced = self.announcement
        return decode_batch(
            rows, rows=announced.rows, task=announced.task, kind=announced.kind, id_prefix=self.hash[:12]
        )

    def move_to(self, stage: Stage, wake_at: float = 0.0) -> None:
        self.stage, self.sends, self.wake_at = stage, 0, wake_at
        self.rows = self._download = None
        if stage is not Stage.SUBMITTING:
            self.upload = self.outcome = None

    def next_message(self, now: float, jitter: random.Random, busy_until: float) -> Message | None:
        """The message to send now, if any. Afterwards `wake_at` says when to ask again."""
        if self._download is not None:
            request = self._download.request(now, busy_until)
            self.wake_at = self._download.wake_at
            return request
        if self.stage not in (Stage.SUBMITTING, Stage.CLOSED):
            self.wake_at = float("inf")
        if now < self.wake_at:
            return None
        # Jitter keeps a crowd whose burst the broker dropped from repeating it in step.
        pause = min(self.resend_seconds * (1 + self.sends), MAX_RESEND_SECONDS)
        self.wake_at = now + pause * jitter.uniform(0.7, 1.3)
        self.sends += 1
        task, number = self.announcement.task, self.announcement.round
        if self.upload is None:
            return LineRequest(task=task, round=number)
        sealed = self.upload.content if self.upload.fits_one_packet else None
        return Submit(
            task=task,
            round=number,
            hash=self.upload.hash,
            size=len(self.upload.content),
            sealed=sealed,
            revision=self.revision or None,
        )
