"""What a report says, wherever its figures came from. All names in it are fit to show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from meritnet.coordinator.domain.comparison import Comparison, MetricValues
from meritnet.coordinator.scoring.comparison.intervals import ALPHA
from meritnet.coordinator.scoring.joint.curve import Curve
from meritnet.coordinator.scoring.kinds import KINDS
from meritnet.protocol.records.result import ResultHead
from meritnet.protocol.text import counted

NAME_CHARS = 80
BETTER_KNOWN = {"pinball": "wis"}  # the same but for a factor
IN_WORDS = {
    "wis": "weighted interval score",
    "mae": "mean absolute error",
    "mse": "mean squared error",
    "rmse": "root mean squared error",
    "brier": "Brier score",
    "pinball": "pinball loss",
}
GAPS = (
    "A row without an answer still counts. It is wrong, or for numbers and probabilities it counts as the answer of "
    "the baseline or of a constant."
)
Matrix = Sequence[Sequence[float | None]]


@dataclass(frozen=True)
class Entry:
    """A model that was scored."""

    name: str
    metrics: MetricValues
    intervals: Mapping[str, Sequence[float] | None]
    score: float
    answered: float  # the share of the rows, or of a task's rounds
    rank_range: Sequence[int] | None = None
    own_metrics: MetricValues | None = None  # on the rows that it answered, if it has gaps
    relative_loss: float | None = None
    copy_of: str | None = None
    calibration: Sequence[Sequence[float]] | None = None
    history: Sequence[float | None] = ()  # of the report's metric, for each of its `rounds`


class Breakdown(NamedTuple):
    """One figure of each entry, for each part of the rows."""

    title: str
    metric: str
    is_loss: bool
    rows: Mapping[str, int | None]  # by part
    values: Sequence[Mapping[str, float | None]]  # for each entry, by part
    note: str = ""
    has_all_rows: bool = True  # or else each entry has only some of `rows`


class Joint(NamedTuple):
    """The joint answer, and the first entry on the same rows."""

    value: float
    best: float
    models: int
    confidence_gap: float | None = None
    coverage: float | None = None


class Measures(NamedTuple):
    main: str
    is_loss: bool
    others: list[str]
    paid: list[str]

    @property
    def in_words(self) -> str:
        return IN_WORDS.get(self.main, self.main)

    @property
    def paid_as_shown(self) -> list[str]:
        return [self.main if BETTER_KNOWN.get(name) == self.main else name for name in self.paid]

    @classmethod
    def of(cls, result: ResultHead, known: MetricValues, main: str | None = None) -> "Measures":
        """`known` has the metrics of any line."""
        metrics, paid = KINDS[result.kind]().metrics, result.rules.pay_by
        first = max(paid, key=paid.__getitem__)
        main = main or (BETTER_KNOWN[first] if BETTER_KNOWN.get(first) in known else first)
        is_loss = (
            first not in metrics.table or metrics.table[first].is_loss
        )  # an operator's own is in no table
        # A kind's settings may give it metrics that its plain form lacks. Those say the most.
        special = [one for one in known if one not in metrics.table]
        others = [one for one in dict.fromkeys([*paid, *special, *metrics.shown]) if one in known]
        return cls(main, is_loss, [one for one in others if one not in (first, main)], list(paid))


@dataclass(frozen=True)
class Report:
    title: str
    facts: Mapping[str, str]
    measures: Measures
    entries: Sequence[Entry]  # the best first
    method: Sequence[str]
    unscored: Mapping[str, str] = field(default_factory=dict)  # why, by name
    void: str | None = None  # why the rows cannot rank any models
    warnings: Sequence[str] = ()
    # For pairs of entries: the row's round score less the column's, and so on.
    differences: Matrix = ()
    metric_differences: Matrix = ()  # of the main metric
    p_values: Matrix = ()
    similarities: Matrix = ()
    more_needed: str | None = None  # to tell the first two apart
    left_out: Sequence[str] = ()  # files and forecasts, each with the reason
    baseline: str | None = None
    breakdowns: Sequence[Breakdown] = ()
    joint: Joint | None = None
    curve: Curve | None = None
    rounds: Sequence[int] = ()  # none if it is about files

    @cached_property
    def main_agrees_with_tests(self) -> bool:
        """Whether each clear winner by the round score is also the better one by the main metric."""
        sign, rows = (
            -1 if self.measures.is_loss else 1,
            (self.differences, self.metric_differences, self.p_values),
        )
        cells = (cell for row in zip(*rows, strict=True) for cell in zip(*row, strict=True))
        return not any(
            p is not None and p < ALPHA and sign * (lead or 0) * (gap or 0) < 0 for lead, gap, p in cells
        )

    def p_against_best(self, place: int) -> float | None:
        return self.p_values[0][place] if place and self.p_values else None

    def is_level_with_best(self, place: int) -> bool:
        """As the terminal's table says it, with the number of models allowed for."""
        return bool(place) and min(self.entries[place].rank_range or [0]) == 1


def more_needed(pairs: Comparison, rows: int, in_time: bool) -> str:
    """What would tell the first two models apart, in the unit that can be added."""
    more = pairs.rows_to_separate or 0
    if not pairs.clusters:
        return f"about {counted(more, 'more row')}"
    if in_time:
        return f"a period about {float(f'{1 + more / rows:.2g}'):,.10g} times as long"
    clusters = max(1, round(float(f"{pairs.clusters * more / rows:.2g}")))
    return f"about {counted(clusters, 'more cluster')} of the same size"


def renamed(curve: Curve, names: Mapping[str, str]) -> Curve:
    curve = curve.model_copy(deep=True)
    for stage in (stage for offer in curve.routes for stage in offer.stages):
        stage.nodes[:] = [names.get(node, node) for node in stage.nodes]
    singles = [one.model_copy(update={"node": names.get(one.node, one.node)}) for one in curve.single_nodes]
    return Curve(routes=curve.routes, single_nodes=singles, conclusion=curve.conclusion)
