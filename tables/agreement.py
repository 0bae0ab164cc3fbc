"""When people's answers count as the same. No two of them draw a box on the very same pixels."""

from collections.abc import Sequence
from typing import Any

from meritnet.protocol import limits
from meritnet.tables.json_values import json_text

SAME_BOX = 0.5  # as intersection over union; the overlap at which `f1` counts a box as found
Box = dict[str, Any]


def same_items(first: Sequence[Any], second: Sequence[Any]) -> bool:
    return set(map(json_text, first)) == set(map(json_text, second))


def same_boxes(first: Sequence[Box], second: Sequence[Box]) -> bool:
    """Whether each box has its own partner with the same label. The closest are paired first."""
    if same_items(first, second):
        return True
    if len(first) != len(second) or len(first) > limits.MAX_MARKS:
        return False
    pairs = [
        (-overlap, mine, theirs)
        for mine, one in enumerate(first)
        for theirs, other in enumerate(second)
        if one["label"] == other["label"] and (overlap := _overlap(one, other)) >= SAME_BOX
    ]
    partners = dict[int, int]()
    for _, mine, theirs in sorted(pairs):
        if mine not in partners and theirs not in partners.values():
            partners[mine] = theirs
    return len(partners) == len(first)


def _overlap(one: Box, other: Box) -> float:
    shared = 1.0
    for start, size in (("x", "width"), ("y", "height")):
        end = min(one[start] + one[size], other[start] + other[size])
        shared *= max(end - max(one[start], other[start]), 0)
    union = one["width"] * one["height"] + other["width"] * other["height"] - shared
    return float(shared / union) if union > 0 else float(one == other)
