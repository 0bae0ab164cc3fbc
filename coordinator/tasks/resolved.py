"""A task's configuration and data, resolved into the rules that its rounds run by."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.config.members import Members
from meritnet.coordinator.config.schema import PrivacyLoss, TaskConfig
from meritnet.coordinator.datasets.dataset import Dataset
from meritnet.coordinator.datasets.delayed_labels import Outcomes
from meritnet.coordinator.domain.classes import UNKNOWN, ClassIndex
from meritnet.coordinator.domain.rules import Average, LossRules, Rules
from meritnet.coordinator.privacy.scores import fewest_rows, plan_private, refuse_if_drowned
from meritnet.coordinator.privacy.training import TrainingTable
from meritnet.coordinator.scoring.baseline import SMALL_ROUND, small_round_metric
from meritnet.coordinator.scoring.evaluation import Truth, has_label
from meritnet.coordinator.scoring.kinds.classification import ALIASES, has_skill, metric_names
from meritnet.coordinator.scoring.pay.chance import Keys
from meritnet.coordinator.tasks.pool import Pool
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.text import listed, quoted
from meritnet.protocol.wire.columns import type_of
from meritnet.protocol.wire.messages import ColumnOffer, TaskOffer

SMALL_ROUND_DEFAULTS = {"smoothing": 0.02, "luck_sigmas": 0.5}  # evidence builds slowly at a row a round
DOMINANT_SHARE = 0.75  # beyond it, a useful model can be less accurate than a constant


@dataclass(frozen=True)
class Plan:
    config: TaskConfig
    dataset: Dataset
    rules: Rules
    members_only: bool = False
    training: TrainingTable | None = None
    outcomes: Outcomes | None = None

    @property
    def name(self) -> str:
        return self.config.name

    @property
    def labelled(self) -> int:
        return int(np.count_nonzero(has_label(self.dataset.labels)))

    @property
    def askable(self) -> NDArray[np.bool_]:
        """The rows that are asked in their own right. Work that is mixed in with them is not among them."""
        config, baseline = self.config, self.dataset.baseline
        unlabelled_too = bool(
            config.labels_file or not config.label or (config.time and config.consensus_file)
        )
        return (has_label(self.dataset.labels) | unlabelled_too) & (
            True if baseline is None else has_label(baseline)
        )

    @property
    def round_size(self) -> int:
        if self.config.rows != "all":
            return self.config.rows
        available = len(self.dataset) if self.config.mixes_work else int(np.count_nonzero(self.askable))
        return min(max(1, available), limits.MAX_ROUND_ROWS)

    def truth(self, rows: NDArray[np.intp]) -> Truth:
        dataset = self.dataset
        truth = Truth(
            dataset.labels[rows],
            dataset.keys[rows],
            None if dataset.baseline is None else dataset.baseline[rows],
        )
        return (
            truth.completed(self.outcomes.lookup(dataset.names(rows), dataset.classes))
            if self.outcomes
            else truth
        )

    def work(self, rows: NDArray[np.intp]) -> list[int]:
        """The places, among `rows`, of those whose consensus is wanted."""
        wanted = self.config.consensus_file is not None or self.rules.peer_scored
        return list(np.flatnonzero(~has_label(self.dataset.labels[rows]) & wanted).tolist())

    def pool(self, history: Iterable[tuple[int, Keys]] = ()) -> Pool:
        return Pool(
            self.dataset.keys,
            self.askable,
            history,
            size=self.round_size,
            reuse=self.config.reuses_rows,
            fewest=fewest_rows(self.rules) if self.rules.private else 1,
        )

    def round_bytes(self) -> int:
        """About how much a round's rows weigh on the wire."""
        sample = np.linspace(0, len(self.dataset) - 1, min(len(self.dataset), 50)).astype(np.intp)
        empty = len(self.dataset.pack(sample[:0], self.config.share_ids))
        per_row = (len(self.dataset.pack(sample, self.config.share_ids)) - empty) / max(1, len(sample))
        return empty + int(per_row * min(self.round_size, len(self.dataset)))

    def offer(self) -> TaskOffer:
        config, table = self.config, self.dataset.table
        return TaskOffer(
            name=config.name,
            description=config.description,
            kind=self.rules.kind,
            columns=[self._offer_column(name) for name in self.dataset.features],
            classes=self.rules.classes,
            rows=self.dataset.rows_a_moment if config.time else min(self.round_size, len(table)),
            interval=config.interval,
            deadline=config.deadline,
            reward=config.reward,
            pay_by=self.rules.pay_by,
            share_ids=config.share_ids,
            members_only=self.members_only,
            private_scores=(
                self.rules.private and self.rules.private.model_dump(include={"epsilon", "delta", "nodes"})
            )
            or None,
            privacy_loss=(self.rules.privacy_loss and self.rules.privacy_loss.model_dump(exclude={"metered"}))
            or None,
            training=(self.training and self.training.offer()) or None,
        )

    def _offer_column(self, name: str) -> ColumnOffer:
        values = self.dataset.table.columns[name]
        first = 0 if isinstance(values, np.ndarray) else values.is_not_null().arg_max() or 0
        example = self.dataset.take(name, np.array([first]))
        return ColumnOffer(name=name, type=type_of(example), shape=list(example.shape[1:]))


