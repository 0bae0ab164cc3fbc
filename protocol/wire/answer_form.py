"""What a task wants for each row. It is all that a node needs to know about the task's kind."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from meritnet.protocol import limits
from meritnet.protocol.text import listed
from meritnet.protocol.wire.classes import ClassIndex, ClassName, class_key
from meritnet.protocol.wire.encoding import Wire

# The types of answer. A value is a class if the task has classes, and otherwise one or more numbers.
VALUE, PROBABILITIES, TAGS, TEXT = "value", "probabilities", "tags", "text"
LIST = "list"  # of any length, sent as JSON text


class AnswerForm(Wire):
    type: str = VALUE
    classes: Annotated[list[ClassName], Field(max_length=limits.MAX_CLASSES)] | None = None
    positive: Annotated[int, Field(ge=0, le=1)] | None = None  # the class that a lone probability is about
    quantiles: Annotated[list[float], Field(max_length=limits.MAX_QUANTILES)] | None = None
    outputs: Annotated[list[str], Field(max_length=limits.MAX_OUTPUTS)] | None = None
    separator: str | None = None  # between tags that are written as one text

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the answer to one row."""
        axes = [self.classes] if self.type in (PROBABILITIES, TAGS) else [self.outputs, self.quantiles]
        return tuple(len(axis) for axis in axes if axis)

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def column_names(self) -> list[str]:
        """In a table, one for each value of a row's answer. Empty if that is a single value."""
        if self.type in (PROBABILITIES, TAGS):
            return list(map(str, self.classes or ()))
        levels = list(map(str, self.quantiles or ()))
        if self.outputs and levels:
            return [f"{output}_{level}" for output in self.outputs for level in levels]
        return self.outputs or levels

    def find_columns(self, names: Iterable[object]) -> list[int | None]:
        """For each of `column_names`, its place among `names`."""
        given, wanted = list(map(str, names)), set(self.column_names)
        exact = {name: place for place, name in enumerate(given)}
        loose = {_loosely(name): place for place, name in enumerate(given) if name not in wanted}
        return [exact.get(name, loose.get(_loosely(name))) for name in self.column_names]


def tag_matrix(rows: Sequence[Iterable[object]], classes: Sequence[ClassName]) -> NDArray[Any]:
    """A column of 0 and 1 for each class, and a last one for the tags that are no class."""
    index, codes = ClassIndex(classes), dict[object, int]()
    matrix = np.zeros((len(rows), len(classes) + 1), np.int8)
    for row, tags in enumerate(rows):
        for tag in tags:
            if tag not in codes:
                codes[tag] = index.code(tag)
            matrix[row, codes[tag]] = 1  # UNKNOWN is -1
    return matrix


def tags_problem(matrix: NDArray[Any], classes: Sequence[ClassName]) -> str | None:
    """A tag that is no class is passed over, unless the answer has no other."""
    is_lost = matrix[:, -1].any() and not matrix[:, :-1].any()
    return f"no predicted tag is one of the task's classes, such as {listed(classes, 3)}" if is_lost else None


def _loosely(name: str) -> str:
    return "_".join(map(class_key, re.split(r"[\s_:@]+", name.strip())))
