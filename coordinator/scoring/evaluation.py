"""The pass over a round's answers. It holds one answer at a time, and keeps a few sums of each."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.domain.privacy import Spend
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.scoring.kinds.parts.answers import OVERFLOW, InvalidAnswer
from meritnet.coordinator.scoring.kinds.parts.metrics import Statistics
from meritnet.coordinator.scoring.samples import SAMPLE_ROWS, answer_sampler
from meritnet.coordinator.scoring.scorer import Scorer
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.wire.columns import NUMBER_TYPES, Array, Column, decode_column

MIN_PEERS = 2


@dataclass(frozen=True, slots=True)
class Submission:
    """What a node handed in: predictions, or else the status and reason for having none."""

    node: str
    name: str
    answer: str | None = None  # its hash
    predictions: Array | None = None
    status: str = "scored"
    reason: str | None = None
    spend: Spend | None = None
    revision: int = 0
    confidence: NDArray[np.float64] | None = (
        None  # for each row, or NaN. Larger means surer. It is never scored
    )

    def read(self, kind: Kind, rows: int) -> tuple[Array | None, NDArray[np.bool_] | None]:
        """Its answer if it has one, and the answered rows if that has gaps. Raises InvalidAnswer."""
        return (
            (None, None) if self.predictions is None else kind.answers.read_with_gaps(self.predictions, rows)
        )


Submissions = Mapping[str, Submission]  # by node


class LazySubmissions(Submissions):
    """Each is read when it is asked for, and not kept."""

    def __init__(
        self,
        nodes: Iterable[str],
        read: Callable[[str], Submission],
        read_all: Callable[[], Iterable[Submission]] | None = None,
    ) -> None:
        """`read_all` is a quicker way to go through them."""
        self._nodes, self._read, self._read_all = dict.fromkeys(nodes), read, read_all

    def values(self) -> Iterable[Submission]:  # type: ignore[override]
        return self._read_all() if self._read_all else map(self._read, self._nodes)

    def __getitem__(self, node: str) -> Submission:
        return self._read(node)

    def __contains__(self, node: object) -> bool:
        return node in self._nodes

    def __iter__(self) -> Iterator[str]:
        return iter(self._nodes)

    def __len__(self) -> int:
        return len(self._nodes)


@dataclass(slots=True)
class NodeEvaluation:
    name: str
    status: str
    reason: str | None = None
    answer: str | None = None
    spend: Spend | None = None
    answered: NDArray[np.bool_] | None = (
        None  # if it has gaps. Once it is evaluated, only for the scored rows
    )
    revision: int = 0
    calibration: list[list[float]] | None = None
    statistics: Statistics | None = None
    metrics: dict[str, float | None] | None = None
    sample: Array | None = None

    def rows_answered(self, rows: int) -> NDArray[np.bool_]:
        return np.ones(rows, bool) if self.answered is None else self.answered


Evaluations = dict[str, NodeEvaluation]  # by node


def read_confidence(column: Column | None, rows: int) -> NDArray[np.float64] | None:
    if column is None or column.type not in NUMBER_TYPES or column.shape != [rows]:
        return None
    try:
        numbers = decode_column(column)
    except BadMessage:
        return None
    return np.where(np.isfinite(numbers), numbers, np.nan).astype(np.float64)


def check_submission(kind: Kind, rows: int, entry: Submission) -> tuple[NodeEvaluation, Array | None]:
    """Its evaluation, without metrics, and its answer if that is valid."""
    evaluation = NodeEvaluation(
        entry.name, entry.status, entry.reason, entry.answer, entry.spend, revision=entry.revision
    )
    try:
        answer, evaluation.answered = entry.read(kind, rows)
    except InvalidAnswer as error:
        answer, evaluation.status, evaluation.reason = None, "invalid", str(error)
    return evaluation, answer


def valid_answers(
    kind: Kind, rows: int, submissions: Iterable[Submission], evaluations: Evaluations | None = None
) -> Iterator[tuple[str, Array]]:
    """Each valid answer, with its node. Every submission, valid or not, gets an entry in `evaluations`."""
    for entry in submissions:
        evaluation, answer = check_submission(kind, rows, entry)
        if evaluations is not None:
            evaluations[entry.node] = evaluation
        if answer is not None:
            yield entry.node, answer


def answers_of(kind: Kind, rows: int, submissions: Submissions, nodes: Iterable[str]) -> Iterator[Array]:
    """Those of nodes whose answers have been found valid."""
    return (answer for _, answer in valid_answers(kind, rows, map(submissions.__getitem__, nodes)))


def evaluate_answers(scorer: Scorer, truth: Truth, submissions: Iterable[Submission]) -> Evaluations:
    evaluate = evaluator(scorer, truth)
    return {one.node: evaluate(one) for one in submissions}


def evaluator(scorer: Scorer, truth: Truth) -> Callable[[Submission], NodeEvaluation]:
    kind, rules, labels = scorer.kind, scorer.rules, truth.scored_labels
    if not len(labels):
        return lambda submission: check_submission(kind, len(truth.labels), submission)[0]
    summarise, sample = scorer.summariser(clipped(labels, rules)), answer_sampler(scorer, labels)

    def evaluate(submission: Submission) -> NodeEvaluation:
        evaluation, answer = check_submission(kind, len(truth.labels), submission)
        if answer is not None:
            scored = clipped(scored_part(kind, truth, answer, evaluation), rules)
            _record(evaluation, summarise(scored), sample(scored), scorer)
            if not rules.private and evaluation.status == "scored":
                given = evaluation.answered if evaluation.answered is not None else slice(None)
                evaluation.calibration = kind.metrics.calibration(
                    scored[given][:SAMPLE_ROWS], labels[given][:SAMPLE_ROWS]
                )
        return evaluation

    return evaluate


def scored_part(kind: Kind, truth: Truth, answer: Array, evaluation: NodeEvaluation) -> Array:
    """The answer to the rows with a label, as it counts. Narrows `evaluation.answered` to those rows too."""
    if (answered := evaluation.answered) is not None:
        answer = with_baseline(kind, truth, answer, answered)
        evaluation.answered = None if answered[truth.scored].all() else answered[truth.scored]
    return answer[truth.scored]


def with_baseline(kind: Kind, truth: Truth, answer: Array, answered: NDArray[np.bool_]) -> Array:
    """In its gaps, if there is a baseline and the kind does not count them as wrong."""
    if truth.baseline is None or kind.answers.gap is not None:
        return answer
    return np.where(answered, answer.T, kind.answers.perfect(truth.baseline).T).T


def with_stand_ins(kind: Kind, truth: Truth, answers: Array, answered: NDArray[np.bool_]) -> Array:
    """A row without an answer counts as a node's gap does. Some row has one."""
    answers = answers.copy()
    answers[~answered] = kind.answers.stand_in(answers[answered])
    return with_baseline(kind, truth, answers, answered)


