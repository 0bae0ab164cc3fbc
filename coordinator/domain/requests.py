"""Customers' answers and bills, as the ledger holds them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from meritnet.protocol import limits
from meritnet.protocol.records.result import Published

EVERYONE = ""  # in place of a customer
FOR_GOOD = {b"": True}  # attempts that no customer can name, and so none can take back


@dataclass(frozen=True, slots=True)
class StoredAnswer:
    """It is kept so that a repeat gets the same answer, and is billed once."""

    id: str
    customer: str
    task: str
    rows: int  # that were answered
    attempts: Mapping[bytes, bool]  # to which it was sent; false for one that did not reach its caller
    answered_at: float
    expires_at: float  # until then a copy of its request may still come
    content: bytes | None  # None for an answer that was billed before the ledger's fifth format
    account: str | None = None  # that was billed for it, and so gets its credit

    @property
    def key(self) -> tuple[str, str, str]:
        return self.id, self.customer, self.task

    @property
    def is_billed(self) -> bool:
        return any(self.attempts.values())

    def with_attempt(self, attempt: bytes, expires_at: float) -> "StoredAnswer":
        has_room = len(self.attempts) < limits.MAX_ATTEMPTS
        attempts = {**self.attempts, attempt: True} if has_room else {**self.attempts, **FOR_GOOD}
        return replace(self, attempts=attempts, expires_at=max(self.expires_at, expires_at))


class BillKey(NamedTuple):
    customer: str
    task: str
    day: str
    account: str  # empty for none


class Usage(Published):
    id: str
    account: str | None
    task: str
    rows: int  # to bill, so without the next
    credited: int  # answered, perhaps in an earlier period, and then reported as not delivered


def day_of(wall: float) -> str:
    """In UTC, such as 2030-01-31."""
    return str(np.datetime64(int(wall), "s"))[:10]
