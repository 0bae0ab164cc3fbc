"""Boxes: a row's image has any number of objects, and each has a box and a class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from meritnet.coordinator.scoring.kinds.marked import Marked
from meritnet.coordinator.scoring.kinds.parts.box_metrics import BoxMetrics
from meritnet.coordinator.scoring.kinds.parts.mark_groups import Nearness
from meritnet.coordinator.scoring.kinds.parts.mark_matching import box_overlaps
from meritnet.coordinator.scoring.kinds.parts.marks import Shape
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.marks import Box, as_json, parse_boxes


@dataclass
class Boxes(Marked):
    name = "boxes"
    measured_by = BoxMetrics
    nearness = Nearness(box_overlaps, same=0.5, rivals=0.5)
    shape = Shape(
        noun="boxes",
        form='{"x", "y", "width", "height", "label"} in pixels from the top left, and perhaps "score"',
        parse=parse_boxes,
        numbers=lambda box: (*box[:4], 1.0 if box.score is None else box.score),
        width=5,
        as_label=lambda boxes: [Box(*box[:5]) for box in boxes],
    )

    def joint_mark(self, place: Sequence[float], label: str, chance: float) -> Box:
        pixels = (round(one, 4) if one % 1 else int(one) for one in place)
        return Box._make([*pixels, label, round(chance, 6)])

    @classmethod
    def example_labels(cls, x: Array) -> Array:
        return np.array([as_json(_example(number)) for number in x.tolist()])

    @classmethod
    def example_answer(cls, x: Array, error: float, random: np.random.Generator) -> Array:
        """With scores, since `map` depends on the order of the rows where they tie."""
        rows = map(parse_boxes, super().example_answer(x, error, random))
        scored = ([box._replace(score=random.random() if error else None) for box in row] for row in rows)
        return np.array(list(map(as_json, scored)))


def _example(number: int) -> list[Box]:
    cat, dog = Box(number % 97 * 20, 10, 30, 40, "cat"), Box(50, number % 89 * 20, 40, 30, "dog")
    return [cat] * (number % 7 != 6) + [dog] * (number % 3 != 0)
