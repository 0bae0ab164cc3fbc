"""The comparison of some models' answers to the same rows."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.domain.comparison import Comparison, MetricValues, ModelFigures, MostLike
from meritnet.coordinator.domain.labels import Truth
from meritnet.coordinator.scoring.baseline import Baseline, exact_baseline, model_baseline, with_gaps_filled
from meritnet.coordinator.scoring.comparison.blocks import Blocks, Floats
from meritnet.coordinator.scoring.comparison.intervals import interval
from meritnet.coordinator.scoring.comparison.pairs import paired_tests, relative_losses, similarities
from meritnet.coordinator.scoring.evaluation import Submission, check_submission, scored_part
from meritnet.coordinator.scoring.kinds.parts.class_metrics import ClassCounts
from meritnet.coordinator.scoring.kinds.parts.metrics import Statistics
from meritnet.coordinator.scoring.scorer import LOSS, Scorer
from meritnet.protocol.wire.columns import Array

VALUES_OF_AN_OBJECT = 100  # a text takes about as long to score as this many numbers

Groups = Mapping[str, NDArray[np.intp]]  # by value, the places of its rows in the truth


class _Model(NamedTuple):
    """On the rows that have a label."""

    node: str
    name: str
    answer: Array
    answered: NDArray[np.bool_]
    operator_losses: Floats | None  # kept, since that function may be slow


def compare(
    scorer: Scorer,
    truth: Truth,
    submissions: Iterable[Submission],
    clusters: Array | None = None,
    groups: Mapping[str, Groups] | None = None,
    baseline: str | None = None,
    in_time: bool = False,
) -> tuple[dict[str, ModelFigures], Comparison]:
    """The figures by node, for those submissions that are valid. They come best first.

    `clusters` has a value for each row of the truth, and `groups` is by column. `baseline` is one of the nodes, or
    else a name for the truth's own baseline. With `in_time`, the clusters are stretches of time, numbered in order.
    """
    given = {one.node: one for one in submissions}
    reference = baseline if truth.baseline is None and baseline in given else None
    if reference is not None:
        given = with_gaps_filled(scorer.kind, len(truth.labels), given, reference)
    if not len(truth.scored_labels) or not (models := list(_valid(scorer, truth, given.values()))):
        empty = Comparison(models=[], differences=[], p_values=[], similarities=[], rows_to_separate=None)
        return {}, empty
    first, rows = models[0].answer, len(truth.scored_labels)
    values_a_row = first[:1].size * (VALUES_OF_AN_OBJECT if first.dtype == object else 1)
    blocks = Blocks(rows, None if clusters is None else clusters[truth.scored], values_a_row, in_time)
    with np.errstate(all="ignore"):  # what is undefined or overflows becomes None
        return _Field(scorer, truth, models, blocks, reference).compare(
            clusters is not None, groups or {}, baseline
        )


def _valid(scorer: Scorer, truth: Truth, submissions: Iterable[Submission]) -> Iterator[_Model]:
    for one in submissions:
        found, answer = check_submission(scorer.kind, len(truth.labels), one)
        if answer is not None:
            answer = scored_part(scorer.kind, truth, answer, found)
            losses = scorer.operator_losses(answer, truth.scored_labels)
            yield _Model(one.node, one.name, answer, found.rows_answered(len(answer)), losses)


class _Field:
    def __init__(
        self, scorer: Scorer, truth: Truth, models: Sequence[_Model], blocks: Blocks, reference: str | None
    ) -> None:
        self.scorer, self.truth, self.models, self.labels = scorer, truth, models, truth.scored_labels
        self.blocks = blocks
        self._of_rows = scorer.kind.metrics.part_summariser([one.answer for one in models], self.labels)
        self._half_right: dict[str, float] | None = None
        self.statistics = list(self._summarise(np.arange(len(self.labels))))
        self.metrics = list(map(scorer.measure, self.statistics))
        self.losses = np.array([self._losses(one.answer, one.operator_losses) for one in models])
        self.answered = np.array([one.answered for one in models])
        self.reference = next((at for at, one in enumerate(models) if one.node == reference), None)
        self.baseline: Baseline = (
            exact_baseline(scorer, truth, ())
            if self.reference is None
            else model_baseline(scorer, truth, self.statistics[self.reference])
        )

    def compare(
        self, has_clusters: bool, groups: Mapping[str, Groups], baseline: str | None
    ) -> tuple[dict[str, ModelFigures], Comparison]:
        scorer, blocks = self.scorer, self.blocks
        moves = blocks.moves(self._figures)
        scores = np.array([self.baseline.unbounded_score(one, scorer) for one in self.statistics])
        pays_by_losses = list(scorer.rules.pay_by) == [scorer.row_metric]
        tests = paired_tests(scores, moves[:, -2], self.losses, moves[:, -1], blocks, pays_by_losses)
        alike, relative = similarities(self._errors(), self.answered), self._relative_losses()
        members = {column: self._scored_groups(values) for column, values in groups.items()}
        grouped = {
            column: {value: list(map(scorer.measure, self._summarise(own))) for value, own in values.items()}
            for column, values in members.items()
        }
        figures = {}
        for at, model in enumerate(self.models):
            own: dict[str, dict[str, MetricValues]] = {
                column: {value: _finite_metrics(each[at]) for value, each in values.items()}
                for column, values in grouped.items()
            }
            figures[model.node] = ModelFigures(
                intervals=self._intervals(at, moves[at]),
                p_value=float(tests.p_values[0, at]) if at else None,
                rank_range=tests.rank_range(at),
                most_like=self._most_like(at, alike[at]),
                **{"groups": own} if groups else {},  # type: ignore[arg-type]
                **{"answered_groups": self._answered_groups(model, members)}
                if groups and not model.answered.all()
                else {},  # type: ignore[arg-type]
                **{} if relative is None else {"relative_loss": _finite(relative[at])},  # type: ignore[arg-type]
            )
        if not self.baseline.void:
            scores = np.array([self.baseline.score(one, scorer)[1] for one in self.statistics])
        return figures, Comparison(
            models=[one.name for one in self.models],
            differences=_matrix(scores[:, None] - scores),
            p_values=_matrix(tests.p_values),
            similarities=_matrix(alike),
            rows_to_separate=tests.rows_to_separate(blocks.rows),
            main_metric=_main_metric(scorer),
            shown=list(scorer.kind.metrics.shown),
            clusters=blocks.units if has_clusters else None,
            group_rows={
                column: {value: len(own) for value, own in values.items()}
                for column, values in members.items()
            },
            baseline=baseline if self.reference is None else self.models[self.reference].name,
        )

    def _answered_groups(
        self, model: _Model, members: Mapping[str, Groups]
    ) -> dict[str, dict[str, MetricValues]]:
        def measure(rows: NDArray[np.intp]) -> MetricValues:
            losses = None if model.operator_losses is None else model.operator_losses[rows]
            own = self.scorer.kind.metrics.summariser(labels := self.labels[rows])(model.answer[rows])
            return _finite_metrics(self.scorer.measure(self.scorer.with_losses(labels)(own, losses)))

        return {
            column: {
                value: measure(own)
                for value, rows in values.items()
                if len(own := rows[model.answered[rows]])
            }
            for column, values in members.items()
        }

    def _summarise(self, rows: NDArray[np.intp]) -> Iterator[Statistics]:
        with_losses = self.scorer.with_losses(self.labels[rows])
        for one, own in zip(self.models, self._of_rows(rows), strict=True):
            yield with_losses(own, None if one.operator_losses is None else one.operator_losses[rows])

    def _figures(self, rows: NDArray[np.intp]) -> Floats:
        """For each model: its metrics, its score and its mean loss."""
        scorer = self.scorer
        figures = [
            [*scorer.measure(one).values(), self.baseline.unbounded_score(one, scorer), losses[rows].mean()]
            for one, losses in zip(self._summarise(rows), self.losses, strict=True)
        ]
        return np.array(figures, np.float64)

    def _losses(self, answer: Array, operator_losses: Floats | None) -> Floats:
        if operator_losses is not None and self.scorer.row_metric == LOSS:
            return operator_losses
        return self.scorer.kind.metrics.row_losses(answer, self.labels)

    def _errors(self) -> Floats:
        """The losses. Where labels are numbers they have a sign, since too high is not like too low."""
        if self.labels.dtype.kind != "f":
            return self.losses
        perfect, errors = self.scorer.kind.answers.perfect(self.labels), self.losses.copy()
        for own, model in zip(errors, self.models, strict=True):
            own *= np.where(np.sign(model.answer - perfect).reshape(len(own), -1).sum(axis=1) < 0, -1, 1)
        return errors

    def _spreads(self, model: int, moves: Floats) -> Iterator[tuple[str, float | None, float, float]]:
        """Each metric's name, value, variance and degrees of freedom."""
        blocks, metrics = self.blocks, self.metrics[model]
        exact = np.square(blocks.unit_moves(blocks.unit_sums(self.losses[model : model + 1]))).sum(axis=1)
        variances, freedoms = blocks.spread(moves[:-2], moves[-1], exact)
        return zip(metrics, metrics.values(), variances.tolist(), freedoms.tolist(), strict=True)

    def _intervals(self, model: int, moves: Floats) -> dict[str, list[float] | None]:
        found: dict[str, list[float] | None] = dict.fromkeys(self.metrics[model])
        for name, value, variance, freedom in self._spreads(model, moves):
            if value is not None:
                metric, rows = self.scorer.metrics[name], partial(self._rows_behind, model, name)
                is_unbounded = self.scorer.kind.metrics.is_unbounded or name == LOSS
                found[name] = interval(metric, value, variance, freedom, self.blocks, is_unbounded, rows)
        return found

    def _rows_behind(self, model: int, metric: str) -> float:
        """A recall of 1 rests only on the positive rows. An answer that is half right shows how few they are.

        A precision rests on the rows that the model itself calls positive, which may be far fewer.
        """
        match metric, self.scorer.metrics[metric].parts(self.statistics[model]):
            case "precision", [ClassCounts(average="binary") as counts]:
                return counts.predicted[counts.positive or 0]
        if self._half_right is None:
            answer = self.scorer.kind.answers.perfect(self.labels).copy()
            answer[::2] = np.random.default_rng(0).permutation(answer[::2])
            losses = self.scorer.operator_losses(answer, self.labels)
            half = _Model("", "", answer, np.ones(len(answer), bool), losses)
            field = _Field(self.scorer, self.truth, [half], self.blocks, None)
            self._half_right = {
                name: 1 + value * (1 - value) / variance
                for name, value, variance, _ in field._spreads(0, self.blocks.moves(field._figures)[0])
                if value is not None and 0 < value < 1 and variance > 0
            }
        return self._half_right.get(metric, math.inf)

    def _relative_losses(self) -> Floats | None:
        if self.reference is not None:
            return relative_losses(self.losses, self.answered, self.reference)
        if self.truth.baseline is None:
            return None
        naive = self.scorer.kind.answers.perfect(self.truth.baseline[self.truth.scored])
        losses = np.vstack(
            [self.losses, self._losses(naive, self.scorer.operator_losses(naive, self.labels))]
        )
        return relative_losses(losses, np.vstack([self.answered, np.ones(len(naive), bool)]), -1)

    def _most_like(self, model: int, alike: Floats) -> MostLike | None:
        others = [at for at in np.flatnonzero(np.isfinite(alike)).tolist() if at != model]
        if not others:
            return None
        closest = max(others, key=lambda at: alike[at])
        return MostLike(name=self.models[closest].name, similarity=float(alike[closest]))

    def _scored_groups(self, groups: Groups) -> Groups:
        """With places among the rows that have a label."""
        places = np.full(len(self.truth.labels), -1)
        places[self.truth.scored] = np.arange(len(self.labels))
        found = {value: places[rows] for value, rows in groups.items()}
        return {value: own[own >= 0] for value, own in found.items() if (own >= 0).any()}


def _main_metric(scorer: Scorer) -> str:
    """The paid one with the most weight. A kind may show its own loss in another unit, as `wis` does."""
    paid, metrics = max(scorer.rules.pay_by.items(), key=lambda item: item[1])[0], scorer.kind.metrics
    return metrics.shown[0] if paid == metrics.row_metric and paid not in metrics.shown else paid


def _finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _finite_metrics(metrics: MetricValues) -> MetricValues:
    return {name: _finite(value) for name, value in metrics.items()}


def _matrix(values: Floats) -> list[list[float | None]]:
    return [list(map(_finite, row)) for row in values.tolist()]
