"""What a task will do, in plain words, before it does it."""

import math
from dataclasses import dataclass, field

import numpy as np

from meritnet.coordinator.privacy.scores import describe_noise
from meritnet.coordinator.scoring.baseline import SMALL_ROUND, judge_privately
from meritnet.coordinator.scoring.evaluation import Truth, has_label
from meritnet.coordinator.scoring.kinds.classification import METRICS, metric_names
from meritnet.coordinator.scoring.pay.chance import eventual_threshold
from meritnet.coordinator.tasks.resolved import Plan, has_small_rounds
from meritnet.coordinator.tasks.samplers import SeriesSupply, Supply, WorkSupply
from meritnet.protocol.text import counted, listed, quoted

HIGH_THRESHOLD = 0.5
FEW_ROWS_OF_A_CLASS = 5


@dataclass
class Briefing:
    heading: str
    facts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def duration(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def brief(supply: Supply) -> Briefing:
    plan, rows = supply.plan, supply.scored_rows()
    dataset, rules, config = plan.dataset, plan.rules, plan.config
    briefing = Briefing(
        f"{plan.name}: {rules.kind} of "
        f"{quoted(dataset.imprint.label) if dataset.imprint.label else 'the rows'} in {dataset.table.path}"
    )
    facts = briefing.facts
    facts.append(
        f"{counted(len(dataset), 'row')}; "
        f"nodes see {counted(len(dataset.features), 'column')}: {listed(dataset.features)}"
    )
    facts += dataset.table.notes
    if not config.mixes_work and (unused := int((~plan.askable).sum())):
        facts.append(
            f"{counted(unused, 'row')} without a "
            f"label{' or baseline' * bool(config.baseline)} will not be used"
        )
    if config.labels_file:
        patience = (
            "however long it takes"
            if config.labels_timeout is None
            else f"or after {duration(config.labels_timeout)}"
        )
        facts.append(f"a round settles when its labels are in {config.labels_file}, {patience}")
    if has_small_rounds(config, dataset):
        facts.append(
            "evidence builds slowly on so few rows, "
            f"so smoothing is {rules.smoothing:g} and luck_sigmas {rules.luck_sigmas:g}"
        )
    if rules.classes is not None:
        binary = f"are for the class {quoted(rules.classes[rules.positive or 0])}"
        averaging = binary if rules.average == "binary" else f"are {rules.average} averages"
        facts.append(
            f"{counted(len(rules.classes), 'class', 'classes')}: "
            f"{listed(rules.classes)}; precision, recall and f1 {averaging}"
        )
    total = sum(rules.pay_by.values())
    paid = " and ".join(f"{name} ({weight / total:.0%})" for name, weight in rules.pay_by.items())
    facts.append(f"measures {', '.join(metric_names(rules.kind))}; pays {rules.reward:,} a round by {paid}")
    pace = f"at most every {duration(config.interval)}" if config.interval else "back to back"
    facts.append(
        f"rounds of {counted(rows, 'scored row')} run {pace}, with {duration(config.deadline)} to answer"
    )
    facts.append(_describe_supply(supply))
    _describe_privacy(plan, rows, briefing)
    _describe_pay(plan, rows, briefing)
    return briefing


def _describe_supply(supply: Supply) -> str:
    config, pool = supply.plan.config, supply.pool
    limit = f"; it stops after round {config.max_rounds}" if config.max_rounds else ""
    if isinstance(supply, SeriesSupply):
        coming = counted(int(supply.coming().sum()), "row")
        return f"{coming} to come, one value of {quoted(config.time)} a round{limit}"
    if isinstance(supply, WorkSupply):
        return _describe_work(supply) + limit
    if config.private_scores:
        uses = counted(config.private_scores.rounds if config.reuses_rows else 1, "time")
        return f"each row is asked {uses}; {counted(int(pool.usable.sum()), 'row')} have privacy budget left{limit}"
    if config.reuse:
        return f"the rows are reshuffled after {counted(pool.rounds_left, 'more round')}{limit}"
    if not pool.rounds_left:
        return f"it waits for more data, with {counted(pool.fresh, 'fresh row')} left{limit}"
    return f"the {counted(pool.fresh, 'fresh row')} last {counted(pool.rounds_left, 'round')}{limit}"


def _describe_work(supply: WorkSupply) -> str:
    plan, work, scored = supply.plan, int(supply.pending.sum()), supply.scored_rows()
    waiting = f"{counted(work, 'row')} without a label to answer"
    if plan.rules.peer_scored:
        return f"{waiting}; each node is scored against the others"
    room = plan.round_size - scored
    covered = work if plan.config.reuse else min(work, math.ceil(supply.labelled_left() / scored) * room)
    reach = (
        "all of them" if covered == work else f"only about {covered:,} of them (raise `rows`, or label more)"
    )
    return (
        f"{waiting}, up to {room:,} a round, hidden among the scored rows; the labelled rows last for {reach}"
    )


def _describe_privacy(plan: Plan, rows: int, briefing: Briefing) -> None:
    if private := plan.rules.private:
        briefing.facts.append(
            f"scores are private (epsilon {private.epsilon:g}, delta {private.delta:g}) for up to "
            f"{counted(private.nodes, 'node')} a round; expect "
            f"{describe_noise(plan.rules, rows)}"
        )
        if math.isinf(_expected_score_noise(plan, rows)):
            briefing.warnings.append(
                "these labels vary so little against the noise that most rounds will be void; "
                "narrow `bounds`, or use more rows"
            )
    if loss := plan.rules.privacy_loss:
        source = "nodes declare their privacy spend, which cannot be checked"
        if plan.training:
            size, cap = counted(plan.training.rows, "training row"), plan.training.settings.table_epsilon
            source = f"queries on {size} are metered, up to epsilon {cap:g} in all"
        briefing.facts.append(
            f"{source}; each unit of epsilon, up to {loss.max_epsilon:g}, "
            f"costs {loss.epsilon_weight:g} of the round score"
        )
    if not private and 0 < rows < SMALL_ROUND:
        briefing.warnings.append("exact scores on so few rows reveal their labels once a round has settled")
    if (private or loss) and not plan.members_only:
        briefing.warnings.append(
            "without `members`, strangers can waste the privacy budget"
            + ", and understate or pool their spend" * bool(loss)
        )


def _expected_score_noise(plan: Plan, rows: int) -> float:
    """Infinite if it would void the rounds."""
    labels = plan.dataset.labels[has_label(plan.dataset.labels)]
    typical = Truth(np.sort(labels)[np.linspace(0, len(labels) - 1, rows).astype(np.intp)])
    judgement = judge_privately(plan.rules, typical, {}, lambda exact: exact)
    return math.inf if judgement.void else judgement.noise


def _describe_pay(plan: Plan, rows: int, briefing: Briefing) -> None:
    rules = plan.rules
    threshold = eventual_threshold(
        rules.luck_sigmas, rules.smoothing, rows, plan.labelled if plan.config.reuses_rows else None
    )
    first = rules.luck_sigmas / math.sqrt(rows)
    if rules.private:
        noise = rules.luck_sigmas * _expected_score_noise(plan, rows)
        threshold = math.hypot(threshold, noise * math.sqrt(rules.smoothing / (2 - rules.smoothing)))
        first = math.hypot(first, noise)
    if rules.skill:
        briefing.facts.append(
            f"to earn, a node's task score must pass a threshold that tends to {threshold:.3f}: "
            f"steadily {_level(plan, threshold)}"
            + (f" ({_level(plan, first)} to earn in round 1)" if threshold < first < 1 else "")
        )
    else:
        briefing.facts.append(f"to earn, a node's task score must pass {threshold:.3f}")
        losses_only = all(METRICS[name].is_loss for name in rules.pay_by)
        briefing.warnings.append(
            "with skill = false, a loss alone never scores above 0, so nodes are ranked but nobody is paid; "
            "pay by r2, or set skill = true"
            if losses_only
            else "with skill = false the ranking is true, but guessers are paid too; `top` limits pay to the best"
        )
    if threshold > HIGH_THRESHOLD:
        briefing.warnings.append(
            f"with {counted(rows, 'row')} a round, "
            "luck is hard to tell from skill and few nodes will earn; use more rows"
        )
    elif first >= 1:
        briefing.warnings.append("with so few rows a round, even a perfect node earns nothing in round 1")
    if plan.config.reuse and not rules.private:
        briefing.warnings.append(
            "reuse = true is for trials: from their scores on repeated rows, nodes can work out the labels"
        )
    if rules.classes is not None and "macro_f1" in rules.pay_by:
        expected = _class_shares(plan) * rows
        rare = [
            name
            for name, count in zip(rules.classes, expected, strict=True)
            if 0 < count < FEW_ROWS_OF_A_CLASS
        ]
        if rare:
            briefing.warnings.append(
                f"a round expects under {FEW_ROWS_OF_A_CLASS} rows of the class {listed(rare)}, which makes "
                "macro F1 noisy; use more rows a round, or merge rare classes"
            )


def _class_shares(plan: Plan) -> np.ndarray[tuple[int], np.dtype[np.float64]]:
    labels = plan.dataset.labels[has_label(plan.dataset.labels)]
    return np.bincount(labels, minlength=len(plan.rules.classes or ())) / max(1, len(labels))


def _level(plan: Plan, skill: float) -> str:
    """The metric that gives this much skill."""
    if skill >= 1:
        return "more than a perfect model reaches"
    if plan.config.baseline or not plan.labelled:
        return f"{skill:.0%} less error than {quoted(plan.config.baseline) if plan.config.baseline else 'a constant'}"
    if plan.rules.classes is None:
        return (
            f"an r2 of about {skill:.2f}"
            if "r2" in plan.rules.pay_by
            else f"{skill:.0%} less error than a constant"
        )
    shares = _class_shares(plan)
    name, blind = "accuracy", float(shares.max())
    if "accuracy" not in plan.rules.pay_by and "macro_f1" in plan.rules.pay_by:
        name, blind = "macro F1", 1 / max(1, int(np.count_nonzero(shares)))
    return f"about {blind + skill * (1 - blind):.0%} {name}"
