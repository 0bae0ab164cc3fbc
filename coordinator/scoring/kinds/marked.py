"""What the kinds `spans` and `boxes` share: a row has any number of marks, each with a place and a class."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Self

from meritnet.coordinator.scoring.kinds.base import Kind, KindSettings, Setting, Starter
from meritnet.coordinator.scoring.kinds.parts.class_names import Classes, find_classes
from meritnet.coordinator.scoring.kinds.parts.labels import LabelColumn
from meritnet.coordinator.scoring.kinds.parts.mark_groups import Nearness
from meritnet.coordinator.scoring.kinds.parts.mark_metrics import MarkMetrics
from meritnet.coordinator.scoring.kinds.parts.mark_samples import MarkMistakes
from meritnet.coordinator.scoring.kinds.parts.mark_votes import MarkVoting
from meritnet.coordinator.scoring.kinds.parts.marks import (
    MarkAnswers,
    MarkLabels,
    MarkReader,
    Shape,
    count_labels,
)
from meritnet.coordinator.scoring.kinds.parts.uncertainty import Confidence
from meritnet.protocol import limits
from meritnet.protocol.text import counted, listed
from meritnet.protocol.wire.answer_form import LIST, AnswerForm
from meritnet.protocol.wire.classes import tag_key
from meritnet.protocol.wire.columns import ClassName
from meritnet.protocol.wire.marks import BadMarks, Mark

TRIED_LABELS = 50
_NEAREST = '''

def as_list(cell):
    try:
        return json.loads(cell) if isinstance(cell, str) else list(cell)
    except ValueError:
        return ast.literal_eval(cell)


def nearest(x):
    """The labels of the most similar training rows."""
    return list(map(as_list, np.asarray(y, object)[model.kneighbors(x, 1, return_distance=False)[:, 0]]))
'''


@dataclass
class Marked(Kind):
    shape: ClassVar[Shape]
    measured_by: ClassVar[type[MarkMetrics]]
    nearness: ClassVar[Nearness]
    fewest_classes = 1
    starter = Starter("sklearn.neighbors.NearestNeighbors", "", predictions="nearest(x)", helpers=_NEAREST)

    classes: Annotated[list[ClassName], Setting(Classes)] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.reader = MarkReader(self.shape, self.classes)
        self.labels = MarkLabels(self.reader)
        self.answers = MarkAnswers(AnswerForm(type=LIST, classes=self.classes), self.reader)
        self.metrics = self.measured_by(self.reader)
        self.sampler = MarkMistakes(self.metrics)
        self.voting = MarkVoting(self.reader, self.nearness, self.joint_mark)
        self.uncertainty = Confidence(self.metrics.are_right)

    @abstractmethod
    def joint_mark(self, place: Sequence[float], label: str, chance: float) -> Mark:
        """As the joint answer gives it."""

    @classmethod
    def configure(cls, settings: KindSettings, labels: Sequence[LabelColumn]) -> Self:
        classes = list[ClassName](settings.keys.get("classes") or ())
        if labels and not classes:
            names = sum((count_labels(cls.shape, column) for column in labels), Counter[str]())
            counts = sorted(names.items(), key=lambda name: (-name[1], name[0]))
            classes = find_classes(counts, labels[0].place(), limits.MAX_CLASSES, tag_key)
        return cls(classes)

    @classmethod
    def suits(cls, labels: LabelColumn) -> bool:
        """Whether most labels are its lists. Then reading them names the row of any that is not."""
        cells = [] if labels.is_numeric else [str(cell) for cell, _ in labels.counts(TRIED_LABELS)]
        cells, fitting = [cell for cell in cells if cell != "[]"], 0
        for cell in cells:
            with suppress(BadMarks):
                # Without a quote it has only numbers, and may be anything.
                fitting += '"' in cell and bool(cls.shape.parse(cell))
        return 2 * fitting > len(cells)

    def missing_settings(self) -> str | None:
        return None if self.classes else "its labels do not show its classes yet; list them as `classes`"

    def describe_settings(self) -> list[str]:
        return [f"{counted(len(self.classes), 'class', 'classes')}: {listed(self.classes)}"]
