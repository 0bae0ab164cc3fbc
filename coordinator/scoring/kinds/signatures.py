"""Samples for kinds whose answer to a row is more than one number.

Such a sample holds two numbers a row, however large the answer is: its loss, and a signature by which copies
are found.
"""

import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.scoring.kinds.similarity import (
    AnswerMatrix,
    Pairs,
    link_by_distance,
    link_by_shared_errors,
)
from meritnet.protocol.wire.columns import Array

NEGLIGIBLE = 1e-5  # of the labels' spread: a smaller error is only the rounding of float32
BUCKETS = 31


@dataclass(frozen=True)
class SampledBySignature(Kind):
    def sample_losses(self, sample: Array) -> NDArray[np.float32]:
        return sample[..., 0]

    def link_copies(self, pairs: Pairs, exact_only: bool) -> NDArray[np.bool_]:
        """For signatures that are residuals. Both numbers must be close."""
        sample = pairs.sample
        parts = (replace(sample, answers=sample.answers[..., place]) for place in (0, 1))
        losses, residuals = (link_by_distance(Pairs(part), exact_only) for part in parts)
        return losses & residuals


def link_by_same_mistakes(pairs: Pairs, exact_only: bool) -> NDArray[np.bool_]:
    """For signatures from `hashed`, which are then compared as classes are."""
    codes = pairs.sample.answers[..., 1].astype(np.int8)
    sample = AnswerMatrix(codes, pairs.sample.present, lambda given: (given != 0).astype(np.float32))
    return link_by_shared_errors(Pairs(sample, pairs.most_differing), exact_only)


def with_signatures(losses: Array, signatures: Array) -> Array:
    return np.stack([losses, signatures], axis=-1).clip(-1e30, 1e30).astype(np.float32)


def hashed(losses: Array, answers: Iterable[bytes]) -> Array:
    """The signature is 0 for a right answer, and a small hash of a wrong one."""
    buckets = np.array([1 + zlib.crc32(answer) % BUCKETS for answer in answers])
    return with_signatures(losses, buckets * (losses > 0))


def one_residual_a_row(losses: Array, residuals: Array, negligible: float) -> Array:
    """The rows take turns over the answer's values."""
    flat, rows = residuals.reshape(len(residuals), math.prod(residuals.shape[1:])), np.arange(len(residuals))
    sample = with_signatures(losses, flat[rows, rows % flat.shape[1]])
    sample[np.abs(sample) < negligible] = 0
    return sample
