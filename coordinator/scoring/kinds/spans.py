"""Spans: a row's text has any number of marked parts, such as names, and each has a class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from meritnet.coordinator.scoring.kinds.marked import Marked
from meritnet.coordinator.scoring.kinds.parts.labels import LabelColumn
from meritnet.coordinator.scoring.kinds.parts.mark_groups import Nearness, span_overlaps
from meritnet.coordinator.scoring.kinds.parts.marks import Shape
from meritnet.coordinator.scoring.kinds.parts.span_metrics import SpanMetrics
from meritnet.coordinator.scoring.kinds.parts.span_texts import PHRASE_FINDER, describe_misfits
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.marks import Span, as_json, parse_spans


@dataclass
class Spans(Marked):
    name = "spans"
    measured_by = SpanMetrics
    counts_characters = True
    starter = Marked.starter._replace(
        predictions="[find_spans(text) for text in strings(batch[TEXT])] if TEXT else nearest(x)",
        helpers=Marked.starter.helpers + PHRASE_FINDER,
    )
    nearness = Nearness(span_overlaps, same=1, rivals=0)
    shape = Shape(
        noun="spans",
        form='{"start", "end", "label"}, in characters and with the end left out',
        parse=parse_spans,
        numbers=lambda span: (span.start, span.end, 1.0),
        width=3,
        as_label=lambda spans: sorted(set(spans)),
    )

    def notes_on_texts(self, labels: Array, texts: Sequence[LabelColumn]) -> list[str]:
        return describe_misfits(labels, texts)

    def joint_mark(self, place: Sequence[float], label: str, chance: float) -> Span:
        return Span(int(place[0]), int(place[1]), label)

    @classmethod
    def example_labels(cls, x: Array) -> Array:
        return np.array([as_json(_example(number)) for number in x.tolist()])


def _example(number: int) -> list[Span]:
    person = Span(number % 97, number % 97 + 4, "person")
    place = Span(110 + number % 89, 116 + number % 89, "place")
    return [person] * (number % 7 != 6) + [place] * (number % 3 != 0)
