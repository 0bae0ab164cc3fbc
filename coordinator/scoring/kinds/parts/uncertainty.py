"""How sure a joint answer is. It is learnt from votes on labelled rows that those votes were not fitted on."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.parts.softmax_fit import fit_softmax, softmax
from meritnet.coordinator.scoring.kinds.parts.voting import Vote
from meritnet.protocol.wire.columns import Array

CONFIDENCE = "confidence"
FEWEST_ROWS = 30  # on fewer, it is left empty
COVERAGE = 0.9
BINS = 10
POWERS = tuple(step / 8 for step in range(13))  # with which an interval may grow

Columns = Mapping[str, Array]


class Uncertainty:
    """This one says nothing, which suits quantiles."""

    @property
    def columns(self) -> Sequence[str]:
        """That it adds to a consensus file."""
        return ()

    def fit(self, vote: Vote, labels: Array) -> Callable[[Vote], Columns]:
        """There are at least FEWEST_ROWS."""
        return lambda _: {}

    def check(self, answers: Array, columns: Columns, labels: Array) -> dict[str, float]:
        """The fields of `ensemble` that say how true these columns were."""
        return {}


@dataclass
class Confidence(Uncertainty):
    """The chance that the answer is right, by logistic regression on the vote's signal and agreement."""

    columns = (CONFIDENCE,)

    are_right: Callable[[Array, Array], NDArray[np.bool_]]  # from answers and labels

    def fit(self, vote: Vote, labels: Array) -> Callable[[Vote], Columns]:
        # The signal is believed at first. The rows then correct it, and n of them cannot prove more than 1 - 1/n.
        right, most = self.are_right(vote.answers, labels), (len(labels) + 1) / (len(labels) + 2)
        weights = fit_softmax(
            _features(vote), right.astype(np.intp), np.array([1.0, 1, 0, 0, 0, 0]), penalty=0.5
        )
        return lambda vote: {CONFIDENCE: np.minimum(softmax(_features(vote) @ weights)[:, 1], most).round(6)}

    def check(self, answers: Array, columns: Columns, labels: Array) -> dict[str, float]:
        said, right = columns[CONFIDENCE], self.are_right(answers, labels)
        gaps = np.bincount((said * BINS).astype(np.intp), said - right)
        return {
            "mean_confidence": float(said.mean()),
            "share_right": float(right.mean()),
            "confidence_gap": float(np.abs(gaps).sum() / len(said)),
        }


def _features(vote: Vote) -> Array:
    """For the two choices "wrong" and "right". No weight is below 0, so the intercept is there with both signs."""
    signal, features = vote.signal.clip(1e-6, 1 - 1e-6), np.zeros((len(vote.signal), 2, 6))
    agreement = vote.agreement, np.log(vote.agreement + 0.02)  # the second node that agrees says the most
    features[:, 1, :4] = np.transpose([np.log(signal), -np.log1p(-signal), *agreement])
    features[:, 1, 4:] = 1, -1
    return features


@dataclass
class Intervals(Uncertainty):
    """Split conformal prediction. An interval widens with the vote's signal, as far as the errors do."""

    outputs: Sequence[str] | None = None

    @property
    def columns(self) -> Sequence[str]:
        ends = ("lower", "upper")
        return [f"{output}_{end}" for output in self.outputs for end in ends] if self.outputs else ends

    def fit(self, vote: Vote, labels: Array) -> Callable[[Vote], Columns]:
        errors = np.abs(vote.answers - labels)
        by_output = zip(*(one.reshape(len(labels), -1).T for one in (errors, vote.signal)), strict=True)
        floor, power, factor = np.transpose([_fit_reach(*one) for one in by_output])

        def ends(vote: Vote) -> Columns:
            reach = factor * (floor + vote.signal) ** power
            both = np.stack([vote.answers - reach, vote.answers + reach], axis=-1)
            return dict(zip(self.columns, both.reshape(len(both), len(self.columns)).T, strict=True))

        return ends

    def check(self, answers: Array, columns: Columns, labels: Array) -> dict[str, float]:
        ends, labels = np.array([columns[name] for name in self.columns]), labels.reshape(len(labels), -1).T
        return {"coverage": float(((ends[::2] <= labels) & (labels <= ends[1::2])).mean())}


def _fit_reach(errors: Array, signal: Array) -> tuple[float, float, float]:
    """The floor, power and factor of factor * (floor + signal) ** power, by the least pinball loss."""
    floor = 1e-6 * float(np.median(signal)) + 1e-100
    # One place further out than usual, since these same rows choose the power.
    place, fits = math.ceil(COVERAGE * (len(errors) + 1)), []
    for power in POWERS:
        scale = (floor + signal) ** power
        factor = float(np.partition(errors / scale, place)[place])
        above = errors - factor * scale
        fits.append((np.maximum(COVERAGE * above, (COVERAGE - 1) * above).sum(), power, factor))
    return floor, *min(fits)[1:]
