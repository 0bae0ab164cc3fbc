"""Taking a session's jobs to the model, and its answers to the broker."""

import asyncio
import time
from contextlib import suppress

from meritnet.node.jobs import HeldJob
from meritnet.node.models.job_runner import JobRunner
from meritnet.node.models.predictions import Predictions
from meritnet.node.session import Session
from meritnet.protocol import limits
from meritnet.protocol.errors import MeritnetError
from meritnet.protocol.text import counted
from meritnet.protocol.transport.connection import Connection
from meritnet.protocol.wire.messages import Failure

FEW_BYTES = 64 * limits.KB  # of rows, which are decoded sooner than a thread wakes up
# A node that has had a job lately waits a moment for those that were sent before its goodbye was heard.
LATELY_SECONDS, GOODBYE_SECONDS = 60.0, 0.25


class JobServer:
    def __init__(self, session: Session, connection: Connection, runner: JobRunner) -> None:
        self._session, self._connection, self._runner = session, connection, runner
        self._running: set[asyncio.Task[None]] = set()
        self._is_finishing = False

    def start_ready(self) -> None:
        while self._session.jobs.ready:
            self._running.add(task := asyncio.create_task(self._serve(self._session.jobs.ready.popleft())))
            task.add_done_callback(self._running.discard)

    async def finish(self) -> None:
        """After the goodbye. It gives up at the time limit, or when no answer can be sent any more."""
        session, connection, jobs = self._session, self._connection, self._session.jobs
        now, self._is_finishing = time.monotonic(), True
        listen_until = now + GOODBYE_SECONDS * (now < jobs.heard_at + LATELY_SECONDS)
        if len(jobs):
            limit = f"for up to {limits.FINISH_JOBS_SECONDS:.0f} s"
            session.log.info("finishing %s before stopping, %s", counted(len(jobs), "job"), limit)
        try:
            with suppress(TimeoutError, MeritnetError):
                async with asyncio.timeout(limits.FINISH_JOBS_SECONDS):
                    while connection.up and (len(jobs) or time.monotonic() < listen_until):
                        self.start_ready()
                        events = await connection.receive(GOODBYE_SECONDS)
                        connection.send(session.step(events, time.monotonic()))
                    if listen_until > now:
                        await connection.flush(limits.FINISH_JOBS_SECONDS)
        finally:
            jobs.report()
            if len(jobs):
                session.log.warning("stopping with %s unanswered", counted(len(jobs), "job"))
            for task in self._running:
                task.cancel()
            await asyncio.gather(*self._running, return_exceptions=True)

    async def _serve(self, held: HeldJob) -> None:
        try:
            outcome = await self._answer(held)
        except Exception as error:  # the job's place must be freed, whatever its rows have caused
            outcome = Failure(
                status="error", reason=f"the node could not read the job ({type(error).__name__})"
            )
        self._session.jobs.finish(held, outcome, now := time.monotonic())
        # Sent from here, since waking the node's loop would take two more turns.
        self._connection.send(self._session.step([], now))
        self.start_ready()
        if self._is_finishing:
            self._connection.wake()

    async def _answer(self, held: HeldJob) -> Predictions | Failure | None:
        batch = held.decode() if len(held.job.rows) <= FEW_BYTES else await asyncio.to_thread(held.decode)
        if (seconds := min(held.expires_at - (now := time.monotonic()), limits.MAX_REQUEST_SECONDS)) <= 0:
            return None
        return await self._runner.run(batch, now + seconds, held.job.answer_shape)
