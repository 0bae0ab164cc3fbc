"""What a task wants for each row. It is all that a node needs to know about the task's kind."""

import math
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from meritnet.protocol import limits
from meritnet.protocol.text import listed
from meritnet.protocol.wire.classes import UNKNOWN, ClassIndex, ClassName, TagIndex, tag_key
from meritnet.protocol.wire.column_names import find_levels, find_names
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
    unknown_tags: bool | None = None  # whether an answer may say how many tags of a row are no class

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
        given = list(map(str, names))
        if self.quantiles:
            return find_levels(self.quantiles, self.outputs or (), given)
        return find_names(self.column_names, given)

    def with_unknown_tags(self, matrix: NDArray[Any], counts: NDArray[Any]) -> NDArray[Any]:
        """An answer of tags. The counts are negative, so that a model's surplus column cannot pass for them."""
        if not (self.unknown_tags and counts.any()):
            return matrix
        return np.column_stack([matrix, -np.minimum(counts, limits.MAX_UNKNOWN_TAGS).astype(np.int8)])

    def has_unknown_tags(self, values: NDArray[Any]) -> bool:
        """Whether `with_unknown_tags` has added a column."""
        is_wider = values.shape[1:] == (self.width + 1,) and values.dtype.kind in "if"
        return bool(self.unknown_tags and is_wider and (values[:, -1] < 0).any())


def tag_matrix(
    rows: Sequence[Iterable[object]],
    classes: Sequence[ClassName],
    index_of: type[TagIndex | ClassIndex] = TagIndex,
) -> NDArray[Any]:
    """A column of 0 and 1 for each class, and a last one that counts the tags that are no class."""
    index, codes = index_of(classes), dict[object, int]()
    matrix = np.zeros((len(rows), len(classes) + 1), np.int8)
    for row, tags in enumerate(rows):
        unknown = set[str]()
        for tag in tags:
            if tag not in codes:
                codes[tag] = index.code(tag)
            if codes[tag] == UNKNOWN:
                unknown.add(tag_key(tag))
            else:
                matrix[row, codes[tag]] = 1
        matrix[row, -1] = min(len(unknown), limits.MAX_UNKNOWN_TAGS)
    return matrix


def tags_problem(matrix: NDArray[Any], classes: Sequence[ClassName]) -> str | None:
    """An answer none of whose tags exists is about something else, or spells them in another way."""
    is_lost = matrix[:, -1].any() and not matrix[:, :-1].any()
    return f"no predicted tag is one of the task's classes, such as {listed(classes, 3)}" if is_lost else None
