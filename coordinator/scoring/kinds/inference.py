"""Which kind a task has if it names none, and which would suit its labels better."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from meritnet.coordinator.scoring.kinds import KINDS
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.scoring.kinds.boxes import Boxes
from meritnet.coordinator.scoring.kinds.classification import Classification
from meritnet.coordinator.scoring.kinds.disclosure import is_structured, why_not_classes
from meritnet.coordinator.scoring.kinds.multilabel import Multilabel
from meritnet.coordinator.scoring.kinds.parts.class_labels import count_tags, is_zero_or_one
from meritnet.coordinator.scoring.kinds.parts.labels import LabelColumn
from meritnet.coordinator.scoring.kinds.probability import Probability
from meritnet.coordinator.scoring.kinds.quantiles import Quantiles
from meritnet.coordinator.scoring.kinds.regression import Regression
from meritnet.coordinator.scoring.kinds.several_outputs import MultiRegression
from meritnet.coordinator.scoring.kinds.spans import Spans
from meritnet.coordinator.scoring.kinds.text import Text
from meritnet.protocol import limits
from meritnet.protocol.wire.classes import class_key
from meritnet.protocol.wire.lists import parse_list, split_tags

MAX_WHOLE_CLASSES = 20  # with more distinct whole numbers, labels are taken for amounts
MAX_TARGET_CLASSES = 100  # with more distinct targets in a log, its answers are texts
MANY_CELLS = 0.05  # that must have several tags, for plain text to be taken for lists
RARE_SHARE = 0.1
# The first of these keys that a task gives says its kind. `bounds` are those of private scores.
IMPLIED_BY: dict[str, type[Kind]] = {
    "separator": Multilabel,
    "classes": Classification,
    "bounds": Regression,
    "quantiles": Quantiles,
    "transform": Regression,
}


def stated_kind(name: str | None, keys: Collection[str], has_several_labels: bool) -> str | None:
    """The kind that a task's keys call for, if they do. `name` is its `kind` key."""
    name = name or next((kind.name for key, kind in IMPLIED_BY.items() if key in keys), None)
    return (KINDS[name].for_several_labels or name) if name and has_several_labels else name


def infer_kind(labels: Sequence[LabelColumn]) -> str:
    if len(labels) > 1:
        return Multilabel.name if all(map(is_zero_or_one, labels)) else MultiRegression.name
    usual = Classification if _are_classes(labels[0]) else Regression
    return next((kind.name for kind in (Spans, Boxes) if kind.suits(labels[0])), usual.name)


class Advice(NamedTuple):
    kind: str
    reason: str
    is_needed: bool  # whether classes would be wrong, and not only less telling


def advise_kind(name: str, labels: LabelColumn) -> Advice | None:
    """A kind that fits better than the one that was inferred."""
    better = {Multilabel.name: _why_tags, Text.name: _why_text, Probability.name: _why_probability}
    reasons = ((kind, why(labels)) for kind, why in better.items() if name == Classification.name)
    return next((Advice(kind, reason, kind != Probability.name) for kind, reason in reasons if reason), None)


def kinds_in_doubt(labels: LabelColumn) -> list[str]:
    """The kinds between which a person has to choose, or none if the labels make it clear."""
    return [Classification.name, Regression.name] if _is_close_call(labels) else []


def _are_classes(labels: LabelColumn) -> bool:
    if not labels.is_numeric:
        return True
    distinct = np.array([value for value, _ in labels.counts(MAX_WHOLE_CLASSES + 1)], float)
    return len(distinct) <= MAX_WHOLE_CLASSES and bool((distinct == np.rint(distinct)).all())


def _is_close_call(labels: LabelColumn) -> bool:
    """Grades and small counts can be classes or amounts. Codes that run from 0 without a gap are classes."""
    counts = labels.counts(limits.MAX_CLASSES + 1) if labels.is_numeric else []
    if not 0 < len(counts) <= limits.MAX_CLASSES:
        return False
    distinct = np.sort([float(value) for value, _ in counts])
    values_repeat = sum(rows for _, rows in counts) >= 5 * len(distinct)
    if (distinct != np.rint(distinct)).any():
        return len(distinct) <= 10 and values_repeat
    has_no_gap = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1
    if len(distinct) <= MAX_WHOLE_CLASSES:
        return len(distinct) > 2 and not (has_no_gap and distinct[0] == 0)
    return bool(has_no_gap and values_repeat)


def _why_tags(labels: LabelColumn) -> str | None:
    cells = (
        [] if labels.is_numeric else [(str(cell), rows) for cell, rows in labels.counts(limits.MAX_CLASSES)]
    )
    if any(is_structured(cell) for cell, _ in cells):
        return None
    tags, rows = count_tags(cells, None), sum(rows for _, rows in cells)
    several = sum(rows for cell, rows in cells if len(split_tags(cell, None)) > 1)
    are_lists = all(parse_list(cell) is not None for cell, _ in cells)
    # The name of a class may hold a comma too, but then its parts are not shared with other classes.
    are_shared = len(tags) < len(cells) and several >= MANY_CELLS * rows
    repeat = 2 * len(tags) <= tags.total() and len(tags) <= limits.MAX_TAGS
    return "its labels are lists of tags" if cells and repeat and (are_lists or are_shared) else None


def _why_text(labels: LabelColumn) -> str | None:
    counts = [] if labels.is_numeric else labels.counts(limits.MAX_ROUND_ROWS)
    reason = why_not_classes([name for name, _ in counts], np.array([rows for _, rows in counts]), False)
    return reason and f"{reason}, and as classes they would all be sent to the nodes"


def _why_probability(labels: LabelColumn) -> str | None:
    counts = [rows for _, rows in labels.counts(3)]
    if len(counts) != 2 or counts[1] > RARE_SHARE * sum(counts):
        return None
    rare = f"one class has only {counts[1] / sum(counts):.1%} of the rows"
    return f"{rare}, so a model's probabilities say more than its likeliest class"


def keys_for_targets(targets: Iterable[str]) -> dict[str, Any]:
    """Of a task whose answers are right only if they equal their target, as in an evaluation tool's log."""
    distinct = set(targets)
    are_few = 1 < len(set(map(class_key, distinct))) <= len(distinct) <= MAX_TARGET_CLASSES
    if are_few and max(map(len, distinct)) <= limits.MAX_CLASS_CHARS:
        return {"kind": Classification.name}
    return {"kind": Text.name, "pay_by": {"exact_match": 1}}
