"""Text: the answer to a row is free text. A label is one or more accepted texts, and none reaches a node."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from meritnet.coordinator.scoring.kinds.base import Kind, Setting, Starter
from meritnet.coordinator.scoring.kinds.parts.answers import TextAnswers
from meritnet.coordinator.scoring.kinds.parts.closest_votes import ClosestVoting
from meritnet.coordinator.scoring.kinds.parts.labels import LabelColumn, Labels
from meritnet.coordinator.scoring.kinds.parts.samplers import HashedMistakes
from meritnet.coordinator.scoring.kinds.parts.text_metrics import JOINER, TextMetrics
from meritnet.coordinator.scoring.kinds.parts.uncertainty import Confidence
from meritnet.coordinator.scoring.kinds.parts.words import squad_words, standard_words
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.answer_form import TEXT, AnswerForm
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.lists import split_texts

MOST_ACCEPTED = 50
COMPARED_CHARS = 500  # in a vote, whose time grows with their square
Separator = Annotated[str | None, Setting(Annotated[str, Field(min_length=1, max_length=20)])]


@dataclass(frozen=True)
class AcceptedTexts(Labels):
    missing = None
    are_text = True

    separator: str | None

    def read_column(self, column: LabelColumn) -> Array:
        labels = self.blank(len(cells := column.texts()))
        for row, cell in enumerate(cells):
            if cell is not None:
                accepted = split_texts(cell.replace(JOINER, " "), self.separator) or [""]
                if len(accepted) > MOST_ACCEPTED or max(map(len, accepted)) > limits.MAX_TEXT_CHARS:
                    limit = f"{MOST_ACCEPTED} accepted texts of {limits.MAX_TEXT_CHARS:,} characters each"
                    raise UsageError(f"{column.place(row)}: the label is over the limit of {limit}")
                labels[row] = JOINER.join(accepted)
        return labels

    def telling_texts(self, label: str) -> list[str]:
        return label.split(JOINER)

    def shown(self, labels: Array) -> Array:
        """A label is a list only if it has several accepted texts."""
        entries = (label.split(JOINER) if JOINER in label else label for label in labels)
        return np.fromiter(entries, object, len(labels))


class FreeText(TextAnswers):
    def perfect(self, labels: Array) -> Array:
        return np.array([label.partition(JOINER)[0] for label in labels], object)


def _edit_distances(texts: Sequence[str]) -> Array:
    from rapidfuzz.distance.Levenshtein import normalized_distance
    from rapidfuzz.process import cdist

    starts = [text[:COMPARED_CHARS] for text in texts]
    return np.asarray(cdist(starts, starts, scorer=normalized_distance))


@dataclass
class Text(Kind):
    name = "text"
    answers = FreeText(AnswerForm(type=TEXT))

    separator: Separator = None
    normalize: Annotated[str | None, Setting(Literal["standard", "squad"])] = None

    def __post_init__(self) -> None:
        words = squad_words if self.normalize == "squad" else standard_words
        self.metrics = TextMetrics(words)
        self.sampler = HashedMistakes(self.metrics, lambda text: "".join(sorted(words(text).tokens)).encode())
        self.voting = ClosestVoting(lambda text: " ".join(words(text).tokens), _edit_distances)
        self.uncertainty = Confidence(self.metrics.are_right)
        self.labels = AcceptedTexts(self.separator)
        self.starter = self._starter()

    def _starter(self) -> Starter:
        """It answers with the first accepted text of the nearest training row."""
        nearest = "np.asarray(y, str)[model.kneighbors(x, 1, return_distance=False)[:, 0]]"
        first = f"[cell.split({self.separator!r})[0] for cell in {nearest}]" if self.separator else nearest
        return Starter("sklearn.neighbors.NearestNeighbors", "", predictions=first)

    @classmethod
    def example_labels(cls, x: Array) -> Array:
        return np.array([f"row{number % 97} of part{number % 89}" for number in x.tolist()])
