"""The one path from a round's answers to its payouts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from meritnet.coordinator.domain.rules import Rules
from meritnet.coordinator.scoring.baseline import Judgement, judge_exactly, judge_privately
from meritnet.coordinator.scoring.evaluation import Mark, Submission, Truth, mark_against_peers, mark_answers
from meritnet.coordinator.scoring.kinds.classification import by_class
from meritnet.coordinator.scoring.pay.chance import Keys, Luck, carried_weight
from meritnet.coordinator.scoring.pay.duplicates import find_groups
from meritnet.coordinator.scoring.pay.losses import privacy_losses
from meritnet.coordinator.scoring.pay.payouts import split_reward
from meritnet.coordinator.scoring.pay.reasons import explain_pay, explain_round
from meritnet.coordinator.scoring.pay.standings import DROP_AFTER_ABSENCES, Standing, mean_by_reward, smoothed
from meritnet.coordinator.scoring.pay.weights import Allocation, allocate
from meritnet.coordinator.scoring.private import Publisher, metric_noise
from meritnet.coordinator.scoring.samples import BASELINE_ROWS, Sampler, Trace, row_losses

Line = dict[str, Any]
Outcome = dict[str, Any]  # the part of a result that scoring decides
MAX_STANDINGS = 10_000
PUBLISHED_RULES = {"pay_by", "skill", "smoothing", "luck_sigmas", "power", "top", "max_weight"}
ROUNDING = 1e-12  # a constant answer's score is 0 only up to this


@dataclass(frozen=True)
class Memory:
    """What a task carries between rounds. All of it is published, in its latest result that is not void."""

    standings: Mapping[str, Standing] = field(default_factory=dict)
    luck: Luck = field(default_factory=Luck)

    @classmethod
    def after(cls, outcome: Outcome) -> "Memory":
        staying = [line for line in outcome["nodes"] if line["absences"] < DROP_AFTER_ABSENCES]
        if len(staying) > MAX_STANDINGS:
            staying = sorted(staying, key=lambda line: (-line["task_score"], line["absences"], line["id"]))
        standings = {
            line["id"]: Standing(line["name"], line["task_score"], line["absences"])
            for line in staying[:MAX_STANDINGS]
        }
        return cls(standings, Luck(**outcome["luck"]))


@dataclass(frozen=True)
class Context:
    """What a round is settled against, besides its own rules, labels and answers."""

    memory: Memory = field(default_factory=Memory)
    # Names of the nodes that were live when it opened.
    served: Mapping[str, str] = field(default_factory=dict)
    history: Sequence[Trace] = ()  # of the latest judged rounds, newest first
    earlier_rows: Iterable[tuple[Keys, float]] = ()  # if rows are reused: their scored keys and smoothing
    publish: Publisher | None = None  # for private scores
    epsilon_spent: float = 0.0
    other_tasks: Sequence[tuple[int, Mapping[str, Standing]]] = ()  # each one's reward and standings


@dataclass(frozen=True)
class Settlement:
    outcome: Outcome
    scored_keys: Keys
    trace: Trace | None  # a void round leaves none


def settle(rules: Rules, truth: Truth, submissions: Iterable[Submission], context: Context) -> Settlement:
    if rules.peer_scored:
        marks, truth = mark_against_peers(rules, truth, submissions)
    else:
        marks = mark_answers(rules, truth, submissions)
    standings = context.memory.standings
    for node, name in {**{node: known.name for node, known in standings.items()}, **context.served}.items():
        marks.setdefault(node, Mark(name, "absent", "no answer in time"))
    if rules.private is None:
        judgement = judge_exactly(rules, truth, context.history)
    else:
        assert context.publish is not None
        judgement = judge_privately(rules, truth, marks, context.publish)
    void, scored_keys = judgement.void, truth.row_keys[truth.scored]
    lines = {
        node: _line(node, mark, standings.get(node) or Standing(mark.name), rules)
        for node, mark in marks.items()
    }

    luck, allocation, trace = context.memory.luck, Allocation(), None
    groups: list[list[str]] = []
    if void is None:
        carried = carried_weight(scored_keys, context.earlier_rows)
        luck = luck.after(rules.smoothing, len(scored_keys), carried, judgement.noise)
    threshold = luck.threshold(rules.luck_sigmas)
    if void is None:
        for node, line in lines.items():
            _advance(line, marks[node], judgement, rules)
        # On a handful of rows even the best model often loses a round, so there one loss cancels nothing.
        merits = {
            node: line["task_score"] - threshold
            for node, line in lines.items()
            if line["task_score"] > threshold
            and line["round_score"] is not None
            and (line["round_score"] > 0 or judgement.small)
        }
        trace = _trace(rules, truth, marks)
        if rules.discount_duplicates and rules.stakes is None:
            groups = find_groups(
                sorted(merits, key=lambda node: (-merits[node], node)), [trace, *context.history], rules
            )
        allocation = allocate(merits, threshold, rules, groups)
    payouts, unallocated = split_reward(rules.reward, allocation.weights)

    group_of = {node: group for group in groups for node in group}
    for node, line in lines.items():
        elsewhere = [
            (reward, others[node].task_score) for reward, others in context.other_tasks if node in others
        ]
        line["performance"] = mean_by_reward([(rules.reward, line["task_score"]), *elsewhere])
        line["weight"], line["payout"] = allocation.weights.get(node, 0.0), payouts.get(node, 0)
        line["group"] = group_of[node][0] if node in group_of else None
        if rules.stakes is not None:
            line["stake"] = rules.stakes.get(node, 0.0)
        if line["status"] == "scored":
            copies = len(group_of.get(node, ()))
            line["reason"] = (
                "the round is void"
                if void
                else explain_pay(line, threshold, allocation, rules, copies, judgement.small is None)
            )
    privacy = (
        {"privacy": _privacy(rules, truth, judgement.noise, context.epsilon_spent)} if rules.private else {}
    )
    outcome = {
        "kind": rules.kind,
        "rows": len(scored_keys),
        "void": void,
        "reward": rules.reward,
        "unallocated": unallocated,
        "reason": void or explain_round(lines.values(), unallocated, threshold, allocation),
        "rules": rules.model_dump(include=PUBLISHED_RULES),
        "baseline": None if void else judgement.baseline(rules),
        "pay_threshold": threshold,
        "paid_share": allocation.paid_share,
        "luck": asdict(luck),
        **privacy,
        "nodes": sorted(lines.values(), key=_rank),
    }
    return Settlement(outcome, scored_keys, trace)


def _trace(rules: Rules, truth: Truth, marks: Mapping[str, Mark]) -> Trace:
    samples = {node: mark.sample for node, mark in sorted(marks.items()) if mark.sample is not None}
    keys, labels = truth.sample_keys, truth.scored_labels
    answers = np.array(list(samples.values()), dtype=Sampler(labels[:0], rules).dtype).reshape(
        len(samples), len(keys)
    )
    losses = (
        np.empty(0)
        if truth.baseline is None
        else row_losses(truth.baseline[truth.scored], labels)[:BASELINE_ROWS]
    )
    return Trace(keys, list(samples), answers, losses)


def _privacy(rules: Rules, truth: Truth, score_noise: float, spent: float) -> dict[str, Any]:
    assert rules.private is not None
    budget = {"epsilon": rules.private.epsilon, "delta": rules.private.delta}
    noise = {
        "sigma": rules.private.sigma,
        **metric_noise(rules, len(truth.scored_labels)),
        "round_score": score_noise,
    }
    return {"epsilon": spent, "delta": rules.private.delta, "budget": budget, "noise": noise}


def _line(node: str, mark: Mark, before: Standing, rules: Rules) -> Line:
    losses = privacy_losses(mark.spend, rules.privacy_loss) if rules.privacy_loss else {}
    return {
        "id": node,
        "name": mark.name,
        "status": mark.status,
        "reason": mark.reason,
        "answer": mark.answer,
        "metrics": mark.metrics,
        "classes": by_class(mark.statistics, rules.classes) if rules.private is None else None,
        "skills": None,
        **(losses if mark.status == "scored" else dict.fromkeys(losses)),
        "round_score": None,
        "task_score": before.task_score,
        "absences": before.absences,
        "performance": 0.0,
        "group": None,
        "weight": 0.0,
        "payout": 0,
    }


def _advance(line: Line, mark: Mark, judgement: Judgement, rules: Rules) -> None:
    if mark.status == "skipped":
        line["absences"] = 0
        return
    if mark.statistics is not None:
        line["skills"], skill = judgement.score(mark, rules)
        score = skill - line.get("epsilon_loss", 0) - line.get("delta_loss", 0)
        line["round_score"] = score if abs(score) > ROUNDING else 0.0
    # A missed round enters as 0. Freezing the score instead would reward picking easy rounds.
    line["task_score"] = smoothed(line["task_score"], line["round_score"] or 0.0, rules.smoothing)
    line["absences"] = line["absences"] + 1 if mark.status == "absent" else 0


def _rank(line: Line) -> tuple[float, bool, float, bool, str]:
    score = line["round_score"]
    return -line["weight"], score is None, -(score or 0), line["status"] != "scored", line["id"]
