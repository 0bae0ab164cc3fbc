"""Text: the answer to a row is free text. A label is one or more accepted texts, and none reaches a node."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.base import (
    BestLoss,
    InvalidAnswer,
    KindSettings,
    LabelColumn,
    Starter,
    Vote,
)
from meritnet.coordinator.scoring.kinds.class_names import why_not_classes
from meritnet.coordinator.scoring.kinds.signatures import SampledBySignature, hashed, link_by_same_mistakes
from meritnet.coordinator.scoring.kinds.similarity import Pairs
from meritnet.coordinator.scoring.kinds.text_metrics import (
    TEXT_METRICS,
    References,
    TextSums,
    spoken_words,
    squad_words,
)
from meritnet.coordinator.scoring.kinds.validity import one_value_a_row
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.wire.answer_form import TEXT, AnswerForm
from meritnet.protocol.wire.columns import Array
from meritnet.protocol.wire.lists import split_texts

JOINER = "\x1e"  # between the accepted texts of one label
MOST_ACCEPTED = 50
MOST_COMPARED = 20  # different answers to one row, in a vote


@dataclass(frozen=True)
class Text(SampledBySignature):
    name = "text"
    setting_keys = ("separator",)
    reads_text = True
    metrics = TEXT_METRICS
    shown_metrics = tuple(TEXT_METRICS)
    headline_metric = row_metric = "token_f1"
    missing_label = None
    vote_dtype = np.object_
    least_typical_loss = 0.1

    separator: str | None = None

    @classmethod
    def is_better_for(cls, labels: LabelColumn) -> str | None:
        counts = [] if labels.is_numeric else labels.counts(limits.MAX_ROUND_ROWS)
        reason = why_not_classes([name for name, _ in counts], np.array([rows for _, rows in counts]), False)
        return reason and f"{reason}, and as classes they would all be sent to the nodes"

    @classmethod
    def configure(cls, settings: KindSettings, labels: Sequence[LabelColumn]) -> Self:
        return cls(separator=settings.separator)

    def settings(self) -> dict[str, Any]:
        return {"separator": self.separator}

    def read_labels(self, column: LabelColumn) -> Array:
        labels = self.no_labels(len(cells := column.texts()))
        for row, cell in enumerate(cells):
            if cell is not None:
                accepted = split_texts(cell.replace(JOINER, " "), self.separator) or [""]
                if len(accepted) > MOST_ACCEPTED or max(map(len, accepted)) > limits.MAX_TEXT_CHARS:
                    limit = f"{MOST_ACCEPTED} accepted texts of {limits.MAX_TEXT_CHARS:,} characters each"
                    raise UsageError(f"{column.place(row)}: the label is over the limit of {limit}")
                labels[row] = JOINER.join(accepted)
        return labels

    def default_pay_by(self, labels: Array | None) -> dict[str, float]:
        return {"token_f1": 1.0}

    @property
    def form(self) -> AnswerForm:
        return AnswerForm(type=TEXT)

    def as_answer(self, labels: Array) -> Array:
        return np.array([label.partition(JOINER)[0] for label in labels], object)

    @property
    def answer_bytes(self) -> int:
        return 4 * limits.MAX_TEXT_CHARS + 8

    def read_answer(self, values: Array, rows: int) -> Array:
        """An empty text is an answer. A number counts as it is written."""
        values = one_value_a_row(values, rows, "give one text a row")
        entries = values.tolist()
        if missing := sum(entry is None or entry != entry for entry in entries):
            raise InvalidAnswer(
                f'{missing:,} of {rows:,} predictions are missing; give "" where there is no answer'
            )
        texts = [entry if isinstance(entry, str) else str(entry).removesuffix(".0") for entry in entries]
        if long := sum(len(text) > limits.MAX_TEXT_CHARS for text in texts):
            raise InvalidAnswer(
                f"{long:,} of {rows:,} predictions are over {limits.MAX_TEXT_CHARS:,} characters"
            )
        return np.array(texts, object)

    def summariser(self, labels: Array) -> Callable[[Array], TextSums]:
        references = _references(labels)
        return lambda answer: TextSums(references.errors(answer), references)

    def row_losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        return np.array(_references(labels).row_losses(answer))

    def constants(self, labels: Array) -> Iterable[Any]:
        return _references(labels).constants()

    def shown_to_loss(self, labels: Array, answer: Array) -> tuple[Array, Array]:
        """A label is a list only if it has several accepted texts."""
        entries = (label.split(JOINER) if JOINER in label else label for label in labels)
        return np.fromiter(entries, object, len(labels)), answer

    def error_sampler(self, labels: Array | None) -> Callable[[Array], Array]:
        assert labels is not None
        references = _references(labels)
        # Without spaces and the order of words, which a copy could change at no cost.
        return lambda answer: hashed(
            np.array(references.row_losses(answer)),
            ("".join(sorted(squad_words(text))).encode() for text in answer),
        )

    def link_copies(self, pairs: Pairs, exact_only: bool) -> NDArray[np.bool_]:
        return link_by_same_mistakes(pairs, exact_only)

    def vote(self, answers: Array, best_loss: BestLoss) -> Vote:
        winners, votes = zip(*map(_closest_to_all, answers.T.tolist()), strict=True)
        return Vote(np.array(winners, object), np.array(votes) / len(answers))

    def disagreement(self, answers: Array) -> Array:
        return np.array([len(set(map(_plain, texts))) / len(texts) for texts in answers.T.tolist()])

    @property
    def starter(self) -> Starter:
        """It answers with the first accepted text of the nearest training row."""
        nearest = "np.asarray(y, str)[model.kneighbors(x, 1, return_distance=False)[:, 0]]"
        first = f"[cell.split({self.separator!r})[0] for cell in {nearest}]" if self.separator else nearest
        return Starter("sklearn.neighbors.NearestNeighbors", "", predictions=first)

    def describe_answer(self) -> str:
        return f"a text of up to {limits.MAX_TEXT_CHARS:,} characters"

    @classmethod
    def example_labels(cls, x: Array) -> Array:
        return np.array([f"row{number % 97} of part{number % 89}" for number in x.tolist()])

    @classmethod
    def example_answer(cls, x: Array, error: float, random: np.random.Generator) -> Array:
        return cls.example_labels(x + (random.random(len(x)) < 2 * error) * random.integers(1, 80, len(x)))


def _references(labels: Array) -> References:
    return References([label.split(JOINER) for label in labels])


def _plain(text: str) -> str:
    return " ".join(spoken_words(text))


def _closest_to_all(texts: list[str]) -> tuple[str, int]:
    """The text with the least edit distance from the others, and the voters who gave it. A tie goes to the first."""
    from rapidfuzz.distance.Levenshtein import normalized_distance

    plain = list(map(_plain, texts))
    votes = dict(Counter(plain).most_common(MOST_COMPARED))
    best = min(
        votes,
        key=lambda own: math.fsum(count * normalized_distance(own, text) for text, count in votes.items()),
    )
    return texts[plain.index(best)], votes[best]
