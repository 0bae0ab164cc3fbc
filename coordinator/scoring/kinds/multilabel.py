"""Multilabel: a row has any number of the task's classes, its tags."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

import numpy as np

from meritnet.coordinator.scoring.kinds.base import Kind, KindSettings, Setting, Starter
from meritnet.coordinator.scoring.kinds.parts.answers import Answers, InvalidAnswer, numbers_in_shape
from meritnet.coordinator.scoring.kinds.parts.class_labels import TagLabels, count_tags
from meritnet.coordinator.scoring.kinds.parts.class_names import Classes, find_classes
from meritnet.coordinator.scoring.kinds.parts.labels import LabelColumn
from meritnet.coordinator.scoring.kinds.parts.samplers import HashedMistakes
from meritnet.coordinator.scoring.kinds.parts.tag_metrics import TagMetrics
from meritnet.coordinator.scoring.kinds.parts.voting import BestLoss, Vote, Voting
from meritnet.coordinator.scoring.kinds.text import Separator
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import counted, listed
from meritnet.protocol.wire.answer_form import TAGS, AnswerForm
from meritnet.protocol.wire.columns import Array, ClassName
from meritnet.protocol.wire.lists import USUAL_SEPARATORS


class TagAnswers(Answers):
    dtype = np.int8
    gap = 0

    def read(self, values: Array, rows: int) -> Array:
        advice = "give a list of classes for each row, or a 0 or 1 for each of batch.classes"
        numbers = numbers_in_shape(values, rows, self.form.shape, advice)
        if ((numbers != 0) & (numbers != 1)).any():
            raise InvalidAnswer(f"the predictions look like probabilities or scores; {advice}")
        return numbers.astype(np.int8)

    def describe(self) -> str:
        return f"a list of any of {listed(self.form.classes or (), 30)}"

    def spell(self, answer: Any) -> object:
        return list(itertools.compress(self.form.classes or (), answer))


class TagVoting(Voting):
    def vote(self, answers: Array, best_loss: BestLoss) -> Vote:
        """On each tag; a tie goes to the best voter. The agreement is that on the most contested tag."""
        shares = answers.mean(axis=0)
        winners = np.where(shares == 0.5, answers[0], shares > 0.5).astype(np.int8)
        return Vote(winners, np.maximum(shares, 1 - shares).min(axis=1))

    def disagreement(self, answers: Array) -> Array:
        return np.asarray(answers.var(axis=0).sum(axis=1))


@dataclass
class Multilabel(Kind):
    name = for_several_labels = "multilabel"
    voting = TagVoting()

    classes: Annotated[list[ClassName], Setting(Classes)] = field(default_factory=list)
    separator: Separator = None

    def __post_init__(self) -> None:
        self.labels = TagLabels(self.classes, self.separator)
        self.answers = TagAnswers(AnswerForm(type=TAGS, classes=self.classes, separator=self.separator))
        self.metrics = TagMetrics(self.classes)
        self.sampler = HashedMistakes(self.metrics, bytes)
        self.starter = self._starter()

    def _starter(self) -> Starter:
        pattern = f"{re.escape(self.separator)}|', '" if self.separator else f"[{USUAL_SEPARATORS}]"
        split = f"re.split({pattern!r}, cell)"
        tags = f"""([part.strip(" []'\\"") for part in {split}] for cell in y)"""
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
            tags = sorted(count_tags(cells, separator).items(), key=lambda tag: (-tag[1], tag[0]))
            classes = find_classes(tags, labels[0].place(), limits.MAX_TAGS)
        if len(classes) > limits.MAX_TAGS:
            raise UsageError(f"task {settings.task} has over {limits.MAX_TAGS:,} tags")
        return cls(classes, separator)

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
