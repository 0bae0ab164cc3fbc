"""From a task's configuration and data to the rules that its rounds are scored by."""

from dataclasses import asdict

from meritnet.coordinator.config.schema import PrivacyLoss, TaskConfig
from meritnet.coordinator.datasets.dataset import Dataset
from meritnet.coordinator.domain.rules import LossRules, Rules
from meritnet.coordinator.privacy.scores import plan_private
from meritnet.coordinator.privacy.training import TrainingTable
from meritnet.coordinator.scoring.baseline import SMALL_ROUND
from meritnet.coordinator.scoring.kinds import NAMED_KINDS
from meritnet.coordinator.scoring.scorer import LOSS
from meritnet.coordinator.tasks.loss import LossFunction
from meritnet.protocol.errors import UsageError
from meritnet.protocol.records.result import PayRules
from meritnet.protocol.text import listed, quoted

SMALL_ROUND_DEFAULTS = {"smoothing": 0.02, "luck_sigmas": 0.5}  # evidence builds slowly at one row a round
PAY_KEYS = {*PayRules.model_fields, "reward", "discount_duplicates"}


def make_rules(
    config: TaskConfig,
    dataset: Dataset,
    training: TrainingTable | None = None,
    loss: LossFunction | None = None,
) -> Rules:
    kind, settings = dataset.kind, config.model_dump(include=PAY_KEYS - {"pay_by"} | {"revisions"})
    if config.pay_for == "contribution" and not kind.answers.has_vectors:
        kinds = listed(one.name for one in NAMED_KINDS if one().answers.has_vectors)
        problem = 'pay_for = "contribution" is measured by squared error, which does not suit the kind'
        raise UsageError(f"task {config.name}: {problem} {kind.name}; it is for {kinds}")
    if has_small_rounds(config, dataset):
        unset = SMALL_ROUND_DEFAULTS.keys() - config.model_fields_set
        settings |= {key: SMALL_ROUND_DEFAULTS[key] for key in unset}
    return Rules(
        loss=loss.hash if loss else None,
        kind=kind.name,
        pay_by=_pay_by(config, dataset),
        peer_scored=not config.label,
        delayed_labels=config.labels_file is not None,
        private=plan_private(config.private_scores, kind) if config.private_scores else None,
        privacy_loss=_loss_rules(config.privacy_loss, training) if config.privacy_loss else None,
        **asdict(kind),
        **settings,
    )


def has_small_rounds(config: TaskConfig, dataset: Dataset) -> bool:
    if not config.baseline:
        return False
    if config.time:
        return dataset.rows_per_step < SMALL_ROUND
    return (len(dataset) if config.rows == "all" else config.rows) < SMALL_ROUND


def _loss_rules(settings: PrivacyLoss, training: TrainingTable | None) -> LossRules:
    formula = settings.model_dump(include={"epsilon_weight", "alpha", "beta", "max_epsilon"})
    rows = training.rows if training else settings.training_rows or 0
    return LossRules(**formula, training_rows=rows, metered=training is not None)


def _pay_by(config: TaskConfig, dataset: Dataset) -> dict[str, float]:
    kind, key = dataset.kind, f"task {config.name}: `pay_by`"
    metrics = [*kind.metrics.table, *[LOSS] * bool(config.loss)]
    private = (kind.noise_model.covers if kind.noise_model and config.private_scores else None) or metrics
    if config.pay_by is None:
        if config.loss:
            return {LOSS: 1.0}
        if has_small_rounds(config, dataset):
            return {kind.metrics.row_metric: 1.0}
        return kind.metrics.default_pay_by(None if config.private_scores else dataset.known_labels)
    weights: dict[str, float] = {}
    for given, weight in config.pay_by.items():
        name = kind.metrics.aliases.get(given.lower(), given.lower())
        if name not in metrics:
            choices = f"the metrics of a {kind.name} are {listed(metrics)}"
            raise UsageError(f"{key} names {quoted(given)}, but {choices}")
        if weight and name not in private:
            raise UsageError(f"{key} names {name}, but private scores measure only {listed(private)}")
        if weight and config.skill and name != LOSS and not kind.metrics.has_skill(name):
            problem = f"{key} names {name}, which has no baseline to measure skill against here"
            raise UsageError(f"{problem}; pay by another metric, or set skill = false")
        if weight:
            weights[name] = weights.get(name, 0) + weight
    if not weights:
        raise UsageError(f"{key} needs a metric with a weight above 0")
    return weights
