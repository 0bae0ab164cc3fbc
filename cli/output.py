"""Results on standard output: a table for people, or JSON."""

import json
import math
import sys
from collections.abc import Sequence
from itertools import starmap

from rich.cells import cell_len

from meritnet.coordinator.scoring.kinds import KINDS
from meritnet.protocol.records.result import NodeResult, Result
from meritnet.protocol.text import counted, printable, rounded, short

SHOWN_NODES = 30
NAME_WIDTH = 24
LEAST_REASON_WIDTH = 16


def print_json(value: object) -> None:
    sys.stdout.write(json.dumps(value, allow_nan=False) + "\n")
    sys.stdout.flush()


def print_result(result: Result) -> None:
    print("\n".join([describe_round(result), *result_table(result)]) + "\n", flush=True)


def describe_round(result: Result) -> str:
    place = f"result {result.sequence}: " if result.sequence else ""
    if fees := result.fees:
        parts = f"{fees.for_rows:,} for customers' rows and {fees.for_checks:,} for checks"
        return f"{place}{printable(result.task)} fees; paid {result.reward:,}: {parts}"
    if result.carries_only_requests:
        return f"{place}{printable(result.task)} round {result.round}: {printable(result.void)}"
    heading = f"{place}{printable(result.task)} round {result.round}, {counted(result.rows, 'row')}"
    heading += " of pooled checks" * bool(result.checks) + " (reused)" * result.reused
    heading += describe_consensus(result)
    if privacy := result.privacy:
        spent = f"epsilon {privacy.epsilon:.3g} of {privacy.budget['epsilon']:g} spent"
        heading += f"; metrics are noised, {spent}"
    if result.void:
        return f"{heading}; void: {printable(result.void)}"
    paid = f"paid {result.reward - result.unallocated:,} of {result.reward:,}"
    reason = f"; {printable(result.reason)}" if result.reason else ""
    return f"{heading}; {paid}, pay threshold {result.pay_threshold:.3f}{reason}"


def describe_consensus(result: Result) -> str:
    if not ((work := result.consensus) and work.rows):
        return ""
    text = f"; consensus on {counted(work.rows, 'row')} by {counted(work.voters, 'voter')}, {work.agreed:.0%} agreed"
    return text + " (warning: nodes may know the labelled rows)" * work.warning


def result_table(result: Result, most: int | None = SHOWN_NODES, width: int | None = None) -> list[str]:
    """To fit `width` it leaves out whole columns, the pay last."""
    if result.carries_only_requests:
        return []
    shown = result.nodes[:most]
    if result.fees:
        return _fee_table(shown) + more_nodes(len(result.nodes) - len(shown))
    metrics, pays_contribution = metrics_to_show(result, shown), result.rules.pay_for == "contribution"
    has_gaps = any(line.answered not in (None, 1) for line in shown)
    columns = {
        "node": [printable(line.name, NAME_WIDTH) for line in shown],
        "id": [short(printable(line.id)) for line in shown],
        **({"answered": [share(line.answered) for line in shown]} if has_gaps else {}),
        **{name: [number((line.metrics or {}).get(name)) for line in shown] for name in metrics},
        **{
            name.replace("_", " "): [number(getattr(line, name)) for line in shown]
            for name in ("round_score", "task_score", *["contribution"] * pays_contribution, "weight")
        },
        "payout": [f"{line.payout:,}" for line in shown],
        "": [explain(line) for line in shown],
    }
    if result.coordinator is None:
        del columns["id"]
    if width is not None:
        sizes = {name: 2 + max(map(cell_len, [name, *cells])) for name, cells in columns.items()}
        sizes[""] = min(sizes[""], LEAST_REASON_WIDTH)
        optional = [
            *metrics[:0:-1],
            "task score",
            "round score",
            "contribution",
            "answered",
            "id",
            *metrics[:1],
            "weight",
        ]
        for name in optional:
            if sum(sizes[kept] for kept in columns) > width:
                columns.pop(name, None)
    left = {place for place, name in enumerate(columns) if name in ("node", "id", "")}
    table = align([list(columns), *zip(*columns.values(), strict=True)], left) if shown else []
    return table + more_nodes(len(result.nodes) - len(shown)) + joint_answer(result, metrics[:1])


def _fee_table(lines: Sequence[NodeResult]) -> list[str]:
    rows = [
        [
            printable(one.name, NAME_WIDTH),
            short(printable(one.id)),
            f"{one.payout:,}",
            printable(one.reason or ""),
        ]
        for one in lines
    ]
    return align([["node", "id", "payout", "for"], *rows], {0, 1, 3})


def joint_answer(result: Result, metrics: list[str]) -> list[str]:
    if (joint := result.ensemble) is None or joint.nodes < 2:
        return []
    shown = "".join(f"{name} {number(joint.metrics.get(name))}, " for name in metrics)
    text = f"  the joint answer of {joint.nodes} nodes, on rows that it did not learn from: {shown}"
    text += f"round score {number(joint.score)}"
    if joint.confidence_gap is not None:
        text += f"; its confidence is off by {number(joint.confidence_gap)}"
    if joint.coverage is not None:
        text += f"; its intervals hold {joint.coverage:.0%} of the labels"
    return [text]


def more_nodes(hidden: int) -> list[str]:
    return [f"  and {counted(hidden, 'more node')}; --json lists all"] if hidden > 0 else []


def metrics_to_show(result: Result, lines: Sequence[NodeResult], usual: Sequence[str] = ()) -> list[str]:
    """The usual ones, and each paid one whose values differ from all of those."""

    def values(name: str) -> list[float | None]:
        return [(line.metrics or {}).get(name) for line in lines]

    if not usual and result.kind in KINDS:
        usual = KINDS[result.kind]().metrics.shown
    if result.privacy:  # private scores have only some of them
        usual = tuple(name for name in usual if any(name in (line.metrics or ()) for line in lines))
    return [*usual, *(name for name in result.rules.pay_by if values(name) not in map(values, usual))]


def explain(line: NodeResult) -> str:
    reason = printable(line.reason or "")
    if line.epsilon is not None:
        losses = f"epsilon {line.epsilon:g}, privacy losses {line.privacy_loss:.3f}"
        reason = "; ".join(filter(None, [losses, reason]))
    if line.stake is not None:
        reason = "; ".join(filter(None, [reason, f"stake {line.stake:g}"]))
    return reason if line.status == "scored" else f"{printable(line.status)}: {reason}"


def share(share: float | None) -> str:
    """Rounded down, so that one gap does not show as 100%."""
    return "-" if share is None else f"{math.floor(1000 * share + 1e-9) / 10:.1f}%"


def number(value: float | None) -> str:
    return "-" if value is None else rounded(value)


def align(rows: Sequence[Sequence[str]], left: set[int]) -> list[str]:
    """Plain columns, which survive pipes and narrow terminals. Those not in `left` hold numbers."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def pad(place: int, cell: str) -> str:
        spaces = " " * (widths[place] - cell_len(cell))
        return cell + spaces if place in left else spaces + cell

    return ["  " + "  ".join(starmap(pad, enumerate(row))).rstrip() for row in rows]
