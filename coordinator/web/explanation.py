"""Why this payout: each step from a node's metrics to its units, with the published numbers."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from meritnet.coordinator.scoring.kinds import KINDS
from meritnet.coordinator.scoring.kinds.base import Kind
from meritnet.coordinator.scoring.kinds.parts.metrics import Metric
from meritnet.coordinator.scoring.pay.standings import DROP_AFTER_ABSENCES
from meritnet.coordinator.scoring.scorer import LOSS, LOSS_METRIC
from meritnet.coordinator.web.formats import number, term
from meritnet.protocol.records.result import BaselineError, Fee, NodeResult, Result
from meritnet.protocol.text import counted

MOST_NAMED = 20


class Step(NamedTuple):
    step: str
    value: float | None
    how: str
    nodes: Sequence[Mapping[str, str]] = ()  # the `id` and `name` of those that `how` ends with


def explain(result: Result, line: NodeResult, before: NodeResult | None) -> list[Step]:
    if line.fees:
        return explain_fees(line.fees, "Payout")
    if result.carries_only_requests:
        return [Step("Payout", 0, f"Nothing is paid yet, and no standing changes: {result.void}.")]
    if result.void:
        return [Step("Void round", 0, f"Nothing is paid and no standing changes: {result.void}.")]
    return [*_score(result, line), *_standing(result, line, before), *_pay(result, line)]


def explain_fees(fees: Sequence[Fee], total: str) -> list[Step]:
    """The last step, which is called `total`, adds up the others."""
    parts = []
    for fee in fees:
        for step, count, noun, meaning in (
            ("Customers' rows", fee.rows, "row", "the rows that it answered validly and in time"),
            (
                "Checks",
                fee.checks,
                "check",
                "labelled rows among the customers', which the operator pays for",
            ),
        ):
            if count:
                how = f"{counted(count, noun)} × {fee.price:,}, its price for a row"
                parts.append((step, count * fee.price, f"{how}. These are {meaning}."))
    how = " + ".join(f"{units:,}" for _, units, _ in parts) + ". " if len(parts) > 1 else ""
    how += "Fees come on top of rewards, and change no standing."
    return [*(Step(*part) for part in parts), Step(total, sum(units for _, units, _ in parts), how)]


def _score(result: Result, line: NodeResult) -> Iterator[Step]:
    if line.round_score is None:
        yield Step("Answer", None, f"{line.status.capitalize()}: {line.reason}.")
        return
    rules, skills, metrics = result.rules, line.skills or {}, line.metrics or {}
    noised = ", with privacy noise" if result.privacy else ""
    shown = ", ".join(f"{name} {number(value)}" for name, value in metrics.items())
    yield Step("Metrics", None, f"On {counted(result.rows, 'row')}{noised}: {shown}.")
    for name, baseline in (result.baseline or {}).items():
        yield Step(f"Skill by {name}", skills[name], _skill(KINDS[result.kind](), name, line, baseline))
    weights = {name: rules.pay_by.get(name, 1.0) for name in skills}
    shares = {name: weight / sum(weights.values()) for name, weight in weights.items()}
    terms = " + ".join(f"{term(shares[name])} × {term(value)} ({name})" for name, value in skills.items())
    if not rules.skill:
        meaning = "The metrics count as they are, losses negated"
    elif result.baseline:
        meaning = "0 is the baseline: the best constant answer, unless the task names another"
    else:
        meaning = "Against the other nodes' answers, 0 is the best constant and 1 is full agreement"
    if line.epsilon_loss is None or line.delta_loss is None:
        yield Step("Round score", line.round_score, f"{terms}. {meaning}.")
        return
    losses = line.privacy_loss
    delta = "an undeclared δ" if line.delta is None else f"δ = {line.delta:g}"
    epsilon = f"{term(line.epsilon_loss)} for ε = {line.epsilon:g}"
    yield Step("Privacy losses", -losses, f"{epsilon}, and {term(line.delta_loss)} for {delta}.")
    yield Step("Round score", line.round_score, f"{terms} − {term(losses)} (losses). {meaning}.")


def _skill(kind: Kind, name: str, line: NodeResult, baseline: BaselineError) -> str:
    known = {**kind.metrics.table, LOSS: LOSS_METRIC}
    metric = known[name].error_shown_as or name
    if baseline.outputs is None:
        return _one_skill(metric, known[metric], line.metrics or {}, baseline, (line.skills or {})[name])
    how = "The mean of each output's skill: the baseline's error less its own, over the baseline's"
    how += " usual error" * (baseline.scale != baseline.error)
    terms = (
        f"{output} ({term(one.error)} − {term(line.outputs[output][metric] or 0.0)}) / {term(one.scale)}"
        for output, one in baseline.outputs.items()
        if line.outputs and one.scale
    )
    return f"{how} ({metric}), kept between −1 and 1. {'; '.join(terms)}"


def _one_skill(
    metric: str,
    definition: Metric,
    metrics: Mapping[str, float | None],
    baseline: BaselineError,
    skill: float,
) -> str:
    error, scale = baseline.error, baseline.scale
    value = metrics[metric] or 0.0
    own, what = (value, metric) if definition.is_loss else (1 - value, f"1 − {metric}")
    if skill < max(-1.0, min(1.0, (error - own) / scale)) - 1e-9:
        own, what = error - skill * scale, f"{what}, with each row without a class counted as a false one too"
    usual = "the baseline's" if scale == error else "the baseline's usual error"
    how = f"({term(error)} − {term(own)}) / {term(scale)}: the baseline's error ({what}) less its own, over {usual}"
    return how + "; kept between −1 and 1" * (abs(error - own) > scale) + "."


def _standing(result: Result, line: NodeResult, before: NodeResult | None) -> Iterator[Step]:
    smoothing = result.rules.smoothing
    earlier = before.task_score if before and before.absences < DROP_AFTER_ABSENCES else 0.0
    counted_as = (line.task_score - (1 - smoothing) * earlier) / smoothing
    is_floored = (line.round_score or 0.0) < -1 and math.isclose(counted_as, -1)
    latest = term(-1.0 if is_floored else line.round_score or 0.0)
    how = f"{term(1 - smoothing)} × {term(earlier)} (before) + {term(smoothing)} × {latest} (this round)."
    yield Step("Task score", line.task_score, "Its standing is kept." if line.status == "skipped" else how)


def _pay(result: Result, line: NodeResult) -> Iterator[Step]:
    threshold = result.pay_threshold
    how = f"{term(line.task_score)} − {term(threshold)}: "
    how += "the task score less the pay threshold, which luck alone can reach."
    how += " This is the node's own merit, before the copies in its group are counted once." * bool(
        line.group
    )
    yield Step("Merit", line.task_score - threshold, how)
    if line.contribution is not None and line.task_score > threshold:
        how = f"The joint answer gives each model a weight. Its part in it removes {line.contribution:.1%} of the"
        how += " squared error of guessing. A new node counts only in part, until about its tenth round."
        if line.weight and line.reason:
            how += f" Here, {line.reason}."
        yield Step("Contribution", line.contribution, how)
    if not line.weight:
        yield Step("Payout", 0, f"Nothing: {line.reason}.")
        return
    groups: dict[str, list[NodeResult]] = {}  # of the paid, by their best member; most are of one
    for other in result.nodes:
        if other.weight:
            groups.setdefault(other.group or other.id, []).append(other)
    leader = line.group or line.id
    together, how = _share(result, groups, leader)
    if line.group:
        group = [one for one in result.nodes if one.group == leader]
        by_merit = line.contribution is None
        worth = "merit is that of its best node" if by_merit else "contribution is the sum of theirs"
        others = [{"id": one.id, "name": one.name} for one in group if one.id != line.id][:MOST_NAMED]
        alike = f"These {len(group)} nodes answer alike."
        several = "The others are:" if len(group) <= MOST_NAMED + 1 else "Among the others are:"
        named = "The other is:" if len(group) == 2 else several
        yield Step(
            "Duplicates", together, f"{alike} They count once: the group's {worth}. {how} {named}", others
        )
        how = f"{term(together)} × {term(line.weight / together)}: its part of the group's weight. It is {line.reason}."
    yield Step("Weight", line.weight, how)
    how = f"{line.weight:.7g} × {result.reward:,}: its weight of the reward, in whole units."
    yield Step("Payout", line.payout, how)


def _share(result: Result, groups: Mapping[str, list[NodeResult]], leader: str) -> tuple[float, str]:
    rules, cap = result.rules, result.rules.max_weight
    weights = {node: math.fsum(line.weight for line in group) for node, group in groups.items()}
    capped = {node for node, weight in weights.items() if cap and math.isclose(weight, cap)}
    worth = "contribution" if rules.pay_for == "contribution" else "merit"
    if leader in capped:
        return weights[leader], f"By {worth} its share would reach {cap:g}, and max_weight holds it there."
    if any(line.suspended and line.group for line in result.nodes):  # the parts of a group are not published
        return weights[leader], f"Its share by {worth}. A group of copies loses its suspended members' part."
    best = {node: max(group, key=lambda line: line.task_score) for node, group in groups.items()}
    uncapped = {node: line for node, line in best.items() if node not in capped}
    stakes = {node: 1 if line.stake is None else line.stake for node, line in uncapped.items()}
    merits = {node: line.task_score - result.pay_threshold for node, line in uncapped.items()}
    if worth == "contribution":
        merits = {node: math.fsum(line.contribution or 0.0 for line in groups[node]) for node in uncapped}
    claims = {node: stakes[node] * merits[node] ** rules.power for node in uncapped}
    claim = "stake × " * (best[leader].stake is not None) + worth
    claim += f" to the power {rules.power:g}" * (rules.power != 1)
    amount = result.paid_share - len(capped) * (cap or 0)
    how = f"{term(amount)} × " * (amount < 1) + f"{term(claims[leader])} / {term(math.fsum(claims.values()))}"
    whose = "the group's" if best[leader].group else "its"
    how += f": {whose} {claim}, over the sum for the {counted(len(claims), 'paid model')}"
    how += f" under max_weight. {counted(len(capped), 'other')} took {cap:g} each first." if capped else "."
    if result.paid_share < 1:
        cause = "On the rows so far, luck could explain most of the field's scores"
        how += f" {cause}, so only {term(result.paid_share)} of the reward is paid."
    return weights[leader], how
