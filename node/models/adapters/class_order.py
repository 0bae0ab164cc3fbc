"""Which class each of a model's columns stands for, where the columns have no names."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from meritnet.node.batch import Batch
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import listed, quoted
from meritnet.protocol.wire.answer_form import TAGS
from meritnet.protocol.wire.classes import UNKNOWN, ClassIndex, rival_order, sorted_classes
from meritnet.protocol.wire.columns import Array


def stated_order(batch: Batch) -> list[Any] | None:
    """The model's classes, if its owner has stated them."""
    stated = batch._class_order
    if stated is None or not batch.classes:
        return None
    if stated in ("task", "sorted"):
        return batch.classes if stated == "task" else sorted_classes(batch.classes)
    return [name.strip() for name in stated.split(",")] if isinstance(stated, str) else list(stated)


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
    if other := rival_order(classes, are_tags=batch._form.type == TAGS):
        spelt = ",".join(map(str, other[:12])) + ",…" * (width > 12)
        way_out = "sorted" if other == sorted_classes(classes) else spelt
        raise UsageError(
            f"the model's columns have no names, and their order is in doubt. Add --class-order task if it is "
            f"{listed(classes)}, or --class-order {way_out} if it is scikit-learn's: {listed(other)}"
        )
    return classes


def numbered_classes(batch: Batch) -> list[Any]:
    """Classes 0 and 1 of a task with a positive class. A LabelEncoder sorts them, and a person makes that one 1."""
    if stated_order(batch):
        return column_classes(batch, 2)
    classes = batch.classes or []
    other, positive = classes if batch._form.positive else reversed(classes)
    if sorted_classes(classes) != [other, positive]:
        raise UsageError(
            f"the model does not name its classes, so its class 1 or its lone probability may mean either. "
            f"Add --class-order {other},{positive} if it means {quoted(positive)}, "
            f"or --class-order sorted if it means {quoted(other)}, as after a LabelEncoder"
        )
    return [other, positive]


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
