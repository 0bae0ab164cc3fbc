"""Multilabel: a row has any number of the task's classes, its tags."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np

from meritnet.coordinator.scoring.kinds.base import Kind, KindSettings, Setting, Starter
from meritnet.coordinator.scoring.kinds.parts.answers import Answers, InvalidAnswer, numbers_in_shape
from meritnet.coordinator.scoring.kinds.parts.class_labels import TagLabels, count_tags
from meritnet.coordinator.scoring.kinds.parts.class_names import Classes, find_classes
from meritnet.coordinator.scoring.kinds.parts.labels import LabelColumn
from meritnet.coordinator.scoring.kinds.parts.samplers import HashedMistakes
from meritnet.coordinator.scoring.kinds.parts.skill_weights import SkillVoting, SkillWeights
from meritnet.coordinator.scoring.kinds.parts.tag_metrics import TagMetrics
from meritnet.coordinator.scoring.kinds.parts.uncertainty import Confidence
from meritnet.coordinator.scoring.kinds.parts.voting import Combine, Examples, NodeAnswers, Vote
from meritnet.coordinator.scoring.kinds.text import Separator
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, listed, quoted
from meritnet.protocol.wire.answer_form import TAGS, AnswerForm
from meritnet.protocol.wire.classes import ClassIndex, TagIndex, class_key, tag_key
from meritnet.protocol.wire.columns import Array, ClassName
from meritnet.protocol.wire.lists import OTHER_SEPARATORS, USUAL_SEPARATORS, split_tags


class TagAnswers(Answers):
    """Under `form.unknown_tags`, a checked answer has one more column, which counts the tags that are no class."""

    dtype = np.int8
    gap = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.form.width + bool(self.form.unknown_tags),)

    def read(self, values: Array, rows: int) -> Array:
        advice = "give a list of classes for each row, or a 0 or 1 for each of batch.classes"
        unknown = np.zeros(rows)
        if self.form.has_unknown_tags(values):
            values, unknown = values[:, :-1], -values[:, -1].astype(np.float64)
        numbers = numbers_in_shape(values, rows, self.form.shape, advice)
        if not np.isin(unknown, np.arange(limits.MAX_UNKNOWN_TAGS + 1)).all():
            raise InvalidAnswer(f"the counts of unknown tags must be from 0 to -{limits.MAX_UNKNOWN_TAGS}")
        if ((numbers != 0) & (numbers != 1)).any():
            raise InvalidAnswer(f"the predictions look like probabilities or scores; {advice}")
        return self._with(numbers.astype(np.int8), unknown)

    def stand_in(self, given: Array) -> Any:
        """No tags. The count of -1 keeps that from matching a label without tags."""
        return -(np.arange(given.shape[1]) >= self.form.width).astype(np.int8)

    def perfect(self, labels: Array) -> Array:
        return self._with(labels, np.zeros(len(labels)))

    def constant(self, row: Any, labels: Array) -> Array:
        return self.perfect(np.tile(row[: self.form.width], (len(labels), 1)).astype(np.int8))

    def shown(self, answer: Array) -> Array:
        return answer[:, : self.form.width]

    def _with(self, tags: Array, unknown: Array) -> Array:
        return np.column_stack([tags, unknown.astype(np.int8)]) if self.form.unknown_tags else tags

    def describe(self) -> str:
        return f"a list of any of {listed(self.form.classes or (), 30)}"

    def spell(self, answer: Any) -> object:
        return list(itertools.compress(self.form.classes or (), answer))


@dataclass
class TagVoting(SkillVoting):
    tags: int

    def losses_by_weights(self, examples: Examples) -> Callable[[Array], Array]:
        answers, labels = examples.answers, examples.labels
        return lambda weights: (self._winners(answers, weights)[:, : self.tags] != labels).sum(axis=1)

    def fit(self, examples: Examples) -> Combine:
        skill = SkillWeights(examples)

        def vote(answers: NodeAnswers) -> Vote:
            """The agreement is that on the most contested tag."""
            winners = self._winners(answers, weights := skill.of(answers, self.weighting))
            agree = (answers.values == winners)[..., : self.tags] & answers.answered[..., None]
            return Vote(
                winners, agree.mean(axis=0).min(axis=1), skill.support(answers, weights, agree.all(axis=2))
            )

        return vote

    def _winners(self, answers: NodeAnswers, weights: Array) -> Array:
        """On each tag. A tie goes to the first node, and no vote is for an unknown tag."""
        ahead = weights * (1 + 1e-9 * 0.5 ** np.arange(len(weights))[:, None])
        shares = np.einsum("nr,nrt->rt", ahead / ahead.sum(axis=0), answers.values)
        return np.asarray((shares > 0.5) & (np.arange(shares.shape[1]) < self.tags), np.int8)

    def disagreement(self, answers: Array) -> Array:
        return np.asarray(answers[..., : self.tags].var(axis=0).sum(axis=1))


@dataclass
class Multilabel(Kind):
    name = for_several_labels = "multilabel"

    classes: Annotated[list[ClassName], Setting(Classes)] = field(default_factory=list)
    separator: Separator = None
    unknown_tags: bool | None = None  # whether they count as false ones, as they do since rules 3
    exact_tags: bool | None = None  # see `KindSettings`

    def __post_init__(self) -> None:
        self.labels = TagLabels(self.classes, self.separator, TagIndex if self.exact_tags else ClassIndex)
        self.answers = TagAnswers(
            AnswerForm(
                type=TAGS, classes=self.classes, separator=self.separator, unknown_tags=self.unknown_tags
            )
        )
        self.voting = TagVoting(len(self.classes))
        self.metrics = TagMetrics(self.classes)
        self.uncertainty = Confidence(self.metrics.are_right)
        self.sampler = HashedMistakes(self.metrics, lambda row: bytes(row[: len(self.classes)]))
        self.starter = self._starter()

    @cached_property
    def layout(self) -> str:
        return super().layout + "+" * bool(self.unknown_tags)

    def _starter(self) -> Starter:
        pattern = f"{re.escape(self.separator)}|', '" if self.separator else f"[{USUAL_SEPARATORS}]"
        split = f"re.split({pattern!r}, cell)"
        tags = f"""([part.strip(" [](){{}}'\\"") for part in {split}] for cell in y)"""
        return Starter(
            "sklearn.ensemble.RandomForestClassifier",
            labels=f"y if np.ndim(y) > 1 else [[tag in tags for tag in CLASSES] for tags in {tags}]",
        )

    @classmethod
    def configure(cls, settings: KindSettings, labels: Sequence[LabelColumn]) -> Self:
        stated, separator = map(settings.keys.get, ("classes", "separator"))
        if settings.outputs and stated not in (None, settings.outputs):
            raise UsageError(f"task {settings.task}: its columns of labels are its classes; remove `classes`")
        classes = list[ClassName](stated or settings.outputs or ())
        if labels and not classes:
            cells = [cell for column in labels for cell in column.counts(limits.MAX_ROUND_ROWS)]
            if separator is None:
                _refuse_other_separator([str(cell) for cell, _ in cells], labels[0].place())
            tags = sorted(count_tags(cells, separator).items(), key=lambda tag: (-tag[1], tag[0]))
            key_of = tag_key if settings.exact_tags else class_key
            classes = find_classes(tags, labels[0].place(), limits.MAX_TAGS, key_of)
        if len(classes) > limits.MAX_TAGS:
            raise UsageError(f"task {settings.task} has over {limits.MAX_TAGS:,} tags")
        return cls(classes, separator, unknown_tags=True, exact_tags=settings.exact_tags)

    def missing_settings(self) -> str | None:
        return None if self.classes else "its labels do not show its tags yet; list them as `classes`"

    def describe_settings(self) -> list[str]:
        return [f"{counted(len(self.classes), 'tag')}: {listed(self.classes)}"]

    @classmethod
    def example_labels(cls, x: Array) -> Array:
        return np.asarray(x[:, None] % [2, 3, 5] == 0, np.int8)

    @classmethod
    def example_answer(cls, x: Array, error: float, random: np.random.Generator) -> Array:
        return cls.example_labels(x) ^ (random.random((len(x), 3)) < error / 2)


def _refuse_other_separator(cells: list[str], place: str) -> None:
    """If no cell has several tags, and the cells share words, each set of tags would be taken for one tag."""
    if any(split_tags(cell, None) != [cell.strip()] for cell in cells if split_tags(cell, None)):
        return
    for mark in OTHER_SEPARATORS:
        parts = Counter(part for cell in cells for part in set(split_tags(cell, mark)))
        for cell in cells:
            if len(own := split_tags(cell, mark)) > 1 and any(parts[part] > 1 for part in own):
                way_out = (
                    f'say what stands between tags: `separator` (--separator) {quoted(mark)}, or else ";"'
                )
                raise UsageError(f"{place}: {quoted(cell)} may be one tag or {len(own)}; {way_out}")
