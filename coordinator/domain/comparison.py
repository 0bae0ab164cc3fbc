"""What `score` says about models beyond one round's result: how sure its figures are, and how the models differ."""

from meritnet.protocol.records.result import Published

MetricValues = dict[str, float | None]


class MostLike(Published):
    name: str
    similarity: float


class ModelFigures(Published):
    """These are added to the line of each model that was scored."""

    intervals: dict[str, list[float] | None]  # by metric: low and high, at 95%
    p_value: float | None  # against the first line
    rank_range: list[int]
    most_like: MostLike | None
    groups: dict[str, dict[str, MetricValues]] | None = None  # by column, and then by its value
    answered_groups: dict[str, dict[str, MetricValues]] | None = None  # without its gaps, if it has any
    relative_loss: float | None = None


class Comparison(Published):
    """The result's field `comparison`. Each matrix has the rows and columns of `models`."""

    models: list[str]  # in the order of the lines
    differences: list[list[float | None]]  # in round score: the row's model less the column's
    p_values: list[list[float | None]]  # not adjusted
    similarities: list[list[float | None]]  # of their errors
    rows_to_separate: int | None  # about how many more would tell the first two apart; 0 if these do
    main_metric: str | None = None  # the one to show first, with its interval
    shown: list[str] = []  # the metrics that people usually read for such answers
    clusters: int | None = None  # how many there are, if the rows are not independent
    group_rows: dict[str, dict[str, int]] = {}  # by column, and then by its value
    baseline: str | None = None  # the name of that model or column
