"""A task's configuration and data, resolved into the rules that its rounds run by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from meritnet.coordinator.config.members import Customers
from meritnet.coordinator.config.schema import TaskConfig
from meritnet.coordinator.datasets.dataset import Dataset
from meritnet.coordinator.datasets.delayed_labels import DelayedLabels
from meritnet.coordinator.datasets.moments import advise_known_at, find_horizons
from meritnet.coordinator.datasets.public_data import PublicData
from meritnet.coordinator.domain.labels import Truth, all_equal, has_label
from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.privacy.scores import refuse_if_too_noisy
from meritnet.coordinator.privacy.training import TrainingTable
from meritnet.coordinator.tasks.loss import LossFunction, try_loss
from meritnet.coordinator.tasks.request_terms import RequestTerms
from meritnet.coordinator.tasks.rules import make_rules
from meritnet.protocol import limits
from meritnet.protocol.errors import UsageError
from meritnet.protocol.records.signing import timestamp
from meritnet.protocol.wire.messages import TaskOffer
from meritnet.tables.formats import TableFormat


@dataclass(frozen=True)
class ResolvedTask:
    config: TaskConfig
    dataset: Dataset
    rules: Rules
    members_only: bool = False
    training: TrainingTable | None = None
    loss: LossFunction | None = None
    requests: RequestTerms | None = None  # if it takes customers
    delayed_labels: DelayedLabels | None = None
    public: PublicData | None = None
    formats: Mapping[str, TableFormat] = field(default_factory=dict)  # how each of its files was read
    read_warnings: Sequence[str] = ()  # about rows that were left out of `dataset`
    # Rows whose labels another task keeps private.
    withheld: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, np.intp))

    @property
    def name(self) -> str:
        return self.config.name

    @property
    def labelled(self) -> int:
        return int(np.count_nonzero(has_label(self.dataset.labels)))

    @property
    def askable(self) -> NDArray[np.bool_]:
        """The rows that are asked in their own right. Work that is mixed in with them is not among them."""
        config = self.config
        unlabelled_too = config.labels_file or not config.label or (config.time and config.consensus_file)
        askable = (has_label(self.dataset.labels) | bool(unlabelled_too)) & self.dataset.has_baseline
        askable[self.withheld] = False
        return askable

    @property
    def round_size(self) -> int:
        if self.config.rows != "all":
            return self.config.rows
        available = len(self.dataset) if self.config.mixes_work else int(np.count_nonzero(self.askable))
        return max(1, available)

    def truth(self, rows: NDArray[np.intp]) -> Truth:
        dataset, later = self.dataset, self.delayed_labels
        truth = dataset.truth(rows)
        return truth.completed(later.lookup(dataset.names(rows), dataset.kind)) if later else truth

    def work(self, rows: NDArray[np.intp]) -> list[int]:
        """The places, among `rows`, of those whose consensus is wanted."""
        wanted = self.config.consensus_file is not None or self.rules.peer_scored
        return list(np.flatnonzero(~has_label(self.dataset.labels[rows]) & wanted).tolist())

    def round_bytes(self) -> int:
        """About how much a round's rows weigh on the wire."""
        empty, per_row = self.dataset.packed_size(self.config.share_ids)
        return empty + int(per_row * min(self.round_size, len(self.dataset)))

    def offer(self, max_packet: int) -> TaskOffer:
        config, table = self.config, self.dataset.table
        private, losses = self.rules.private, self.rules.privacy_loss
        return TaskOffer(
            name=config.name,
            description=config.description,
            kind=self.rules.kind,
            columns=list(map(self.dataset.column_offer, self.dataset.features)),
            classes=self.dataset.kind.form.classes,
            quantiles=self.dataset.kind.form.quantiles,
            outputs=self.dataset.kind.form.outputs,
            predict=self.dataset.kind.answers.describe(),
            rows=self.dataset.rows_per_step if config.time else min(self.round_size, len(table)),
            interval=config.interval,
            deadline=config.deadline,
            reward=config.reward,
            pay_by=self.rules.pay_by,
            share_ids=config.share_ids,
            members_only=self.members_only,
            private_scores=private.model_dump(include={"epsilon", "delta", "nodes"}) if private else None,
            privacy_loss=losses.model_dump(exclude={"metered"}) if losses else None,
            training=self.training.offer() if self.training else None,
            public_data=self.public.offer(config, self.dataset, self.rules) if self.public else None,
            pay_for=config.pay_for,
            opens_at=timestamp(config.opens_at.timestamp()) if config.opens_at else None,
            closes_at=timestamp(config.closes_at.timestamp()) if config.closes_at else None,
            runs_to_closing=config.runs_to_closing or None,
            revisions=config.revisions or None,
            requests=self.requests.offer(max_packet) if self.requests else None,
        )


