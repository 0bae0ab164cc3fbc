"""A customer's request, as the ledger holds it."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from meritnet.protocol.records.result import Published


class RequestState(StrEnum):
    """The values are stored."""

    WAITING = "waiting"
    ALONE = "alone"  # it waits for a round of its own, since a round that it shared has failed
    ANSWERED = "answered"
    FAILED = "failed"


@dataclass(frozen=True)
class StoredRequest:
    id: str
    task: str
    customer: str
    attempt: bytes
    rows: int
    size: int  # of its rows, in bytes
    state: RequestState
    changed_at: float
    reason: str | None = None  # why it failed


class Usage(Published):
    id: str
    account: str | None
    task: str
    rows: int


def day_of(wall: float) -> str:
    """In UTC, such as 2030-01-31."""
    return str(np.datetime64(int(wall), "s"))[:10]
