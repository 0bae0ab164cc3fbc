"""The pass over a round's answers. It holds one answer at a time, and keeps a few sums of each."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.classes import UNKNOWN, ClassIndex
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.kinds.classification import measure
from meritnet.coordinator.scoring.kinds.statistics import Statistics, Tally
from meritnet.coordinator.scoring.kinds.validity import OVERFLOW, InvalidAnswer, read_predictions
from meritnet.coordinator.scoring.pay.chance import Keys
from meritnet.coordinator.scoring.pay.losses import Spend
from meritnet.coordinator.scoring.peers import MIN_PEERS, common_answer, others_answers
from meritnet.coordinator.scoring.private import clipped
from meritnet.coordinator.scoring.samples import SAMPLE_ROWS, Sampler
from meritnet.coordinator.scoring.skill import blind_yardsticks


@dataclass(frozen=True)
class Truth:
    """One entry for each row of a round."""

    labels: NDArray[Any]  # class codes or floats; UNKNOWN or NaN where there is none
    keys: Keys | None = None
    baseline: NDArray[Any] | None = None  # a naive prediction

    @cached_property
    def row_keys(self) -> Keys:
        return np.arange(len(self.labels), dtype=np.uint64) if self.keys is None else self.keys

    @cached_property
    def sample_keys(self) -> Keys:
        return self.row_keys[self.scored][:SAMPLE_ROWS]

    def completed(self, labels: NDArray[Any]) -> "Truth":
        """With `labels` wherever it had none."""
        return Truth(np.where(has_label(self.labels), self.labels, labels), self.keys, self.baseline)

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
    sample: NDArray[Any] | None = None
    yardsticks: dict[str, float] | None = None  # its own, where it is measured against its peers


def valid_answers(
    rules: Rules, rows: int, submissions: Iterable[Submission], marks: dict[str, Mark] | None = None
) -> Iterator[tuple[str, NDArray[Any]]]:
    """Each node's class codes or numbers. Every submission, valid or not, gets its entry in `marks`."""
    classes = None if rules.classes is None else ClassIndex(rules.classes)
    for submission in submissions:
        mark = Mark(
            submission.name, submission.status, submission.reason, submission.answer, submission.spend
        )
        if marks is not None:
            marks[submission.node] = mark
        if submission.predictions is not None:
            try:
                predictions = read_predictions(submission.predictions, rows, classes)
            except InvalidAnswer as error:
                mark.status, mark.reason = "invalid", str(error)
            else:
                yield submission.node, predictions


def mark_answers(rules: Rules, truth: Truth, submissions: Iterable[Submission]) -> dict[str, Mark]:
    marks: dict[str, Mark] = {}
    tally, sampler = Tally(clipped(truth.scored_labels, rules), rules), Sampler(truth.scored_labels, rules)
    for node, predictions in valid_answers(rules, len(truth.labels), submissions, marks):
        if len(truth.scored_labels):
            scored = clipped(predictions[truth.scored], rules)
            _record(marks[node], tally(scored), sampler(scored), rules)
    return marks


def mark_against_peers(
    rules: Rules, truth: Truth, submissions: Iterable[Submission]
) -> tuple[dict[str, Mark], Truth]:
    """Also returns what all of them say, as labels. This alone holds all answers at once; it is for members only."""
    marks: dict[str, Mark] = {}
    valid = dict(valid_answers(rules, len(truth.labels), submissions, marks))
    if len(valid) < MIN_PEERS:
        return marks, truth
    answers, classes = np.array(list(valid.values())), rules.classes and len(rules.classes)
    common = common_answer(answers, classes or None)
    sampler = Sampler(common, rules)
    for (node, predictions), labels in zip(
        valid.items(), others_answers(answers, classes or None), strict=True
    ):
        statistics = Tally(labels, rules)(predictions)
        _record(marks[node], statistics, sampler(predictions), rules)
        marks[node].yardsticks = blind_yardsticks(statistics, rules)
    return marks, truth.completed(common)


def _record(mark: Mark, statistics: Statistics, sample: NDArray[Any], rules: Rules) -> None:
    # Under private scores, metrics come only from the noised statistics.
    metrics = None if rules.private else measure(statistics, rules)
    if all(value is None or math.isfinite(value) for value in (metrics or {}).values()):
        mark.statistics, mark.metrics, mark.sample = statistics, metrics, sample
    else:
        mark.status, mark.reason = "invalid", OVERFLOW
