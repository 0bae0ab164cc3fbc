"""What a judged round leaves for later rounds, which look for copies, voters and a baseline's usual error."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.keys import Keys, dump_keys, load_keys
from meritnet.protocol import limits
from meritnet.protocol.wire.columns import Array, from_fields, to_fields
from meritnet.protocol.wire.encoding import pack, unpack

_ARRAYS = ("answers", "baseline_losses", "present", "labels", "units")  # these names are stored


@dataclass(frozen=True)
class AnswerSample:
    keys: Keys  # of the sampled rows
    nodes: list[str]
    answers: Array  # a row for each node, in the form that `Kind.error_sampler` gives
    baseline_losses: NDArray[np.float64]
    present: NDArray[np.bool_] | None = None  # by node and row, if some nodes missed some rows
    labels: Array | None = None  # see `Kind.labels_to_keep`
    layout: str | None = None  # that of the kind, which says what the labels' codes mean
    units: Array | None = None  # of the losses, if there are several outputs
    seniority: bytes | None = None  # the order among copies, as `Seniority.dump` gives it

    def dump(self) -> bytes:
        arrays = {name: to_fields(values) for name in _ARRAYS if (values := getattr(self, name)) is not None}
        plain = {"nodes": self.nodes, "layout": self.layout, "seniority": self.seniority}
        return pack({"keys": dump_keys(self.keys), **plain, **arrays})

    @classmethod
    def load(cls, content: bytes) -> Self:
        fields = unpack(content, 2 * limits.MAX_NODES)
        arrays = {name: from_fields(fields[name]) for name in _ARRAYS if name in fields}
        keys, layout, seniority = load_keys(fields["keys"]), fields.get("layout"), fields.get("seniority")
        return cls(keys, fields["nodes"], layout=layout, seniority=seniority, **arrays)
