"""Why this payout: each step from a node's metrics to its units, with the published numbers."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from meritnet.coordinator.scoring.kinds.classification import METRICS
from meritnet.coordinator.scoring.pay.standings import DROP_AFTER_ABSENCES
from meritnet.coordinator.web.formats import number, term
from meritnet.protocol.records.signing import Record
from meritnet.protocol.text import counted

Line = dict[str, Any]
Step = tuple[str, float | None, str]


def explain(result: Record, line: Line, before: Line | None) -> list[dict[str, Any]]:
    if result["void"]:
        steps: list[Step] = [("Void round", 0, f"Nothing is paid and no standing changes: {result['void']}.")]
    else:
        steps = [*_score(result, line), *_standing(result, line, before), *_pay(result, line)]
    return [{"step": step, "value": value, "how": how} for step, value, how in steps]


def _score(result: Record, line: Line) -> Iterator[Step]:
    if line["round_score"] is None:
        yield "Answer", None, f"{line['status'].capitalize()}: {line['reason']}."
        return
    rules, skills = result["rules"], line["skills"]
    noised = ", with privacy noise" if "privacy" in result else ""
    shown = ", ".join(f"{name} {number(value)}" for name, value in line["metrics"].items())
    yield "Metrics", None, f"On {counted(result['rows'], 'row')}{noised}: {shown}."
    for name, baseline in (result["baseline"] or {}).items():
        yield f"Skill by {name}", skills[name], _skill(name, line["metrics"], **baseline)
    weights = {name: rules["pay_by"].get(name, 1.0) for name in skills}
    shares = {name: weight / sum(weights.values()) for name, weight in weights.items()}
    terms = " + ".join(f"{term(shares[name])} × {term(value)} ({name})" for name, value in skills.items())
    if not rules["skill"]:
        meaning = "The metrics count as they are, losses negated"
    elif result["baseline"]:
        meaning = "0 is the baseline: the best constant answer, unless the task names another"
    else:
        meaning = "Against the other nodes' answers, 0 is the best constant and 1 is full agreement"
    if line.get("epsilon_loss") is None:
        yield "Round score", line["round_score"], f"{terms}. {meaning}."
        return
    losses = line["epsilon_loss"] + line["delta_loss"]
    delta = "an undeclared δ" if line["delta"] is None else f"δ = {line['delta']:g}"
    epsilon = f"{term(line['epsilon_loss'])} for ε = {line['epsilon']:g}"
    yield "Privacy losses", -losses, f"{epsilon}, and {term(line['delta_loss'])} for {delta}."
    yield "Round score", line["round_score"], f"{terms} − {term(losses)} (losses). {meaning}."


def _skill(name: str, metrics: Mapping[str, float], error: float, scale: float) -> str:
    metric = "mse" if name == "r2" else name
    own, what = (
        (metrics[metric], metric) if METRICS[metric].is_loss else (1 - metrics[metric], f"1 − {metric}")
    )
    usual = "the baseline's" if scale == error else "the baseline's usual error"
    how = f"({term(error)} − {term(own)}) / {term(scale)}: the baseline's error ({what}) less its own, over {usual}"
    return how + "; kept between −1 and 1" * (abs(error - own) > scale) + "."


def _standing(result: Record, line: Line, before: Line | None) -> Iterator[Step]:
    smoothing = result["rules"]["smoothing"]
    earlier = before["task_score"] if before and before["absences"] < DROP_AFTER_ABSENCES else 0.0
    latest = term(line["round_score"] or 0.0)
    how = f"{term(1 - smoothing)} × {term(earlier)} (before) + {term(smoothing)} × {latest} (this round)."
    yield "Task score", line["task_score"], "Its standing is kept." if line["status"] == "skipped" else how


def _pay(result: Record, line: Line) -> Iterator[Step]:
    threshold = result["pay_threshold"]
    how = f"{term(line['task_score'])} − {term(threshold)}: "
    how += "the task score less the pay threshold, which luck alone can reach."
    yield "Merit", line["task_score"] - threshold, how
    if not line["weight"]:
        yield "Payout", 0, f"Nothing: {line['reason']}."
        return
    groups: dict[str, list[Line]] = {}  # of the paid, by their best member; most are of one
    for other in result["nodes"]:
        if other["weight"]:
            groups.setdefault(other["group"] or other["id"], []).append(other)
    leader = line["group"] or line["id"]
    group = groups[leader]
    together, how = _share(result, groups, leader)
    if len(group) > 1:
        yield "Duplicates", together, f"{len(group)} copies count once, as the best of them. {how}"
        merits = math.fsum(other["task_score"] - threshold for other in group)
        own = term(line["task_score"] - threshold)
        how = f"{term(together)} × {own} / {term(merits)}: the copies split their weight by merit."
    yield "Weight", line["weight"], how
    yield (
        "Payout",
        line["payout"],
        f"{line['weight']:.7g} × {result['reward']:,}: its weight of the reward, in whole units.",
    )


def _share(result: Record, groups: Mapping[str, list[Line]], leader: str) -> tuple[float, str]:
    rules, cap = result["rules"], result["rules"]["max_weight"]
    weights = {node: math.fsum(line["weight"] for line in group) for node, group in groups.items()}
    capped = {node for node, weight in weights.items() if cap and math.isclose(weight, cap)}
    if leader in capped:
        return weights[leader], f"By merit its share would reach {cap:g}, and max_weight holds it there."
    best = {node: max(group, key=lambda line: line["task_score"]) for node, group in groups.items()}
    claims = {
        node: line.get("stake", 1) * (line["task_score"] - result["pay_threshold"]) ** rules["power"]
        for node, line in best.items()
        if node not in capped
    }
    claim = "stake × " * ("stake" in best[leader]) + "merit"
    claim += f" to the power {rules['power']:g}" * (rules["power"] != 1)
    amount = result["paid_share"] - len(capped) * (cap or 0)
    how = f"{term(amount)} × " * (amount < 1) + f"{term(claims[leader])} / {term(math.fsum(claims.values()))}"
    how += f": its {claim}, over the sum for the {counted(len(claims), 'paid model')}"
    how += f" under max_weight. {counted(len(capped), 'other')} took {cap:g} each first." if capped else "."
    if result["paid_share"] < 1:
        how += f" The field is near chance, so only {term(result['paid_share'])} of the reward is paid."
    return weights[leader], how