def resolve_task(
    config: TaskConfig,
    dataset: Dataset,
    members_only: bool = False,
    loss: LossFunction | None = None,
    customers: Customers | None = None,
) -> ResolvedTask:
    losses = config.privacy_loss
    training = TrainingTable(config, losses) if losses and losses.training_file else None
    rules = make_rules(config, dataset, training, loss)
    requests = RequestTerms(config, dataset, customers) if config.customers else None
    task = ResolvedTask(config, dataset, rules, members_only, training, loss, requests)
    if problem := _find_problem(task):
        raise UsageError(f"task {config.name}: {problem}")
    if loss:
        try_loss(config.name, rules, loss, dataset.known_labels)
    refuse_if_too_noisy(config.name, task.rules, min(task.round_size, task.labelled))
    return task


def _why_no_replay(task: ResolvedTask) -> str | None:
    config, table, moments = task.config, task.dataset.table, task.dataset.moments
    if not (config.time and config.label) or config.labels_file:
        return None
    if moments is None:
        column = find_horizons(table, table.find(config.time, "time"))
        return column and advise_known_at(column, config.time, 'known_at = "{}"')
    asked, known = moments.asked[task.askable], moments.known[task.askable]
    steps = np.unique(asked)
    waits = np.searchsorted(steps, known) - np.searchsorted(steps, asked)
    if waits.max(initial=0) < limits.MAX_WAITING_ROUNDS:
        return None
    place = table.origin.of(int(np.flatnonzero(task.askable)[waits.argmax()]), config.known_at)
    return f"{place}: this label is known {waits.max():,} rounds later, and only {limits.MAX_WAITING_ROUNDS:,} may wait"


def _find_problem(task: ResolvedTask) -> str | None:
    config, dataset, labels = task.config, task.dataset, task.dataset.known_labels
    if task.training and task.training.source == dataset.fingerprint.source:
        return "the training file is the task's own data, whose labels nodes could then query"
    if not config.label and not dataset.kind.peer_labels:
        problem = f"nodes cannot score each other in the kind {dataset.kind.name}"
        return f"the key `label` is missing, and {problem}"
    if not config.label and config.loss:
        return "`loss` needs a `label` to measure against"
    if not config.label and not task.members_only:
        return "the key `label` is missing. Without labels a task needs `members`, as strangers could agree on anything"
    if (config.labels_file or not config.label) and (missing := dataset.kind.missing_settings()):
        return missing
    if task.round_size > limits.MAX_ROUND_ROWS and not config.time:
        most = limits.MAX_ROUND_ROWS
        problem = f'rows = "all" would be {task.round_size:,} rows, and a round may have {most:,}'
        return f"{problem}; set rows = {most} or fewer, and the rows are asked in several rounds"
    if config.time and not config.baseline and dataset.rows_per_step == 1:
        return "a round of one row can be judged only against a `baseline` column"
    if why := _why_no_replay(task):
        return why
    if config.mixes_work and config.label and task.round_size < 4:
        return "`rows` must be at least 4, to have room for both labelled rows and work"
    if task.requests and not dataset.features:
        return "`customers` needs a column for nodes to predict from, since they do not see a customer's ids"
    if not dataset.features and not config.share_ids:
        return f"{dataset.table.path} has no column left for nodes to predict from"
    if len(labels) and all_equal(labels) and not (config.labels_file or config.baseline):
        return f"every label in {dataset.table.path} is the same, so no round could be judged"
    width = dataset.kind.form.width
    if 8 * width * min(task.round_size, len(dataset)) > limits.MAX_ANSWER_BYTES - limits.MB:
        most = limits.MAX_ANSWER_BYTES // limits.MB
        return f"an answer of {width:,} values a row would be over the limit of {most} MB; lower `rows`"
    if (size := task.round_bytes()) > limits.MAX_ROWS_BYTES:
        most = limits.MAX_ROWS_BYTES // limits.MB
        return f"a round would weigh {size // limits.MB:,} MB, over the limit of {most} MB; lower `rows`"
    return None
