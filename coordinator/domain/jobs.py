"""Slow work that runs beside the core, so that messages are taken in meanwhile.

The core starts a job and goes on. The driver calls `run` on another thread, sets `is_done` between two steps, and
advances the core, which then takes the `result`. A job works on values that no longer change, and touches nothing
else of the core. It may be lost at any moment, so the ledger must hold enough to start it again.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, Generic, TypeVar

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
# Runs a call on the core's thread while the job waits, and returns its value. That is how a job reaches the ledger.
BetweenSteps = Callable[[Callable[[], Any]], Any]


class Pace(Enum):
    QUICK = auto()  # a change of thread would take longer, so the driver may run it between two steps
    SLOW = auto()
    MAY_HANG = auto()  # it calls the operator's code, so no other job may wait behind it


class Job(Generic[T_co]):
    def __init__(self, work: Callable[[BetweenSteps], T_co], pace: Pace) -> None:
        self.pace = pace
        self.is_done = False
        self._work = work
        self._error: Exception | None = None

    def run(self, between_steps: BetweenSteps) -> None:
        try:
            self._value = self._work(between_steps)
        except Exception as error:
            self._error = error

    def result(self) -> T_co:
        """Once it is done. Raises what the work has raised."""
        if self._error:
            raise self._error
        return self._value


class JobQueue:
    """The jobs that the driver has yet to take."""

    def __init__(self) -> None:
        self._jobs: list[Job[object]] = []

    def start(self, work: Callable[[BetweenSteps], T], pace: Pace = Pace.SLOW) -> Job[T]:
        self._jobs.append(job := Job(work, pace))
        return job

    def take(self) -> list[Job[object]]:
        jobs, self._jobs = self._jobs, []
        return jobs
