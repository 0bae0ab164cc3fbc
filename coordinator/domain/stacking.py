"""What a task remembers of its rounds, to find the best weighted sum of the nodes' answers."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from meritnet.protocol import limits
from meritnet.protocol.wire.columns import Array, from_fields, to_fields
from meritnet.protocol.wire.encoding import pack, unpack

ALWAYS_ABSENT, LABELS = -2, -1  # the last two rows and columns of the Gram matrix


@dataclass(frozen=True)
class Stacking:
    nodes: list[str] = field(default_factory=list)
    # The inner products of the nodes' answers, each less its round's mean label. Earlier rows count less.
    gram: Array = field(default_factory=lambda: np.zeros((2, 2)))
    weights: Array = field(default_factory=lambda: np.zeros(0))  # in the latest round; 0 for an absent node
    attendance: Array = field(default_factory=lambda: np.zeros(0))
    rows: float = 0.0  # counted as in the matrix
    layout: str = ""  # that of the kind, which says what the columns of the next two mean
    mean: Array = field(default_factory=lambda: np.zeros(0))  # of the labels
    spread: Array = field(default_factory=lambda: np.zeros(0))
    for_pay: bool = False  # whether only rounds that paid for contribution have entered it

    @cached_property
    def places(self) -> dict[str, int]:
        return {node: place for place, node in enumerate(self.nodes)}

    def dump(self) -> bytes:
        arrays = {name: to_fields(getattr(self, name)) for name in _ARRAYS}
        triangle = to_fields(self.gram[np.triu_indices(len(self.gram))])
        return pack({name: getattr(self, name) for name in _PLAIN} | arrays | {"gram": triangle})

    @classmethod
    def load(cls, content: bytes) -> Self:
        fields = unpack(content, limits.MAX_NODES)
        gram = np.zeros((len(fields["nodes"]) + 2,) * 2)
        upper = np.triu_indices(len(gram))
        gram[upper] = gram.T[upper] = from_fields(fields["gram"])
        fields |= {name: from_fields(fields[name]) for name in _ARRAYS}
        return cls(gram=gram, **{name: fields[name] for name in (*_PLAIN, *_ARRAYS)})


# These names are stored.
_PLAIN = ("nodes", "rows", "layout", "for_pay")
_ARRAYS = ("weights", "attendance", "mean", "spread")
