"""The metrics of boxes. Mean average precision is that of COCO's evaluation.

It charges nothing for false boxes with the lowest scores, which is why F1 is paid by default.
"""

from collections.abc import Sequence

import numpy as np

from meritnet.coordinator.scoring.kinds.parts.common_boxes import find_common_boxes
from meritnet.coordinator.scoring.kinds.parts.mark_matching import Floats, Matches, box_overlaps, match
from meritnet.coordinator.scoring.kinds.parts.mark_metrics import (
    CONSTANT_SIZES,
    ROW_F1,
    Checked,
    MarkedRows,
    MarkMetrics,
    best_f1,
    f1_of,
    paid,
)
from meritnet.coordinator.scoring.kinds.parts.marks import MarkTable
from meritnet.protocol.wire.marks import Box, as_json

OVERLAPS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
MOST_DETECTIONS = 100  # of one class in one image, that count for average precision


def mean_precisions(answer: Checked, truth: MarkedRows) -> Floats:
    """At each overlap, the mean over the classes that the labels have. Equal scores rank in the order of the rows."""
    (marks, (hits, turn, _), _), sizes = answer, truth.by_class
    kept = np.flatnonzero((marks.code >= 0) & (turn < MOST_DETECTIONS))
    kept = kept[np.lexsort((-marks.score[kept], marks.code[kept]))]
    codes, hits = marks.code[kept], hits[:, kept]
    first, offsets = np.searchsorted(codes, codes), np.cumsum(sizes) - sizes
    # Each class has a place for the precision at its first hit, its second, and so on.
    levels, places = np.nonzero(hits)
    before = np.cumsum(hits, axis=1, dtype=np.int32) - hits
    found = before[levels, places] - before[levels, first[places]]
    precision = np.zeros((len(OVERLAPS), sizes.sum()))
    precision[levels, offsets[codes[places]] + found] = (found + 1) / (places - first[places] + 1)
    reached = [
        offset + np.searchsorted(np.arange(1, size + 1) / size, RECALLS)
        for offset, size in zip(offsets[sizes > 0], sizes[sizes > 0], strict=True)
    ]
    steps = np.maximum.reduceat(precision, np.ravel(reached), axis=1).reshape(len(OVERLAPS), -1, len(RECALLS))
    return np.asarray(np.maximum.accumulate(steps[..., ::-1], axis=2).mean(axis=(1, 2)))


class BoxMetrics(MarkMetrics):
    table = {
        "f1": paid("f1"),
        "map": paid("map", by_class=True),
        "map_50": paid("map_50", by_class=True),
        ROW_F1: paid(ROW_F1),
    }
    depends_on_order = True  # where scores tie

    def match(self, answer: MarkTable, truth: MarkTable) -> Matches:
        return match(answer, truth, box_overlaps, OVERLAPS, answer.score)

    def measure(self, answer: Checked, truth: MarkedRows) -> dict[str, float | None]:
        f1 = f1_of(answer.matches.hits[0], answer, truth)
        if not len(truth.marks.row):
            return {"f1": f1, "map": None, "map_50": None}
        precisions = mean_precisions(answer, truth)
        return {"f1": f1, "map": float(precisions.mean()), "map_50": float(precisions[0])}

    def best_constant(self, metric: str, truth: MarkedRows) -> float:
        rows, common = len(truth.texts), find_common_boxes(truth.marks, OVERLAPS[0])
        if metric == "f1":
            return best_f1(common.score.astype(int).tolist(), rows, len(truth.marks.row))
        everywhere = common.take(np.tile(np.arange(len(common.row)), rows))
        everywhere = everywhere._replace(row=np.repeat(np.arange(rows), len(common.row)))
        answer = Checked(everywhere, self.match(everywhere, truth.marks), np.zeros(rows, bool))
        return self.measure(answer, truth)[metric] or 0.0

    def common_marks(self, truth: MarkedRows) -> Sequence[str]:
        common = find_common_boxes(truth.marks, OVERLAPS[0])
        names = [str(self.reader.classes[code]) for code in common.code]
        boxes = [
            Box._make([*place, name, None]) for place, name in zip(common.place.tolist(), names, strict=True)
        ]
        return [as_json(boxes[:size]) for size in CONSTANT_SIZES]
