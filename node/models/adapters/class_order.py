"""Which class each of a model's columns stands for, where the columns have no names."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from meritnet.node.batch import Batch
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import listed
from meritnet.protocol.wire.answer_form import TAGS
from meritnet.protocol.wire.classes import UNKNOWN, ClassIndex
from meritnet.protocol.wire.columns import Array


def stated_order(batch: Batch) -> list[Any] | None:
    """The model's classes, if its owner has stated them."""
    stated = batch._class_order
    if stated is None or not batch.classes:
        return None
    if stated in ("task", "sorted"):
        return batch.classes if stated == "task" else sorted_classes(batch.classes)
    return [name.strip() for name in stated.split(",")] if isinstance(stated, str) else list(stated)


def sorted_classes(classes: Sequence[Any]) -> list[Any]:
    """As scikit-learn sorts what pandas has read: numbers by value, and text with capitals first."""
    with suppress(ValueError):
        return sorted(classes, key=float)
    return sorted(classes, key=str)


def column_classes(batch: Batch, width: int) -> list[Any]:
    """Raises unless the order is stated, or the task's is the one that a library would have chosen too."""
    stated, classes = stated_order(batch), batch.classes or []
    if width != len(stated or classes):
        wanted = f"--class-order names {len(stated)}" if stated else f"task {batch.task} has {len(classes)}"
        raise UsageError(
            f"the model gives {width} unnamed columns, and {wanted} classes; "
            "name the class of each, as in --class-order A,B,C"
        )
    if stated:
        return stated
    usual = [sorted_classes(classes)]
    if batch._form.type == TAGS:  # tags that were split from a text are sorted as text
        usual.append(sorted(classes, key=str))
    if other := next((order for order in usual if order != classes), None):
        way_out = "sorted" if other is usual[0] else ",".join(map(str, other[:12])) + ",…" * (width > 12)
        raise UsageError(
            f"the model's columns have no names, and their order is in doubt. Add --class-order task if it is "
            f"{listed(classes)}, or --class-order {way_out} if it is scikit-learn's: {listed(other)}"
        )
    return classes


def classes_by_labels(batch: Batch, scores: Array, labels: Array) -> list[Any]:
    """For a model that gives each row's class beside its scores: a column's class is the one that it wins for."""
    width, classes = scores.shape[1], batch.classes or []
    if batch._class_order is not None:
        return column_classes(batch, width)
    is_clear = (scores == scores.max(axis=1, keepdims=True)).sum(axis=1) == 1
    wins = Counter(zip(scores.argmax(axis=1)[is_clear].tolist(), labels[is_clear].tolist(), strict=True))
    seen, index = set(labels.tolist()), ClassIndex(classes)
    codes = set(map(index.code, seen))
    # The model's own spelling decides how it has sorted them.
    own = [*seen, *(name for code, name in enumerate(classes) if code not in codes)]
    orders = [sorted(own, key=str) if all(isinstance(one, str) for one in seen) else sorted_classes(own)]
    if UNKNOWN in codes and seen <= set(range(width)):
        orders = [list(range(width))]
    won = {column: label for (column, label), _ in reversed(wins.most_common())}
    rest = [name for name in own if name not in won.values()]
    if len(set(won.values())) == len(won) and (len(won) == width or width - len(won) == len(rest) == 1):
        orders.append([won[column] if column in won else rest[0] for column in range(width)])

    def support(order: list[Any]) -> int:
        return sum(rows for (column, label), rows in wins.items() if order[column] == label)

    # A support vector machine's class is not always its likeliest, so a few rows may disagree.
    fitting = [order for order in orders if len(order) == width and support(order) >= 0.75 * wins.total()]
    return fitting[0] if fitting else column_classes(batch, width)


def named(own_classes: Sequence[Any], batch: Batch) -> list[Any]:
    """A model's classes. If it has only numbered them, the stated order gives their names."""
    own, stated = list(own_classes), stated_order(batch) or []
    return stated if own == list(range(len(stated))) else own
