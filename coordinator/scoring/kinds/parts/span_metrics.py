"""The metrics of spans. The strict ones are those of seqeval."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from meritnet.coordinator.scoring.kinds.parts.class_metrics import ratio
from meritnet.coordinator.scoring.kinds.parts.mark_matching import Floats, Matches, match
from meritnet.coordinator.scoring.kinds.parts.mark_metrics import (
    CONSTANT_SIZES,
    ROW_F1,
    Checked,
    MarkedRows,
    MarkMetrics,
    best_f1,
    f1_of,
    given_count,
    measured,
    paid,
)
from meritnet.coordinator.scoring.kinds.parts.marks import MarkTable
from meritnet.protocol import limits
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.marks import Span, as_json

_ANY = np.ones(1)


def _are_equal(given: Floats, true: Floats) -> Array:
    return np.asarray((given == true).all(axis=1))


def _earliest_overlap(given: Floats, true: Floats) -> Array:
    """If the spans choose in the order of their ends, and take the one that ends first, the most find a partner."""
    overlap = np.maximum(given[:, 0], true[:, 0]) < np.minimum(given[:, 1], true[:, 1])
    return np.asarray(overlap * (1 + limits.MAX_MARK_POSITION - true[:, 1]))


def _times(truth: MarkedRows) -> Counter[tuple[int, int, int]]:
    """In how many rows each class has a span with each start and end."""
    starts, ends = truth.marks.place.astype(np.int64).T.tolist()
    return Counter(zip(truth.marks.code.tolist(), starts, ends, strict=True))


class SpanMetrics(MarkMetrics):
    table = {
        "micro_f1": paid("micro_f1"),
        "macro_f1": paid("macro_f1", by_class=True),
        "precision": measured("precision"),
        "recall": measured("recall"),
        "overlap_f1": paid("overlap_f1"),
        ROW_F1: paid(ROW_F1),
    }

    def match(self, answer: MarkTable, truth: MarkTable) -> Matches:
        exact, near = (
            match(answer, truth, closeness, _ANY, -answer.place[:, 1])
            for closeness in (_are_equal, _earliest_overlap)
        )
        return Matches(np.concatenate([exact.hits, near.hits]), exact.turn, exact.found)

    def measure(self, answer: Checked, truth: MarkedRows) -> dict[str, float | None]:
        (exact, near), codes = answer.matches.hits, answer.marks.code
        mentions, correct = self.by_class(codes) + truth.by_class, self.by_class(codes[exact])
        # As in seqeval, a label that only the answer has is one more class, whose F1 is 0.
        classes = int(np.count_nonzero(mentions)) + len(np.unique(codes[codes < 0]))
        return {
            "micro_f1": f1_of(exact, answer, truth),
            "macro_f1": ratio(math.fsum(2 * correct / mentions.clip(1)), classes),
            "precision": ratio(int(exact.sum()), given_count(answer, truth)),
            "recall": ratio(int(exact.sum()), len(truth.marks.row)),
            "overlap_f1": f1_of(near, answer, truth),
        }

    def best_constant(self, metric: str, truth: MarkedRows) -> float:
        rows, marks = len(truth.texts), truth.marks
        if metric == "overlap_f1":  # spans over the whole text, so only the number of each class matters
            sizes = Counter(zip(marks.row.tolist(), marks.code.tolist(), strict=True))
            hits = Counter((code, place) for (_, code), size in sizes.items() for place in range(size))
            return best_f1(hits.values(), rows, len(marks.row))
        if metric == "micro_f1":
            return best_f1(_times(truth).values(), rows, len(marks.row))
        by_class = dict[int, list[int]]()
        for (code, _, _), times in _times(truth).items():
            by_class.setdefault(code, []).append(times)
        return math.fsum(best_f1(own, rows, sum(own)) for own in by_class.values()) / len(by_class)

    def common_marks(self, truth: MarkedRows) -> Sequence[str]:
        times = _times(truth)
        common = sorted(times, key=lambda span: (-times[span], span))[: CONSTANT_SIZES[-1]]
        spans = [Span(start, end, str(self.reader.classes[code])) for code, start, end in common]
        return [as_json(sorted(spans[:size])) for size in CONSTANT_SIZES]
