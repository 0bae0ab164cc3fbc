"""Customers' answers and bills, as the ledger holds them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from meritnet.protocol import limits
from meritnet.protocol.records.result import Published

EVERYONE = ""  # in place of a customer
FAR_SECONDS = 366 * 86_400  # a clock that was this far ahead was wrong, and does not hold up later periods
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
    cost: int = 0  # in fees
    given: bytes | None = None  # the nodes' own answers, if the customer may send feedback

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


@dataclass(slots=True)
class Bill:
    answered: int = 0
    credited: int = 0
    cost: int = 0  # of the answered rows, less that of the credited ones


class FeeKey(NamedTuple):
    task: str
    node: str
    price: int
    is_check: bool  # then the operator pays, and no customer


class Usage(Published):
    id: str
    account: str | None
    task: str
    rows: int  # to bill, so without the next
    credited: int  # answered, perhaps in an earlier period, and then reported as not delivered
    cost: int  # the fees for `rows`


def day_of(wall: float) -> str:
    """In UTC, such as 2030-01-31."""
    return str(np.datetime64(int(wall), "s"))[:10]