def make_plan(config: TaskConfig, dataset: Dataset, members: Members | None = None) -> Plan:
    metered = config.privacy_loss and config.privacy_loss.training_file
    training = TrainingTable(config, config.privacy_loss) if config.privacy_loss and metered else None
    if training and training.source == dataset.imprint.source:
        raise UsageError(
            f"task {config.name}: "
            "the training file is the task's own data, whose labels nodes could then query"
        )
    plan = Plan(
        config, dataset, make_rules(config, dataset, members, training), members is not None, training
    )
    if config.label is None and members is None:
        raise UsageError(
            f"task {config.name}: the key `label` is missing. A task without labels needs `members`, "
            "since strangers could agree on anything"
        )
    if dataset.classes is not None and len(dataset.classes) < 2 and (config.labels_file or not config.label):
        raise UsageError(
            f"task {config.name}: its labels do not show its classes yet; list them as `classes`"
        )
    if config.time and not config.baseline and dataset.rows_a_moment == 1:
        raise UsageError(
            f"task {config.name}: a round of one row can be judged only against a `baseline` column"
        )
    if config.mixes_work and config.label and plan.round_size < 4:
        raise UsageError(
            f"task {config.name}: `rows` must be at least 4, to have room for both labelled rows and work"
        )
    if not dataset.features and not config.share_ids:
        raise UsageError(
            f"task {config.name}: {dataset.table.path} has no column left for nodes to predict from"
        )
    labels = dataset.labels[has_label(dataset.labels)]
    if len(labels) and labels.min() == labels.max() and not (config.labels_file or config.baseline):
        raise UsageError(
            f"task {config.name}: "
            f"every label in {dataset.table.path} is the same, so no round could be judged"
        )
    if (size := plan.round_bytes()) > limits.MAX_ROWS_BYTES:
        raise UsageError(
            f"task {config.name}: a round would weigh {size // limits.MB:,} MB, over the limit of "
            f"{limits.MAX_ROWS_BYTES // limits.MB} MB; lower `rows`"
        )
    try:
        refuse_if_drowned(plan.rules, min(plan.round_size, plan.labelled))
    except UsageError as error:
        raise UsageError(f"task {config.name}: {error}") from None
    return plan


def make_rules(
    config: TaskConfig,
    dataset: Dataset,
    members: Members | None = None,
    training: TrainingTable | None = None,
) -> Rules:
    try:
        positive, average = _averaging(config, dataset)
        pay_by = _pay_by(config, dataset, average)
    except UsageError as error:
        raise UsageError(f"task {config.name}: {error}") from None
    settings = config.model_dump(
        include={
            "skill",
            "smoothing",
            "luck_sigmas",
            "power",
            "top",
            "max_weight",
            "reward",
            "discount_duplicates",
        }
    )
    if has_small_rounds(config, dataset):
        settings |= {
            key: value for key, value in SMALL_ROUND_DEFAULTS.items() if key not in config.model_fields_set
        }
    return Rules(
        peer_scored=config.label is None,
        delayed_labels=config.labels_file is not None,
        kind=dataset.imprint.kind,
        classes=dataset.classes,
        positive=positive,
        average=average,
        pay_by=pay_by,
        private=plan_private(config, dataset.imprint.kind),
        privacy_loss=_loss_rules(config.privacy_loss, training),
        stakes=members.stakes if members else None,
        **settings,
    )


def has_small_rounds(config: TaskConfig, dataset: Dataset) -> bool:
    rows = dataset.rows_a_moment if config.time else len(dataset) if config.rows == "all" else config.rows
    return config.baseline is not None and rows < SMALL_ROUND


def _loss_rules(settings: PrivacyLoss | None, training: TrainingTable | None) -> LossRules | None:
    if settings is None:
        return None
    formula = settings.model_dump(include={"epsilon_weight", "alpha", "beta", "max_epsilon"})
    rows = training.rows if training else settings.training_rows or 0
    return LossRules(**formula, training_rows=rows, metered=training is not None)


def _averaging(config: TaskConfig, dataset: Dataset) -> tuple[int | None, Average]:
    if dataset.classes is None:
        for key in ("classes", "positive", "average"):
            if getattr(config, key) is not None:
                raise UsageError(
                    f"`{key}` is for classes, and this is a regression; remove it, or set kind = "
                    '"classification"'
                )
        return None, "macro"
    index = ClassIndex(dataset.classes)
    positive = index.natural_positive if config.positive is None else index.code(config.positive)
    if positive == UNKNOWN:
        raise UsageError(
            f"`positive` is {quoted(config.positive)}, but the classes are {listed(dataset.classes)}"
        )
    if positive is None and config.average == "binary":
        raise UsageError(f"a binary average needs `positive`, one of {listed(dataset.classes)}")
    return positive, config.average or ("macro" if positive is None else "binary")


def _pay_by(config: TaskConfig, dataset: Dataset, average: Average) -> dict[str, float]:
    kind = dataset.imprint.kind
    if config.pay_by is None:
        if has_small_rounds(config, dataset):
            return {small_round_metric(kind): 1.0}
        if kind == "regression":
            return {"mae": 0.5, "r2": 0.5}
        if config.private_scores:  # the choice below would tell something about the labels
            return {"accuracy": 0.5, "macro_f1": 0.5}
        counts = np.bincount(dataset.labels[has_label(dataset.labels)], minlength=1)
        return (
            {"macro_f1": 1.0}
            if counts.max() > DOMINANT_SHARE * counts.sum()
            else {"accuracy": 0.5, "macro_f1": 0.5}
        )
    weights: dict[str, float] = {}
    for given, weight in config.pay_by.items():
        name = ALIASES.get(given.lower(), given.lower())
        if name not in metric_names(kind):
            raise UsageError(
                f"`pay_by` names {quoted(given)}, but the metrics of a {kind} are "
                f"{listed(metric_names(kind))}"
            )
        if weight and config.skill and not has_skill(name, average):
            raise UsageError(
                f"`pay_by` names {name}, which has no baseline to measure skill against here; "
                "pay by another metric, or set skill = false"
            )
        if weight:
            weights[name] = weights.get(name, 0) + weight
    if not weights:
        raise UsageError("`pay_by` needs a metric with a weight above 0")
    return weights
