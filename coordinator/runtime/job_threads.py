"""The threads that run the core's jobs during one term."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

from meritnet.coordinator.domain.jobs import Job, Pace
from meritnet.protocol import limits

JOBS_AT_ONCE = 4  # this bounds their memory. A task whose job may hang has a thread of its own


class JobThreads:
    def __init__(self, core_thread: Executor, wake: Callable[[], object]) -> None:
        """`wake` is called on a job's thread, when the core has something to take."""
        self._core_thread, self._wake = core_thread, wake
        self._shared = ThreadPoolExecutor(JOBS_AT_ONCE, "meritnet-job")
        self._own = ThreadPoolExecutor(limits.MAX_TASKS, "meritnet-loss-job")
        self._ended: deque[Job[object]] = deque()
        self._is_closed = False

    def start(self, jobs: Iterable[Job[object]]) -> None:
        """For the core's thread, as is the next method."""
        for job in jobs:
            if job.pace is Pace.QUICK:
                job.run(lambda call: call())
                self._ended.append(job)
            else:
                (self._own if job.pace is Pace.MAY_HANG else self._shared).submit(self._run, job)

    def hand_back(self) -> bool:
        """Whether any job has ended."""
        has_any = bool(self._ended)
        while self._ended:
            self._ended.popleft().is_done = True
        return has_any

    def close(self) -> None:
        """It waits for no job. One that is under way ends at its next call to the ledger, and its value is dropped."""
        self._is_closed = True
        for pool in (self._shared, self._own):
            pool.shutdown(wait=False, cancel_futures=True)

    def _run(self, job: Job[object]) -> None:
        job.run(self._between_steps)
        self._ended.append(job)
        if not self._is_closed:
            self._wake()

    def _between_steps(self, call: Callable[[], Any]) -> Any:
        def unless_closed() -> Any:
            if self._is_closed:  # the ledger may be a later term's by now
                raise asyncio.CancelledError
            return call()

        return self._core_thread.submit(unless_closed).result()
