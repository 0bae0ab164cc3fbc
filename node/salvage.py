"""Asking a model for a batch in parts, so that a row which it fails on costs only that row."""

import asyncio
import heapq
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from meritnet.protocol import limits

T = TypeVar("T")

LONE_ROWS = 6  # that are tried, after both halves, before the model counts as broken
MARGIN_SHARE, MARGIN_SECONDS = 0.1, 30.0  # of the round's time, kept for handing the answer in


class RowsFailed(Exception):
    """A call has failed for what may be a fault of some of its rows, so the others are worth another call."""

    is_too_large = False


@dataclass
class Salvage:
    """What one batch may spend on extra calls, and what came of them."""

    calls_left: int
    stop_at: float | None  # on the monotonic clock
    failure: RowsFailed | None = None  # that of a lone row, or else the first
    failed_rows: list[int] = field(default_factory=list)  # those that failed alone
    searches: int = 0  # the runner's own, and then that of an adapter among its calls to a server
    left_out: int = 0  # also those that there was no call or no time left for
    tries_every_row: bool = False

    @classmethod
    def for_rows(cls, rows: int, expires_at: float | None) -> "Salvage":
        if expires_at is not None:
            expires_at -= min(MARGIN_SECONDS, MARGIN_SHARE * (expires_at - time.monotonic()))
        return cls(limits.EXTRA_MODEL_CALLS + rows // limits.ROWS_PER_EXTRA_MODEL_CALL, expires_at)

    @classmethod
    def for_job(cls, rows: int, expires_at: float | None) -> "Salvage":
        """However many rows of one customer fail, the next row may be another's."""
        return cls(2 * rows, cls.for_rows(rows, expires_at).stop_at, tries_every_row=True)

    async def ask(
        self, call: Callable[[slice], Awaitable[T]], rows: int, size: int, at_once: int = 1
    ) -> list[tuple[range, T]]:
        """The parts that were answered, in order. Raises if there is none, or at any failure but RowsFailed."""
        search = _Search(self, call, rows, size)
        self.searches += 1
        try:
            async with asyncio.timeout(None) as search.timeout:
                await search.run(at_once)
        except TimeoutError:
            if not search.timeout.expired():
                raise
        if self.failure and not search.answers:
            raise self.failure
        self.left_out += rows - sum(map(len, search.answers))
        return sorted(search.answers.items(), key=lambda answer: answer[0].start)


class _Search(Generic[T]):
    """A part that fails is halved. The largest goes first, which saves the most rows if the calls run out."""

    timeout: asyncio.Timeout

    def __init__(self, salvage: Salvage, call: Callable[[slice], Awaitable[T]], rows: int, size: int) -> None:
        self._salvage, self._call, self._rows = salvage, call, rows
        self.answers: dict[range, T] = {}
        self._waiting: list[tuple[int, int]] = []  # a heap of each part's negative size and its start
        self._add(range(start, min(start + size, rows)) for start in range(0, rows, size))
        self._outcomes: dict[range, T | RowsFailed] = {}
        self._largest_answered = 0
        self._largest_taken = size
        self._probing = asyncio.Lock()

    async def run(self, at_once: int) -> None:
        async def work() -> None:
            while self._waiting:
                size, start = heapq.heappop(self._waiting)
                await self._settle(range(start, start - size))

        if at_once == 1:
            return await work()
        # Not a TaskGroup: in Python 3.11 a failure inside one leaves this task marked as cancelled.
        workers = [asyncio.create_task(work()) for _ in range(at_once)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)

    def _add(self, parts: Iterable[range]) -> None:
        for part in parts:
            heapq.heappush(self._waiting, (-len(part), part.start))

    async def _settle(self, part: range) -> None:
        salvage = self._salvage
        if self._is_too_large(part):
            self._add(_halves(part))
            return
        if not isinstance(outcome := await self._attempt(part), RowsFailed):
            self.answers[part] = outcome
            return
        if salvage.failure is None and salvage.stop_at is not None:
            self.timeout.reschedule(asyncio.get_running_loop().time() + salvage.stop_at - time.monotonic())
        if salvage.failure is None or (len(part) == 1 and not salvage.failed_rows):
            salvage.failure = outcome
        if not salvage.tries_every_row:
            await self._probe(part, outcome)
        del self._outcomes[part]  # its traceback holds on to its rows
        if len(part) == 1:
            salvage.failed_rows.append(part.start)
        elif outcome.is_too_large and len(part) > self._largest_answered:
            self._largest_taken = min(self._largest_taken, (len(part) + 1) // 2)
            self._add(_halves(part))
        elif salvage.calls_left >= 2:
            salvage.calls_left -= 2
            self._add(_halves(part))

    def _is_too_large(self, part: range) -> bool:
        return len(part) > max(self._largest_taken, self._largest_answered) and part not in self._outcomes

    async def _probe(self, part: range, failure: RowsFailed) -> None:
        """Raises unless the model answers something. Halves come first: some models cannot take a lone row."""
        async with self._probing:
            places = sorted({(2 * n + 1) * self._rows // (2 * LONE_ROWS) for n in range(LONE_ROWS)})
            for probe in [*_halves(part), *(range(place, place + 1) for place in places)]:
                if self._largest_answered:
                    return
                if probe:
                    await self._attempt(probe)
            if not self._largest_answered:
                raise failure

    async def _attempt(self, part: range) -> T | RowsFailed:
        if part not in self._outcomes:
            try:
                self._outcomes[part] = await self._call(slice(part.start, part.stop))
                self._largest_answered = max(self._largest_answered, len(part))
            except RowsFailed as failure:
                self._outcomes[part] = failure
        return self._outcomes[part]


def _halves(part: range) -> tuple[range, range]:
    return part[: len(part) // 2], part[len(part) // 2 :]
