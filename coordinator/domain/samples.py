"""What a judged round leaves for later rounds, which look for copies and for a baseline's usual error."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.keys import Keys, dump_keys, load_keys
from meritnet.protocol import limits
from meritnet.protocol.wire.columns import Array, from_fields, to_fields
from meritnet.protocol.wire.encoding import pack, unpack


@dataclass(frozen=True)
class AnswerSample:
    keys: Keys  # of the sampled rows
    nodes: list[str]
    answers: Array  # a row for each node, in the form that `Kind.error_sampler` gives
    baseline_losses: NDArray[np.float64]

    def dump(self) -> bytes:
        arrays = {"answers": to_fields(self.answers), "baseline_losses": to_fields(self.baseline_losses)}
        return pack({"keys": dump_keys(self.keys), "nodes": self.nodes, **arrays})

    @classmethod
    def load(cls, content: bytes) -> Self:
        fields = unpack(content, 2 * limits.MAX_NODES)
        answers, losses = from_fields(fields["answers"]), from_fields(fields["baseline_losses"])
        return cls(load_keys(fields["keys"]), fields["nodes"], answers, losses)
