"""The first way in which a published result differs from the recomputed one."""

import math
from typing import Any

from meritnet.coordinator.scoring.pay.payouts import split_reward
from meritnet.coordinator.scoring.settlement import Outcome
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.records.signing import Record
from meritnet.protocol.text import printable, short

TOLERANCE = 1e-9
# In the order in which they follow from each other, so that a cause is named before its effects.
_FIRST_OF_A_LINE = ("answer", "name", "status", "metrics", "classes")
_OF_THE_ROUND = ("kind", "rows", "reward", "rules", "baseline", "luck", "pay_threshold", "privacy")
_REST_OF_A_LINE = (
    "skills", "epsilon", "delta", "epsilon_loss", "delta_loss", "round_score", "task_score", "absences",
    "performance", "stake", "group", "weight",
)  # fmt: skip


def compare(published: Record, computed: Outcome) -> None:
    theirs, ours = ({line["id"]: line for line in result["nodes"]} for result in (published, computed))
    for node in ours.keys() - theirs.keys():
        raise BadMessage(f"node {short(node)} has answered or has a standing, and is left out")

    def compare_lines(fields: tuple[str, ...]) -> None:
        for name in fields:
            for node, line in theirs.items():
                if node not in ours:
                    raise BadMessage(
                        f"node {short(node)} is listed as {line['status']}, "
                        "but its answer is not in the bundle"
                    )
                _same(f"node {line['name']} ({short(node)}): {name}", line.get(name), ours[node].get(name))

    compare_lines(_FIRST_OF_A_LINE)
    _same("whether it is void", published["void"] is not None, computed["void"] is not None)
    for name in _OF_THE_ROUND:
        _same(name, published.get(name), computed.get(name))
    compare_lines(_REST_OF_A_LINE)
    _same("paid_share", published.get("paid_share"), computed["paid_share"])


def check_payouts(result: Record) -> None:
    """Exactly, from the published weights, since another machine's weights may differ in their last digit."""
    weights = {line["id"]: line["weight"] for line in result["nodes"]}
    if len(weights) != len(result["nodes"]):
        raise BadMessage("it lists a node twice")
    payouts, unallocated = split_reward(
        result["reward"], {node: weight for node, weight in weights.items() if weight}
    )
    for line in result["nodes"]:
        _same(
            f"node {line['name']} ({short(line['id'])}): payout",
            line["payout"],
            payouts.get(line["id"], 0),
            exactly=True,
        )
    _same("unallocated", result["unallocated"], unallocated, exactly=True)


def _same(what: str, published: Any, computed: Any, *, exactly: bool = False) -> None:
    if isinstance(published, dict) and isinstance(computed, dict):
        for key in sorted(published.keys() ^ computed.keys()):
            problem = "is left out" if key in computed else "should not be there"
            raise BadMessage(f"{what}.{printable(key, 80)} {problem}")
        for key, value in computed.items():
            _same(f"{what}.{key}", published[key], value)
        return
    near = not exactly and isinstance(computed, float) and type(published) in (int, float)
    if not (
        math.isclose(published, computed, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
        if near
        else published == computed
    ):
        raise BadMessage(
            f"{what} is published as {printable(published, 80)}, and should be {printable(computed, 80)}"
        )
