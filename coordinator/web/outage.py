"""Whether the pages describe the present, and how old their figures are if they do not."""

from collections.abc import Callable
from typing import NamedTuple

from meritnet.coordinator.domain.status import StatusSnapshot

OLD_SECONDS = 10.0  # without a snapshot, before the pages say so
CONNECTING_SECONDS = 10.0  # after which a broker that was not reached counts as lost


class Outage(NamedTuple):
    cause: str
    seconds: float | None  # how old the figures are that describe the present, if that is known
    is_starting: bool = False


class OutageClock:
    def __init__(
        self, snapshot: StatusSnapshot, now: float, last_result_at: Callable[[], float | None]
    ) -> None:
        """`now` is monotonic. `last_result_at` gives Unix time, as a snapshot's `taken_at` does."""
        self._last_result_at = last_result_at
        self._has_been_well = False
        self._connecting_since: float | None = None
        self._figures_from: float | None = None  # in Unix time, during an outage
        self.update(snapshot, now)

    def update(self, snapshot: StatusSnapshot, now: float) -> None:
        self._snapshot, self.updated_at = snapshot, now
        if not snapshot.problem:
            self._has_been_well |= not snapshot.standby
            self._figures_from = self._connecting_since = None
            return
        if snapshot.is_connecting and self._connecting_since is None:
            self._connecting_since = now
        if self._figures_from is None:
            # If it was down from the start, all that this process knows is what the ledger has.
            stored_at = None if self._has_been_well else self._last_result_at()
            self._figures_from = stored_at or snapshot.taken_at - snapshot.problem_for

    def outage(self, now: float) -> Outage | None:
        snapshot, silence = self._snapshot, now - self.updated_at
        age = silence + max(0.0, snapshot.taken_at - (self._figures_from or snapshot.taken_at))
        if silence > OLD_SECONDS:
            return Outage("the coordinator is not responding", age)
        since = self._connecting_since
        if snapshot.is_connecting and since is not None and now - since < CONNECTING_SECONDS:
            return Outage("the coordinator is connecting to the broker", None, is_starting=True)
        return Outage(snapshot.problem, age) if snapshot.problem else None
