"""What a task will do, in plain words, before it does it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from meritnet.coordinator.domain.labels import Truth, label_order
from meritnet.coordinator.privacy.scores import describe_noise
from meritnet.coordinator.scoring.baseline import SMALL_ROUND, exact_baseline
from meritnet.coordinator.scoring.pay.chance import eventual_threshold
from meritnet.coordinator.scoring.private import apply_noise
from meritnet.coordinator.scoring.scorer import LOSS, scorer_of
from meritnet.coordinator.tasks.earlier_ledgers import id_warnings
from meritnet.coordinator.tasks.request_terms import RequestTerms
from meritnet.coordinator.tasks.resolved import ResolvedTask
from meritnet.coordinator.tasks.rules import has_small_rounds
from meritnet.coordinator.tasks.samplers import FEWEST_KEPT, RowSampler, SeriesSampler, WorkSampler
from meritnet.protocol import limits
from meritnet.protocol.records.signing import in_utc
from meritnet.protocol.text import counted, duration, listed, quoted

HIGH_THRESHOLD = 0.5


@dataclass
class TaskSummary:
    heading: str
    facts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def summarise_task(sampler: RowSampler) -> TaskSummary:
    task, rows = sampler.task, sampler.scored_rows()
    dataset, rules, config = task.dataset, task.rules, task.config
    heading = f"{task.name}: {rules.kind} of {dataset.fingerprint.target} in {dataset.table.path}"
    summary = TaskSummary(heading)
    facts = summary.facts
    columns = f"{counted(len(dataset.features), 'column')}: {listed(dataset.features)}"
    facts.append(f"{counted(len(dataset), 'row')}; nodes see {columns}")
    facts += dataset.notes
    if task.public:
        facts.append(
            f"anyone may download the {counted(task.public.rows, 'labelled row')} of {config.public_data}"
        )
    if not config.mixes_work and (unused := int((~task.askable).sum()) - len(task.withheld)) > 0:
        lack = "label or baseline" if config.baseline else "label"
        way_out = (
            ""
            if config.consensus_file or config.baseline
            else "; set `consensus_file` to get answers for them"
        )
        facts.append(f"{counted(unused, 'row')} without a {lack} will not be used{way_out}")
    if config.labels_file:
        timeout = config.labels_timeout
        patience = "however long it takes" if timeout is None else f"or after {duration(timeout)}"
        facts.append(f"a round settles when its labels are in {config.labels_file}, {patience}")
    if config.settle_after:
        facts.append(f"after its last label, a round waits {duration(config.settle_after)} for revisions")
    if config.known_at:
        facts.append(f"a round waits until the rounds have reached its last {quoted(config.known_at)}")
    if has_small_rounds(config, dataset):
        settings = f"smoothing is {rules.smoothing:g} and luck_sigmas {rules.luck_sigmas:g}"
        facts.append(f"evidence builds slowly on so few rows, so {settings}")
    facts += dataset.kind.describe_settings()
    total = sum(rules.pay_by.values())
    paid = " and ".join(f"{name} ({weight / total:.0%})" for name, weight in rules.pay_by.items())
    model = dataset.kind.noise_model if rules.private else None
    measured = (model and model.covers) or scorer_of(rules, task.loss).metrics
    if task.loss:
        facts.append(f"the metric loss is {config.loss}, whose source has the hash {task.loss.hash[:12]}")
    facts.append(f"measures {', '.join(measured)}; pays {rules.reward:,} a round by {paid}")
    if rules.pays_contribution:
        facts.append("nodes with merit share the reward by what each adds to the joint answer")
    pace = f"at most every {duration(config.interval)}" if config.interval else "back to back"
    deadline = "until the closing time" if config.runs_to_closing else duration(config.deadline)
    facts.append(f"rounds of {counted(rows, 'scored row')} run {pace}, with {deadline} to answer")
    dates = {"opens": config.opens_at, "closes": config.closes_at}
    facts += [f"it {verb} at {in_utc(when.timestamp())}" for verb, when in dates.items() if when]
    if config.revisions:
        facts.append(
            f"a node may replace its answer {counted(config.revisions, 'time')} while the round is open"
        )
    facts.append(_describe_supply(sampler))
    summary.warnings += sampler.unused_rows()
    summary.warnings += id_warnings(task)
    _describe_privacy(task, rows, summary)
    _describe_pay(task, rows, summary)
    if task.requests:
        _describe_requests(task.requests, summary)
        _describe_kept_rows(sampler, summary)
    return summary


def change_warnings(before: RowSampler, after: RowSampler) -> Iterator[str]:
    """Warnings about a change of the data that is allowed, but is often a mistake."""
    old, new = before.task.dataset.kind, after.task.dataset.kind
    if old.form.classes != new.form.classes:
        yield f"its labels have changed its classes; it now has {'; '.join(new.describe_settings())}"


def _describe_supply(sampler: RowSampler) -> str:
    config, pool = sampler.task.config, sampler.pool
    limit = f"; it stops after round {config.max_rounds}" if config.max_rounds else ""
    if isinstance(sampler, SeriesSampler):
        coming = counted(int(sampler.coming().sum()), "row")
        return f"{coming} to come, one value of {quoted(config.time)} a round{limit}"
    if isinstance(sampler, WorkSampler):
        return _describe_work(sampler) + limit
    if config.private_scores:
        uses = counted(config.private_scores.rounds if config.reuses_rows else 1, "time")
        return f"each row is asked {uses}; {counted(int(pool.usable.sum()), 'row')} have privacy budget left{limit}"
    if config.reuse:
        return f"the rows are reshuffled after {counted(pool.rounds_left, 'more round')}{limit}"
    if not pool.rounds_left:
        return f"it waits for more data, with {counted(pool.fresh, 'fresh row')} left{limit}"
    seconds = (pool.rounds_left - 1) * (config.interval or 0)
    rounds = counted(pool.rounds_left, "round")
    taking = f", which take at least {duration(seconds)}" if seconds else ""
    return f"the {counted(pool.fresh, 'fresh row')} are enough for {rounds}{taking}{limit}"


def _describe_work(sampler: WorkSampler) -> str:
    task, work, scored = sampler.task, int(sampler.pending.sum()), sampler.scored_rows()
    waiting = f"{counted(work, 'row')} without a label to answer"
    if task.rules.peer_scored:
        return f"{waiting}; each node is scored against the others"
    room = task.round_size - scored
    covered = work if task.config.reuse else min(work, math.ceil(sampler.labelled_left() / scored) * room)
    some = f"only about {covered:,} of them (raise `rows`, or label more)"
    reach = "all of them" if covered == work else some
    pace = f"up to {min(room, work):,} a round, hidden among the scored rows"
    return f"{waiting}, {pace}; the labelled rows last for {reach}"


def _describe_requests(terms: RequestTerms, summary: TaskSummary) -> None:
    who = counted(len(terms.customers.accounts), "customer") if terms.customers else "anyone"
    who += f" ({len(terms.customers.quotas):,} with a quota of their own)" if terms.customers else ""
    summary.facts.append(f"{who} may ask {counted(terms.rows_per_day, 'row')} a day")
    config = terms.config
    checks = config.checks_per_day if config.sends_checks else 0
    summary.facts.append(
        f"up to {counted(checks, 'labelled row')} a day check the nodes that serve them"
        if checks
        else "it sends no checks, so a node that goes bad between rounds can only raise an alert"
    )
    if budget := config.budget_per_row:
        rows = f"fees for customers' rows come to at most {math.ceil(budget * terms.rows_per_day):,} a day"
        most = math.ceil(checks * budget * limits.CHECK_BUDGETS)
        summary.facts.append(rows + f", and those for checks to at most {most:,}" * bool(checks))
    if terms.customers is None:
        summary.warnings.append(
            "anyone may ask, so one stranger can use up the day's quota; list your `customers`"
        )


def _describe_kept_rows(sampler: RowSampler, summary: TaskSummary) -> None:
    if kept := len(sampler.kept_rows()):
        summary.facts.append(f"rounds leave {counted(kept, 'labelled row')} to those checks")
    left = kept if sampler.most_kept else sampler.rows_for_checks()
    if sampler.task.config.sends_checks and left < FEWEST_KEPT:
        problem = f"with {counted(int(left), 'labelled row')} left for checks"
        summary.warnings.append(f"{problem}, a node that goes bad may never be suspended; add labelled rows")


def _describe_privacy(task: ResolvedTask, rows: int, summary: TaskSummary) -> None:
    if private := task.rules.private:
        terms = f"(epsilon {private.epsilon:g}, delta {private.delta:g}) for up to {counted(private.nodes, 'node')}"
        summary.facts.append(f"scores are private {terms} a round; expect {describe_noise(task.rules, rows)}")
        if math.isinf(_expected_score_noise(task, rows)):
            problem = "these labels vary so little against the noise that most rounds will be void"
            summary.warnings.append(f"{problem}; narrow `bounds`, or use more rows")
    if loss := task.rules.privacy_loss:
        source = "nodes declare their privacy spend, which cannot be checked"
        if task.training:
            size, cap = counted(task.training.rows, "training row"), task.training.settings.table_epsilon
            source = f"queries on {size} are metered, up to epsilon {cap:g} in all"
        price = f"each unit of epsilon, up to {loss.max_epsilon:g}, costs {loss.epsilon_weight:g}"
        summary.facts.append(f"{source}; {price} of the round score")
    if not private and 0 < rows < SMALL_ROUND:
        summary.warnings.append("exact scores on so few rows reveal their labels once a round has settled")
    if (private or loss) and not task.members_only:
        more = ", and understate or pool their spend" if loss else ""
        summary.warnings.append(f"without `members`, strangers can waste the privacy budget{more}")


def _expected_score_noise(task: ResolvedTask, rows: int) -> float:
    """Infinite if it would void the rounds."""
    baseline = apply_noise(task.rules, _typical_round(task, rows), {}, lambda exact: exact)
    return math.inf if baseline.void else baseline.noise


def _typical_round(task: ResolvedTask, rows: int) -> Truth:
    labels = task.dataset.known_labels
    return Truth(labels[label_order(labels)[np.linspace(0, len(labels) - 1, rows).astype(np.intp)]])


def _expected_luck(task: ResolvedTask, rows: int) -> float:
    """How many times further than usual luck moves a score."""
    scorer = scorer_of(task.rules, task.loss)
    is_higher = any(scorer.metrics[name].luck for name in task.rules.pay_by)
    if not (is_higher and task.labelled) or task.config.baseline:
        return 1.0
    return math.sqrt(exact_baseline(scorer, _typical_round(task, rows), ()).luck)


def _describe_pay(task: ResolvedTask, rows: int, summary: TaskSummary) -> None:
    rules = task.rules
    sigmas = rules.luck_sigmas * _expected_luck(task, rows)
    reused_rows = task.labelled if task.config.reuses_rows else None
    threshold = eventual_threshold(sigmas, rules.smoothing, rows, reused_rows)
    first = sigmas / math.sqrt(rows)
    if rules.private:
        noise = rules.luck_sigmas * _expected_score_noise(task, rows)
        threshold = math.hypot(threshold, noise * math.sqrt(rules.smoothing / (2 - rules.smoothing)))
        first = math.hypot(first, noise)
    if rules.skill:
        summary.facts.append(
            f"to earn in the long run, a node needs {_level(task, threshold)}, "
            f"for a task score above {threshold:.3f}"
            + (f"; in round 1 it needs {_level(task, first)}" if threshold < first < 1 else "")
        )
    else:
        summary.facts.append(f"to earn, a node's task score must pass {threshold:.3f}")
        losses_only = all(scorer_of(rules, task.loss).metrics[name].is_loss for name in rules.pay_by)
        summary.warnings.append(
            "with skill = false, a loss alone never scores above 0, so nodes are ranked but nobody is paid; "
            "pay by r2, or set skill = true"
            if losses_only
            else "with skill = false the ranking is true, but guessers are paid too; `top` limits pay to the best"
        )
    if rows == 1 and not task.config.baseline:
        summary.warnings.append("with 1 row a round, every round is void and nobody is paid; use more rows")
    elif threshold > HIGH_THRESHOLD:
        problem = f"with {counted(rows, 'row')} a round, luck is hard to tell from skill"
        summary.warnings.append(f"{problem} and few nodes will earn; use more rows")
    elif first > 0.5:
        pay = "nothing" if first >= 1 else "only part of the reward"
        summary.warnings.append(f"with so few rows a round, even a perfect node earns {pay} in round 1")
    if task.config.reuse and not rules.private:
        summary.warnings.append(
            "reuse = true is for trials: from their scores on repeated rows, nodes can work out the labels"
        )
    summary.warnings += task.dataset.kind.metrics.warnings(task.dataset.known_labels, rows, rules.pay_by)


def _level(task: ResolvedTask, skill: float) -> str:
    """The metric that gives this much skill."""
    if skill >= 1:
        return "more than a perfect model reaches"
    if baseline := task.config.baseline:
        names = ", ".join(map(quoted, baseline[:3])) + (", …" if len(baseline) > 3 else "")
        return f"{skill:.0%} less error than {names}"
    if not task.labelled or LOSS in task.rules.pay_by:
        return f"{skill:.0%} less error than a constant"
    return task.dataset.kind.metrics.describe_skill(skill, task.dataset.known_labels, task.rules.pay_by)
