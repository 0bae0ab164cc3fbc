"""Probability: the label is a class, and the answer to a row is a probability for each class."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.scoring.kinds.base import (
    BestLoss,
    InvalidAnswer,
    LabelColumn,
    Starter,
    Statistics,
    Vote,
    by_column,
)
from meritnet.coordinator.scoring.kinds.class_names import names_of
from meritnet.coordinator.scoring.kinds.classification import FEW_ROWS_OF_A_CLASS, Classification
from meritnet.coordinator.scoring.kinds.probability_metrics import (
    PROBABILITY_METRICS,
    brier_scale,
    probability_summer,
)
from meritnet.coordinator.scoring.kinds.probability_noise import NoisedBrier
from meritnet.coordinator.scoring.kinds.signatures import NEGLIGIBLE, SampledBySignature, with_signatures
from meritnet.coordinator.scoring.kinds.validity import numbers_in_shape
from meritnet.protocol.text import counted, listed, quoted
from meritnet.protocol.wire.answer_form import PROBABILITIES, AnswerForm
from meritnet.protocol.wire.columns import Array, ClassName

RARE_SHARE = 0.1
ROUNDING = 0.005  # what each probability may add to the error of a row's sum, as two decimals do
MOST_ROUNDING = 0.05
EXACT = 1e-5  # a sum this close to 1 is left as it is, since scaling could break ties
MOST_GROUPS, LEAST_GROUP_ROWS = 10, 20  # for calibration; a smaller group would give its labels away


@dataclass(frozen=True)
class Probability(SampledBySignature, Classification):
    name = "probability"
    takes_baseline = takes_peers = False
    is_stacked = True
    negligible_luck = 1.0
    metrics = PROBABILITY_METRICS
    shown_metrics = ("brier", "log_loss", "auc", "average_precision")
    headline_metric = row_metric = "brier"
    vote_dtype = np.float64
    noise_model = NoisedBrier

    classes: list[ClassName] = field(default_factory=list)

    @classmethod
    def is_better_for(cls, labels: LabelColumn) -> str | None:
        counts = [rows for _, rows in labels.counts(3)]
        if len(counts) != 2 or counts[1] > RARE_SHARE * sum(counts):
            return None
        rare = f"one class has only {counts[1] / sum(counts):.1%} of the rows"
        return f"{rare}, so a model's probabilities say more than its likeliest class"

    def proposed_keys(self, labels: Array) -> dict[str, Any]:
        """Of two classes, the rarer one is the one that is sought."""
        keys = super().proposed_keys(labels)
        is_open = len(self.classes) == 2 and self.positive is None
        return keys | {"positive": self.classes[int(labels.mean() <= 0.5)]} if is_open else keys

    def default_pay_by(self, labels: Array | None) -> dict[str, float]:
        return {"brier": 1.0}

    @property
    def form(self) -> AnswerForm:
        positive = self.positive if len(self.classes) == 2 else None
        return AnswerForm(type=PROBABILITIES, classes=self.classes, positive=positive)

    def as_answer(self, labels: Array) -> Array:
        return np.asarray(labels[:, None] == np.arange(len(self.classes)), np.float64)

    @property
    def answer_bytes(self) -> int:
        return 24 + 8 * len(self.classes)

    def read_answer(self, values: Array, rows: int) -> Array:
        classes, positive = len(self.classes), self.form.positive
        is_lone = values.size == len(values) and positive is not None
        advice = "give a probability for each class, in the order of batch.classes"
        if classes == 2 and positive is None:
            advice += ", since the task names no positive class"
        numbers = numbers_in_shape(values, rows, (1 if is_lone else classes,), advice)
        low, high = numbers.min(initial=0), numbers.max(initial=0)
        if low < -EXACT:
            raise InvalidAnswer(
                "some probabilities are negative; if they are logits, apply softmax or sigmoid"
            )
        if high > 1 + EXACT:
            raise InvalidAnswer(
                "some probabilities are above 1; divide percentages by 100, or apply softmax to logits"
            )
        numbers = numbers.clip(0, 1) if low < 0 or high > 1 else numbers
        if is_lone:
            return np.hstack([1 - numbers, numbers] if positive else [numbers, 1 - numbers])
        sums = np.einsum("ij->i", numbers)
        gaps = np.abs(sums - 1)
        if wrong := np.count_nonzero(gaps > min(ROUNDING * classes, MOST_ROUNDING) + EXACT):
            raise InvalidAnswer(f"the probabilities of {counted(int(wrong), 'row')} do not sum to about 1")
        return numbers / np.where(gaps > EXACT, sums, 1)[:, None] if gaps.max(initial=0) > EXACT else numbers

    def summariser(self, labels: Array) -> Callable[[Array], Statistics]:
        return probability_summer(labels, len(self.classes), self.average, self.positive)

    def by_class(self, statistics: Statistics) -> dict[str, list[float]] | None:
        return super().by_class(statistics.counts)

    def calibration(self, answer: Array, labels: Array) -> list[list[float]] | None:
        """For groups of rows of equal size: the mean probability, and how often that class was the right one."""
        if not (groups := min(MOST_GROUPS, len(labels) // LEAST_GROUP_ROWS)):
            return None
        about = answer.argmax(axis=1) if self.form.positive is None else self.form.positive
        said = answer[np.arange(len(labels)), about]
        pairs = np.column_stack([said, labels == about])[np.argsort(said, kind="stable")]
        return [
            [float(f"{mean:.3g}") for mean in group.mean(axis=0)] for group in np.array_split(pairs, groups)
        ]

    def row_losses(self, answer: Array, labels: Array) -> NDArray[np.float64]:
        squared = np.square(answer - self.as_answer(labels)).sum(axis=1)
        return np.asarray(squared / 2 * brier_scale(len(self.classes)))

    def constants(self, labels: Array) -> Iterable[Any]:
        yield np.bincount(labels, minlength=len(self.classes)) / len(labels)
        yield from (self.as_answer(np.array([code]))[0] for code in range(len(self.classes)))

    def shown_to_loss(self, labels: Array, answer: Array) -> tuple[Array, Array]:
        return names_of(labels, self.classes), answer

    def error_sampler(self, labels: Array | None) -> Callable[[Array], Array]:
        """The signature is the probability of the wrong classes."""
        if labels is None:
            return lambda answer: with_signatures(answer[:, 0], answer.argmax(axis=1) + answer.max(axis=1))

        def sample(answer: Array) -> Array:
            wrong = 1 - answer[np.arange(len(labels)), labels]
            return with_signatures(self.row_losses(answer, labels), wrong) * (wrong > NEGLIGIBLE)[:, None]

        return sample

    def vote(self, answers: Array, best_loss: BestLoss) -> Vote:
        return self.vote_around(answers.mean(axis=0), answers, best_loss)

    def labels_to_keep(self, labels: Array) -> None:
        return None

    def as_vectors(self, answer: Array) -> NDArray[np.float64]:
        return answer

    def vote_around(self, joint: Array, answers: Array, best_loss: BestLoss) -> Vote:
        # Never below every voter's, since the log loss of a certain mistake has no bound.
        joint = np.maximum(joint, answers.min(axis=0))
        joint = joint / joint.sum(axis=1, keepdims=True)
        agreement = (answers.argmax(axis=2) == joint.argmax(axis=1)).mean(axis=0)
        return Vote(joint, agreement, by_column(joint, self.form))

    def disagreement(self, answers: Array) -> Array:
        return np.asarray(answers.var(axis=0).sum(axis=1))

    def spell(self, answer: Any) -> object:
        return self.classes[int(np.argmax(answer))]

    @property
    def starter(self) -> Starter:
        predictions = "pd.DataFrame(model.predict_proba(x), columns=model.classes_)"
        return super().starter._replace(predictions=predictions)

    def describe_answer(self) -> str:
        positive = self.form.positive
        lone = "" if positive is None else f", or only that of {quoted(self.classes[positive])}"
        return f"a probability for each of {listed(self.classes, 30)}{lone}"

    def describe_skill(self, skill: float, labels: Array, pay_by: Collection[str]) -> str:
        if "brier" in pay_by:
            return f"a Brier score {skill:.0%} below that of the classes' shares"
        return f"an AUC of about {(1 + skill) / 2:.2f}" if "auc" in pay_by else f"a skill of {skill:.2f}"

    def warnings(self, labels: Array, rows: int, pay_by: Collection[str]) -> list[str]:
        counts = np.bincount(labels, minlength=2)
        expected = (len(labels) - counts.max()) / max(1, len(labels)) * rows
        if not len(labels) or expected >= FEW_ROWS_OF_A_CLASS:
            return []
        problem = f"a round expects only {expected:.1f} rows outside the commonest class"
        return [f"{problem}, so scores are noisy and some rounds are void; use more rows a round"]

    @classmethod
    def example_answer(cls, x: Array, error: float, random: np.random.Generator) -> Array:
        return np.abs(cls.example_labels(x) - random.random(len(x)) * 2.5 * error).clip(0, 1)
