"""What a node carries from round to round of a task."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

DROP_AFTER_ABSENCES = 50


@dataclass(frozen=True, slots=True)
class Standing:
    name: str
    task_score: float = 0.0
    absences: int = 0  # in a row


def smoothed(task_score: float, round_score: float, smoothing: float) -> float:
    # Neither clipped nor corrected for its start at 0: both would pay guessers who change keys.
    return (1 - smoothing) * task_score + smoothing * round_score


def mean_by_reward(scores: Iterable[tuple[int, float]]) -> float:
    """The mean of (reward, value) pairs; a plain one where nothing is rewarded."""
    pairs = list(scores)
    total = sum(reward for reward, _ in pairs)
    return math.fsum((reward / total if total else 1 / len(pairs)) * value for reward, value in pairs)
