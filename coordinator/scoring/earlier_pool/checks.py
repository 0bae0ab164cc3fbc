"""Checks: the labelled rows that are hidden among customers' rows. They wait in a pool until they are judged."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from meritnet.coordinator.domain.labels import CommittedLabels, Truth
from meritnet.coordinator.domain.privacy import Spend
from meritnet.protocol.wire.columns import Array, from_fields, to_fields
from meritnet.protocol.wire.encoding import pack, unpack


class Checked(NamedTuple):
    """One node's part in some checks."""

    name: str
    spend: Spend | None
    answer: Array


@dataclass(frozen=True)
class Checks:
    """Those of one round."""

    layout: str  # that of the kind, which says what the labels and answers mean
    truth: Truth
    nodes: Mapping[str, Checked]  # those with a valid answer

    def __len__(self) -> int:
        return len(self.truth.labels)

    def part(self, rows: slice) -> "Checks":
        nodes = {node: one._replace(answer=one.answer[rows]) for node, one in self.nodes.items()}
        return Checks(self.layout, self.truth.take(rows), nodes)


@dataclass(frozen=True)
class PoolChange:
    """What one round does to the pool."""

    empties: bool  # before it adds
    adds: Sequence[Checks]

    def applied_to(self, pool: Sequence[Checks]) -> list[Checks]:
        return [*(() if self.empties else pool), *self.adds]

    def dump(self) -> bytes:
        return pack({"empties": self.empties, "adds": list(map(_to_fields, self.adds))})

    @classmethod
    def load(cls, content: bytes) -> Self:
        fields = unpack(content, len(content))
        return cls(fields["empties"], list(map(_from_fields, fields["adds"])))


def _to_fields(checks: Checks) -> dict[str, Any]:
    entries = checks.nodes.values()
    return {
        "layout": checks.layout,
        "truth": CommittedLabels(b"", checks.truth).dump(),
        "nodes": list(checks.nodes),
        "names": [one.name for one in entries],
        "spends": [one.spend and astuple(one.spend) for one in entries],
        "answers": to_fields(np.array([one.answer for one in entries])),
    }


def _from_fields(fields: dict[str, Any]) -> Checks:
    spends = (spend and Spend(*spend) for spend in fields["spends"])
    entries = map(Checked, fields["names"], spends, from_fields(fields["answers"]))
    truth = CommittedLabels.load(fields["truth"]).truth
    return Checks(fields["layout"], truth, dict(zip(fields["nodes"], entries, strict=True)))