def evaluate_against_peers(
    scorer: Scorer, truth: Truth, submissions: Iterable[Submission]
) -> tuple[Evaluations, Truth]:
    """Measures each node against the others. Also returns what all of them say, as labels.

    Only this function holds all answers at once. It is used for members only, whose number is known.
    """
    kind, evaluations = scorer.kind, Evaluations()
    valid = dict(valid_answers(kind, len(truth.labels), submissions, evaluations))
    answered = np.array([evaluations[node].rows_answered(len(truth.labels)) for node in valid])
    if not (checked := answered.sum(axis=0) >= MIN_PEERS).any():
        return evaluations, truth
    assert kind.peer_labels is not None
    common, others = kind.peer_labels(np.array(list(valid.values()))[:, checked], answered[:, checked])
    agreed = kind.labels.blank(len(checked))
    agreed[checked] = common
    truth = truth.completed(agreed)
    sample = answer_sampler(scorer, common)
    for (node, answer), labels in zip(valid.items(), others, strict=True):
        scored = scored_part(kind, truth, answer, evaluations[node])
        _record(evaluations[node], scorer.summariser(labels)(scored), sample(scored), scorer)
    return evaluations, truth


def clipped(values: Array, rules: Rules) -> Array:
    """Within the public bounds of private scores, which limit what one label can change."""
    bounds = rules.private and rules.private.bounds
    return np.clip(values, *bounds) if bounds else values


def _record(evaluation: NodeEvaluation, statistics: Statistics, sample: Array, scorer: Scorer) -> None:
    # Under private scores, metrics come only from the noised statistics.
    metrics = None if scorer.rules.private else scorer.measure(statistics)
    if all(value is None or math.isfinite(value) for value in (metrics or {}).values()):
        evaluation.statistics, evaluation.metrics, evaluation.sample = statistics, metrics, sample
    else:
        evaluation.status, evaluation.reason = "invalid", OVERFLOW
