"""From a model's own scores to what a task wants: a class, probabilities or tags."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from meritnet.node.batch import Batch
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import listed, quoted
from meritnet.protocol.wire.answer_form import PROBABILITIES, TAGS
from meritnet.protocol.wire.classes import UNKNOWN, ClassIndex
from meritnet.protocol.wire.columns import Array

log = logging.getLogger("meritnet.node")

ROUNDING = 1e-5


def in_task_order(scores: Array, own_classes: Sequence[object], batch: Batch) -> Array:
    """Probabilities of the task's classes. Those of the model's other classes are shared out among them."""
    classes, own = batch.classes or [], list(own_classes)
    codes = list(map(ClassIndex(classes).code, own))
    if max(codes) == UNKNOWN and (positive := batch._form.positive) is not None and own == [0, 1]:
        codes = [1 - positive, positive]
        if positive == 0:  # a LabelEncoder would have made it 0
            way_out = "if it means the other class, fit the model on the classes' names"
            log.warning(
                "%s: the model's class 1 is taken for %s; %s", batch.task, quoted(classes[0]), way_out
            )
    is_by_index = own == list(range(len(classes))) and UNKNOWN in codes
    if max(codes) == UNKNOWN or is_by_index:
        raise UsageError(
            f"the model's classes are {listed(own)}, and task {batch.task} has {listed(classes)}"
        )
    ordered = np.zeros((len(scores), len(classes) + 1))
    np.add.at(ordered.T, codes, np.asarray(scores, float).T)  # UNKNOWN goes into the last column
    return normalised(ordered[:, :-1]) if UNKNOWN in codes else ordered[:, :-1]


def normalised(scores: Array) -> Array:
    """Each row sums to 1. A row of zeros is shared evenly."""
    scores = scores + (scores.sum(axis=1, keepdims=True) == 0)
    return np.asarray(scores / scores.sum(axis=1, keepdims=True))


def as_answer(output: Array, batch: Batch) -> Any:
    """`output` is a tensor, or a dict for each row. Its scores are in the task's order, and may be logits."""
    form = batch._form
    if len(output) and isinstance(output[0], Mapping):
        scores = np.array([[row[name] for name in output[0]] for row in output])
        return in_task_order(scores, list(output[0]), batch) if form.type == PROBABILITIES else output
    if output.dtype.kind != "f":
        return output
    if form.type in (PROBABILITIES, TAGS):
        if form.type == PROBABILITIES and output.size > len(output) and output.ndim == 2:
            output = _softmax(output.astype(float)) if _are_logits(output) else output
        elif output.min(initial=0) < -ROUNDING:
            output = (1 + np.tanh(output / 2)) / 2  # the sigmoid, without overflow
        return output > 0.5 if form.type == TAGS and np.isfinite(output).all() else output
    if batch.classes and output.shape[1:] == (len(batch.classes),):
        return np.array(batch.classes, dtype=object)[output.argmax(axis=1)]
    return output.reshape(len(output), *form.shape) if output.size == len(output) * form.width else output


def _softmax(logits: Array) -> Array:
    return normalised(np.exp(logits - logits.max(axis=1, keepdims=True)))


def _are_logits(scores: Array) -> bool:
    are_percentages = np.allclose(scores.sum(axis=1), 100, atol=1)
    return bool(scores.min() < -ROUNDING or (scores.max() > 1 + ROUNDING and not are_percentages))
