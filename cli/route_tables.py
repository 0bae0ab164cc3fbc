"""Routes, as tables for people."""

from collections.abc import Mapping, Sequence

from meritnet.cli.output import NAME_WIDTH, align, number
from meritnet.coordinator.domain.routes import PlannedStage
from meritnet.coordinator.scoring.joint.curve import Curve
from meritnet.protocol.text import printable


def amount(units: float) -> str:
    return f"{units:,.0f}" if units >= 1000 else f"{units:.4g}"


def name_of(node: str, names: Mapping[str, str]) -> str:
    return printable(names.get(node, node), NAME_WIDTH)


def describe_share(share: float) -> str:
    return f"{share:.0%}" if share >= 0.0095 else "under 1%"


def curve_table(curve: Curve, metric: str, names: Mapping[str, str], budget: float | None) -> list[str]:
    """It ends with the conclusion. `budget` is marked."""
    if not curve.routes:
        return [curve.conclusion]
    rows, before = [["", "budget", "cost", metric, "who is asked, and about how many of the rows"]], None
    for offer in curve.routes:
        cells = [amount(offer.cost), number(offer.metrics.get(metric)), _describe_stages(offer.stages, names)]
        if cells != before or offer.budget == budget:
            rows.append(["yours" * (offer.budget == budget), amount(offer.budget), *cells])
        before = cells
    rows += [
        ["", "", amount(one.price), number(one.metrics.get(metric)), f"{name_of(one.node, names)} alone"]
        for one in curve.single_nodes
    ]
    heading = f"What a budget for each row buys, on {curve.tested_rows:,} rows that did not choose the route:"
    alone = {one.node: one.metrics.get(metric) for one in curve.single_nodes}
    corrects = any(
        len(nodes := [node for stage in offer.stages for node in stage.nodes]) == 1
        and offer.metrics.get(metric) != alone.get(nodes[0])
        for offer in curve.routes
    )
    note = [
        "  a route corrects a model's usual errors, so a route of one model can differ from that model alone"
    ]
    return [heading, *align(rows, {0, 4}), *note * corrects, "", curve.conclusion]


def _describe_stages(stages: Sequence[PlannedStage], names: Mapping[str, str]) -> str:
    first, *later = (" + ".join(name_of(node, names) for node in stage.nodes) for stage in stages)
    shares = (describe_share(stage.share) for stage in stages[1:])
    return first + "".join(f", then {nodes} ({share})" for nodes, share in zip(later, shares, strict=True))
