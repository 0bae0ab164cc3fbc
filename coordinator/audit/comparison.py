"""The first way in which a published result differs from the recomputed one.

Which fields are compared, and in which order, follows from what each field of `Result` declares.
"""

import math
from collections.abc import Iterable
from functools import cache
from typing import Any

from meritnet.coordinator.scoring.pay.payouts import split_reward
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.records.result import Audit, Audited, NodeResult, Published, Result
from meritnet.protocol.text import printable, short

TOLERANCE = 1e-9
FITTED_TOLERANCE = 1e-6  # for what follows from weights that were fitted to nearly equal answers
RECOMPUTED = (Audit.FROM_ANSWER, Audit.ONLY_IF_SET, Audit.FROM_ROUND, Audit.FROM_SCORES)


def compare(
    published: Result, computed: Result, rules_version: int, only: Iterable[Audit] = RECOMPUTED
) -> None:
    theirs, ours = ({line.id: line for line in result.nodes} for result in (published, computed))
    for node in ours.keys() - theirs.keys():
        raise BadMessage(f"node {short(node)} has answered or has a standing, and is left out")
    for node in theirs.keys() - ours.keys():
        status = theirs[node].status
        raise BadMessage(f"node {short(node)} is listed as {status}, but its answer is not in the bundle")
    for stage in only:
        for name, key in _fields(type(computed), stage, rules_version):
            both = getattr(published, name), getattr(computed, name)
            if stage is Audit.ONLY_IF_SET:
                check_same(f"whether it is {key}", *(value is not None for value in both))
            else:
                check_same(key, *both)
        for name, key in _fields(NodeResult, stage, rules_version):
            for line in published.nodes:
                if (value := getattr(line, name)) != (right := getattr(ours[line.id], name)):
                    is_fitted = ours[line.id].contribution is not None and name in ("contribution", "weight")
                    check_same(
                        f"{who(line)}: {key}", value, right, FITTED_TOLERANCE if is_fitted else TOLERANCE
                    )


def check_payouts(result: Result) -> None:
    """Exactly, from the published weights, since another machine's weights may differ in their last digit."""
    if len({line.id for line in result.nodes}) != len(result.nodes):
        raise BadMessage("it lists a node twice")
    weights = {line.id: line.weight for line in result.nodes if line.weight}
    payouts, unallocated = split_reward(result.reward, weights)
    for line in result.nodes:
        check_same(f"{who(line)}: payout", line.payout, payouts.get(line.id, 0))
    check_same("unallocated", result.unallocated, unallocated)


@cache
def _fields(record: type[Audited], stage: Audit, rules_version: int) -> list[tuple[str, str]]:
    """The names and keys of the fields that this stage compares."""
    later, marks = record.added_after(rules_version), record.marked(Audit)
    names = [name for name in marks if marks[name] is stage and name not in later]
    return [(name, record.model_fields[name].alias or name) for name in names]


def who(line: NodeResult) -> str:
    return f"node {line.name} ({short(line.id)})"


def check_same(what: str, published: Any, computed: Any, tolerance: float = TOLERANCE) -> None:
    published, computed = (v.to_record() if isinstance(v, Published) else v for v in (published, computed))
    if isinstance(published, dict) and isinstance(computed, dict):
        for key in sorted(published.keys() ^ computed.keys()):
            problem = "is left out" if key in computed else "should not be there"
            raise BadMessage(f"{what}.{printable(key, 80)} {problem}")
        for key, value in computed.items():
            check_same(f"{what}.{key}", published[key], value)
        return
    are_floats = isinstance(computed, float) and isinstance(published, float)
    if published != computed and not (
        are_floats and math.isclose(published, computed, rel_tol=tolerance, abs_tol=tolerance)
    ):
        wrong, right = printable(published, 80), printable(computed, 80)
        raise BadMessage(f"{what} is published as {wrong}, and should be {right}")
