"""The compact form in which a round's answers are kept, to find copies and voters later.

Where an answer to a row is more than one value, a sample holds two numbers for it: its loss, and a signature.
"""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.parts.metrics import Metrics
from meritnet.coordinator.scoring.kinds.parts.similarity import (
    AnswerMatrix,
    Pairs,
    link_by_distance,
    link_by_shared_errors,
)
from meritnet.protocol.wire.columns import Array

NEGLIGIBLE = 1e-5  # of the labels' spread: a smaller error is only the rounding of float32
BUCKETS = 31
RIGHT = -2  # stands for a right answer in a sample


class Sampler(ABC):
    @abstractmethod
    def for_labels(self, labels: Array | None) -> Callable[[Array], Array]:
        """A function that gives the sample of an answer to these rows.

        `labels` is None if they are private. The sample then shows the answer itself, and not its errors.
        """

    @abstractmethod
    def losses(self, sample: Array) -> NDArray[np.float32]:
        """The `Metrics.row_losses` of sampled answers."""

    @abstractmethod
    def link(self, pairs: Pairs, exact_only: bool) -> NDArray[np.bool_]:
        """For each pair of nodes, whether their samples show them to be copies of one model."""


@dataclass(frozen=True)
class WrongClasses(Sampler):
    classes: int

    def for_labels(self, labels: Array | None) -> Callable[[Array], Array]:
        """RIGHT where the answer is right, and otherwise the wrong class."""
        dtype = np.int8 if self.classes < 128 else np.int16
        if labels is None:
            return lambda codes: codes.astype(dtype)
        return lambda codes: np.where(codes == labels, RIGHT, codes).astype(dtype)

    def losses(self, sample: Array) -> NDArray[np.float32]:
        return np.asarray(sample != RIGHT, np.float32)

    def link(self, pairs: Pairs, exact_only: bool) -> NDArray[np.bool_]:
        return link_by_shared_errors(pairs, exact_only)


class Residuals(Sampler):
    def for_labels(self, labels: Array | None) -> Callable[[Array], Array]:
        negligible = NEGLIGIBLE * float(labels.std()) if labels is not None and len(labels) else 0.0

        def sample(values: Array) -> Array:
            if labels is not None:
                values = values - labels
                values[np.abs(values) < negligible] = 0
            return values.clip(-1e30, 1e30).astype(np.float32)

        return sample

    def losses(self, sample: Array) -> NDArray[np.float32]:
        return np.abs(sample)

    def link(self, pairs: Pairs, exact_only: bool) -> NDArray[np.bool_]:
        return link_by_distance(pairs, exact_only)


@dataclass(frozen=True)
class Signatures(Sampler):
    """For signatures that are residuals. Copies must be close in both numbers."""

    metrics: Metrics

    def losses(self, sample: Array) -> NDArray[np.float32]:
        return sample[..., 0]

    def link(self, pairs: Pairs, exact_only: bool) -> NDArray[np.bool_]:
        sample = pairs.sample
        parts = (replace(sample, answers=sample.answers[..., place]) for place in (0, 1))
        losses, residuals = (link_by_distance(Pairs(part), exact_only) for part in parts)
        return losses & residuals


class Mistakes(Signatures):
    """The signature is 0 for a right answer and a small hash of a wrong one, compared as classes are."""

    def link(self, pairs: Pairs, exact_only: bool) -> NDArray[np.bool_]:
        codes = pairs.sample.answers[..., 1].astype(np.int8)
        sample = AnswerMatrix(codes, pairs.sample.present, lambda given: (given != 0).astype(np.float32))
        return link_by_shared_errors(Pairs(sample, pairs.most_differing), exact_only)


@dataclass(frozen=True)
class HashedMistakes(Mistakes):
    """For any kind."""

    as_bytes: Callable[[Any], bytes]  # one row's answer, without what a copy could change at no cost

    def for_labels(self, labels: Array | None) -> Callable[[Array], Array]:
        assert labels is not None

        def sample(answer: Array) -> Array:
            losses = self.metrics.row_losses(answer, labels)
            buckets = np.array([1 + zlib.crc32(self.as_bytes(row)) % BUCKETS for row in answer])
            return with_signatures(losses, buckets * (losses > 0))

        return sample


def with_signatures(losses: Array, signatures: Array) -> Array:
    return np.stack([losses, signatures], axis=-1).clip(-1e30, 1e30).astype(np.float32)


def one_residual_a_row(losses: Array, residuals: Array, negligible: float) -> Array:
    """The rows take turns over the answer's values."""
    flat, rows = residuals.reshape(len(residuals), math.prod(residuals.shape[1:])), np.arange(len(residuals))
    sample = with_signatures(losses, flat[rows, rows % flat.shape[1]])
    sample[np.abs(sample) < negligible] = 0
    return sample
