"""A model's answer to a job. It shares no limit with rounds, and logs nothing."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from meritnet.node.batch import Batch, ClassOrder
from meritnet.node.in_job import IN_JOB
from meritnet.node.models.arranging import InvalidPredictions
from meritnet.node.models.caller import Caller, CallFailed, as_failure
from meritnet.node.models.predictions import Predictions, join_parts
from meritnet.node.models.threads import ThreadCall
from meritnet.node.salvage import RowsFailed, Salvage
from meritnet.protocol import limits
from meritnet.protocol.wire.messages import Failure

OVERDUE_SECONDS = 10.0  # for which a call that was given up keeps its place. After that it counts as hung


class JobRunner:
    def __init__(self, model: object, capacity: int, class_order: ClassOrder = None) -> None:
        self._caller, self._class_order = Caller(model), class_order
        self._capacity = capacity
        self._places = asyncio.Semaphore(capacity)
        self._given_up: list[ThreadCall] = []

    async def run(
        self, batch: Batch, expires_at: float, shape: Sequence[int] = ()
    ) -> Predictions | Failure | None:
        """None if the time runs out. `expires_at` is on the monotonic clock."""
        batch._expires_at, batch._class_order = expires_at, self._class_order
        token = IN_JOB.set(True)
        try:
            async with asyncio.timeout(expires_at - time.monotonic()):
                return await self._run_in_a_place(batch, shape)
        except TimeoutError:
            return None
        finally:
            IN_JOB.reset(token)

    async def _run_in_a_place(self, batch: Batch, shape: Sequence[int]) -> Predictions | Failure:
        await self._places.acquire()
        given_up: list[ThreadCall] = []
        try:
            self._given_up = [call for call in self._given_up if not call.has_returned]
            if len(self._given_up) >= limits.MAX_HUNG_CALLS + self._capacity - 1:
                return Failure(status="error", reason="the model still hangs on earlier jobs")
            return await self._answer(batch, shape, given_up)
        finally:
            if given_up:
                self._release_after(given_up[0])
            else:
                self._places.release()

    def _release_after(self, call: ThreadCall) -> None:
        def release(_: object = None) -> None:
            if not timer.cancelled():
                timer.cancel()
                self._places.release()

        self._given_up.append(call)
        timer = asyncio.get_running_loop().call_later(OVERDUE_SECONDS, release)
        call.outcome.add_done_callback(release)

    async def _answer(
        self, batch: Batch, shape: Sequence[int], given_up: list[ThreadCall]
    ) -> Predictions | Failure:
        batch._salvage = salvage = Salvage.for_job(len(batch), batch._expires_at)
        problem: str | None = None

        def on_stuck(_: object, call: ThreadCall | None) -> None:
            given_up.extend([call] if call else [])

        def gaps(rows: int) -> Predictions:
            return Predictions(np.full((rows, *shape), np.nan))

        async def call(rows: slice) -> Predictions:
            nonlocal problem
            searches = salvage.searches
            try:
                return await self._caller.call(batch, rows, shape, on_stuck)
            except CallFailed as failed:
                if not (failed.may_be_a_row(is_whole=False) or isinstance(failed.error, RowsFailed)):
                    raise
                problem = _describe(failed.error)
                if salvage.searches != searches:  # an adapter has tried the parts, and its server is paid
                    return gaps(rows.stop - rows.start)
                raise RowsFailed from None

        try:
            answer = join_parts(await salvage.ask(call, len(batch), len(batch)), len(batch), batch._form)
        except CallFailed as failed:
            return as_failure(failed.error)
        except RowsFailed:
            answer = gaps(len(batch))
        return replace(answer, problem=problem) if problem and isinstance(answer, Predictions) else answer


def _describe(error: BaseException) -> str:
    is_invalid = isinstance(error, InvalidPredictions)  # its own words may quote a prediction
    return "the model's predictions were invalid" if is_invalid else as_failure(error).reason
