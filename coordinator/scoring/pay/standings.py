"""What a task carries from round to round."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

from meritnet.coordinator.scoring.pay.chance import NO_VARIANCE
from meritnet.coordinator.scoring.pay.losses import PrivacyLosses
from meritnet.protocol.records.result import ChanceVariance, Result

DROP_AFTER_ABSENCES = 50
MAX_STANDINGS = 10_000


@dataclass(frozen=True, slots=True)
class Standing:
    name: str
    task_score: float = 0.0
    absences: int = 0  # in a row

    def after(self, status: str, round_score: float | None, smoothing: float) -> "Standing":
        if status == "skipped":
            return Standing(self.name, self.task_score)
        # A missed round counts as 0, or a node could gain by answering only easy rounds. The score is neither
        # clipped nor corrected for its start at 0, since both would pay guessers who keep changing keys.
        task_score = (1 - smoothing) * self.task_score + smoothing * (round_score or 0.0)
        return Standing(self.name, task_score, self.absences + 1 if status == "absent" else 0)


@dataclass(frozen=True)
class Standings:
    """All of this is read from the task's latest result that is not void."""

    nodes: Mapping[str, Standing] = field(default_factory=dict)
    variance: ChanceVariance = NO_VARIANCE
    weights: Mapping[str, float] | None = None  # None until a round has been judged
    earning: frozenset[str] = frozenset()  # the nodes above the pay threshold

    @classmethod
    def after(cls, result: Result) -> Self:
        staying = [line for line in result.nodes if line.absences < DROP_AFTER_ABSENCES]
        if len(staying) > MAX_STANDINGS:
            staying.sort(key=lambda line: (-line.task_score, line.absences, line.id))
            del staying[MAX_STANDINGS:]
        return cls(
            {line.id: Standing(line.name, line.task_score, line.absences) for line in staying},
            result.luck,
            {line.id: line.weight for line in result.nodes if line.weight > 0},
            frozenset(line.id for line in result.nodes if line.task_score > result.pay_threshold),
        )


@dataclass(frozen=True, slots=True)
class NodeScore:
    """A node's scores in one round, before anything is paid."""

    standing: Standing  # with this round in it
    losses: PrivacyLosses
    skills: dict[str, float] | None = None
    round_score: float | None = None

    @property
    def skill(self) -> float | None:
        """The round score before its privacy losses."""
        losses = (self.losses.epsilon_loss or 0) + (self.losses.delta_loss or 0)
        return None if self.round_score is None else self.round_score + losses


def performance_of(
    node: str, reward: int, task_score: float, other_tasks: Iterable[tuple[int, Standings]]
) -> float:
    """The mean of its task scores, over this task and those others in which it has a standing."""
    elsewhere = [(pay, task.nodes[node].task_score) for pay, task in other_tasks if node in task.nodes]
    return mean_by_reward([(reward, task_score), *elsewhere])


def mean_by_reward(scores: Iterable[tuple[int, float]]) -> float:
    """The mean of (reward, value) pairs; a plain one where nothing is rewarded."""
    pairs = list(scores)
    total = sum(reward for reward, _ in pairs)
    return math.fsum((reward / total if total else 1 / len(pairs)) * value for reward, value in pairs)
