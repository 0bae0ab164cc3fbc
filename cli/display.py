"""Results on standard output: a table for people, or JSON."""

import json
import sys
from collections.abc import Sequence
from typing import Any

from rich.cells import cell_len, set_cell_size

from meritnet.protocol.records import Record
from meritnet.protocol.text import counted, printable, short

SHOWN_METRICS = {
    "classification": ("accuracy", "precision", "recall", "f1"),
    "regression": ("mae", "rmse", "r2"),
}
SHOWN_NODES = 30
NAME_WIDTH = 24


def print_json(value: object) -> None:
    sys.stdout.write(json.dumps(value, allow_nan=False) + "\n")
    sys.stdout.flush()


def print_result(result: Record, as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        print("\n".join([describe_round(result), *result_table(result)]) + "\n", flush=True)


def describe_round(result: Record) -> str:
    place = f"result {result['sequence']}: " if result["sequence"] else ""
    heading = f"{place}{printable(result['task'])} round {result['round']}, {counted(result['rows'], 'row')}"
    heading += " (reused)" if result["reused"] else ""
    if (work := result.get("consensus")) and work["rows"]:
        voters = counted(work["voters"], "voter")
        heading += f"; {work['rows']:,} more answered by {voters}, {work['agreed']:.0%} agreed"
        heading += " (warning: nodes may know the labelled rows)" * work["warning"]
    if privacy := result.get("privacy"):
        heading += f"; metrics are noised, epsilon {privacy['epsilon']:.3g} of {privacy['budget']['epsilon']:g} spent"
    if result["void"]:
        return f"{heading}; void: {printable(result['void'])}"
    paid = f"paid {result['reward'] - result['unallocated']:,} of {result['reward']:,}"
    reason = f"; {printable(result['reason'])}" if result["reason"] else ""
    return f"{heading}; {paid}, pay threshold {result['pay_threshold']:.3f}{reason}"


def result_table(result: Record, most: int | None = SHOWN_NODES) -> list[str]:
    metrics = SHOWN_METRICS.get(result["kind"], ())
    shown = result["nodes"][:most]
    with_ids = result["coordinator"] is not None
    rows = [
        [
            printable(line["name"], NAME_WIDTH),
            *[short(printable(line["id"]))] * with_ids,
            *(number((line["metrics"] or {}).get(name)) for name in metrics),
            *(number(line[name]) for name in ("round_score", "task_score", "weight")),
            f"{line['payout']:,}",
            explain(line),
        ]
        for line in shown
    ]
    header = ["node", *["id"] * with_ids, *metrics, "round score", "task score", "weight", "payout", ""]
    hidden = len(result["nodes"]) - len(shown)
    table = align([header, *rows], left={0, int(with_ids), len(header) - 1}) if rows else []
    return table + [f"  and {counted(hidden, 'more node')}; --json lists all"] * bool(hidden)


def explain(line: dict[str, Any]) -> str:
    reason = printable(line["reason"] or "")
    if line.get("epsilon") is not None:
        losses = (
            f"epsilon {line['epsilon']:g}, privacy losses {line['epsilon_loss'] + line['delta_loss']:.3f}"
        )
        reason = "; ".join(filter(None, [losses, reason]))
    if "stake" in line:
        reason = "; ".join(filter(None, [reason, f"stake {line['stake']:g}"]))
    return reason if line["status"] == "scored" else f"{printable(line['status'])}: {reason}"


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.3f}" if value == 0 or 0.001 <= abs(value) < 10_000 else f"{value:.3g}"


def align(rows: Sequence[Sequence[str]], left: set[int]) -> list[str]:
    """Plain columns, which survive pipes and narrow terminals. Those not in `left` hold numbers."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    return [
        "  "
        + "  ".join(
            set_cell_size(cell, width) if place in left else " " * (width - cell_len(cell)) + cell
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]
