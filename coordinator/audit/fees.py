"""Checking the arithmetic of a result that pays fees."""

from meritnet.coordinator.audit.comparison import check_same, who
from meritnet.protocol import limits
from meritnet.protocol.errors import BadMessage
from meritnet.protocol.records.fees import MOST_UNITS, fee_result
from meritnet.protocol.records.result import Audit, NodeResult, Result, ResultHead

_OF_A_LINE = [name for name, mark in NodeResult.marked(Audit).items() if mark is not Audit.NOT_CHECKED]
_OF_THE_HEAD = [
    "round",
    "announcement",
    *(n for n, mark in ResultHead.marked(Audit).items() if mark not in (Audit.NOT_CHECKED, Audit.VERIFIED)),
]


def check_fees(result: Result, judged: Result | None) -> None:
    """`judged` is the task's latest judged round. Raises BadMessage at the first thing that is wrong."""
    fees = {line.id: line.fees or [] for line in result.nodes}
    if len(fees) != len(result.nodes):
        raise BadMessage("it lists a node twice")
    for line in result.nodes:
        if not line.fees or not all(
            0 < fee.price <= limits.MAX_PRICE_UNITS and 0 <= min(fee.rows, fee.checks) < fee.rows + fee.checks
            for fee in line.fees
        ):
            raise BadMessage(f"{who(line)}: its fees need a price within the limit, and rows or checks")
    before = {line.id: line for line in judged.nodes} if judged else {}
    computed = fee_result(result.task, judged.kind if judged else "", fees, before)
    right = {line.id: line for line in computed.nodes}
    for line in result.nodes:
        for name in _OF_A_LINE:
            check_same(f"{who(line)}: {name}", getattr(line, name), getattr(right[line.id], name))
    for name in _OF_THE_HEAD:
        check_same(name, getattr(result, name), getattr(computed, name))
    if result.reward > MOST_UNITS:
        raise BadMessage(f"it pays more than the {MOST_UNITS:,} units that one result may")
