"""A node's part in one round: fetch the rows, predict, hand in, and hear the outcome."""

import random
from enum import Enum, auto

from meritnet.node.batch import Batch, decode_batch
from meritnet.node.models.predictions import Predictions
from meritnet.protocol import limits
from meritnet.protocol.crypto.identity import Identity
from meritnet.protocol.crypto.row_cipher import decrypt_rows
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.transport.chunks import Download, Upload
from meritnet.protocol.wire.encoding import digest, unpack
from meritnet.protocol.wire.messages import (
    Announcement,
    Call,
    Chunk,
    Failure,
    KeyRequest,
    LineRequest,
    Message,
    RoundKey,
    Submit,
)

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
        self._received: bytes | None = None  # the rows as they travel, until they can be read
        self._key: bytes | None = None
        # A live member is sent the key unasked, just after the broadcast.
        self._ask_key_at = now + self.resend_seconds if call.shared else now
        if call.rows is None:
            resource, expected = self.resource("rows"), self.announcement.rows_hash
            self._download = Download(
                resource, limits.MAX_ROWS_BYTES, expected_hash=expected, shared=call.shared
            )
        elif digest(call.rows) == self.announcement.rows_hash:
            self._received = call.rows
            self._read_rows()
        else:
            raise BadMessage("its rows are not the announced ones")

    def resource(self, kind: str) -> str:
        return f"{kind}/{self.announcement.task}/{self.announcement.round}"

    def add_chunk(self, chunk: Chunk, now: float) -> None:
        if self._download is not None:
            self._download.add(chunk, now)
            if self._download.done:
                download, self._download = self._download, None
                self._received = download.take()
                self._read_rows()

    @property
    def lacks_key(self) -> bool:
        return self.stage is Stage.FETCHING and self.announcement.key_hash is not None and self._key is None

    def add_key(self, given: RoundKey, identity: Identity) -> None:
        announced = self.announcement
        if self.lacks_key and given.encrypted and given.round == announced.round:
            key = identity.decrypt(announced.coordinator, given.encrypted)
            if digest(key) != announced.key_hash:
                raise BadMessage("its key is not the announced one")
            self._key = key
            self._read_rows()

    def _read_rows(self) -> None:
        if self._received is not None and not self.lacks_key:
            received, self._received = self._received, None
            self.rows = decrypt_rows(self._key, received) if self._key else received

    def decode(self, rows: bytes) -> Batch:
        announced = self.announcement
        return decode_batch(
            rows, rows=announced.rows, task=announced.task, kind=announced.kind, id_prefix=self.hash[:12]
        )

    def move_to(self, stage: Stage, wake_at: float = 0.0) -> None:
        self.stage, self.sends, self.wake_at = stage, 0, wake_at
        self.rows = self._received = self._key = self._download = None
        if stage is not Stage.SUBMITTING:
            self.upload = self.outcome = None

    def next_message(self, now: float, jitter: random.Random, busy_until: float) -> Message | None:
        """The message to send now, if any. Afterwards `wake_at` says when to ask again."""
        if self._download is not None:
            request = self._download.request(now, busy_until)
            self.wake_at = self._download.wake_at
            return request
        if self.lacks_key:
            self.wake_at = self.wake_at if self.sends else self._ask_key_at
        elif self.stage not in (Stage.SUBMITTING, Stage.CLOSED):
            self.wake_at = float("inf")
        if now < self.wake_at:
            return None
        # Jitter keeps a crowd whose burst the broker dropped from repeating it in step.
        pause = min(self.resend_seconds * (1 + self.sends), MAX_RESEND_SECONDS)
        self.wake_at = now + pause * jitter.uniform(0.7, 1.3)
        self.sends += 1
        task, number = self.announcement.task, self.announcement.round
        if self.lacks_key:
            return KeyRequest(task=task, round=number)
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
