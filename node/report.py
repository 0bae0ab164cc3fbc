"""A round's receipt and outcome, and a place on a route, each in one line for the node's owner."""

import logging

from meritnet.node.entry import Entry
from meritnet.protocol.text import counted
from meritnet.protocol.wire.messages import Line, Receipt
from meritnet.protocol.wire.serving import Placement


def describe_receipt(entry: Entry, receipt: Receipt) -> str | None:
    """None if the outcome will follow soon, and there is nothing else to say."""
    held = receipt.revision or 0
    left = counted(entry.revisions - held, "revision")
    if receipt.answer != entry.answer_hash:
        way_out = f"; to replace it, add --revise ({left} left)" if held < entry.revisions else ""
        return f"this key had answered already, and that answer stands{way_out}"
    if held:
        return f"the answer is receipted as revision {held}, with {left} left"
    return "the answer is receipted; it counts even if this node now stops" if entry.is_long else None


def describe_placement(placement: Placement) -> tuple[int, str]:
    """With its level in the log."""
    place = "on" if placement.on_route else "off"
    text = f"{placement.task}: this node is {place} the route: {placement.reason}"
    return logging.WARNING if placement.is_suspended else logging.INFO, text


def describe_line(message: Line) -> str:
    line = message.line
    heading = f"{message.task} round {message.round}"
    if message.waiting:
        return f"{heading}: answered; the round is waiting for its labels"
    if line is None:
        return f"{heading}: this node was not in it"
    measured = (line.metrics or {}).items()
    metrics = ", ".join(f"{name} {value:.4g}" for name, value in measured if value is not None)
    if message.void:
        outcome = metrics or ("answered" if line.status == "scored" else line.status)
        return f"{heading}: {outcome}; void, so nothing is paid or lost: {message.void}"
    pay = f"task score {line.task_score:.3f}, weight {line.weight:.3f}, payout {line.payout:,}"
    if line.contribution is not None:
        pay = f"contribution {line.contribution:.3f}, {pay}"
    if line.epsilon_loss is not None and line.delta_loss is not None:
        pay = f"privacy losses {line.epsilon_loss:.3g} (epsilon) and {line.delta_loss:.3g} (delta); {pay}"
    return f"{heading}: {metrics or line.status}; {pay}" + (f" ({line.reason})" if line.reason else "")
