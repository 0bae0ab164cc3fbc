"""What a task will do, in plain words, before it does it."""

import math
from dataclasses import dataclass, field

import numpy as np

from meritnet.coordinator.data.pool import Pool
from meritnet.coordinator.data.table import listed, quoted
from meritnet.coordinator.plan import Plan
from meritnet.coordinator.privacy.scores import describe_noise
from meritnet.coordinator.scoring.judging import judge_privately
from meritnet.coordinator.scoring.luck import eventual_threshold
from meritnet.coordinator.scoring.marking import Truth, has_label
from meritnet.coordinator.scoring.metrics import METRICS, metric_names
from meritnet.protocol.text import counted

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


def brief(plan: Plan, pool: Pool) -> Briefing:
    dataset, rules, config = plan.dataset, plan.rules, plan.config
    briefing = Briefing(
        f"{plan.name}: {rules.kind} of {quoted(dataset.imprint.label)} in {dataset.table.path}"
    )
    facts = briefing.facts
    facts.append(
        f"{counted(len(dataset), 'row')}; nodes see {counted(len(dataset.features), 'column')}: "
        f"{listed(dataset.features)}"
    )
    facts += dataset.table.notes
    if unlabelled := len(dataset) - plan.labelled:
        facts.append(f"{counted(unlabelled, 'row')} without a label will not be used")
    if rules.classes is not None:
        binary = f"are for the class {quoted(rules.classes[rules.positive or 0])}"
        averaging = binary if rules.average == "binary" else f"are {rules.average} averages"
        facts.append(
            f"{counted(len(rules.classes), 'class', 'classes')}: {listed(rules.classes)}; precision, recall "
            f"and f1 {averaging}"
        )
    total = sum(rules.pay_by.values())
    paid = " and ".join(f"{name} ({weight / total:.0%})" for name, weight in rules.pay_by.items())
    facts.append(f"measures {', '.join(metric_names(rules.kind))}; pays {rules.reward:,} a round by {paid}")
    pace = f"at most every {duration(config.interval)}" if config.interval else "back to back"
    facts.append(
        f"rounds of {counted(_scored_rows(plan), 'row')} run {pace}, with {duration(config.deadline)} to "
        "answer"
    )
    facts.append(_describe_supply(plan, pool))
    _describe_privacy(plan, briefing)
    _describe_pay(plan, briefing)
    return briefing


def _scored_rows(plan: Plan) -> int:
    return max(1, min(plan.round_size, plan.labelled))


def _describe_supply(plan: Plan, pool: Pool) -> str:
    config = plan.config
    limit = f"; it stops after round {config.max_rounds}" if config.max_rounds else ""
    if config.private_scores:
        uses = counted(config.private_scores.rounds if config.reuses_rows else 1, "time")
        return f"each row is asked {uses}; {counted(int(pool.usable.sum()), 'row')} have privacy budget left{limit}"
    if config.reuse:
        return f"the rows are reshuffled after {counted(pool.rounds_left, 'more round')}{limit}"
    return f"the {counted(pool.fresh, 'fresh row')} last {counted(pool.rounds_left, 'round')}{limit}"


def _describe_privacy(plan: Plan, briefing: Briefing) -> None:
    if private := plan.rules.private:
        briefing.facts.append(
            f"scores are private (epsilon {private.epsilon:g}, delta {private.delta:g}) for up to "
            f"{counted(private.nodes, 'node')} a round; expect "
            f"{describe_noise(plan.rules, _scored_rows(plan))}"
        )
        if math.isinf(_expected_score_noise(plan, _scored_rows(plan))):
            briefing.warnings.append(
                "these labels vary so little against the noise that most rounds will be void; narrow "
                "`bounds`, or use more rows"
            )
    if loss := plan.rules.privacy_loss:
        source = "nodes declare their privacy spend, which cannot be checked"
        if plan.training:
            rows, cap = counted(plan.training.rows, "training row"), plan.training.settings.table_epsilon
            source = f"queries on {rows} are metered, up to epsilon {cap:g} in all"
        briefing.facts.append(
            f"{source}; each unit of epsilon, up to {loss.max_epsilon:g}, costs {loss.epsilon_weight:g} of "
            "the round score"
        )
    if (private or loss) and not plan.members_only:
        briefing.warnings.append(
            "without `members`, strangers can waste the privacy budget, and understate or pool their spend"
        )


def _expected_score_noise(plan: Plan, rows: int) -> float:
    """Infinite if it would void the rounds."""
    labels = plan.dataset.labels[has_label(plan.dataset.labels)]
    typical = Truth(np.sort(labels)[np.linspace(0, len(labels) - 1, rows).astype(np.intp)])
    judgement = judge_privately(plan.rules, typical, {}, lambda exact: exact)
    return math.inf if judgement.void else judgement.noise


def _describe_pay(plan: Plan, briefing: Briefing) -> None:
    rules, rows = plan.rules, _scored_rows(plan)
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
            f"to earn, a node's task score must pass a threshold that tends to {threshold:.3f}: steadily "
            f"{_level(plan, threshold)}"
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
            f"with {counted(rows, 'row')} a round, luck is hard to tell from skill and few nodes will earn; "
            "use more rows"
        )
    elif first >= 1:
        briefing.warnings.append("with so few rows a round, even a perfect node earns nothing in round 1")
    if plan.config.reuse and not rules.private:
        briefing.warnings.append(
            "reuse = true is for trials: from their scores on repeated rows, nodes can work out the labels"
        )
    if rules.classes is not None:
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
