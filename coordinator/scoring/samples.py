"""What a judged round leaves for later ones: a sample of its answers, and its baseline's losses."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.pay.chance import Keys

SAMPLE_ROWS = 3_000
BASELINE_ROWS = 200
RECENT_ROUNDS = 5
MOST_ROUNDS = 400
RIGHT = -2  # in a sample of classes, in place of the label
_ROUNDING = 1e-5  # of the labels' spread: a smaller residual is a right answer in float32


@dataclass(frozen=True)
class Trace:
    """`answers` has a row for each node: RIGHT or the wrong class, or else residuals.

    Under private scores it holds the predictions themselves, and so nothing about the labels.
    """

    keys: Keys
    nodes: list[str]
    answers: NDArray[Any]
    baseline_losses: NDArray[np.float64]


@dataclass(frozen=True)
class Sample:
    """Chosen nodes' answers on the distinct rows of some traces. Where a node gave none, 0."""

    answers: NDArray[Any]
    present: NDArray[np.bool_]

    @property
    def erred(self) -> NDArray[np.bool_]:
        erred: NDArray[np.bool_] = (
            self.answers != (0 if self.answers.dtype.kind == "f" else RIGHT)
        ) & self.present
        return erred

    @property
    def losses(self) -> NDArray[np.float32]:
        return np.abs(self.answers) if self.answers.dtype.kind == "f" else self.erred.astype(np.float32)


class Sampler:
    """Puts the first rows of a round, which are in random order, into the form of a trace."""

    def __init__(self, labels: NDArray[Any], rules: Rules) -> None:
        self._labels = labels[:SAMPLE_ROWS]
        self._rules = rules
        self._negligible = _ROUNDING * float(self._labels.std()) if len(labels) else 0.0
        self.dtype = (
            np.float32 if rules.classes is None else np.int8 if len(rules.classes) < 128 else np.int16
        )

    def __call__(self, predictions: NDArray[Any]) -> NDArray[Any]:
        values = predictions[:SAMPLE_ROWS]
        if self._rules.private is None and self._rules.classes is not None:
            values = np.where(values == self._labels, RIGHT, values)
        elif self._rules.private is None:
            values = values - self._labels
            values[np.abs(values) < self._negligible] = 0
        return (values.clip(-1e30, 1e30) if self._rules.classes is None else values).astype(self.dtype)


def row_losses(predictions: NDArray[Any], labels: NDArray[Any]) -> NDArray[np.float64]:
    losses: NDArray[Any] = np.abs(predictions - labels) if labels.dtype.kind == "f" else predictions != labels
    return losses.astype(np.float64)


def latest(traces: Iterable[Trace], rows: int = SAMPLE_ROWS, rounds: int = RECENT_ROUNDS) -> list[Trace]:
    """The newest of `traces`, until they hold both this many rows and this many rounds."""
    kept: list[Trace] = []
    for trace in traces:
        kept.append(trace)
        rows -= len(trace.keys)
        if (rows <= 0 and len(kept) >= rounds) or len(kept) == MOST_ROUNDS:
            break
    return kept


def gather(traces: Sequence[Trace], nodes: Sequence[str], most_rows: int) -> Sample:
    """A row that was asked again counts once: one error five times over is not five errors."""
    keys = np.concatenate([trace.keys for trace in traces])
    dtype = np.result_type(*{trace.answers.dtype for trace in traces})
    answers, present = np.zeros((len(nodes), len(keys)), dtype), np.zeros((len(nodes), len(keys)), bool)
    wanted, start = {node: place for place, node in enumerate(nodes)}, 0
    for trace in traces:
        theirs = [place for place, node in enumerate(trace.nodes) if node in wanted]
        ours, columns = (
            [wanted[trace.nodes[place]] for place in theirs],
            slice(start, start + len(trace.keys)),
        )
        answers[ours, columns], present[ours, columns] = trace.answers[theirs], True
        start = columns.stop
    first = np.sort(np.unique(keys, return_index=True)[1])[:most_rows]
    chosen = slice(len(first)) if not len(first) or first[-1] == len(first) - 1 else first
    return Sample(answers[:, chosen], present[:, chosen])
