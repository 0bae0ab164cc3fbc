"""What serving needs to know of a task's rounds."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from meritnet.coordinator.scoring.joint.labelled import LabelledRound
from meritnet.coordinator.scoring.pay.standings import Standings
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.coordinator.tasks.samplers import RowSampler


class OpenRows(NamedTuple):
    round: int
    packed: Callable[[], bytes]


class TaskView(NamedTuple):
    resolved: ResolvedTask
    sampler: RowSampler  # from which checks are drawn too
    standings: Standings
    labelled: Sequence[LabelledRound]
    open_rows: OpenRows | None
    closed: str | None  # why it is outside its opening times, if it is
