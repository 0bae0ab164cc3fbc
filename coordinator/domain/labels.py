"""A round's labels, and the commitment to them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.keys import Keys, dump_keys, load_keys
from meritnet.protocol import limits
from meritnet.protocol.wire.classes import UNKNOWN
from meritnet.protocol.wire.columns import Array, from_fields, to_fields
from meritnet.protocol.wire.encoding import pack, unpack


def has_label(labels: Array) -> NDArray[np.bool_]:
    """A missing label is NaN among floats, None among texts, and UNKNOWN among codes. A row needs all of its own."""
    missing = None if labels.dtype == object else UNKNOWN
    known: NDArray[np.bool_] = ~np.isnan(labels) if labels.dtype.kind == "f" else labels != missing
    return known if known.ndim == 1 else np.asarray(known.all(axis=1))


def all_equal(labels: Array) -> bool:
    return bool((labels == labels[0]).all())


def label_order(labels: Array) -> NDArray[np.intp]:
    """The order that sorts labels, none of which is missing."""
    return np.argsort(labels) if labels.ndim == 1 else np.lexsort(labels.T)


def load_labels(content: bytes) -> Array:
    return from_fields(unpack(content, limits.MAX_ROUND_ROWS))


@dataclass(frozen=True)
class Truth:
    """One entry for each row of a round."""

    labels: Array
    keys: Keys | None = None
    baseline: Array | None = None  # a naive prediction

    @cached_property
    def row_keys(self) -> Keys:
        return np.arange(len(self.labels), dtype=np.uint64) if self.keys is None else self.keys

    @cached_property
    def scored(self) -> NDArray[np.intp] | slice:
        """Selects the rows that have a label."""
        known = has_label(self.labels)
        return slice(None) if known.all() else np.flatnonzero(known)

    @cached_property
    def scored_labels(self) -> Array:
        return self.labels[self.scored]

    @cached_property
    def scored_keys(self) -> Keys:
        return self.row_keys[self.scored]

    def take(self, rows: NDArray[np.intp] | slice) -> "Truth":
        return Truth(
            self.labels[rows], self.row_keys[rows], None if self.baseline is None else self.baseline[rows]
        )

    @classmethod
    def joined(cls, parts: Sequence["Truth"]) -> Self:
        baselines = [part.baseline for part in parts if part.baseline is not None]
        labels, keys = zip(*((part.labels, part.row_keys) for part in parts), strict=True)
        return cls(
            np.concatenate(labels), np.concatenate(keys), np.concatenate(baselines) if baselines else None
        )

    def completed(self, labels: Array) -> "Truth":
        """With `labels` wherever it had none."""
        return replace(self, labels=np.where(has_label(self.labels), self.labels.T, labels.T).T)


@dataclass(frozen=True)
class Moments:
    """With one entry a row, in the order of time. A label helps only with rows that are asked after it is known."""

    asked: NDArray[np.float64]
    known: NDArray[np.float64]

    def take(self, rows: NDArray[np.intp]) -> "Moments":
        return Moments(self.asked[rows], self.known[rows])


@dataclass(frozen=True)
class CommittedLabels:
    """Only the hash of this is announced. The salt keeps anyone from testing guesses against that hash."""

    salt: bytes
    truth: Truth

    def dump(self) -> bytes:
        truth = self.truth
        fields = {"salt": self.salt, "keys": dump_keys(truth.row_keys), "labels": to_fields(truth.labels)}
        return pack(fields if truth.baseline is None else fields | {"baseline": to_fields(truth.baseline)})

    @classmethod
    def load(cls, content: bytes) -> Self:
        fields = unpack(content, limits.MAX_ROUND_ROWS)
        baseline = from_fields(fields["baseline"]) if "baseline" in fields else None
        return cls(fields["salt"], Truth(from_fields(fields["labels"]), load_keys(fields["keys"]), baseline))
