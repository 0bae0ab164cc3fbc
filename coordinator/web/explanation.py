"""Why this payout: each step from a node's metrics to its units, with the published numbers."""

import math
from collections.abc import Iterator
from typing import Any

from meritnet.coordinator.scoring.standing import DROP_AFTER_ABSENCES
from meritnet.coordinator.web.formats import number
from meritnet.protocol.records import Record
from meritnet.protocol.text import counted, short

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
    rules = result["rules"]
    noised = ", with privacy noise" if "privacy" in result else ""
    shown = ", ".join(f"{name} {number(value)}" for name, value in line["metrics"].items())
    yield "Metrics", None, f"On {counted(result['rows'], 'row')}{noised}: {shown}."
    weights = {name: rules["pay_by"].get(name, 1.0) for name in line["skills"]}
    shares = {name: weight / sum(weights.values()) for name, weight in weights.items()}
    terms = " + ".join(
        f"{shares[name]:.3g} × {number(value)} ({name})" for name, value in line["skills"].items()
    )
    meaning = (
        "Each metric is rescaled so that the baseline is 0 and perfect is 1"
        if rules["skill"]
        else "The metrics count as they are"
    )
    yield (
        "Skill",
        math.fsum(shares[name] * value for name, value in line["skills"].items()),
        f"{meaning}: {terms}.",
    )
    if line.get("epsilon_loss") is not None:
        delta = "an undeclared δ" if line["delta"] is None else f"δ = {line['delta']:g}"
        epsilon = f"{number(line['epsilon_loss'])} for ε = {line['epsilon']:g}"
        how = f"{epsilon}, and {number(line['delta_loss'])} for {delta}."
        yield "Privacy losses", -line["epsilon_loss"] - line["delta_loss"], how
        yield "Round score", line["round_score"], "The skill less the losses."


def _standing(result: Record, line: Line, before: Line | None) -> Iterator[Step]:
    smoothing = result["rules"]["smoothing"]
    earlier = before["task_score"] if before and before["absences"] < DROP_AFTER_ABSENCES else 0.0
    latest = number(line["round_score"] or 0.0)
    how = f"{1 - smoothing:.3g} × {number(earlier)} (before) + {smoothing:.3g} × {latest} (this round)."
    yield "Task score", line["task_score"], "Its standing is kept." if line["status"] == "skipped" else how


def _pay(result: Record, line: Line) -> Iterator[Step]:
    rules, threshold = result["rules"], result["pay_threshold"]
    over = f"{number(line['task_score'])} less the pay threshold of {number(threshold)}, which luck alone can reach."
    if not line["weight"]:
        yield "Over the threshold", line["task_score"] - threshold, over
        yield "Payout", 0, f"Nothing: {line['reason']}."
        return
    merits = {other["id"]: other["task_score"] - threshold for other in result["nodes"] if other["weight"]}
    yield "Merit", merits[line["id"]], over
    group = [other["id"] for other in result["nodes"] if line["group"] and other["group"] == line["group"]]
    if group:
        share = merits[line["id"]] / math.fsum(merits.get(node, 0) for node in group)
        how = f"One of {len(group)} copies, which count once, as {short(line['group'])}; this is its part."
        yield "Duplicates", share, how
    leaders = [
        other for other in result["nodes"] if other["weight"] and other["group"] in (None, other["id"])
    ]
    claims = {other["id"]: other.get("stake", 1) * merits[other["id"]] ** rules["power"] for other in leaders}
    claim = (
        "stake × " * ("stake" in line) + "merit" + f" to the power {rules['power']:g}" * (rules["power"] != 1)
    )
    own, total = number(claims[line["group"] or line["id"]]), number(math.fsum(claims.values()))
    how = f"{claim.capitalize()}: {own} of {total} among {len(claims):,} paid"
    how += ", times its part" * bool(group)
    how += f", times {result['paid_share']:.0%}, since the field is near chance" * (result["paid_share"] < 1)
    how += f"; nobody gets over {rules['max_weight']:g}" if rules["max_weight"] else ""
    yield "Weight", line["weight"], how + "."
    yield (
        "Payout",
        line["payout"],
        f"{line['weight']:.6f} of the reward of {result['reward']:,}, in whole units.",
    )
