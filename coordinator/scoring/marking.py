"""The pass over a round's answers. It holds one answer at a time, and keeps a few sums of each."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.classes import UNKNOWN, ClassIndex
from meritnet.coordinator.scoring.losses import Spend
from meritnet.coordinator.scoring.metrics import measure
from meritnet.coordinator.scoring.private import clipped
from meritnet.coordinator.scoring.rules import Rules
from meritnet.coordinator.scoring.statistics import Statistics, Tally
from meritnet.coordinator.scoring.validity import InvalidAnswer, read_predictions


@dataclass(frozen=True)
class Truth:
    """One entry for each row of a round."""

    labels: NDArray[Any]  # class codes or floats; UNKNOWN or NaN where there is none

    @cached_property
    def scored(self) -> NDArray[np.intp] | slice:
        known = has_label(self.labels)
        return slice(None) if known.all() else np.flatnonzero(known)

    @cached_property
    def scored_labels(self) -> NDArray[Any]:
        return self.labels[self.scored]


def has_label(labels: NDArray[Any]) -> NDArray[np.bool_]:
    known: NDArray[np.bool_] = ~np.isnan(labels) if labels.dtype.kind == "f" else labels != UNKNOWN
    return known


@dataclass(frozen=True, slots=True)
class Submission:
    """What a node handed in: predictions, or else the status and reason for having none."""

    node: str
    name: str
    answer: str | None = None  # its hash
    predictions: NDArray[Any] | None = None
    status: str = "scored"
    reason: str | None = None
    spend: Spend | None = None


@dataclass(slots=True)
class Mark:
    name: str
    status: str
    reason: str | None = None
    answer: str | None = None
    spend: Spend | None = None
    statistics: Statistics | None = None
    metrics: dict[str, float | None] | None = None


def mark_answers(rules: Rules, truth: Truth, submissions: Iterable[Submission]) -> dict[str, Mark]:
    classes = None if rules.classes is None else ClassIndex(rules.classes)
    tally = Tally(clipped(truth.scored_labels, rules), rules)
    marks = {}
    for submission in submissions:
        mark = marks[submission.node] = Mark(
            submission.name, submission.status, submission.reason, submission.answer, submission.spend
        )
        if submission.predictions is None:
            continue
        try:
            predictions = read_predictions(submission.predictions, len(truth.labels), classes)
            if len(truth.scored_labels):
                statistics = tally(clipped(predictions[truth.scored], rules))
                # Under private scores, metrics come only from the noised statistics.
                mark.metrics = None if rules.private else _finite(measure(statistics, rules.kind))
                mark.statistics = statistics
        except InvalidAnswer as error:
            mark.status, mark.reason = "invalid", str(error)
    return marks


def _finite(metrics: dict[str, float | None]) -> dict[str, float | None]:
    if not all(value is None or math.isfinite(value) for value in metrics.values()):
        raise InvalidAnswer("the predictions are so large that the metrics overflow")
    return metrics
