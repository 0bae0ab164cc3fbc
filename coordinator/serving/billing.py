"""What each customer has been answered, and so owes. Every write here belongs inside the caller's transaction.

A row is billed on the day when its answer is stored, under the account of that moment. A credit goes to that account,
on the day when it is claimed. So a day that is over never changes.
"""

import logging
from collections import Counter, defaultdict
from dataclasses import replace

from meritnet.coordinator.domain.requests import (
    EVERYONE,
    FAR_SECONDS,
    Bill,
    BillKey,
    FeeKey,
    StoredAnswer,
    day_of,
)
from meritnet.coordinator.ledger import Ledger
from meritnet.coordinator.serving.requests import Refusal
from meritnet.coordinator.tasks.request_terms import RequestTerms
from meritnet.protocol import limits
from meritnet.protocol.text import counted, short

log = logging.getLogger("meritnet.coordinator")

# The customer runs `serve`, and could lie about what it delivered.
FREE_CREDIT_ROWS, CREDIT_SHARE = limits.MAX_REQUEST_ROWS, 0.1


class Billing:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._store, self._day, self._day_ends_at = ledger.requests, "", 0.0
        self._today = Counter[tuple[str, str]]()  # answered rows, by task and customer
        self.in_flight = Counter[tuple[str, str]]()  # rows, in the same way
        self._new_answers: dict[tuple[str, str, str], StoredAnswer] = {}
        self._bills = defaultdict[BillKey, Bill](Bill)
        self.fees = Counter[FeeKey]()  # rows that nodes are owed for, until `save`
        self._at_limit = set[tuple[str, str]]()

    def is_new_day(self, wall: float) -> bool:
        return not self._day_ends_at - 86_400 <= wall < self._day_ends_at

    def follow_calendar(self, wall: float) -> None:
        """The day never goes back. It is stored even without a bill, since the days before it are then over."""
        latest = self._store.latest_day(before=day_of(wall + FAR_SECONDS))
        day, ends_at = max(latest, day_of(wall)), (wall // 86_400 + 1) * 86_400
        # Quotas begin anew at each midnight, also while the bills wait for the clock to catch up.
        is_held_midnight = day == self._day and ends_at > self._day_ends_at
        self._day, self._day_ends_at = day, ends_at
        if self._day > day_of(wall):
            log.warning(
                "the clock has gone back, so customers' rows are billed on %s until it catches up", self._day
            )
        self._store.add_to_bills({BillKey(EVERYONE, "", self._day, ""): Bill()})
        self._today.clear()
        self._at_limit.clear()
        for task, customer, rows in () if is_held_midnight else self._store.answered_on(day):
            self._today.update({(task, customer): rows, (task, EVERYONE): rows})

    def check_quotas(self, terms: RequestTerms, customer: str, rows: int) -> None:
        task = terms.config.name
        for who, quota in ((customer, terms.quota(customer)), (EVERYONE, terms.config.rows_per_day)):
            if (
                quota is not None
                and (used := self._today[task, who] + self.in_flight[task, who]) + rows > quota
            ):
                whose = "this customer's quota" if who else f"the quota of task {task} for all its customers"
                left = f"{max(0, quota - used):,} of {quota:,} are left until midnight UTC"
                raise Refusal("quota", f"{counted(rows, 'row')} would be over {whose}: {left}")

    def hold(self, task: str, customer: str, rows: int) -> None:
        """Rows that are on their way count towards the quotas. Below 0, they have ended."""
        for key in ((task, customer), (task, EVERYONE)):
            self.in_flight[key] += rows
            if not self.in_flight[key]:
                del self.in_flight[key]

    def find(self, customer: str, task: str, ids: list[str]) -> dict[str, StoredAnswer]:
        unsaved = filter(None, (self._new_answers.get((one, customer, task)) for one in ids))
        return self._store.find(customer, task, ids) | {one.id: one for one in unsaved}

    def deliver(
        self, answer: StoredAnswer, attempt: bytes, expires: float, account: str | None
    ) -> StoredAnswer:
        """It is billed, unless it has been already and that was not taken back."""
        if attempt not in answer.attempts:
            if not answer.is_billed:
                answer = replace(answer, account=account)
                bill = self._bills[self._key(answer)]
                bill.answered += answer.rows
                bill.cost += answer.cost
                self._today[answer.task, answer.customer] += answer.rows
                self._today[answer.task, EVERYONE] += answer.rows
            answer = self._new_answers[answer.key] = answer.with_attempt(attempt, expires)
        return answer

    def credit(self, answer: StoredAnswer, attempt: bytes) -> StoredAnswer:
        """The rows still count towards the quotas."""
        if not answer.attempts.get(attempt):
            return answer
        after = replace(answer, attempts={**answer.attempts, attempt: False})
        if not after.is_billed:
            self.save()
            answered, credited = self._store.totals(answer.customer, answer.task)
            if credited + answer.rows > FREE_CREDIT_ROWS + CREDIT_SHARE * answered:
                if (answer.task, answer.customer) not in self._at_limit:
                    self._at_limit.add((answer.task, answer.customer))
                    who = short(answer.customer)
                    log.warning(
                        "%s: customer %s claims more undelivered rows than are credited", answer.task, who
                    )
                return answer
            bill = self._bills[self._key(answer)]
            bill.credited += answer.rows
            bill.cost -= answer.cost
        self._new_answers[answer.key] = after
        return after

    def save(self) -> None:
        if fees := +self.fees:
            self._ledger.fees.add(fees)
        self.fees.clear()
        if self._new_answers:
            self._store.put(self._new_answers.values())
            self._store.add_to_bills(self._bills)
            self._new_answers, self._bills = {}, defaultdict(Bill)

    def _key(self, answer: StoredAnswer) -> BillKey:
        return BillKey(answer.customer, answer.task, self._day, answer.account or "")
