"""A result that pays fees. The coordinator makes it here, and an audit makes it again from the published rows."""

from collections.abc import Iterable, Mapping, Sequence

from meritnet.protocol.records.result import ChanceVariance, Fee, FeeTotals, NodeResult, PayRules, Result
from meritnet.protocol.text import counted

MOST_UNITS = 2**53 - 1  # in one result, so that every language reads them exactly
NO_ROUND = 0
NAMED_PRICES = 3
_FORMAT = 3  # the first version of the rules with fees


def fee_result(
    task: str, kind: str, fees: Mapping[str, Sequence[Fee]], judged: Mapping[str, NodeResult]
) -> Result:
    """`judged` are the nodes' lines in the task's latest judged round. Their standings are repeated unchanged."""
    lines = [_line(node, own, judged.get(node)) for node, own in fees.items()]
    every = [fee for own in fees.values() for fee in own]
    return Result.unsigned(
        _FORMAT,
        task=task,
        round=NO_ROUND,
        kind=kind,
        rows=sum(fee.rows + fee.checks for fee in every),
        void=None,
        reward=sum(line.payout for line in lines),
        unallocated=0,
        reason=None,
        rules=PayRules(
            pay_by={}, skill=False, smoothing=0.0, luck_sigmas=0.0, power=1.0, top=None, max_weight=None
        ),
        baseline=None,
        pay_threshold=0.0,
        paid_share=1.0,
        luck=ChanceVariance(rows=0.0, noise=0.0),
        fees=FeeTotals(
            for_rows=sum(fee.price * fee.rows for fee in every),
            for_checks=sum(fee.price * fee.checks for fee in every),
        ),
        nodes=sorted(lines, key=lambda line: (-line.payout, line.id)),
    )


def _line(node: str, fees: Sequence[Fee], judged: NodeResult | None) -> NodeResult:
    return NodeResult(
        id=node,
        name=judged.name if judged else "",
        status="fees",
        reason=_describe(fees),
        answer=None,
        metrics=None,
        classes=None,
        skills=None,
        round_score=None,
        task_score=judged.task_score if judged else 0.0,
        absences=judged.absences if judged else 0,
        performance=judged.performance if judged else 0.0,
        group=None,
        weight=0.0,
        payout=sum(fee.price * (fee.rows + fee.checks) for fee in fees),
        fees=list(fees),
    )


def _describe(fees: Sequence[Fee]) -> str:
    if len(fees) > NAMED_PRICES:
        return f"{_work(fees)} at {len(fees):,} prices"
    return ", ".join(f"{_work([fee])} at {fee.price:,} each" for fee in fees)


def _work(fees: Iterable[Fee]) -> str:
    rows, checks = map(sum, zip(*((fee.rows, fee.checks) for fee in fees), strict=True))
    return " and ".join(counted(count, noun) for count, noun in ((rows, "row"), (checks, "check")) if count)
