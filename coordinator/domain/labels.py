"""A round's labels, and the commitment to them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.classes import UNKNOWN
from meritnet.coordinator.domain.keys import Keys, dump_keys, load_keys
from meritnet.protocol.wire.columns import Array, from_fields, to_fields
from meritnet.protocol.wire.encoding import pack, unpack


def has_label(labels: Array) -> NDArray[np.bool_]:
    """A missing label is NaN in an array of floats, and UNKNOWN in an array of codes."""
    known: NDArray[np.bool_] = ~np.isnan(labels) if labels.dtype.kind == "f" else labels != UNKNOWN
    return known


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

    def completed(self, labels: Array) -> "Truth":
        """With `labels` wherever it had none."""
        return replace(self, labels=np.where(has_label(self.labels), self.labels, labels))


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
        fields = unpack(content)
        baseline = from_fields(fields["baseline"]) if "baseline" in fields else None
        return cls(fields["salt"], Truth(from_fields(fields["labels"]), load_keys(fields["keys"]), baseline))
