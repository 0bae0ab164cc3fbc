"""The answers behind one request's joint answer. They are kept until labels come that can judge them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.scoring.kinds.parts.voting import NodeAnswers
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.encoding import pack, unpack

FORMAT = 1


@dataclass(frozen=True)
class Given:
    nodes: list[str]  # the first is NETWORK, with the joint answer
    answers: NodeAnswers  # a node has gaps on the rows that it was not asked about
    needed: NDArray[np.intp]  # for each row, the last stage that its doubt called for

    def of_rows(self, rows: NDArray[np.intp] | slice) -> "Given":
        return Given(self.nodes, self.answers.of_rows(rows), self.needed[rows])

    @classmethod
    def joined(cls, parts: Sequence["Given"]) -> "Given":
        """All their rows, in order, with all their nodes."""
        nodes = list(dict.fromkeys(node for part in parts for node in part.nodes))
        joint = np.concatenate([part.answers.values[0] for part in parts])
        shape, start = (len(nodes), len(joint)), 0
        whole = NodeAnswers(np.stack([joint] * len(nodes)), np.zeros(shape, bool), np.full(shape, np.nan))
        for part in parts:
            places = list(map(nodes.index, part.nodes)), slice(start, start := start + len(part.needed))
            for into, own in zip(whole, part.answers, strict=True):
                into[places] = own
        return cls(nodes, whole, np.concatenate([part.needed for part in parts]))

    def dump(self, kind: Kind) -> bytes:
        """It must have every row of its request, and some answer. Gaps take no room, nor does a node with only gaps."""
        kept = np.flatnonzero(self.answers.answered.any(axis=1))
        values, answered, confidence = self.answers.of_nodes(kept)
        values, confidence = values[answered].astype(_stored_type(kind)), confidence[answered]
        is_stated = ~np.isnan(confidence)
        parts = [
            [self.nodes[place] for place in kept],
            self.needed.astype(np.uint8).tobytes(),
            np.packbits(answered).tobytes(),
            values.tolist() if values.dtype.hasobject else values.tobytes(),
            np.packbits(is_stated).tobytes(),
            confidence[is_stated].astype("<f8").tobytes(),
        ]
        return pack({"format": FORMAT, "layout": kind.layout, "parts": parts})

    @classmethod
    def load(cls, content: bytes, kind: Kind) -> "Given | None":
        """None if its codes would mean something else now, as after a change of the task's classes."""
        fields = unpack(content, len(content))
        if (fields["format"], fields["layout"]) != (FORMAT, kind.layout):
            return None
        nodes, needed, answered, given, is_stated, stated = fields["parts"]
        answered = _flags(answered, len(nodes) * len(needed)).reshape(len(nodes), -1)
        given = (
            np.array(given, object) if isinstance(given, list) else np.frombuffer(given, _stored_type(kind))
        )
        given = given.reshape(-1, *kind.answers.shape)
        values = np.empty((*answered.shape, *kind.answers.shape), kind.answers.dtype)
        values[answered], values[~answered] = given, given[:1]
        confidence = np.full(answered.shape, np.nan)
        confidence.flat[np.flatnonzero(answered)[_flags(is_stated, len(given))]] = np.frombuffer(
            stated, "<f8"
        )
        answers = NodeAnswers(values, answered, confidence)
        return cls(nodes, answers, np.frombuffer(needed, np.uint8).astype(np.intp))


def _stored_type(kind: Kind) -> np.dtype[np.generic]:
    return np.dtype(kind.answers.dtype).newbyteorder("<")


def _flags(packed: bytes, count: int) -> Array:
    return np.unpackbits(np.frombuffer(packed, np.uint8), count=count).astype(bool)
