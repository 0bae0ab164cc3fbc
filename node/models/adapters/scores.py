"""From a model's own scores to what a task wants: a class, probabilities or tags."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from meritnet.node.batch import Batch
from meritnet.node.models.adapters.class_order import numbered_classes
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import listed
from meritnet.protocol.wire.answer_form import PROBABILITIES, TAGS
from meritnet.protocol.wire.classes import UNKNOWN, ClassIndex
from meritnet.protocol.wire.columns import Array

ROUNDING = 1e-5


def in_task_order(scores: Array, own_classes: Sequence[object], batch: Batch) -> Array:
    """Probabilities of the task's classes. Those of the model's other classes are shared out among them."""
    classes, own = batch.classes or [], list(own_classes)
    codes = list(map(ClassIndex(classes).code, own))
    if max(codes) == UNKNOWN and batch._form.positive is not None and own == [0, 1]:
        codes = list(map(ClassIndex(classes).code, numbered_classes(batch)))
    is_by_index = own == list(range(len(classes))) and UNKNOWN in codes
    if max(codes) == UNKNOWN or is_by_index:
        raise UsageError(
            f"the model's classes are {listed(own)}, and task {batch.task} has {listed(classes)}; "
            "if the model has numbered them, give their order with --class-order"
        )
    ordered = np.zeros((len(scores), len(classes) + 1))
    np.add.at(ordered.T, codes, np.asarray(scores, float).T)  # UNKNOWN goes into the last column
    return normalised(ordered[:, :-1]) if UNKNOWN in codes else ordered[:, :-1]


def normalised(scores: Array) -> Array:
    """Each row sums to 1. A row of zeros is shared evenly."""
    scores = scores + (scores.sum(axis=1, keepdims=True) == 0)
    return np.asarray(scores / scores.sum(axis=1, keepdims=True))


def from_scores(scores: Array, own_classes: Sequence[Any], batch: Batch) -> tuple[Any, Array | None]:
    """The task's answer and its confidence, from a score for each of the model's classes. They may be logits."""
    form, own = batch._form, list(own_classes)
    scores = as_probabilities(scores, independent=form.type == TAGS)
    is_gap = np.isnan(scores.sum(axis=1))
    if form.type == TAGS:
        tags = np.array(list(map(str, own)))
        return [
            None if gap else tags[row > 0.5].tolist() for row, gap in zip(scores, is_gap, strict=True)
        ], None
    if len(own) == 1 and len(form.classes or ()) == 2:
        own += [name for name in form.classes or () if name != own[0]]
        scores = np.column_stack([scores, 1 - scores])
    confidence = scores.max(axis=1)
    if form.type == PROBABILITIES:
        ordered = in_task_order(scores, own, batch)
        ordered[is_gap] = np.nan
        return ordered, None
    return [
        None if gap else own[best] for best, gap in zip(scores.argmax(axis=1), is_gap, strict=True)
    ], confidence


def as_probabilities(scores: Array, independent: bool = False) -> Array:
    """Logits become probabilities: by the sigmoid if each score stands alone, and else by the softmax."""
    scores = scores.astype(float)
    if independent or scores.size == len(scores):
        are_logits = (scores < -ROUNDING).any()
        return (1 + np.tanh(scores / 2)) / 2 if are_logits else scores  # the sigmoid, without overflow
    known = scores[~np.isnan(scores).any(axis=1)]
    return _softmax(scores) if len(known) and _are_logits(known) else scores


def _softmax(logits: Array) -> Array:
    return normalised(np.exp(logits - logits.max(axis=1, keepdims=True)))


def _are_logits(scores: Array) -> bool:
    are_percentages = np.allclose(scores.sum(axis=1), 100, atol=1)
    return bool(scores.min() < -ROUNDING or (scores.max() > 1 + ROUNDING and not are_percentages))
